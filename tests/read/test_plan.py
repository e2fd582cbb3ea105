"""The read plan, which the package's own modules derive from a dataset's."""

import dataclasses
import pickle
import random
import re
from dataclasses import replace

import numpy as np
import pytest

import rapidrec as rr
from rapidrec._native import Position
from rapidrec._read.dataset import plan_of
from rapidrec._read.plan import Batching, Ranges, Sequential, Sharding, Shuffled
from rapidrec._read.reader import read_batches
from rapidrec._storage.snapshots import FileRange
from support import ROOT


@pytest.fixture(params=["none", "gzip"])
def dataset(request, path):
    rr.write(path, {"id": np.arange(60)}, shards=4, compression=request.param)
    return rr.Dataset(path)


def rows_and_positions(plan):
    return [(batch.data["id"].tolist(), batch.position.rows) for batch in read_batches(plan)]


def test_a_plan_is_frozen_and_refuses_what_cannot_be_combined(dataset):
    plan = plan_of(dataset)
    with pytest.raises(dataclasses.FrozenInstanceError):
        plan.seed = 1
    with pytest.raises(ValueError, match="selection of rows or a view cannot be split"):
        replace(plan_of(dataset.select([1])), order=Ranges((FileRange(0),)))
    with pytest.raises(ValueError, match="batch size"):
        replace(plan, sharding=Sharding(0, 2, "keep"))


@pytest.mark.parametrize("seed", range(20))
def test_every_order_resumes_from_each_position_that_it_saved(dataset, seed):
    rng = random.Random(seed)
    order = rng.choice([Sequential(), Shuffled(), Shuffled(7), Ranges((FileRange(1), FileRange(3, end=200)))])
    if not isinstance(order, Ranges) and rng.random() < 0.5:
        dataset = dataset.select(rng.choices(range(60), k=45))
    world_size = rng.randint(1, 3)
    sharding = Sharding(rng.randrange(world_size), world_size, rng.choice(["keep", "drop", "pad"]))
    plan = replace(plan_of(dataset), order=order, sharding=sharding, batching=Batching(rng.randint(1, 5)))
    unbroken = rows_and_positions(plan)
    assert unbroken
    for done, batch in enumerate(read_batches(plan), 1):
        for start in (batch.position, Position(batch.position.rows)):
            assert (
                rows_and_positions(pickle.loads(pickle.dumps(replace(plan, start=start)))) == unbroken[done:]
            )


def test_a_subset_of_the_files_keeps_their_ids(dataset):
    plan = plan_of(dataset)
    subset = replace(plan, files=plan.files.subset([3, 1]).subset([3]))
    [batch] = read_batches(subset)
    assert batch.data["id"].tolist() == list(range(45, 60)) and batch.position.cursor.file == 3


def test_widening_a_selection_leaves_the_dataset_as_it_is(path, monkeypatch):
    monkeypatch.setattr("rapidrec._schema.projection.DEFAULT_SAMPLE_BYTES", 100)
    rr.write(path, [{"id": [1] * (1 + (row == 99))} for row in range(100)])
    dataset = rr.Dataset(path)
    assert dataset.schema == {"id": rr.Fixed("int64")}
    selected = dataset.select([0, 99])
    assert selected.read()["id"].tolist() == [[1], [1, 1]]
    assert (selected.schema, dataset.schema) == ({"id": rr.VarLen("int64")}, {"id": rr.Fixed("int64")})


def test_only_the_read_package_uses_a_datasets_private_attributes(dataset):
    names = "|".join(vars(dataset))
    package = ROOT / "python/rapidrec"
    users = {
        path.relative_to(package).parts[0]
        for path in package.rglob("*.py")
        if re.search(rf"(?<!\bself)\.({names})\b", path.read_text())
    }
    assert users == {"_read"}


def test_ctrl_c_while_a_reader_opens_stays_a_keyboard_interrupt(path, monkeypatch):
    def interrupt(_):
        raise KeyboardInterrupt

    rr.write(path, {"id": [1]})
    monkeypatch.setattr("rapidrec._read.plan.default_memory", interrupt)
    with pytest.raises(KeyboardInterrupt):
        rr.Dataset(path).read()
