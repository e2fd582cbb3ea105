import copy

import numpy as np
import pytest
from torch.utils.data import DataLoader
from torchdata.stateful_dataloader import StatefulDataLoader

import rapidrec as rr
import rapidrec.torch
from support import ids

BATCH = 4
pytestmark = pytest.mark.filterwarnings("ignore:This DataLoader will create", "ignore:'set_vital'")
WORKERS = [{"num_workers": 0}, {"num_workers": 3}, {"num_workers": 2, "persistent_workers": True}]


@pytest.fixture
def dataset(path):
    rr.write(path, {"id": np.arange(18)}, shards=2)
    return rr.Dataset(path)


def stateful(dataset, workers, **options):
    source = rapidrec.torch.TFRecordDataset(dataset, BATCH, shuffle=True, **options)
    return StatefulDataLoader(source, batch_size=None, **workers)


def train(loader, first_epoch, states=None):
    """The ids up to the end of epoch 2. `states` gets each checkpoint, and how many ids came before it."""
    seen = []
    for epoch in range(first_epoch, 3):
        loader.dataset.set_epoch(epoch)
        for batch in loader:
            seen += batch["id"].tolist()
            if states is not None:
                states.append((len(seen), epoch, copy.deepcopy(loader.state_dict())))
        if states is not None:
            states.append((len(seen), epoch + 1, copy.deepcopy(loader.state_dict())))
    return seen


@pytest.mark.parametrize("workers", WORKERS, ids=str)
@pytest.mark.parametrize("seed", [5, None])
def test_every_checkpoint_resumes_exactly(dataset, workers, seed):
    states = []
    unbroken = train(stateful(dataset, workers, seed=seed), 0, states)
    if seed is not None:
        reference = dataset.batches(BATCH, shuffle=True, seed=seed)
        assert unbroken == [row for _ in range(3) for row in ids(reference)]
    assert len(states) == 18
    for count, epoch, state in states[3:12]:
        loader = stateful(dataset, workers, seed=seed)
        loader.load_state_dict(state)
        assert train(loader, epoch) == unbroken[count:], count


@pytest.mark.parametrize("workers", WORKERS[:2], ids=str)
def test_resuming_needs_no_set_epoch_and_reads_nothing_again(dataset, workers, tmp_path):
    loader = stateful(dataset, workers, repeat=True)
    batches = iter(loader)
    for _ in range(7):
        next(batches)
    resumed = stateful(dataset, workers, repeat=True)
    resumed.load_state_dict(copy.deepcopy(loader.state_dict()))
    others = iter(resumed)
    assert ids(next(others) for _ in range(9)) == ids(next(batches) for _ in range(9))


def test_a_state_is_refused_where_it_would_not_be_used(dataset):
    source = rapidrec.torch.TFRecordDataset(dataset, BATCH)
    next(iter(source))
    state = source.state_dict()
    with pytest.raises(ValueError, match="same num_workers"):
        source.load_state_dict(state | {"worker": [1, 2]})

    source.load_state_dict(state)
    with pytest.raises(Exception, match="loaded into this TFRecordDataset in the main process"):
        ids(DataLoader(source, batch_size=None, num_workers=1))
    assert ids(source) == list(range(BATCH, 18))

    ids(DataLoader(source, batch_size=None, num_workers=1))
    with pytest.raises(rr.Error, match="StatefulDataLoader"):
        source.state_dict()
