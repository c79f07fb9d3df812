"""How a running job waits for the database or the file store to come back."""

import logging
import math
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

from headwater.errors import DiskFullError, UnavailableError
from headwater.jobs.attempt import Attempt
from headwater.storage.store import Storage

# Limits for a call that keeps failing although storage answers, as when writes are forbidden.
FAILING_SECONDS = 900
MIN_TRIES = 5
log = logging.getLogger(__name__)
T = TypeVar("T")


class WorkerStopping(BaseException):
    """The worker was told to stop. The job goes back to the queue."""


def retry_during_outage(
    call: Callable[[], T], attempt: Attempt, storage: Storage, stopping: threading.Event
) -> T:
    """Retry once storage answers again, however long that takes, unless the job is cancelled."""
    deadline, tries = math.inf, 0
    while True:
        try:
            return call()
        except UnavailableError as error:
            if (tries := tries + 1) == 1:
                log.warning("Waiting for storage", extra={"code": error.code})
            deadline = min(deadline, time.monotonic() + FAILING_SECONDS)
            if tries >= MIN_TRIES and time.monotonic() > deadline:
                raise
        while True:
            _pause(stopping)
            with suppress(UnavailableError):
                attempt.check()
            if storage.available:
                break
            deadline = math.inf


def retry_forever(call: Callable[[], T], stopping: threading.Event) -> T:
    """Retry a call on the job's row through any outage or full disk."""
    logged = False
    while True:
        try:
            return call()
        except (UnavailableError, DiskFullError) as error:
            if not logged:
                log.warning("Waiting for storage", extra={"code": error.code})
            logged = True
        _pause(stopping)


def _pause(stopping: threading.Event) -> None:
    if stopping.wait(1):
        raise WorkerStopping
