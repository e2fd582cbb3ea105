"""Converts a CSV file of mixed column types to records and back. Needs the `arrow` extra."""

import tempfile
from pathlib import Path

import rapidrec as rr
from rapidrec import convert

with tempfile.TemporaryDirectory() as folder:
    table, records, again = (Path(folder, name) for name in ("pets.csv", "pets.tfrecord", "again.csv"))
    table.write_text("id,name,weight,is_dog\n1,Rex,31.5,true\n2,Tom,,false\n")

    convert.from_csv(table, records)
    print(rr.infer_schema(records))

    # Records store neither booleans nor the column order, so the export specifies both.
    columns = ["id", "name", "weight", "is_dog"]
    convert.to_csv(rr.Dataset(records, columns=columns, overrides={"is_dog": rr.Fixed("bool")}), again)
    print(again.read_text(), end="")
