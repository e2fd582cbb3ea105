"""The released rows, orders, crops, states, indexes and pickles of views still hold.

The files in `data/views-v1` must never be made again.
"""

import json
import pickle
import zlib

import pytest

import rapidrec as rr
from support import DATA, as_lists

pytestmark = pytest.mark.filterwarnings("ignore:.*costs a whole block")
FOLDER = DATA / "views-v1"
ORDERS = {
    "in order": {},
    "shuffled": {"shuffle": True},
    "buffer": {"shuffle_buffer": 100},
    "blocks": {"shuffle": "blocks", "lanes": 5},
    "bucketed": {"shuffle": "blocks", "lanes": 3, "bucket_by": "tokens"},
}
CASES = [
    *(f"{view}, {order}" for view in ("pack", "whole", "steps", "mix") for order in [*ORDERS][:4]),
    *("filter, bucketed", "select, shuffled", "crops, shuffled", "crops of a mix, shuffled"),
]


def views(index=None):
    documents = rr.Dataset(FOLDER / "documents.gz", columns=["tokens", "words"], index=index)
    pack, whole = documents.pack("tokens", 16, eos=1), documents.pack("tokens", 16, split=False)
    schema = {"image": rr.VarLen(rr.Image(4, resize="random_crop", random_flip=True))}
    crops = rr.Dataset(FOLDER / "episodes", schema).steps({"image": [0, 1]}, keys="image")
    sources = [pack, whole, pack.select(slice(50))]
    return {
        "filter": documents.filter(lambda batch: batch["tokens"].lengths != 3),
        "pack": pack,
        "whole": whole,
        "steps": documents.steps({"words": [-1, 0]}, keys=["tokens", "words"], edge="drop"),
        "select": pack.filter(lambda batch: batch["tokens"][:, 0] % 2 == 0).select(slice(None, None, -2)),
        "mix": rr.mix(sources, [0.5, 0.3, 0.11], length=700),
        "other weights": rr.mix(sources, [1, 2, 3], length=700),
        "crops": crops.select([*range(6)] * 5),
        "crops of a mix": rr.mix([crops, crops], length=40),
    }


def loader_of(made, case):
    view, order = case.split(", ")
    return made[view].batches(24, seed=5, index_key="row", seed_key="seed", **ORDERS[order])


def checksum(batches):
    return zlib.crc32(repr([sorted(as_lists(batch).items()) for batch in iter(batches)]).encode())


@pytest.fixture(params=["made", "pack.index", "steps.index", "pickled"], scope="module")
def made(request):
    if request.param == "pickled":
        return pickle.loads((FOLDER / "views.pickle").read_bytes())
    return views(None if request.param == "made" else FOLDER / request.param)


@pytest.mark.parametrize("case", CASES)
def test_an_order_and_its_state(made, case, monkeypatch):
    monkeypatch.chdir(FOLDER)
    loader, expected = loader_of(made, case), json.loads((FOLDER / "orders.json").read_text())[case]
    assert checksum(loader) == expected["first_epoch"]
    loader.load_state_dict(expected["state"])
    assert checksum(loader) == expected["rest"]
    if changed := expected.get("changed"):
        loader = loader_of(made, case.replace("mix", "other weights", 1))
        loader.load_state_dict(changed["state"])
        assert checksum(loader) == changed["rest"]
