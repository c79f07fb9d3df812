"""Carries a Supervisor's calls between rank 0 and the process that launched it, through files.

Every file appears by a rename, so a reader never sees half of one.
"""

import json
import os
import shutil
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from headwater_models.errors import TrainingError
from headwater_models.supervision import Supervisor

# From the launcher.
PLAN, RESUME, WANTED = "plan.json", "resume", "checkpoint-wanted"
# From the ranks.
PROGRESS, CHECKPOINT, FAILURE = "progress.json", "checkpoint", "failure.json"
WEIGHTS, HISTORY = "weights.safetensors", "history.json"

REPORT_SECONDS = 0.1


class Relay:
    """The Supervisor of a rank."""

    def __init__(self, folder: Path, rank: int) -> None:
        self.folder = folder
        self.rank = rank
        self.reported = -REPORT_SECONDS

    def report(
        self,
        fraction: float,
        *,
        epoch: float | None = None,
        step: int | None = None,
        loss: float | None = None,
    ) -> None:
        if self.rank == 0 and time.monotonic() - self.reported >= REPORT_SECONDS:
            self.reported = time.monotonic()
            progress = {"fraction": fraction, "epoch": epoch, "step": step, "loss": loss}
            self.post(PROGRESS, json.dumps(progress))

    def checkpoint_due(self) -> bool:
        # In this order: the launcher withdraws its wish before it removes the checkpoint.
        return not (self.folder / CHECKPOINT).exists() and (self.folder / WANTED).exists()

    def save(self, name: str, write: Callable[[Path], None]) -> None:
        draft = self.folder / "draft-checkpoint"
        draft.mkdir()
        write(draft)
        draft.rename(self.folder / CHECKPOINT)

    def load(self, name: str) -> Path | None:
        return self.folder / RESUME if (self.folder / RESUME).exists() else None

    def fail(self, error: TrainingError) -> None:
        self.post(FAILURE, json.dumps({"message": error.message, "code": error.code}))

    def post(self, name: str, text: str) -> None:
        draft = self.folder / f"draft-{os.getpid()}"
        draft.write_text(text, encoding="utf-8")
        draft.replace(self.folder / name)


def forward(folder: Path, supervisor: Supervisor, name: str) -> None:
    """Pass on what rank 0 has left, and ask it for a checkpoint when one is due."""
    if (folder / CHECKPOINT).exists():
        supervisor.save(name, partial(shutil.copytree, folder / CHECKPOINT, dirs_exist_ok=True))
        (folder / WANTED).unlink()
        shutil.rmtree(folder / CHECKPOINT)
    elif not (folder / PROGRESS).exists():
        supervisor.report(0.0)  # so that a cancel is noticed while the ranks start
    elif not (folder / WANTED).exists():  # to a stopping worker, more reports mean no checkpoint
        supervisor.report(**json.loads((folder / PROGRESS).read_bytes()))
        if supervisor.checkpoint_due():
            (folder / WANTED).touch()


def failure(folder: Path) -> TrainingError | None:
    if not (folder / FAILURE).exists():
        return None
    return TrainingError(**json.loads((folder / FAILURE).read_bytes()))
