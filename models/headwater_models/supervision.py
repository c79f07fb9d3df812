"""The interface through which long work reports progress and saves checkpoints."""

from collections.abc import Callable
from pathlib import Path
from typing import Protocol, TypedDict, Unpack

Report = Callable[[float], None]  # takes the fraction that is done


class StepDetails(TypedDict, total=False):
    epoch: float | None
    step: int | None
    loss: float | None


class Supervisor(Protocol):
    """Any method may raise a BaseException to stop the work. Do not catch it."""

    def report(self, fraction: float, **details: Unpack[StepDetails]) -> None:
        """Record progress. Cheap enough to call at every step."""
        return

    def checkpoint_due(self) -> bool:
        """Whether the work should call `save` now."""
        return False

    def save(self, name: str, write: Callable[[Path], None]) -> None:
        """Store what `write` puts in an empty folder, replacing any earlier checkpoint `name`."""
        return

    def load(self, name: str) -> Path | None:
        """The folder last saved as `name`, by this attempt or an earlier one."""
        return None


class Unsupervised(Supervisor):
    """Ignores progress and saves no checkpoints."""
