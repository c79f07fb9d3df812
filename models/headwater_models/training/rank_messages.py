"""Passes progress and checkpoints between rank 0 and its launcher, through files.

Every file is written by an atomic rename, so it is never read half-written.
"""

import json
import os
import shutil
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Unpack

from headwater_models.errors import TrainingError
from headwater_models.supervision import StepDetails, Supervisor
from headwater_models.training.plan import History
from headwater_models.training.transfer import Transfers

# From the launcher.
MACHINE, WANTED = "machine.json", "checkpoint-wanted"
FACTORY, START, RESUME = "factory", "start", "resume"
# From the ranks.
PROGRESS, CHECKPOINT, FAILURE = "progress.json", "checkpoint", "failure.json"
WEIGHTS, OUTCOME = "weights", "outcome.json"
WHOLE = "weights.safetensors"  # in WEIGHTS, if they are not sharded

REPORT_SECONDS = 0.1


@dataclass(frozen=True)
class Outcome:
    history: History
    peak_memory: list[int]


class RankSupervisor:
    """The Supervisor that the loop uses inside a torchrun process."""

    def __init__(self, folder: Path, rank: int, transfers: Transfers | None = None) -> None:
        """With `transfers`, the run is sharded and every rank saves. Otherwise only rank 0 does."""
        self.folder = folder
        self.rank = rank
        self.transfers = transfers
        self.reported = -REPORT_SECONDS

    def report(self, fraction: float, **details: Unpack[StepDetails]) -> None:
        if self.rank == 0 and time.monotonic() - self.reported >= REPORT_SECONDS:
            self.reported = time.monotonic()
            self.post(PROGRESS, json.dumps({"fraction": fraction, **details}))

    def checkpoint_due(self) -> bool:
        # The order matters: the launcher removes WANTED before it removes the checkpoint.
        return not (self.folder / CHECKPOINT).exists() and (self.folder / WANTED).exists()

    def save(self, name: str, write: Callable[[Path], None]) -> None:
        self.post_folder(CHECKPOINT, write)

    def post_folder(self, name: str, write: Callable[[Path], None]) -> None:
        draft = self.folder / f"draft-{name}"
        draft.mkdir(exist_ok=True)
        write(draft)
        if self.transfers:
            self.transfers.collect(draft)
        if self.rank == 0:
            draft.rename(self.folder / name)

    def load(self, name: str) -> Path | None:
        return self.folder / RESUME if (self.folder / RESUME).exists() else None

    def fail(self, error: TrainingError) -> None:
        self.post(FAILURE, json.dumps({"message": error.message, "code": error.code}))

    def post(self, name: str, text: str) -> None:
        draft = self.folder / f"draft-{os.getpid()}"
        draft.write_text(text, encoding="utf-8")
        draft.replace(self.folder / name)


def forward(folder: Path, supervisor: Supervisor, name: str) -> bool:
    """Forward rank 0's progress and checkpoints, and request a checkpoint when one is due.

    Returns whether a checkpoint was saved.
    """
    if (folder / CHECKPOINT).exists():
        supervisor.save(name, partial(shutil.copytree, folder / CHECKPOINT, dirs_exist_ok=True))
        (folder / WANTED).unlink()
        shutil.rmtree(folder / CHECKPOINT)
        return True
    if not (folder / PROGRESS).exists():
        supervisor.report(0.0)  # so that a cancel is noticed while the ranks start
    elif not (folder / WANTED).exists():  # a report now could end a stopping job unsaved
        supervisor.report(**json.loads((folder / PROGRESS).read_bytes()))
        if supervisor.checkpoint_due():
            (folder / WANTED).touch()
    return False
