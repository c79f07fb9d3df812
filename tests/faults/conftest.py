import sys
from contextlib import ExitStack, closing
from pathlib import Path

import pytest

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
        self.settings = Settings(
            data_dir=folder / "data",
            database_url=env.get("HEADWATER_DATABASE_URL"),
            store_url=env.get("HEADWATER_STORE_URL"),
        )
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

    def submit(self, name="count", **script):
        (marks := self.folder / f"marks-{name}").mkdir(exist_ok=True)
        return self.queue.submit("scripted", {"name": name, "marks": str(marks)} | script).id

    def visits(self, point, name="count"):
        mark = self.folder / f"marks-{name}" / point
        return len(mark.read_text().split()) if mark.exists() else 0

    def reached(self, point, times=1):
        until(lambda: self.visits(point) >= times)

    def go(self):
        (self.folder / "marks-count" / "go").touch()

    def finish(self, id):
        return until(lambda: (job := self.queue.get(id)).finished and job)

    def published(self, name="count"):
        """What each stored version counted, read through its hashes."""
        self.storage.catalog.refresh()
        folders = map(self.storage.catalog.folder, self.storage.catalog.versions(name))
        return [(folder / "count").read_text() for folder in folders]


@pytest.fixture
def make_rig(tmp_path):
    with ExitStack() as stack:
        yield lambda env, folder=tmp_path: Rig(stack, folder, env)


@pytest.fixture
def rig(make_rig, database):
    return make_rig(database)
