"""The worker's main loop: launch DBOS, send heartbeats, recover dead workers' jobs, shut down."""

import logging
import math
import os
import signal
import sys
import threading
import time
from contextlib import suppress
from typing import NoReturn

from dbos import DBOS, DBOSPortableJSONSerializer

from headwater.errors import HeadwaterError
from headwater.jobs.attempt import AttemptOver
from headwater.jobs.queue import APPLICATION, APPLICATION_VERSION, QUEUE, WORKFLOW
from headwater.settings import Settings
from headwater.storage.store import Storage
from headwater.worker.liveness import Liveness
from headwater.worker.runner import Runner

SWEEP_SECONDS = 3600
log = logging.getLogger(__name__)


def run_worker(settings: Settings, *, until_stdin_closes: bool = False) -> NoReturn:
    os.nice(settings.worker_nice)  # the API has priority when both share the cores
    storage = Storage(settings)
    liveness = Liveness(settings, storage.database)
    runner = Runner(settings, storage, liveness.scratch)
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: runner.stopping.set())
    if until_stdin_closes:
        threading.Thread(target=_stop_with_parent, args=[runner.stopping], daemon=True).start()

    liveness.beat()  # before claiming a job, or another worker would treat it as orphaned
    with storage.setup_lock:
        _launch(storage, liveness.id, runner)
    log.info("Worker started", extra={"worker": liveness.id, "pid": os.getpid()})

    swept = -math.inf
    while not runner.stopping.is_set():
        try:
            liveness.beat()
            _recover_orphans(liveness)
            if time.monotonic() - swept > SWEEP_SECONDS:
                swept = time.monotonic()
                threading.Thread(target=_sweep, args=[storage], daemon=True).start()
        except HeadwaterError as error:
            log.debug("No heartbeat", extra={"code": error.code})
        except Exception:
            log.exception("Could not look for orphaned jobs")
        time.sleep(min(0.5, settings.worker_expiry_seconds / 5))

    runner.busy.acquire(timeout=settings.drain_seconds)  # time to checkpoint
    with suppress(HeadwaterError, AttemptOver):
        if runner.attempt:
            runner.attempt.release()
    with suppress(HeadwaterError):
        liveness.deregister(liveness.id)
    log.info("Worker stopped", extra={"worker": liveness.id})
    os._exit(0)  # a normal exit would wait for a step that is still running


def _launch(storage: Storage, executor_id: str, runner: Runner) -> None:
    DBOS(
        config={
            "name": APPLICATION,
            "application_version": APPLICATION_VERSION,
            "executor_id": executor_id,
            "system_database_url": storage.database.url.render_as_string(hide_password=False),
            "serializer": DBOSPortableJSONSerializer(),
            "sys_db_pool_size": 5,
            "log_level": "ERROR",
        }
    )
    logging.getLogger("dbos").handlers = logging.getLogger().handlers

    @DBOS.step(name="work")
    def work(job_id: str) -> None:
        runner.run(job_id)

    # DBOS would count a clean restart as a crash, so the job's row keeps that count instead.
    @DBOS.workflow(name=WORKFLOW, max_recovery_attempts=None)
    def run_job(job_id: str) -> None:
        work(job_id)

    DBOS.launch()
    # One at a time, since a job that kills the process would kill any other job in it.
    DBOS.register_queue(QUEUE, worker_concurrency=1, polling_interval_sec=0.1)


def _recover_orphans(liveness: Liveness) -> None:
    pending = DBOS.list_workflows(status="PENDING", load_input=False, load_output=False)
    owners = {workflow.executor_id for workflow in pending if workflow.executor_id}
    if dead := owners - liveness.alive():
        log.warning("Recovering the jobs of dead workers", extra={"workers": sorted(dead)})
        DBOS.recover_workflows(sorted(dead))


def _sweep(storage: Storage) -> None:
    with suppress(HeadwaterError):
        storage.sweep()


def _stop_with_parent(stopping: threading.Event) -> None:
    """`serve` holds the other end of standard input, so it closes however `serve` ends."""
    os.read(sys.stdin.fileno(), 1)
    stopping.set()
