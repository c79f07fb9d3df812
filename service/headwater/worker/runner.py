"""Runs one job to its one true end."""

import gc
import importlib
import logging
import math
import tempfile
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from pathlib import Path
from typing import Any, TypeVar

from pydantic_core import to_jsonable_python

from headwater.errors import DiskFullError, HeadwaterError, ServerError, UnavailableError
from headwater.failures import detail, explain
from headwater.jobs.attempt import Attempt, AttemptOver, forget_ended_checkpoints, has_ended
from headwater.jobs.context import JobContext, WorkerStopping, retry_during_outage
from headwater.schemas.jobs import Progress
from headwater.settings import Settings
from headwater.storage.store import Storage
from headwater.worker.job_kinds import JOB_MODULES

log = logging.getLogger(__name__)
T = TypeVar("T")


class Runner:
    def __init__(self, settings: Settings, storage: Storage, scratch: Path) -> None:
        self._settings = settings
        self._storage = storage
        self._scratch = scratch
        self.stopping = threading.Event()
        self.busy = threading.Lock()
        self.attempt: Attempt | None = None

    def run(self, job_id: str) -> None:
        """Return once the job has ended. Otherwise raise a BaseException, which DBOS leaves
        unrecorded, so that the workflow stays open for whoever has the job next."""
        database = self._storage.database
        with self.busy:
            if self.stopping.is_set():
                raise WorkerStopping
            self.attempt = self._surely(lambda: Attempt.begin(database, job_id))
            try:
                if self.attempt:
                    self._conclude(self.attempt)
            except AttemptOver:
                if not self._surely(lambda: has_ended(database, job_id)):
                    raise
            finally:
                gc.collect()
            self.attempt = None
            with suppress(HeadwaterError):  # else after the next job
                for artifact in forget_ended_checkpoints(database):
                    self._storage.artifacts.discard(artifact)

    def _conclude(self, attempt: Attempt) -> None:
        about = {"job": attempt.job_id, "kind": attempt.kind, "attempt": attempt.number}
        log.info("Job started", extra=about)
        try:
            if attempt.crashes >= self._settings.max_attempts:
                raise ServerError(
                    f"The worker died {attempt.crashes} times in this job, most likely for want of "
                    "memory. Try a smaller base, batch_size or max_length, or give it more memory.",
                    code="worker_crashed",
                )
            result, progress = retry_during_outage(lambda: self._work(attempt), self.stopping)
        except Exception as error:
            failure = detail(explain(error, attempt.job_id))
            self._surely(lambda: attempt.fail(failure))
            log.warning("Job failed", extra=about | {"code": failure.code})
        else:
            self._surely(lambda: attempt.succeed(result, progress))
            log.info("Job succeeded", extra=about)

    def _work(self, attempt: Attempt) -> tuple[dict[str, Any], Progress]:
        # The job means by a model's name what the API that took it meant.
        flags = [*self._settings.model, *attempt.served]
        settings = self._settings.model_copy(update={"model": flags})
        with (
            closing(Storage(settings)) as storage,
            tempfile.TemporaryDirectory(dir=self._scratch) as scratch,
        ):
            job = JobContext(attempt, settings, storage, Path(scratch), self.stopping)
            job.report(0)
            task = importlib.import_module(JOB_MODULES[attempt.kind])
            # A thread that ends with the job: idle teams of OpenMP threads would slow the next.
            with ThreadPoolExecutor(1, "job") as thread:
                result = thread.submit(task.run, job).result()
        done = job.progress.model_copy(update={"fraction": 1.0, "eta_seconds": 0.0})
        return to_jsonable_python(result, inf_nan_mode="null"), done

    def _surely(self, call: Callable[[], T]) -> T:
        """A write to the job's row waits out any outage, and a full disk too."""

        def attempt() -> T:
            try:
                return call()
            except DiskFullError as error:
                raise UnavailableError(error.message, code=error.code) from error

        return retry_during_outage(attempt, self.stopping, math.inf)
