"""Keeps one worker process running beside the API."""

import logging
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

STABLE_SECONDS = 10  # a worker that dies sooner than this is restarted with a growing delay
log = logging.getLogger(__name__)


@contextmanager
def supervised_worker(drain_seconds: float) -> Iterator[None]:
    """The worker inherits the settings through the environment, and stops when its input closes."""
    stopping = threading.Event()
    thread = threading.Thread(target=_keep_running, args=[stopping, drain_seconds], name="worker")
    thread.start()
    try:
        yield
    finally:
        stopping.set()
        thread.join()


def _keep_running(stopping: threading.Event, drain_seconds: float) -> None:
    # -P keeps the working folder, with whatever modules the user has there, off the import path.
    command = [sys.executable, "-P", "-m", "headwater", "worker", "--until-stdin-closes"]
    pause = 0.0
    while not stopping.wait(pause):
        began = time.monotonic()
        with subprocess.Popen(command, stdin=subprocess.PIPE) as process:
            while process.poll() is None and not stopping.wait(0.1):
                pass
            try:
                process.communicate(timeout=drain_seconds + 5)
            except subprocess.TimeoutExpired:
                process.kill()
        if process.returncode and not stopping.is_set():
            log.warning("The worker died; restarting it", extra={"status": process.returncode})
        stable = time.monotonic() - began > STABLE_SECONDS
        pause = 0.2 if stable else min(pause + 0.2, 5)
