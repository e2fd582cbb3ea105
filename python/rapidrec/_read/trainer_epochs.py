"""Maps the epoch numbers that a trainer gives to `Loader.sampler` onto the loader's own epochs.

They are equal, except after a fault of Lightning. When it resumes from an end-of-epoch checkpoint with
`max_steps`, it ends the next epoch after one batch, whatever the loader. The loader then gives the rest of
that epoch in Lightning's following one, so that no row is lost.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from .._util.errors import caller_frames


class TrainerEpochs:
    latest: int | None = None
    """The number that the trainer gave last."""
    lead: int = 0
    """How far the trainer's numbers are ahead of the loader's."""
    batches: int = 0
    """The batches that were delivered since then."""
    may_be_cut: bool = False
    """Whether the trainer's current epoch is the first after an end-of-epoch checkpoint."""
    next_may_be_cut: bool = False

    @classmethod
    def of_state(cls, state: Mapping[str, Any], is_between_epochs: bool) -> TrainerEpochs:
        saved = state.get("trainer", {})
        is_valid = isinstance(saved, Mapping) and all(isinstance(value, int) for value in saved.values())
        if not (is_valid and saved.keys() <= cls.__annotations__.keys()):
            raise ValueError(f"the state is damaged: its trainer entry is {saved!r}")
        vars(epochs := cls()).update(saved)
        epochs.next_may_be_cut = epochs.latest is not None and (is_between_epochs or epochs._is_cut)
        return epochs

    def state(self) -> dict[str, Any]:
        return (
            {}
            if self.latest is None
            else {"trainer": {name: getattr(self, name) for name in TrainerEpochs.__annotations__}}
        )

    def start(self, epoch: int, has_loaded_position: bool) -> int | None:
        """The loader's epoch for the trainer's `epoch`, or None if the loader should stay where it is."""
        # A trainer that cycles a short loader iterates it several times in one of its own epochs. When it
        # resumes in that epoch, the loaded state is right although its epoch is a later one.
        if epoch == self.latest and has_loaded_position:
            return None
        is_lightning = "lightning" in next(caller_frames()).f_globals.get("__name__", "")
        was_cut = is_lightning and self._is_cut and epoch - 1 == self.latest
        self.latest, self.batches, self.lead = epoch, 0, self.lead + was_cut
        self.may_be_cut, self.next_may_be_cut = self.next_may_be_cut, False
        return None if was_cut else max(epoch - self.lead, 0)

    @property
    def _is_cut(self) -> bool:
        return self.may_be_cut and self.batches == 1
