"""Random crops and flips are independent wherever rows are read, and can be reproduced."""

import pickle

import numpy as np
import pytest

import rapidrec as rr
from conftest import peer

ROWS = 64
SCHEMA = {"image": rr.Image(random_flip=True, size=(1, 2))}


@pytest.fixture
def dataset(path):
    """Every image is a black pixel and then a white one, in two shards."""
    images = np.zeros((2 * ROWS, 1, 2, 3), "uint8")
    images[:, :, 1] = 255
    rr.write(path, {"image": images}, {"image": rr.Image()}, shards=2)
    return rr.Dataset(path, SCHEMA)


def flips(batch):
    return (np.asarray(batch["image"])[:, 0, 0, 0] > 0).tolist()


def flips_of_rows(rows):
    return flips({"image": [row["image"] for row in rows]})


def are_independent(first, second):
    """Fair coins fail this less than once in 10,000 times."""
    return 0.25 < np.mean(np.equal(first, second)) < 0.75


WAYS = {
    "getitem": lambda dataset: flips_of_rows(dataset[row] for row in range(len(dataset))),
    "getitems": lambda dataset: flips_of_rows(dataset.__getitems__(range(len(dataset)))),
    "take": lambda dataset: flips(dataset.take(slice(None))),
    "read": lambda dataset: flips(dataset.read()),
    "iter": flips_of_rows,
}


@pytest.mark.parametrize("way", WAYS.values(), ids=WAYS)
def test_set_epoch_draws_again(dataset, way):
    first, of_loader = way(dataset), flips(next(iter(dataset.batches(1000))))
    dataset.set_epoch(1)
    second = way(dataset)
    assert are_independent(first, second) and way(dataset) == second
    assert way(pickle.loads(pickle.dumps(dataset))) == way(dataset.select(slice(None))) == second
    assert flips(next(iter(dataset.batches(1000)))) == of_loader
    dataset.set_epoch(0)
    assert way(dataset) == first


@pytest.mark.parametrize("context", ["fork", "spawn"])
def test_set_epoch_reaches_persistent_workers(dataset, context):
    loader = peer("torch.utils.data").DataLoader(
        dataset, 1000, num_workers=1, persistent_workers=True, multiprocessing_context=context
    )
    for epoch in range(3):
        dataset.set_epoch(epoch)
        assert [flips(batch) for batch in loader] == [WAYS["getitem"](dataset)]


@pytest.mark.parametrize("way", WAYS.values(), ids=WAYS)
def test_a_repeated_row_is_drawn_again(dataset, way):
    once = way(dataset.select(np.arange(ROWS)))
    thrice = way(dataset.select(np.tile(np.arange(ROWS), 3)))
    first, second, third = np.reshape(thrice, (3, ROWS)).tolist()
    assert first == once and are_independent(first, second) and are_independent(second, third)


@pytest.mark.parametrize("compression", ["none", "gzip"])
def test_a_repeated_row_keeps_its_draw_in_any_order(dataset, compression, tmp_path):
    rr.write(tmp_path / "copy", rr.Dataset(dataset.files), compression=compression)
    repeated = rr.Dataset(tmp_path / "copy", SCHEMA).select([3] * ROWS)
    [ordered] = repeated.batches(ROWS)
    [shuffled] = repeated.batches(ROWS, shuffle=True, index_key="row")
    assert 16 < sum(flips(ordered)) < 48
    assert flips(shuffled) == [flips(ordered)[row] for row in shuffled["row"]]


def test_parse_takes_a_seed(dataset):
    records = list(dataset.records())
    default, one, fresh = (flips(rr.parse(records, SCHEMA, seed=seed)) for seed in (0, 1, None))
    assert default == flips(rr.parse(records, SCHEMA)) and one == flips(rr.parse(records, SCHEMA, seed=1))
    assert are_independent(default, one) and are_independent(
        fresh, flips(rr.parse(records, SCHEMA, seed=None))
    )


@pytest.mark.slow
def test_each_shard_of_a_job_has_its_own_draws(dataset, tmp_path):
    peer("loky")

    def record_flips(batch):
        return {"flipped": batch["image"][:, 0, 0, 0] > 0}

    rr.map_files(record_flips, dataset, tmp_path / "out" / "flips", workers=2, progress=False)
    flipped = (rr.Dataset(tmp_path / "out").read()["flipped"] > 0).tolist()
    assert are_independent(flipped[:ROWS], flipped[ROWS:]) and flipped == flips(dataset.read())
