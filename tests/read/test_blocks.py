"""`shuffle="blocks"`."""

import gzip
import json
import pickle
import random

import numpy as np
import pytest

import rapidrec as rr
import servers
import stored
from conftest import peer
from stored import ID, global_batches, state_after
from support import flipped, ids, python

COUNTS = (7000, 0, 1, 5000)
ROWS = sum(COUNTS)
BLOCKS = {"shuffle": "blocks", "seed": 3}


def flat(batches):
    return [id for batch in batches for id in batch]


@pytest.mark.parametrize("form", stored.SEEKABLE)
def test_each_record_comes_once_in_an_order_that_only_the_data_decides(form, tmp_path):
    paths = stored.shards(tmp_path / "data", form, COUNTS)
    blobs = [blob for count in COUNTS for blob in stored.blobs(count)]
    batches = list(rr.Dataset(paths, threads=3).batches(512, index_key="row", **BLOCKS))
    order = ids(batches)
    assert sorted(order) == [*range(ROWS)] != order and ids(batches, "row") == order
    assert [blob for batch in batches for blob in batch["blob"].tolist()] == [blobs[id] for id in order]
    given = stored.indexed(paths, tmp_path / "index", threads=1)
    assert (
        ids(given.batches(512, memory=1, **BLOCKS)) == order == flat(global_batches(given, 512, 4, **BLOCKS))
    )


