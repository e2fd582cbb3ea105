"""What a view reads, with and without its saved index."""

import numpy as np
import pytest
import view_model as model
from view_model import DOCUMENTS, global_rows, rows_of, written

import rapidrec as rr
import servers
import stored
from support import ids

VIEWS = {
    "pack": lambda dataset: dataset.pack(["tokens", "mask"], 50, eos=1),
    "whole records": lambda dataset: dataset.pack("tokens", 50, split=False),
    "steps": lambda dataset: dataset.steps({"words": [-1, 0]}, keys=["tokens", "words"]),
    "nested": lambda dataset: dataset.select(slice(9, 200)).pack("tokens", 9).steps(keys="tokens"),
}
SCHEMA = DOCUMENTS | {"words": rr.VarLen("bytes")}


@pytest.fixture
def server():
    with servers.http_server({}) as server:
        yield server


@pytest.mark.parametrize("compression", [None, "gzip"])
@pytest.mark.parametrize("schema", [SCHEMA, None], ids=["given", "inferred"])
@pytest.mark.parametrize("make", VIEWS.values(), ids=VIEWS)
def test_a_view_is_made_again_without_reading(make, schema, compression, path, tmp_path, server):
    rows = [row | {"words": [b"%d" % each for each in row["tokens"]]} for row in model.documents(300)]
    written(path, rows, SCHEMA, compression)
    (view := make(rr.Dataset(path, schema))).save_index(index := tmp_path / "view.index")
    again = make(rr.Dataset(stored.served(server, path), schema, index=index))
    assert len(again) == len(view) and server.sent < 10
    assert rows_of(again.read()) == rows_of(view.read())
    state = stored.state_after(view.batches(5), 2)
    assert global_rows(make(rr.Dataset(path, schema, index=index)), 5, 1, state) == global_rows(view, 5)[2:]


def test_another_view_of_the_same_index_reads_what_it_needs(path, tmp_path):
    rows = [row | {"mask": [1] * (row["id"] % 3)} for row in model.documents(50)]
    written(path, rows).pack("tokens", 8).save_index(index := tmp_path / "view.index")
    dataset = rr.Dataset(path, DOCUMENTS, index=index)
    assert rows_of(dataset.pack("tokens", 5, eos=1).read()) == model.packed(rows, ["tokens"], 5, eos=1)
    assert rows_of(dataset.pack("mask", 8).read()) == model.packed(rows, ["mask"], 8)
    assert rows_of(dataset.select([3, 1]).pack("tokens", 8).read()) == model.packed(
        rows[3:0:-2], ["tokens"], 8
    )


def test_a_mix_has_no_index(path, tmp_path):
    with pytest.raises(ValueError, match="each of its sources"):
        rr.mix([written(path, model.documents(3))]).save_index(tmp_path / "index")


@pytest.mark.parametrize("split", [False, True])
@pytest.mark.slow
def test_a_rank_of_a_packed_mix_downloads_about_its_share(split, tmp_path, server):
    rng, sources = np.random.default_rng(0), []
    for name in "ab":
        lengths = rng.integers(1, 400, 100_000)
        tokens = rr.Ragged(rng.integers(2**20, size=lengths.sum()), np.cumsum([0, *lengths]))
        rr.write(path := tmp_path / f"{name}.gz", {"t": tokens}, compression_level=1)
        rr.Dataset(path).pack("t", 1024).save_index(index := tmp_path / f"{name}.index")
        sources.append(rr.Dataset(stored.served(server, path), index=index).pack("t", 1024, split=split))
    loader = rr.mix(sources).batches(
        8, shuffle="blocks", lanes=4, rank=1, world_size=4, remainder="drop", index_key="row"
    )
    assert len(ids(loader, "row")) == 8 * len(loader)
    assert 0.24 < server.sent / sum(map(len, server.files.values())) < 0.45
