"""Shared locks that keep an artifact's folder in place while a request or a job reads it.

They are `flock` locks, so they hold between processes, and end with a process that is killed.
"""

import fcntl
import os
import shutil
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path

MAX_LOCKS = 64  # each takes a file descriptor, so a scope keeps only its latest


class ReadLocks:
    def __init__(self) -> None:
        self.closed = False
        self._descriptors: dict[Path, int] = {}
        self._mutex = threading.RLock()

    def acquire(self, folder: Path) -> bool:
        """False if there is no such folder."""
        try:
            descriptor = os.open(folder, os.O_RDONLY)
        except FileNotFoundError:
            return False
        fcntl.flock(descriptor, fcntl.LOCK_SH)
        with self._mutex:
            self.release(folder)
            self._descriptors[folder] = descriptor
            if self.closed or len(self._descriptors) > MAX_LOCKS:
                self.release(next(iter(self._descriptors)))
        return folder.exists()  # it may have been removed before the lock was granted

    def release(self, folder: Path) -> None:
        with self._mutex:
            if folder in self._descriptors:
                os.close(self._descriptors.pop(folder))

    def close(self) -> None:
        with self._mutex:
            self.closed = True
            for folder in list(self._descriptors):
                self.release(folder)


_current: ContextVar[ReadLocks | None] = ContextVar("read_locks", default=None)


@contextmanager
def read_scope() -> Iterator[ReadLocks]:
    """Artifacts opened in this block, or in a thread with its context, stay until it ends."""
    token = _current.set(locks := ReadLocks())
    try:
        yield locks
    finally:
        _current.reset(token)
        locks.close()


@contextmanager
def current_scope() -> Iterator[ReadLocks]:
    """The enclosing scope, or else one for this block alone."""
    if (locks := _current.get()) and not locks.closed:
        yield locks
    else:
        with read_scope() as locks:
            yield locks


def remove_unless_read(folder: Path, wait_seconds: float = 0) -> bool:
    """Remove a folder once nothing reads it. Return whether it is gone."""
    try:
        descriptor = os.open(folder, os.O_RDONLY)
    except FileNotFoundError:
        return True
    try:
        deadline = time.monotonic() + wait_seconds
        while True:
            with suppress(BlockingIOError):
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                shutil.rmtree(folder, ignore_errors=True)
                return not folder.exists()
            if time.monotonic() >= deadline:
                return False
            time.sleep(0.01)
    finally:
        os.close(descriptor)
