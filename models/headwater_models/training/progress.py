"""Progress for work that is one part of a job."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from headwater_models.supervision import Supervisor


@dataclass(frozen=True)
class ProgressRange:
    """A supervisor for work that makes up one stretch of the whole."""

    whole: Supervisor
    start: float
    stop: float

    def report(
        self,
        fraction: float,
        *,
        epoch: float | None = None,
        step: int | None = None,
        loss: float | None = None,
    ) -> None:
        done = self.start + fraction * (self.stop - self.start)
        self.whole.report(done, epoch=epoch, step=step, loss=loss)

    def checkpoint_due(self) -> bool:
        return self.whole.checkpoint_due()

    def save(self, name: str, write: Callable[[Path], None]) -> None:
        self.whole.save(name, write)

    def load(self, name: str) -> Path | None:
        return self.whole.load(name)
