"""Keeps one worker process running beside the API."""

import logging
import subprocess
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from headwater.api.processes.supervisor import HEADWATER, restart_pause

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
    command = [*HEADWATER, "worker", "--until-stdin-closes"]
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
        pause = restart_pause(pause, time.monotonic() - began)
