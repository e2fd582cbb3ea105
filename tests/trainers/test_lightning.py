import json
import os
from pathlib import Path

import numpy as np
import pytest
import pytorch_lightning as pl
import torch
from launch import on_two_ranks, our_warnings, rendezvous
from pytorch_lightning.callbacks import ModelCheckpoint
from torch.utils.data import DataLoader

import rapidrec as rr
import rapidrec.torch
from support import ids

ROWS, BATCH, EPOCHS = 22, 4, 3
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:pytorch_lightning")


class Recorder(pl.LightningModule):
    """Keeps the ids of every batch. With several loaders, it keeps those of the one named "short"."""

    def __init__(self, log_folder=None):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.zeros(()))
        self.trained, self.validated, self.log_folder = [], [], log_folder

    def training_step(self, batch, _):
        self.trained.append(batch.get("short", batch)["id"].tolist())
        return self.weight * 2

    def validation_step(self, batch, _):
        self.validated += batch["id"].tolist()

    def on_train_end(self):
        if self.log_folder:
            Path(self.log_folder, f"{self.global_rank}.json").write_text(json.dumps(self.trained))

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.1)


def fit(train, validation=None, checkpoint=None, model=None, **options):
    model = model or Recorder()
    quiet = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}
    defaults = {"max_epochs": EPOCHS, "enable_checkpointing": "callbacks" in options}
    pl.Trainer(accelerator="cpu", **quiet, **defaults | options).fit(
        model, train, validation, ckpt_path=checkpoint
    )
    return model


def epochs_of(dataset, count=EPOCHS, **options):
    """The ids of each batch, as a plain loader gives them."""
    loader = dataset.batches(BATCH, shuffle=True, **options)
    return [batch["id"].tolist() for _ in range(count) for batch in loader]


def checkpoints_in(folder, *, validates=False):
    """Callbacks that save after every step, every epoch and every validation."""
    every = {"dirpath": folder, "save_top_k": -1}
    return [
        ModelCheckpoint(filename="step-{step}", every_n_train_steps=1, **every),
        ModelCheckpoint(filename="epoch-{step}", save_on_train_epoch_end=True, **every),
        *[SaveAfterValidation(folder)] * validates,
    ]


class SaveAfterValidation(pl.callbacks.Checkpoint):
    def __init__(self, folder):
        self.folder = folder

    def on_validation_end(self, trainer, _):
        if not trainer.sanity_checking:
            trainer.save_checkpoint(self.folder / f"validation-step={trainer.global_step}.ckpt")


def steps_before(checkpoint):
    return int(checkpoint.stem.rpartition("=")[2])


@pytest.fixture
def dataset(path):
    rr.write(path, {"id": np.arange(ROWS)}, shards=2)
    return rr.Dataset(path)


@pytest.mark.parametrize("limit", [None, 2])
def test_each_epoch_has_its_own_order(dataset, limit):
    model = fit(
        rapidrec.torch.loader(dataset, BATCH, shuffle=True),
        rapidrec.torch.loader(dataset, BATCH),
        limit_train_batches=limit,
    )
    expected = epochs_of(dataset)
    assert model.trained == [batch for step, batch in enumerate(expected) if step % 6 < (limit or 6)]
    # Lightning validates two batches before it trains.
    assert model.validated == [*range(2 * BATCH), *[*range(ROWS)] * EPOCHS]


@pytest.mark.parametrize(
    ("loader_options", "trainer_options", "validates"),
    [
        ({}, {}, False),
        ({}, {}, True),
        ({}, {"val_check_interval": 4}, True),
        ({}, {"limit_train_batches": 4}, False),
        ({}, {"max_epochs": -1, "max_steps": 15}, False),
        ({}, {"reload_dataloaders_every_n_epochs": 1}, False),
        ({"shuffle_buffer": 8, "remainder": "drop"}, {}, False),
    ],
    ids=str,
)
def test_every_checkpoint_resumes_with_the_batches_of_an_unbroken_run(
    dataset, tmp_path, loader_options, trainer_options, validates
):
    def run(**options):
        train = rapidrec.torch.loader(dataset, BATCH, shuffle=True, **loader_options)
        validation = rapidrec.torch.loader(dataset, BATCH) if validates else None
        return fit(train, validation, **trainer_options, **options).trained

    unbroken = run(callbacks=checkpoints_in(tmp_path / "saved", validates=validates))
    checkpoints = sorted((tmp_path / "saved").iterdir())
    assert len(checkpoints) >= len(unbroken) + 2 and len(unbroken) >= 12
    resumed = {each.name: run(checkpoint=each) for each in checkpoints}
    assert resumed == {each.name: unbroken[steps_before(each) :] for each in checkpoints}


def test_a_run_with_max_steps_can_be_resumed_twice(dataset, tmp_path):
    def run(**options):
        loader = rapidrec.torch.loader(dataset, BATCH, shuffle=True)
        return fit(loader, max_epochs=-1, max_steps=20, **options).trained

    unbroken = run(callbacks=checkpoints_in(tmp_path / "first"))
    run(checkpoint=tmp_path / "first/epoch-step=6.ckpt", callbacks=checkpoints_in(tmp_path / "second"))
    checkpoints = sorted((tmp_path / "second").iterdir())
    resumed = {each.name: run(checkpoint=each) for each in checkpoints}
    assert resumed == {each.name: unbroken[steps_before(each) :] for each in checkpoints}


