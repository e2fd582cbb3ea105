import os
import signal
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from launch import rendezvous
from torch.utils.data import DataLoader, random_split

import rapidrec as rr
import rapidrec.torch
from support import ROOT, ids, python

EXAMPLES = ROOT / "examples"
pytestmark = pytest.mark.filterwarnings("ignore:This DataLoader will create")


@pytest.fixture
def dataset(path):
    rr.write(path, {"id": np.arange(103), "name": ["n"] * 103}, shards=3)
    return rr.Dataset(path)


def test_tensors_share_the_batchs_memory(path):
    rr.write(path, {"x": np.ones((2, 3), np.float32), "r": [[1], [2, 3]], "m": [None, 4], "s": ["a", "b"]})
    seen = []
    [batch] = rapidrec.torch.loader(
        rr.Dataset(path), 2, pin_memory=False, transform=lambda b: seen.append(b) or b
    )
    assert batch["x"].data_ptr() == seen[0]["x"].ctypes.data and batch["x"].dtype == torch.float32
    assert batch["r"].values.tolist() == [1, 2, 3] and batch["r"].row_splits.tolist() == [0, 1, 3]
    assert batch["m"].present.tolist() == [False, True] and batch["s"] == [b"a", b"b"]
    [(flipped, padded)] = rapidrec.torch.loader(
        rr.Dataset(path), 2, pin_memory=True, transform=lambda b: (b["r"].values[::-1], b["r"].pad())
    )
    assert flipped.tolist() == [3, 2, 1] and padded.tolist() == [[1, 0], [2, 3]]


@pytest.mark.parametrize(
    "workers",
    [
        {"num_workers": 0},
        {"num_workers": 1, "multiprocessing_context": "fork"},
        {"num_workers": 4, "multiprocessing_context": "fork"},
        {"num_workers": 16, "multiprocessing_context": "fork", "persistent_workers": True},
        {"num_workers": 2, "multiprocessing_context": "spawn", "persistent_workers": True},
    ],
    ids=str,
)
def test_workers_give_each_record_once_in_the_loaders_order(dataset, workers):
    reference = dataset.batches(10, shuffle=True)
    epochs = [ids(reference), ids(reference)]
    running = iter(dataset.batches(1, shuffle=True))
    next(running)
    source = rapidrec.torch.TFRecordDataset(dataset, 10, shuffle=True)
    loader = DataLoader(source, batch_size=None, **workers)
    for epoch in (1, 0):
        source.set_epoch(epoch)
        assert ids(loader) == epochs[epoch]
    assert len(loader) == 11


@pytest.mark.parametrize("compression", ["none", "gzip"])
def test_one_file_serves_four_ranks_of_two_workers(path, compression):
    rr.write(path, {"id": np.arange(50)}, compression=compression)
    sources = [
        rapidrec.torch.TFRecordDataset(rr.Dataset(path), 3, rank=rank, world_size=4, remainder="drop")
        for rank in range(4)
    ]
    steps = zip(*(DataLoader(source, batch_size=None, num_workers=2) for source in sources), strict=True)
    assert [row for step in steps for row in ids(step)] == list(range(48))


@pytest.mark.parametrize("workers", [0, 2])
def test_map_style(dataset, workers):
    parts = random_split(dataset, [80, 23])
    seen = [ids(DataLoader(part, batch_size=16, shuffle=True, num_workers=workers)) for part in parts]
    assert list(map(len, seen)) == [80, 23] and sorted(seen[0] + seen[1]) == list(range(103))


def test_default_threads_are_divided(dataset, monkeypatch):
    monkeypatch.setattr(rr._native, "default_threads", lambda: 32)
    monkeypatch.setenv("LOCAL_WORLD_SIZE", "4")
    threads = []
    monkeypatch.setattr(
        "rapidrec._read.epochs.read_batches",
        lambda plan, *_, **__: threads.append(plan.budget.thread_count) or (batch for batch in ()),
    )
    ids(dataset.batches(1))
    ids(rapidrec.torch.loader(dataset, 1))
    ids(rapidrec.torch.loader(rr.Dataset(dataset.files, threads=5), 1))
    monkeypatch.setattr(torch.utils.data, "get_worker_info", lambda: SimpleNamespace(id=0, num_workers=3))
    ids(rapidrec.torch.TFRecordDataset(dataset, 1))
    assert threads == [32, 8, 5, 2]


def test_a_missing_torch_names_the_extra():
    assert '".[torch]"' in python("sys.modules['torch'] = None; import rapidrec.torch", check=False).stderr


def run_example(name):
    environment = os.environ | {"JAX_PLATFORMS": "cpu"}
    return subprocess.check_output([sys.executable, EXAMPLES / name], text=True, env=environment, timeout=300)


def test_training_lowers_the_loss():
    losses = [float(line.split()[-1]) for line in run_example("train.py").splitlines()]
    assert losses == sorted(losses, reverse=True) and losses[-1] < losses[0] / 3


def test_batches_into_jax():
    assert run_example("jax_batches.py").split()[1:] == ["1.00", "-2.00", "3.00"]


def train_on_two_ranks(data, checkpoint, kill_after=None):
    """Returns the number of steps that were reported."""
    shared = rendezvous() | {"WORLD_SIZE": "2"}
    command = [sys.executable, EXAMPLES / "distributed.py", data, checkpoint]
    with (
        subprocess.Popen(command, env=os.environ | shared | {"RANK": "0"}, stdout=subprocess.PIPE) as first,
        subprocess.Popen(command, env=os.environ | shared | {"RANK": "1"}) as second,
    ):
        steps = 0
        for steps, _ in enumerate(first.stdout, 1):
            if steps == kill_after:
                first.kill()
                break
        if first.wait() != 0:
            second.kill()
    assert first.returncode == (-signal.SIGKILL if kill_after else 0)
    return steps


def test_killed_and_resumed_ddp_ends_with_the_same_weights(path, tmp_path):
    rng = np.random.default_rng(0)
    rr.write(path, {"x": rng.random((12_001, 32), np.float32), "label": rng.integers(0, 10, 12_001)})
    steps = train_on_two_ranks(path, tmp_path / "unbroken")
    train_on_two_ranks(path, tmp_path / "broken", kill_after=230)
    assert 0 < train_on_two_ranks(path, tmp_path / "broken") <= steps - 230
    unbroken, resumed = (torch.load(tmp_path / name)["model"] for name in ("unbroken", "broken"))
    assert all(torch.equal(unbroken[name], resumed[name]) for name in unbroken)
