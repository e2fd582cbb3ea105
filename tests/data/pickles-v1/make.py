"""Made the pickles, the records and `draws.json` in this folder, with rapidrec at commit 86741b5.

It is kept to show what they hold. Running it again would replace what a release stored with what the
current code stores, and the tests would then prove nothing.
"""

import json
import os
import pickle
import threading
import warnings
import zlib
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np

import rapidrec as rr
import rapidrec.torch
from rapidrec import convert, tfds

os.chdir(Path(__file__).parent)
warnings.simplefilter("ignore")


def save(name, value):
    Path(f"{name}.pickle").write_bytes(pickle.dumps(value))


def raised(call):
    try:
        call()
    except rr.Error as error:
        return error


def checksums(images):
    return [zlib.crc32(image.tobytes()) for image in images]


rows = {"id": np.arange(40), "name": [f"n{n}" for n in range(40)], "list": [[n] * (n % 3) for n in range(40)]}
rr.write("rows", rows, shards=2)
rr.write("rows.gz", rows, shards=2)
[damaged] = map(Path, rr.write("damaged", {"id": np.arange(10)}))
damaged.write_bytes(damaged.read_bytes().replace(b"\x0a\x01\x04", b"\x0a\x01\x63"))
pixels = np.random.default_rng(0).integers(0, 256, (12, 8, 8, 3), np.uint8)
for name in ("images", "images.gz"):
    rr.write(name, {"image": pixels}, {"image": rr.Image()}, shards=2)
converted = convert.to_csv("rows", "rows.csv")._replace(paths=["rows.csv"])
os.remove("rows.csv")

# Relative paths let the pickles be opened wherever this folder is.
os.path.abspath = os.path.normpath

save("lazy", rr.Dataset("rows", columns=["id", "list"], overrides={"id": rr.Fixed("int8")}, threads=3))
save("given", rr.Dataset("rows.gz", {"id": rr.Fixed("int32")}, compression="gzip", verify=False, mmap=False))
inferred = rr.Dataset("rows")
inferred.read(), inferred[0]
save("inferred", inferred)
save("selected", inferred.select([30, 2, 2, 17]))
skipping = rr.Dataset("damaged", on_corrupt="skip")
skipping.read()
save("skipping", skipping)
save("tfds", tfds.load("toy_mixed", "test"))
save("tfds_schema", tfds.load("toy_mixed", "test").schema)

with ThreadingHTTPServer(("127.0.0.1", 54321), SimpleHTTPRequestHandler) as server:
    threading.Thread(target=server.serve_forever).start()
    os.utime("rows-00000-of-00002", (0, 0))
    save("remote", rr.Dataset("http://127.0.0.1:54321/rows-00000-of-00002", storage_options={"retries": 1}))
    server.shutdown()

loaders = {
    "sequential": rr.Dataset("rows").batches(6, index_key="row", prefetch=2),
    "shuffled": inferred.batches(3, shuffle=True, seed=5, rank=1, world_size=2, remainder="pad", repeat=True),
    "buffered": rr.Dataset("rows.gz").batches(6, shuffle_buffer=8, transform=dict),
    "torch": rapidrec.torch.loader(rr.Dataset("rows", columns=["id"]), 6, shuffle=True),
}
expected = {}
for name, loader in loaders.items():
    loader.set_epoch(2)
    batches = iter(loader)
    next(batches), next(batches)
    save(f"loader_{name}", loader)
    state = loader.state_dict()
    expected[name] = {"state": state, "next": [next(batches)["id"].tolist() for _ in range(4)]}
iterable = rapidrec.torch.TFRecordDataset(rr.Dataset("rows", columns=["id"]), 6, shuffle=True, seed=3)
iterable.set_epoch(4)
save("torch_dataset", iterable)
expected["torch_dataset"] = [batch["id"].tolist() for batch in iterable]
Path("loaders.json").write_text(json.dumps(expected) + "\n")

specs = [
    rr.Fixed("float32", (2,), default=[1.0, 2.0]),
    rr.VarLen("bytes", pad_to=3, fill=b"-"),
    rr.Nullable(rr.Steps(rr.VarLen(rr.Raw(">f4", (None, 2), zlib=True)))),
    rr.Tensor("int16", (None, 2)),
    rr.Image((4, 6), 1, "random_crop", random_flip=True, fast=True, format="jpeg"),
]
columns = [
    rr.BytesArray([[b"a", b"b"], [b"c", b""]]),
    rr.Ragged(rr.Masked(np.arange(3), [True, False, True]), [0, 1, 3]),
    rr.parse(rr.serialize({"t": [[1], [2, 3]]}, {"t": rr.Tensor("int8")}), {"t": rr.Tensor("int8")})["t"],
]
errors = [raised(rr.Dataset("damaged").read), raised(rr.Dataset("rows", {"id": rr.Fixed("bytes")}).read)]
functions = [rr.write, rr.Writer, rr.serialize, rr.map_files, rr.parse, rr.infer_schema, convert.to_images]
message = rr.Example(features=rr.Features(feature={"a": rr.Feature(int64_list=rr.Int64List(value=[1]))}))
values = {"specs": specs, "columns": columns, "errors": errors, "functions": functions, "message": message}
save("values", values | {"skipped": skipping.skipped, "converted": converted})

schema, draws = {"image": rr.Image(4, resize="random_crop", random_flip=True)}, []
for source in ("images", "images.gz"):
    for selected in (None, [9, 0, 7, 3, 4]):
        for options in ({}, {"shuffle": True, "seed": 3}, {"rank": 1, "world_size": 2, "remainder": "pad"}):
            dataset = rr.Dataset(source, schema)
            loader = (dataset.select(selected) if selected else dataset).batches(2, **options)
            epochs = [[crc for batch in loader for crc in checksums(batch["image"])] for _ in range(2)]
            draws.append({"source": source, "selected": selected, "options": options, "epochs": epochs})
dataset = rr.Dataset("images", schema)
without_loader = {
    "read": checksums(dataset.read()["image"]),
    "take": checksums(dataset.take([7, 1])["image"]),
    "getitem": checksums(dataset[row]["image"] for row in range(12)),
    "parse": checksums(rr.parse(list(dataset.records()), schema)["image"]),
}
Path("draws.json").write_text(json.dumps({"batches": draws, **without_loader}) + "\n")
