"""What a running job is given: its spec, storage, progress reports, checkpoints and publishing."""

import asyncio
import logging
import math
import shutil
import tempfile
import threading
import time
from collections import deque
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

import sqlalchemy as sa

from headwater.errors import UnavailableError
from headwater.jobs.attempt import Attempt, AttemptOver
from headwater.jobs.outages import WorkerStopping, retry_during_outage
from headwater.schemas.jobs import Progress
from headwater.settings import Settings
from headwater.storage.artifacts import DamagedError
from headwater.storage.model_version import ModelVersion
from headwater.storage.registry import Origin
from headwater.storage.registry import Verdict as Verdict
from headwater.storage.store import Storage

if TYPE_CHECKING:
    from headwater.engine.kind import Kinds

REPORT_SECONDS = 0.5
log = logging.getLogger(__name__)
T = TypeVar("T")


async def with_heartbeat(
    work: Awaitable[T], heartbeat: Callable[[], None], seconds: float = REPORT_SECONDS
) -> T:
    """Await `work`, and call `heartbeat` periodically. If that raises, the work is cancelled.

    A job learns that it must stop only from `report`, so the heartbeat should call that.
    """
    task = asyncio.ensure_future(work)
    try:
        while not task.done():
            heartbeat()
            await asyncio.wait([task], timeout=seconds)
        return task.result()
    finally:
        task.cancel()


class JobContext:
    """A `headwater_models.supervision.Supervisor`. A job may run again after a crash."""

    def __init__(
        self,
        attempt: Attempt,
        settings: Settings,
        storage: Storage,
        scratch: Path,
        stopping: threading.Event,
        kinds: "Callable[[], Kinds]",
    ) -> None:
        self.id = attempt.job_id
        self.spec = attempt.spec
        self.settings = settings
        self.storage = storage
        self.scratch = scratch
        self.kinds = kinds
        self.progress = Progress(fraction=attempt.first_fraction)
        self._attempt = attempt
        self._stopping = stopping
        self._reported = -math.inf
        self._saved = time.monotonic()
        self._unsaved: dict[str, Path] = {}
        # (time, fraction) of recent reports, so that a slow start does not skew the ETA.
        self._recent: deque[tuple[float, float]] = deque(maxlen=40)
        self._reports_while_stopping = 0

    def report(
        self,
        fraction: float,
        *,
        epoch: float | None = None,
        step: int | None = None,
        loss: float | None = None,
    ) -> None:
        if self._stopping.is_set():
            self._reports_while_stopping += 1
            if self._reports_while_stopping > 3:  # work that can checkpoint has done so by now
                raise WorkerStopping
        now = time.monotonic()
        fraction = min(max(fraction, self.progress.fraction), 1.0)
        began, done = self._recent[0] if self._recent else (now, fraction)
        eta = (now - began) * (1 - fraction) / (fraction - done) if fraction > done else None
        self.progress = Progress(
            fraction=fraction,
            epoch=self.progress.epoch if epoch is None else epoch,
            step=self.progress.step if step is None else step,
            loss=loss if loss is not None and math.isfinite(loss) else self.progress.loss,
            eta_seconds=eta,
        )
        if now - self._reported >= REPORT_SECONDS:
            if fraction > 0:
                self._recent.append((now, fraction))
            with suppress(UnavailableError):  # keep working during an outage
                self._attempt.report(self.progress)
            self._reported = time.monotonic()

    def checkpoint_due(self) -> bool:
        overdue = time.monotonic() - self._saved >= self.settings.checkpoint_seconds
        return overdue or self._stopping.is_set()

    def save(self, name: str, write: Callable[[Path], None]) -> None:
        """During an outage, checkpoints wait on this disk and are stored in order later.

        Skipping one would let a restart pair weights with a split that they were not trained on.
        """
        if replaced := self._unsaved.pop(name, None):
            shutil.rmtree(replaced)
        write(folder := Path(tempfile.mkdtemp(dir=self.scratch)))
        self._unsaved[name] = folder
        with suppress(UnavailableError):
            for waiting in list(self._unsaved):
                self._store_checkpoint(waiting, self._unsaved[waiting])
                shutil.rmtree(self._unsaved.pop(waiting))
        self._saved = time.monotonic()
        if self._stopping.is_set():
            raise WorkerStopping

    def _store_checkpoint(self, name: str, folder: Path) -> None:
        self._attempt.check()  # or a database outage would orphan one upload after another
        artifact = self.storage.artifacts.put(folder)
        try:
            replaced = self._attempt.replace_checkpoint(name, artifact, self.progress.fraction)
        except AttemptOver:
            self.storage.artifacts.discard(artifact)
            raise
        self.storage.artifacts.discard(*replaced)

    def load(self, name: str) -> Path | None:
        def latest() -> Path | None:
            artifact = self._attempt.checkpoint(name)
            return self.storage.artifacts.open(artifact) if artifact else None

        try:
            return self._unsaved.get(name) or self._retry(latest)
        except DamagedError:
            log.warning("A checkpoint is damaged; its work starts over", extra={"job": self.id})
            return None

    def publish_with_decision(
        self,
        name: str,
        kind: str,
        folder: Path,
        decide: Callable[[], Verdict],
        *,
        stage: str,
        final: bool = True,
    ) -> ModelVersion:
        """Store a version, once for each `stage`. `decide` compares it with the live version, and
        is called again if the live version changes before this one is stored. Once the `final`
        stage is stored, cancelling has no effect."""
        origin = Origin(self.id, stage, partial(self._attempt.fence, sealed=final))
        publish = self.storage.registry.publish_with_decision
        return self._retry(lambda: publish(name, kind, folder, decide, origin))

    def published(self, stage: str) -> ModelVersion | None:
        """What this job's `stage` published, perhaps in an earlier attempt."""
        return self._retry(lambda: self.storage.registry.published(self.id, stage))

    def seal(self) -> None:
        """Call before storing a result other than a model. After it, cancelling has no effect."""
        self._retry(self._attempt.seal)

    def seal_in(self, connection: sa.Connection) -> None:
        """`seal`, in the transaction that stores the job's work."""
        self._attempt.fence(connection, sealed=True)

    def _retry(self, call: Callable[[], T]) -> T:
        return retry_during_outage(call, self._attempt, self.storage, self._stopping)
