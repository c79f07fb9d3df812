import sys
from contextlib import ExitStack, closing, suppress
from pathlib import Path

import pytest

from headwater.errors import UnavailableError
from headwater.jobs.queue import JobQueue
from headwater.settings import Settings
from headwater.storage.store import Storage
from tests.support.server import Process, until

WORKER = [sys.executable, "-P", Path(__file__).parents[1] / "support" / "scripted_worker.py"]


class Rig:
    """A queue in this process, and real workers that run scripted jobs."""

    def __init__(self, stack, folder, env):
        self._stack = stack
        self.folder = folder
        self.env = env
        self.settings = Settings(data_dir=folder / "data")
        self.storage = stack.enter_context(closing(Storage(self.settings)))
        self.queue = JobQueue(self.settings, self.storage)

    def worker(self, machine="data", **settings):
        """On another `machine` it has a data folder of its own, so only heartbeats show it."""
        env = {
            "HEADWATER_DATA_DIR": self.folder / machine,
            "HEADWATER_DATABASE_URL": f"sqlite:///{self.folder}/data/headwater.db",
            "HEADWATER_STORE_URL": self.folder / "data/store",
            "HEADWATER_CHECKPOINT_SECONDS": 1e-6,
        }
        chosen = {f"HEADWATER_{name.upper()}": value for name, value in settings.items()}
        return self._stack.enter_context(Process(WORKER, env | self.env | chosen))

    def submit(self, name="count", *, short=False, **script):
        (marks := self.folder / f"marks-{name}").mkdir(exist_ok=True)
        spec = {"name": name, "marks": str(marks)} | script
        return self.queue.submit("scripted", spec, short=short).id

    def visits(self, point, name="count"):
        mark = self.folder / f"marks-{name}" / point
        return len(mark.read_text().split()) if mark.exists() else 0

    def reached(self, point, times=1, name="count"):
        until(lambda: self.visits(point, name) >= times)

    def go(self, name="count"):
        (self.folder / f"marks-{name}" / "go").touch()

    def finish(self, id):
        def ended():
            with suppress(UnavailableError):  # just after an outage
                return (job := self.queue.get(id)).finished and job

        return until(ended)

    def published(self, name="count"):
        """What each stored version counted, read through its hashes."""
        self.storage.catalog.refresh()
        folders = map(self.storage.catalog.folder, self.storage.catalog.versions(name))
        return [(folder / "count").read_text() for folder in folders]


@pytest.fixture
def make_rig(tmp_path, monkeypatch):
    def make(env, folder=tmp_path):
        for name, value in env.items():
            monkeypatch.setenv(name, str(value))
        return Rig(stack, folder, env)

    with ExitStack() as stack:
        yield make


@pytest.fixture
def rig(make_rig, database):
    return make_rig(database)
