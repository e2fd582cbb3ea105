"""Finding out what a file holds. `rapidrec inspect FILE` does this and more."""

import tempfile
from pathlib import Path
from pprint import pprint

import rapidrec as rr

with tempfile.TemporaryDirectory() as folder:
    rows = [{"id": 1, "point": [3, 4], "tags": ["new", "sale"]}, {"id": 2, "point": [5, 6], "tags": ["old"]}]
    rr.write(path := Path(folder, "mystery"), [*rows, {"id": 3, "point": [7, 8]}], compression="gzip")

    dataset = rr.Dataset(path)
    print(len(dataset), "records")
    pprint(dataset.schema, width=60)
    print("The first row:", dataset[0])
    print("As it is stored:", rr.Example.FromString(next(dataset.records())), sep="\n")