@pytest.mark.parametrize("seed", range(12))
def test_any_world_size_gives_the_same_global_batches_and_resumes(seed, tmp_path):
    rng = random.Random(seed)
    counts, size = rng.choice([(COUNTS, 600), ((30, 2, 0, 11), 600), ((1,), 600), ((40, 9), 200_000)])
    dataset = rr.Dataset(stored.shards(tmp_path, rng.choice(["plain", "gzip", "our zstd"]), counts, size), ID)
    expected = [*range(sum(counts))]
    if seed % 3 == 0:
        expected = rng.choices(expected, k=rng.choice([7, 3000]))
        dataset = dataset.select(expected)
    batch = 12 * rng.choice([1, 2, 25])
    options = {"shuffle": "blocks", "seed": seed, "lanes": rng.choice([1, 5, 32, 1000])}
    whole = global_batches(dataset, batch, 1, **options)
    assert sorted(flat(whole)) == sorted(expected)
    before, after = rng.sample([2, 3, 4, 12], 2)
    assert global_batches(dataset, batch, before, **options) == whole
    assert (
        global_batches(dataset, batch, after, remainder="drop", **options) == whole[: len(expected) // batch]
    )
    padded = global_batches(dataset, batch, after, remainder="pad", **options)
    assert padded == [(each * batch)[:batch] for each in whole]
    steps = rng.randint(0, len(whole))
    state = state_after(
        dataset.batches(batch // before, world_size=before, remainder="keep", **options), steps
    )
    assert global_batches(dataset, batch, after, json.loads(json.dumps(state)), **options) == whole[steps:]


@pytest.mark.parametrize("rows", [1000, 40_000])
def test_a_batch_has_records_from_all_over_a_sorted_file(rows, tmp_path):
    dataset = rr.Dataset(stored.shards(tmp_path, "gzip", [rows]), ID)
    loader = dataset.batches(128, shuffle="blocks", remainder="drop")
    epochs = [[batch["id"] for batch in loader] for _ in range(2)]
    assert min(len(set(batch * 10 // rows)) for batch in epochs[0]) >= 9
    # Neither the order nor a rank's share is the same in the next epoch.
    assert len(set(epochs[0][0]) & set(epochs[1][0])) < 40
    rank = dataset.batches(32, shuffle="blocks", rank=1, world_size=4, remainder="drop")
    first, second = set(ids(rank)), set(ids(rank))
    assert len(first & second) < 0.7 * len(first)


@pytest.mark.slow
@pytest.mark.parametrize("form", ["plain", "gzip", "our gzip", "our zstd"])
def test_a_rank_downloads_its_share_and_resuming_only_the_rest(form, tmp_path):
    path, index = tmp_path / "data", tmp_path / "index"
    path.write_bytes(stored.FORMS[form](stored.plain(20_000) * 8))
    rr.Dataset(path).save_index(index)
    with servers.http_server({}) as server:
        url, index_url = stored.served(server, path, index)

        def share(work):
            server.sent = 0
            work(rr.Dataset(url, index=index_url))
            return server.sent / path.stat().st_size

        def rank_of_8(dataset, rank=0):
            return dataset.batches(64, rank=rank, world_size=8, remainder="drop", **BLOCKS)

        assert share(len) < 0.001
        assert all(0.11 < share(lambda dataset: ids(rank_of_8(dataset, rank))) < 0.155 for rank in (0, 5))  # noqa: B023
        assert (
            share(lambda dataset: ids(dataset.batches(20_000, rank=3, world_size=8, remainder="drop")))
            < 0.155
        )
        assert share(lambda dataset: dataset.take([5, 100_000])) < 0.03

        def resume(dataset, **options):
            loader = dataset.batches(512, **options)
            loader.load_state_dict(state)
            assert len(ids(loader)) == 160_000 - 280 * 512

        for options in ({}, BLOCKS | {"lanes": 2}):
            state = state_after(rr.Dataset(url, index=index_url).batches(512, **options), 280)
            assert share(lambda dataset: resume(dataset, **options)) < 0.2  # noqa: B023


@pytest.mark.parametrize("form", ["plain", "gzip"])
def test_one_download_builds_the_index_for_everything(form, tmp_path):
    [path] = stored.shards(tmp_path, form, [12_000])
    with servers.http_server({}) as server:
        dataset = rr.Dataset(stored.served(server, path), ID)
        assert len(dataset) == 12_000 and dataset[11_000]["id"] == 11_000
        assert ids(dataset.batches(100, **BLOCKS)) == ids(rr.Dataset(path, ID).batches(100, **BLOCKS))
        assert server.sent < 2.3 * path.stat().st_size


def test_in_a_bucket(s3, bucket, tmp_path):
    data, options = {"id": np.arange(ROWS), "blob": stored.blobs(ROWS)}, {"storage_options": s3}
    rr.write(f"{bucket}/a.gz", data, shards=3, index=f"{bucket}/a.index", **options)
    rr.write(tmp_path / "a.gz", data, shards=3)
    expected = global_batches(rr.Dataset(tmp_path, ID), 256, 1, **BLOCKS)
    assert (
        global_batches(rr.Dataset(bucket, index=f"{bucket}/a.index", **options), 256, 4, **BLOCKS) == expected
    )
    rr.Dataset(tmp_path, **options).save_index(f"{bucket}/a.index")
    assert rr.Dataset(tmp_path, index=f"{bucket}/a.index", **options)[-1]["id"] == ROWS - 1


@pytest.mark.parametrize("form", stored.STREAMS)
def test_a_stream_is_refused_and_can_still_be_read_in_every_other_way(form, tmp_path):
    paths = [*stored.shards(tmp_path / "data", form, [5000, 3]), tmp_path / "seekable"]
    paths[-1].write_bytes(stored.content("gzip", 2000, first=5003))
    for dataset in (rr.Dataset(paths, ID), stored.indexed(paths, tmp_path / "index")):
        with pytest.raises(ValueError, match=r"part0: this \w+ file is a stream.*reshard"):
            ids(dataset.batches(8, shuffle="blocks"))
        assert len(dataset) == 7003 and dataset.take([7000, 4999, 0])["id"].tolist() == [7000, 4999, 0]
        assert flat(global_batches(dataset, 64, 2)) == [*range(7003)]
        assert sorted(ids(dataset.batches(64, shuffle=True))) == [*range(7003)]


def test_a_server_without_ranges_is_refused_and_can_still_be_read_in_order(tmp_path):
    [path] = stored.shards(tmp_path, "gzip", [5000])
    rr.Dataset(path).save_index(index := tmp_path / "index")
    with servers.http_server({}) as server:
        server.has_ranges = False
        for dataset in (rr.Dataset(stored.served(server, path), ID, index=each) for each in (None, index)):
            with pytest.raises(ValueError, match="range requests"):
                ids(dataset.batches(8, shuffle="blocks"))
            assert ids(dataset.batches(99)) == [*range(5000)] and dataset[4000]["id"] == 4000


@pytest.mark.parametrize("form", ["plain", "gzip"])
def test_skipping_without_an_index_numbers_the_valid_records(form, path):
    damaged = flipped(flipped(stored.plain(7000), 2_000_000), 2_000_900)
    path.write_bytes(damaged if form == "plain" else gzip.compress(damaged, 1))
    with pytest.warns(UserWarning, match="lost"):
        valid = ids((dataset := rr.Dataset(path, ID, on_corrupt="skip")).batches(100))
    batches = list(dataset.batches(100, index_key="row", **BLOCKS))
    assert sorted(ids(batches)) == valid and [valid[row] for row in ids(batches, "row")] == ids(batches)


def test_random_crops_do_not_depend_on_the_order(tmp_path):
    images = np.random.default_rng(0).integers(0, 256, (20, 16, 16, 3), np.uint8)
    [path] = rr.write(tmp_path / "a.gz", {"id": np.arange(20), "image": images}, {"image": rr.Image()})
    dataset = rr.Dataset(path, ID | {"image": rr.Image((4, 4), resize="random_crop")}).select(
        [*range(20), 3, 3]
    )

    def crops(**options):
        [batch] = dataset.batches(22, index_key="row", seed=1, **options)
        return batch["image"][np.argsort(batch["row"])]

    assert np.array_equal(crops(shuffle="blocks"), crops())


def test_a_state_needs_the_same_order(tmp_path):
    dataset = rr.Dataset(stored.shards(tmp_path, "gzip", [1000]), ID)
    state = state_after(dataset.batches(64, **BLOCKS), 3)
    for options, message in [({"lanes": 8}, "lanes=32"), ({"shuffle": True}, "shuffle=blocks")]:
        with pytest.raises(ValueError, match=message):
            dataset.batches(64, **BLOCKS | options).load_state_dict(state)
    with pytest.raises(ValueError, match="shuffle=True"):
        dataset.batches(64, **BLOCKS).load_state_dict(dataset.batches(64, shuffle=True, seed=3).state_dict())
    with pytest.raises(ValueError, match="only between epochs"):
        dataset.batches(32, **BLOCKS).load_state_dict(state, strict=False)
    for remainder, steps in [("keep", 16), ("drop", 15)]:
        smaller = dataset.batches(32, repeat=True, remainder=remainder, **BLOCKS)
        smaller.load_state_dict(
            state_after(dataset.batches(64, remainder=remainder, **BLOCKS), steps), strict=False
        )
        (fresh := dataset.batches(32, **BLOCKS)).set_epoch(1)
        assert next(iter(smaller))["id"].tolist() == next(iter(fresh))["id"].tolist()


def test_arguments(tmp_path):
    dataset = rr.Dataset(stored.shards(tmp_path, "plain", [100]), ID)
    with pytest.warns(UserWarning, match="taken as True"):
        assert ids(dataset.batches(8, shuffle="block")) == ids(dataset.batches(8, shuffle=True))
    for options in (
        {"lanes": 4},
        BLOCKS | {"lanes": 0},
        BLOCKS | {"lanes": 10**9},
        BLOCKS | {"shuffle_buffer": 9},
    ):
        with pytest.raises(ValueError, match=r"lanes"):
            dataset.batches(8, **options)
    loader = dataset.batches(8, **BLOCKS)
    assert ids(pickle.loads(pickle.dumps(loader))) == ids(loader) and len(loader) == 13


@pytest.mark.parametrize("context", ["fork", "spawn"])
def test_dataloader_workers(context, tmp_path):
    data, tensors = peer("torch.utils.data"), peer("rapidrec.torch")
    dataset = stored.indexed(stored.shards(tmp_path / "data", "gzip", COUNTS), tmp_path / "index")
    expected = ids(dataset.batches(100, **BLOCKS))
    batches = tensors.TFRecordDataset(dataset, 100, **BLOCKS)
    assert ids(data.DataLoader(batches, None, num_workers=2, multiprocessing_context=context)) == expected


@pytest.mark.slow
@pytest.mark.parametrize(
    ("world_size", "batch_size", "step"), [(1, 64, 1), (8, 64, 1), (512, 4, 1), (1, 2000, 100)]
)
def test_memory_does_not_grow_with_the_data_or_the_world_size(world_size, batch_size, step, tmp_path):
    [path] = stored.shards(tmp_path, "our zstd", [5000], 4000)
    code = f"""
def anonymous():
    return int(open("/proc/self/status").read().partition("RssAnon:")[2].split()[0]) >> 10
dataset, before = rr.Dataset([sys.argv[1]] * 60, {{"blob": rr.Fixed("bytes")}}, threads=2), anonymous()
dataset = dataset.select(slice(None, None, {step})) if {step} > 1 else dataset
loader = dataset.batches({batch_size}, shuffle="blocks", world_size={world_size}, remainder="keep")
print(max(anonymous() for _ in loader) - before)
"""
    # The data has 1200 MB.
    assert int(python(code, path).stdout) < (300 if world_size == 1 else 160)
