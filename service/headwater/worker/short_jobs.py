"""A worker's second process, which runs the short jobs while the first runs a long one.

It is a process and not a thread, because a job that crashes would take the other with it, and
because two trainings would share torch's random generator and lose their repeatability.
"""

import logging
import subprocess
import sys
import threading

from headwater.jobs.queue import JobQueue
from headwater.storage.store import repeat

# -P keeps the working folder, with whatever modules the user has there, off the import path.
COMMAND = [sys.executable, "-P", "-m", "headwater.worker.short_main"]
POLL_SECONDS = 0.25
RESTART_SECONDS = 1
log = logging.getLogger(__name__)


class ShortJobProcess:
    """Started by the first short job. It stops when its input closes, however the worker ends."""

    def __init__(self, queue: JobQueue, stopping: threading.Event) -> None:
        self._queue = queue
        self._stopping = stopping
        self._process: subprocess.Popen[bytes] | None = None

    def watch(self) -> None:
        repeat(self._start_if_needed, POLL_SECONDS, self._stopping)

    def stop(self) -> None:
        """Tell it to checkpoint and stop, and return at once."""
        if (process := self._process) and process.stdin:
            process.stdin.close()

    def wait(self, seconds: float) -> None:
        if process := self._process:
            try:
                process.wait(seconds)
            except subprocess.TimeoutExpired:
                process.kill()

    def _start_if_needed(self) -> None:
        if self._process and (status := self._process.poll()) is not None:
            log.warning("The process for short jobs ended", extra={"status": status})
            self.stop()
            self._process = None
            self._stopping.wait(RESTART_SECONDS)
        if not self._process and self._queue.has_short_job() and not self._stopping.is_set():
            self._process = subprocess.Popen(COMMAND, stdin=subprocess.PIPE)
