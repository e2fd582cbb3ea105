import numpy as np
import pytest
from accelerate import Accelerator, DataLoaderConfiguration
from launch import on_two_ranks, our_warnings
from torch.utils.data import DataLoader

import rapidrec as rr
import rapidrec.torch
from support import ids

ROWS, BATCH = 48, 4


@pytest.fixture
def dataset(path):
    rr.write(path, {"id": np.arange(ROWS)})
    return rr.Dataset(path)


def test_one_process_gets_a_new_order_in_each_epoch(dataset):
    source = rapidrec.torch.TFRecordDataset(dataset, BATCH, shuffle=True)
    loader, reference = (
        Accelerator(cpu=True).prepare(DataLoader(source, batch_size=None)),
        dataset.batches(BATCH, shuffle=True),
    )
    assert [ids(loader) for _ in range(3)] == [ids(reference) for _ in range(3)]


def read_under_accelerate(path):
    dataset, results = rr.Dataset(path), {}

    def record(name, accelerator, source, **loader_options):
        with our_warnings() as messages:
            loader = accelerator.prepare(DataLoader(source, **loader_options))
            results[name] = {
                "epochs": [np.ravel(ids(loader)).tolist() for _ in range(2)],
                "warnings": messages,
            }

    def source(**options):
        return rapidrec.torch.TFRecordDataset(dataset, BATCH, shuffle=True, remainder="drop", **options)

    dispatching = Accelerator(cpu=True)
    record("default", dispatching, source(), batch_size=None)
    record("workers", dispatching, source(), batch_size=None, num_workers=2)
    record("world_size=1", dispatching, source(world_size=1), batch_size=None)
    record("explicit", dispatching, source(rank=dispatching.process_index, world_size=2), batch_size=None)
    sharding = Accelerator(cpu=True, dataloader_config=DataLoaderConfiguration(dispatch_batches=False))
    record("no dispatch", sharding, source(), batch_size=1)
    loader = dispatching.prepare(rapidrec.torch.loader(dataset, BATCH, shuffle=True, remainder="drop"))
    return results | {"loader": {"epochs": [ids(loader), ids(loader)]}}


def test_two_ranks_see_each_row_once(dataset, path):
    first, second = on_two_ranks(read_under_accelerate, path)
    for name in ("default", "workers", "world_size=1", "no dispatch", "loader"):
        epochs = [
            ours + theirs for ours, theirs in zip(first[name]["epochs"], second[name]["epochs"], strict=True)
        ]
        assert [sorted(epoch) for epoch in epochs] == [list(range(ROWS))] * 2, name
        assert epochs[0] != epochs[1], name
    assert first["world_size=1"]["warnings"] == []
    [message] = first["default"]["warnings"]
    assert "Accelerate" in message and "rapidrec.torch.loader" in message
    [message] = first["explicit"]["warnings"]
    assert "Accelerate" in message and "sharded twice" in message
