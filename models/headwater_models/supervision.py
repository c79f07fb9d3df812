"""What long work needs from whoever runs it: a place for progress and for checkpoints."""

from collections.abc import Callable
from pathlib import Path
from typing import Protocol


class Supervisor(Protocol):
    """Any method may raise a BaseException to end the work. Let it through."""

    def report(
        self,
        fraction: float,
        *,
        epoch: float | None = None,
        step: int | None = None,
        loss: float | None = None,
    ) -> None:
        """Note progress. Cheap enough to call at every step."""

    def checkpoint_due(self) -> bool:
        """Whether the work should call `save` now."""

    def save(self, name: str, write: Callable[[Path], None]) -> None:
        """Keep what `write` puts in an empty folder, in place of any earlier `name`."""

    def load(self, name: str) -> Path | None:
        """The folder last saved as `name`, by this attempt or an earlier one."""


class Unsupervised:
    """Runs work straight through, keeping nothing."""

    def report(
        self,
        fraction: float,
        *,
        epoch: float | None = None,
        step: int | None = None,
        loss: float | None = None,
    ) -> None:
        return None

    def checkpoint_due(self) -> bool:
        return False

    def save(self, name: str, write: Callable[[Path], None]) -> None:
        return None

    def load(self, name: str) -> Path | None:
        return None
