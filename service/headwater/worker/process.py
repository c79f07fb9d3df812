"""The worker's main loop: launch DBOS, start the heartbeat and maintenance, and shut down."""

import logging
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
from headwater.jobs.queue import (
    APPLICATION,
    APPLICATION_VERSION,
    QUEUE,
    SHORT_QUEUE,
    WORKFLOW,
    JobQueue,
)
from headwater.settings import Settings
from headwater.storage.store import Storage, repeat
from headwater.worker.liveness import Liveness
from headwater.worker.maintenance import Maintenance
from headwater.worker.runner import Runner
from headwater.worker.short_jobs import ShortJobProcess

_EXIT_SECONDS = 3  # for the second process to give its job back after draining
log = logging.getLogger(__name__)


def run_worker(
    settings: Settings, *, until_stdin_closes: bool = False, short: bool = False
) -> NoReturn:
    """With `short`, this is the second process of a worker, and takes only short jobs."""
    if not short:  # which inherits the priority
        os.nice(settings.worker_nice)  # the API has priority when both share the cores
    storage = Storage(settings)
    queue = JobQueue(settings, storage)
    liveness = Liveness(settings, storage.database)
    runner = Runner(settings, storage, queue, liveness.scratch)
    maintenance = Maintenance(settings, storage, queue, liveness, runner)
    second = ShortJobProcess(queue, runner.stopping)
    if until_stdin_closes:
        threading.Thread(target=_stop_with_parent, args=[runner.stopping], daemon=True).start()

    liveness.beat()  # before claiming a job, or another worker would treat it as orphaned
    interval, stopped = min(0.5, settings.worker_expiry_seconds / 5), threading.Event()
    heartbeat = repeat(liveness.beat, interval, stopped)
    with storage.setup_lock:
        _launch(storage, liveness.id, runner, SHORT_QUEUE if short else QUEUE)
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: runner.stopping.set())
    log.info("Worker started", extra={"worker": liveness.id, "pid": os.getpid(), "short": short})
    maintenance.start_recovery(interval)
    if not short:
        maintenance.start_cleanup()
        second.watch()

    while not runner.stopping.is_set():  # this thread calls no server, so a hang cannot hold it
        time.sleep(0.1)
    deadline = time.monotonic() + settings.drain_seconds + _EXIT_SECONDS
    second.stop()
    runner.busy.acquire(timeout=settings.drain_seconds)  # time to checkpoint
    stopped.set()
    heartbeat.join(1)  # or a last beat could register this worker again
    with suppress(HeadwaterError, AttemptOver):
        if runner.attempt:
            runner.attempt.release()
    with suppress(HeadwaterError):
        liveness.deregister(liveness.id)
    second.wait(deadline - time.monotonic())
    log.info("Worker stopped", extra={"worker": liveness.id})
    os._exit(0)  # a normal exit would wait for a step that is still running


def _launch(storage: Storage, executor_id: str, runner: Runner, queue: str) -> None:
    postgres = storage.database.postgres
    DBOS(
        config={
            "name": APPLICATION,
            "application_version": APPLICATION_VERSION,
            "executor_id": executor_id,
            "system_database_url": storage.database.url.render_as_string(hide_password=False),
            "system_database_engine": postgres.new_engine() if postgres else None,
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

    DBOS.listen_queues([queue])
    DBOS.launch()
    # One at a time, since a job that kills the process would kill any other job in it.
    for name in (QUEUE, SHORT_QUEUE):
        DBOS.register_queue(name, worker_concurrency=1, polling_interval_sec=0.1)


def _stop_with_parent(stopping: threading.Event) -> None:
    """The parent holds the other end of standard input, so it closes however the parent ends."""
    os.read(sys.stdin.fileno(), 1)
    stopping.set()
