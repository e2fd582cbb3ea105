import os
import subprocess
import sys
from contextlib import ExitStack

import numpy as np
import pytest
import torch
from launch import rendezvous
from torch.utils.data import DataLoader
from torchdata.stateful_dataloader import StatefulDataLoader

import rapidrec as rr
import rapidrec.torch
from conftest import CORPUS, unavailable
from stored import state_after
from support import ROOT, ids

pytestmark = pytest.mark.filterwarnings("ignore:This DataLoader will create", "ignore:'set_vital'")


def mix_of(path, weights=(3, 1)):
    if not path.exists():
        rr.write(path, {"id": [np.arange(100 * n, 100 * n + n % 7) for n in range(200)]})
    dataset = rr.Dataset(path)
    return rr.mix([dataset.pack("id", 4), dataset.select(slice(50)).pack("id", 4, eos=-1)], weights)


@pytest.mark.parametrize("shuffle", [True, "blocks"])
@pytest.mark.parametrize("context", ["fork", "spawn"])
def test_workers_give_the_loaders_batches(context, shuffle, path):
    reference = mix_of(path).batches(6, shuffle=shuffle)
    source = rapidrec.torch.TFRecordDataset(mix_of(path), 6, shuffle=shuffle)
    workers = DataLoader(
        source, None, num_workers=2, multiprocessing_context=context, persistent_workers=True
    )
    for epoch in range(2):
        source.set_epoch(epoch)
        assert ids(workers) == ids(reference)


def test_a_view_is_a_map_style_dataset(path):
    mixed = mix_of(path)
    mixed[0]
    assert ids(DataLoader(mixed, 5, num_workers=2, multiprocessing_context="fork")) == ids([mixed.read()])


@pytest.mark.parametrize("workers", [0, 2])
def test_torchdata_resumes_a_mix(workers, path):
    def stateful():
        source = rapidrec.torch.TFRecordDataset(mix_of(path), 6, shuffle=True)
        return StatefulDataLoader(source, batch_size=None, num_workers=workers)

    first, resumed = stateful(), stateful()
    resumed.load_state_dict(state_after(first, 5))
    assert ids(resumed) == ids(mix_of(path).batches(6, shuffle=True))[30:]


def test_the_torch_loader_takes_new_weights(path):
    state = state_after(mix_of(path).batches(6, shuffle=True), 5)
    loaders = [
        make(mix_of(path, [1, 1]), 6, shuffle=True) for make in (rapidrec.torch.loader, rr.Dataset.batches)
    ]
    for loader in loaders:
        loader.load_state_dict(state, strict=False)
    assert [ids(loaders[0]), ids(loaders[0])] == [ids(loaders[1]), ids(loaders[1])]


def pretrain(folder, world_size, kill_after=None):
    """Returns the losses that were reported."""
    command, losses = [sys.executable, ROOT / "examples/pretrain.py", folder], []
    shared = os.environ | rendezvous() | {"WORLD_SIZE": str(world_size)}
    with ExitStack() as stack:
        ranks = []
        for rank in range(world_size):
            process = subprocess.Popen(command, env=shared | {"RANK": str(rank)}, stdout=subprocess.PIPE)
            ranks.append(stack.enter_context(process))
            stack.callback(process.kill)
        for line in ranks[0].stdout:
            losses.append(float(line.split()[-1]))
            if len(losses) == kill_after:
                return losses
        assert [each.wait() for each in ranks] == [0] * world_size
    return losses


def test_pretraining_is_killed_and_resumes_at_another_world_size(tmp_path):
    losses = pretrain(tmp_path / "unbroken", 1)
    assert len(losses) == 200 and losses[-1] < losses[0] / 3
    pretrain(tmp_path / "broken", 2, kill_after=70)
    assert 0 < len(pretrain(tmp_path / "broken", 3)) <= 130
    unbroken, resumed = (torch.load(tmp_path / name / "checkpoint") for name in ("unbroken", "broken"))
    assert unbroken["loader"] == resumed["loader"]
    torch.testing.assert_close(unbroken["model"], resumed["model"], atol=5e-3, rtol=0)


def test_behaviour_cloning_lowers_the_loss():
    if not (folder := CORPUS.parent / "tfds/toy_episodes").exists():
        unavailable("the TFDS folders beside the corpus")
    printed = subprocess.check_output([sys.executable, ROOT / "examples/behaviour_cloning.py", folder])
    losses = [float(line.split()[-1]) for line in printed.splitlines()[1:]]
    assert losses[-1] < losses[0] / 3
