"""What every worker does in the background: recover interrupted jobs, and clean up."""

import logging
import time

from dbos import DBOS

from headwater.jobs.attempt import delete_ended_checkpoints
from headwater.jobs.queue import JobQueue
from headwater.settings import Settings
from headwater.storage.store import Storage, repeat
from headwater.versions.erasure import erase_deleted_texts
from headwater.worker.liveness import Liveness
from headwater.worker.runner import Runner

STRANDED_SECONDS = 5
PRUNE_SECONDS = 60
SWEEP_SECONDS = 3600
DAY_SECONDS = 86_400
ACTIVE = ["ENQUEUED", "PENDING"]
ENDED = ["SUCCESS", "ERROR", "CANCELLED", "MAX_RECOVERY_ATTEMPTS_EXCEEDED"]
log = logging.getLogger(__name__)


class Maintenance:
    def __init__(
        self,
        settings: Settings,
        storage: Storage,
        queue: JobQueue,
        liveness: Liveness,
        runner: Runner,
    ) -> None:
        days = settings.job_retention_days
        self._retention = days * DAY_SECONDS if days else None
        self._storage = storage
        self._queue = queue
        self._liveness = liveness
        self._runner = runner
        self._idle_claims: set[str] = set()

    def start_recovery(self, interval: float) -> None:
        stop = self._runner.stopping
        repeat(self._recover_orphans, interval, stop)
        repeat(self._requeue_stranded, STRANDED_SECONDS, stop)

    def start_cleanup(self) -> None:
        stop = self._runner.stopping
        repeat(self._prune, max(1, min(PRUNE_SECONDS, self._retention or PRUNE_SECONDS)), stop)
        repeat(self._storage.sweep, SWEEP_SECONDS, stop)
        repeat(self._finish_erasures, SWEEP_SECONDS, stop)

    def _recover_orphans(self) -> None:
        owners = {w.executor_id for w in self._queue.workflows(["PENDING"]) if w.executor_id}
        if dead := sorted(owners - self._liveness.alive()):
            log.warning("Recovering the jobs of dead workers", extra={"workers": dead})
            DBOS.recover_workflows(dead)

    def _requeue_stranded(self) -> None:
        """Queue again any unfinished job that no worker is running or will be given."""
        active = self._queue.workflows(ACTIVE)
        # A claim is left behind when a worker that was presumed dead resumes and takes the job.
        claims = {
            w.workflow_id
            for w in active
            if w.executor_id == self._liveness.id and w.status == "PENDING"
        }
        idle = set() if self._runner.busy.locked() else claims
        if idle & self._idle_claims:
            DBOS.recover_workflows([self._liveness.id])
            idle = set()
        self._idle_claims = idle

        # A workflow ends before its job only if it met an unexpected error.
        for id in set(self._queue.unfinished()) - {w.workflow_id for w in active}:
            if not self._queue.workflows(ACTIVE, id=id) and id in self._queue.unfinished():
                log.warning("Queueing a stranded job again", extra={"job": id})
                self._queue.requeue(id)

    def _finish_erasures(self) -> None:
        erase_deleted_texts(self._storage)

    def _prune(self) -> None:
        if self._retention:
            self._queue.delete_ended_before(time.time() - self._retention)
        self._storage.artifacts.discard(*delete_ended_checkpoints(self._storage.database))
        while ended := self._queue.workflows(ENDED, limit=500):  # a job's own row is its record
            self._queue.delete_workflows([workflow.workflow_id for workflow in ended])
