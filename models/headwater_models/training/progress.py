"""Progress for work that is one part of a job."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Unpack

from headwater_models.supervision import StepDetails, Supervisor


@dataclass(frozen=True)
class ProgressRange:
    """A supervisor that maps progress from 0..1 to `start`..`stop` of the whole job."""

    whole: Supervisor
    start: float
    stop: float

    def report(self, fraction: float, **details: Unpack[StepDetails]) -> None:
        self.whole.report(self.start + fraction * (self.stop - self.start), **details)

    def checkpoint_due(self) -> bool:
        return self.whole.checkpoint_due()

    def save(self, name: str, write: Callable[[Path], None]) -> None:
        self.whole.save(name, write)

    def load(self, name: str) -> Path | None:
        return self.whole.load(name)
