"""A released index still opens, and the order of blocks and its saved states still hold.

The files in `data/index-v1` must never be made again.
"""

import gzip
import json
import zlib

import numpy as np
import pytest

import rapidrec as rr
from support import DATA, ids

FOLDER = DATA / "index-v1"
FILES = sorted(FOLDER.glob("?-*"))


def checksum(loader):
    return zlib.crc32(np.array(ids(loader), "<i8"))


def test_an_index_of_version_1():
    dataset = rr.Dataset(FILES, index=FOLDER / "all.index")
    assert len(dataset) == 9005 and dataset.schema == {"blob": rr.Fixed("bytes"), "id": rr.Fixed("int64")}
    assert (
        dataset.take(range(9004, -1, -1))["blob"].tolist() == rr.Dataset(FILES).read()["blob"].tolist()[::-1]
    )


@pytest.mark.parametrize("index", [None, FOLDER / "all.index"])
@pytest.mark.parametrize("case", json.loads((FOLDER / "orders.json").read_text()))
def test_the_order_of_blocks(case, index, tmp_path):
    dataset = rr.Dataset(FILES, index=index)
    if case["is_inflated"]:
        (plain := tmp_path / "inflated").write_bytes(gzip.decompress(FILES[1].read_bytes()))
        dataset = rr.Dataset(plain)
    dataset = dataset.select(slice(None, None, case["step"])) if case["step"] > 1 else dataset
    loader = dataset.batches(shuffle="blocks", **case["options"])
    assert checksum(loader) == case["first_epoch"]
    loader.load_state_dict(case["state"])
    assert checksum(loader) == case["rest"]
