"""A real `headwater` process on loopback, for tests and benchmarks."""

import os
import re
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import httpx
import psutil

HEADWATER = [sys.executable, "-m", "headwater"]
INHERITED = ("HEADWATER_THREADS", "HEADWATER_WORKER_NICE")


def environment(**variables):
    """This process's variables, less any that would point a test at someone's real service."""
    ours = ("HEADWATER_", "AWS_")
    kept = {k: v for k, v in os.environ.items() if k in INHERITED or not k.startswith(ours)}
    return kept | {name: str(value) for name, value in variables.items()}


def preloaded(command, env):
    """The command, made to start from `preloaded.py` if a test run has that and it is the same."""
    folder = os.environ.get("PRELOADED_FOLDER")
    read_at_import = any(not name.startswith(("HEADWATER_", "AWS_")) for name in env) or any(
        re.search("(?i)offline|threads", str(word)) for word in [*command, *env]
    )
    if folder and list(command[:3]) == HEADWATER and not read_at_import:
        return [Path(folder) / "python", *command[1:]]
    return command


def running(process):
    """The process, or the fork that does its work if it was started from `preloaded.py`."""
    with suppress(KeyError, OSError, psutil.NoSuchProcess):
        link = Path(os.environ["PRELOADED_FOLDER"]) / str(process.pid)
        if str(link.with_name("python")) in process.cmdline():
            return psutil.Process(int(link.readlink().name))
    return process


def children(process):
    with suppress(psutil.NoSuchProcess):
        return [running(child) for child in process.children() if child.status() != "zombie"]
    return []


def descendants(process):
    return [one for child in children(process) for one in (child, *descendants(child))]


def until(condition, seconds=90, pause=0.05):
    """Wait for a true value and return it."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still waiting after {seconds} s"
        time.sleep(pause)
    return value


class Process:
    def __init__(self, command, env=None, cwd=None, user=None):
        self._output = tempfile.NamedTemporaryFile(suffix=".log")  # noqa: SIM115
        self.process = subprocess.Popen(
            [str(part) for part in preloaded(command, env or {})],
            env=environment(**(env or {})),
            cwd=cwd,
            user=user,
            stdin=subprocess.DEVNULL,
            stdout=self._output,
            stderr=subprocess.STDOUT,
        )

    @property
    def pid(self):
        return running(psutil.Process(self.process.pid)).pid

    @property
    def log(self):
        return Path(self._output.name).read_text(errors="replace")

    def wait_for(self, pattern):
        def found():
            assert self.process.poll() is None, self.log
            return re.search(pattern, self.log)

        return until(found, 180)

    def children(self):
        return descendants(psutil.Process(self.pid))

    def memory(self):
        """Resident bytes of this process alone."""
        return psutil.Process(self.pid).memory_info().rss

    def kill(self):
        """kill -9, with all that it started."""
        if self.process.poll() is None:
            family = []
            with suppress(psutil.NoSuchProcess):
                family = [psutil.Process(self.pid), *self.children()]
            for process in family:
                with suppress(psutil.NoSuchProcess):
                    process.kill()
            self.process.wait()

    def stop(self):
        """SIGTERM, and the exit status."""
        self.process.terminate()
        try:
            return self.process.wait(60)
        finally:
            self.kill()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()


class Server(Process):
    def __init__(self, *flags, data_dir, env=None, headwater=HEADWATER, cwd=None, wait=True):
        self.data_dir = Path(data_dir)
        self.key = (env or {}).get("HEADWATER_API_KEY")
        command = [*headwater, "serve", "--port", "0", "--data-dir", data_dir, *flags]
        super().__init__(command, env, cwd)
        if wait:
            self.wait_until_ready()

    def wait_until_ready(self):
        try:
            self.port = int(self.wait_for(r"Headwater is at \S+:(\d+)")[1])
            self.url = f"http://127.0.0.1:{self.port}"
            with self.client() as client:
                until(lambda: client.get("/readyz").status_code == 200, 600)
        except BaseException:
            self.kill()
            raise
        return self

    def client(self, **options):
        headers = {"Authorization": f"Bearer {self.key}"} if self.key else {}
        return httpx.Client(**{"base_url": self.url, "headers": headers, "timeout": 600} | options)

    def worker(self):
        """The worker that `serve` runs now."""
        return until(lambda: children(psutil.Process(self.pid)))[0]