def test_a_short_loader_that_lightning_cycles_resumes(dataset, tmp_path):
    def run(**options):
        sources = {"long": dataset, "short": dataset.select(slice(10))}
        loaders = {name: rapidrec.torch.loader(each, BATCH, shuffle=True) for name, each in sources.items()}
        return fit(loaders, max_epochs=2, **options).trained

    unbroken = run(callbacks=checkpoints_in(tmp_path / "saved"))
    checkpoints = sorted((tmp_path / "saved").iterdir())
    resumed = {each.name: run(checkpoint=each) for each in checkpoints}
    assert resumed == {each.name: unbroken[steps_before(each) :] for each in checkpoints}


@pytest.mark.parametrize("workers", [0, 1])
def test_a_dataloader_warns_that_its_order_repeats(dataset, workers, capfd):
    source = rapidrec.torch.TFRecordDataset(dataset, BATCH, shuffle=True)
    with our_warnings() as messages:
        model = fit(DataLoader(source, batch_size=None, num_workers=workers, worker_init_fn=show_warnings))
    assert model.trained == epochs_of(dataset, 1) * EPOCHS
    assert ("".join(messages) + capfd.readouterr().err).count("set_epoch(epoch)") == 1


def show_warnings(_):
    """A forked worker inherits pytest's recording of warnings, which would hide them."""
    import warnings

    warnings.showwarning = lambda message, *_: os.write(2, str(message).encode())


def test_a_dataloader_follows_set_epoch_from_a_hook(dataset):
    source = rapidrec.torch.TFRecordDataset(dataset, BATCH, shuffle=True)
    hook = pl.callbacks.LambdaCallback(on_train_epoch_start=lambda t, _: source.set_epoch(t.current_epoch))
    with our_warnings() as messages:
        model = fit(DataLoader(source, batch_size=None), callbacks=[hook], enable_checkpointing=False)
    assert model.trained == epochs_of(dataset) and messages == []


def train_with_ddp(path, folder):
    dataset, options = rr.Dataset(path), {"strategy": "ddp", "devices": 2}
    # All of these are made before Lightning starts the process group.
    first, second = (rapidrec.torch.loader(dataset, BATCH, shuffle=True, remainder="drop") for _ in range(2))
    validation = rapidrec.torch.loader(dataset, BATCH, remainder="keep")
    own_files = rapidrec.torch.loader(rr.Dataset(dataset.files[int(os.environ["RANK"])]), BATCH, world_size=1)
    source = rapidrec.torch.TFRecordDataset(dataset, BATCH, shuffle=True, remainder="drop")
    undecided = rapidrec.torch.loader(dataset, BATCH)

    with our_warnings() as messages:
        model = fit(first, validation, callbacks=checkpoints_in(folder), num_sanity_val_steps=0, **options)
    with our_warnings() as own_files_messages:
        own = fit(own_files, max_epochs=1, **options).trained
    with pytest.raises(ValueError, match="remainder must be"):
        fit(undecided, **options)
    workers = DataLoader(source, batch_size=None, num_workers=1, multiprocessing_context="spawn")
    return {
        "trained": model.trained,
        "validated": model.validated,
        "warnings": messages,
        "own files": [own, own_files_messages],
        "resumed": fit(second, checkpoint=Path(folder, "step-step=3.ckpt"), **options).trained,
        "spawned worker": fit(workers, max_epochs=1, **options).trained,
    }


def test_ddp_gives_disjoint_rows_to_loaders_made_before_fit(dataset, path, tmp_path):
    ranks = on_two_ranks(train_with_ddp, path, tmp_path / "saved")
    for rank, seen in enumerate(ranks):
        expected = epochs_of(dataset, rank=rank, world_size=2, remainder="drop")
        assert seen["trained"] == expected and seen["resumed"] == expected[3:]
        assert seen["spawned worker"] == expected[:2]
        # One for the training loader, and one for the validation loader.
        assert ["pass world_size=1" in message for message in seen["warnings"]] == [True, True]
        own, messages = seen["own files"]
        assert np.concatenate(own).tolist() == ids(rr.Dataset(dataset.files[rank]).batches(ROWS))
        assert messages == []
    assert len({row for seen in ranks for batch in seen["trained"][:2] for row in batch}) == 16
    assert sorted(ranks[0]["validated"] + ranks[1]["validated"]) == sorted([*range(ROWS)] * EPOCHS)


def test_ddp_spawn_gives_disjoint_rows(dataset, tmp_path, monkeypatch):
    for name, value in rendezvous().items():
        monkeypatch.setenv(name, value)
    loader = rapidrec.torch.loader(dataset, BATCH, shuffle=True, remainder="pad")
    fit(loader, model=Recorder(tmp_path), strategy="ddp_spawn", devices=2)
    for rank in range(2):
        trained = json.loads((tmp_path / f"{rank}.json").read_text())
        assert trained == epochs_of(dataset, rank=rank, world_size=2, remainder="pad")
