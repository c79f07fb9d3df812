"""Runs a job and records exactly one outcome."""

import gc
import importlib
import logging
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from contextvars import copy_context
from pathlib import Path
from typing import Any

from pydantic_core import to_jsonable_python

from headwater.errors import HeadwaterError, ServerError
from headwater.failures import detail, explain
from headwater.jobs.attempt import Attempt, AttemptOver, delete_ended_checkpoints, has_ended
from headwater.jobs.context import JobContext
from headwater.jobs.outages import WorkerStopping, retry_during_outage, retry_forever
from headwater.jobs.queue import JobQueue
from headwater.schemas.jobs import Progress
from headwater.settings import Settings
from headwater.storage.callers import acting_as
from headwater.storage.read_locks import read_scope
from headwater.storage.store import Storage
from headwater.worker.job_kinds import JOB_MODULES, model_kinds

log = logging.getLogger(__name__)


class Runner:
    def __init__(
        self, settings: Settings, storage: Storage, queue: JobQueue, scratch: Path
    ) -> None:
        self._settings = settings
        self._storage = storage
        self._queue = queue
        self._scratch = scratch
        self.stopping = threading.Event()
        self.busy = threading.Lock()
        self.attempt: Attempt | None = None

    def run(self, job_id: str) -> None:
        """Return once the job has ended. Otherwise raise a BaseException, which DBOS does not
        record, so that the workflow stays pending for the next worker."""
        database = self._storage.database
        with self.busy:
            if self.stopping.is_set():
                raise WorkerStopping
            self.attempt = retry_forever(lambda: Attempt.begin(database, job_id), self.stopping)
            try:
                if self.attempt:
                    self._run_attempt(self.attempt)
            except AttemptOver:
                if not retry_forever(lambda: has_ended(database, job_id), self.stopping):
                    raise
            self.attempt = None
            with suppress(HeadwaterError):  # the worker's maintenance retries it
                self._storage.artifacts.discard(*delete_ended_checkpoints(database))
            gc.collect()

    def _run_attempt(self, attempt: Attempt) -> None:
        extra = {"job": attempt.job_id, "kind": attempt.kind, "attempt": attempt.number}
        log.info("Job started", extra=extra)
        try:
            if attempt.crashes >= self._settings.max_attempts:
                raise ServerError(
                    f"The worker died {attempt.crashes} times in this job, probably from lack of "
                    "memory. Try a smaller base, batch_size or max_length, or give it more memory.",
                    code="worker_crashed",
                )
            result, progress = retry_during_outage(
                lambda: self._work(attempt), attempt, self._storage, self.stopping
            )
        except Exception as error:
            failure = detail(explain(error, attempt.job_id))
            retry_forever(lambda: attempt.fail(failure), self.stopping)
            log.warning("Job failed", extra=extra | {"code": failure.code})
        else:
            if parent := attempt.parent:
                retry_forever(
                    lambda: attempt.finish_part(parent, self._queue.enqueue), self.stopping
                )
            else:
                retry_forever(lambda: attempt.succeed(result, progress), self.stopping)
            log.info("Job succeeded", extra=extra)

    def _work(self, attempt: Attempt) -> tuple[dict[str, Any], Progress]:
        # Model names must resolve as they did on the API that accepted the job.
        flags = [*self._settings.model, *attempt.served]
        settings = self._settings.model_copy(update={"model": flags})
        with (
            self._storage.with_flags(settings) as storage,
            acting_as(attempt.caller()),
            read_scope(),
            tempfile.TemporaryDirectory(dir=self._scratch) as scratch,
        ):
            job = JobContext(attempt, settings, storage, Path(scratch), self.stopping, model_kinds)
            job.report(0)
            task = importlib.import_module(JOB_MODULES[attempt.kind])
            # A new thread for each job, since leftover OpenMP threads would slow the next one.
            with ThreadPoolExecutor(1, "job") as thread:
                result = thread.submit(copy_context().run, task.run, job).result()
        done = job.progress.model_copy(update={"fraction": 1.0, "eta_seconds": 0.0})
        return to_jsonable_python(result, inf_nan_mode="null"), done
