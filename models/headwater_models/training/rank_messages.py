"""Passes progress and checkpoints between rank 0 and its launcher, through files.

Every file is written by an atomic rename, so it is never read half-written.
"""

import json
import os
import shutil
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Unpack

from headwater_models.errors import TrainingError
from headwater_models.supervision import StepDetails, Supervisor

# From the launcher.
PLAN, RESUME, WANTED = "plan.json", "resume", "checkpoint-wanted"
# From the ranks.
PROGRESS, CHECKPOINT, FAILURE = "progress.json", "checkpoint", "failure.json"
WEIGHTS, HISTORY = "weights.safetensors", "history.json"

REPORT_SECONDS = 0.1


class RankSupervisor:
    """The Supervisor that the loop uses inside a torchrun process."""

    def __init__(self, folder: Path, rank: int) -> None:
        self.folder = folder
        self.rank = rank
        self.reported = -REPORT_SECONDS

    def report(self, fraction: float, **details: Unpack[StepDetails]) -> None:
        if self.rank == 0 and time.monotonic() - self.reported >= REPORT_SECONDS:
            self.reported = time.monotonic()
            self.post(PROGRESS, json.dumps({"fraction": fraction, **details}))

    def checkpoint_due(self) -> bool:
        # The order matters: the launcher removes WANTED before it removes the checkpoint.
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
    """Forward rank 0's progress and checkpoints, and request a checkpoint when one is due."""
    if (folder / CHECKPOINT).exists():
        supervisor.save(name, partial(shutil.copytree, folder / CHECKPOINT, dirs_exist_ok=True))
        (folder / WANTED).unlink()
        shutil.rmtree(folder / CHECKPOINT)
    elif not (folder / PROGRESS).exists():
        supervisor.report(0.0)  # so that a cancel is noticed while the ranks start
    elif not (folder / WANTED).exists():  # a report now could end a stopping job unsaved
        supervisor.report(**json.loads((folder / PROGRESS).read_bytes()))
        if supervisor.checkpoint_due():
            (folder / WANTED).touch()
