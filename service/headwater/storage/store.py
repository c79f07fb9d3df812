"""Opens the database, the file store and the objects that are built on them."""

import shutil
import threading
import time
from contextlib import suppress

import sqlalchemy as sa
from filelock import FileLock

from headwater.settings import Settings
from headwater.storage import schema
from headwater.storage.artifacts import Artifacts
from headwater.storage.catalog import Catalog
from headwater.storage.database import Database
from headwater.storage.datasets import Datasets
from headwater.storage.registry import Registry

ORPHAN_SECONDS = 6 * 3600


class Storage:
    """All calls block except `catalog.resolve`, so async code runs them in a thread."""

    def __init__(self, settings: Settings) -> None:
        settings.data_dir.mkdir(parents=True, exist_ok=True)
        # For uploads and downloads, which may be gigabytes: TMPDIR is often small or in memory.
        self.scratch = settings.data_dir.resolve() / "scratch"
        self.scratch.mkdir(exist_ok=True)
        self.database = Database(settings)
        # SQLite's busy timeout does not cover the switch to WAL, so start-ups are serialized.
        self.setup_lock = FileLock(settings.data_dir / "setup.lock")
        with self.setup_lock:
            self.schema_version = self.database.migrate()
        [(installation,)] = self.database.rows(sa.select(schema.installation.c.id))
        self.artifacts = Artifacts(settings, installation)
        self.datasets = Datasets(self.database, self.artifacts)
        self.catalog = Catalog(settings, self.database, self.artifacts)
        self.registry = Registry(self.database, self.artifacts, self.catalog)
        self._closed = threading.Event()
        threading.Thread(target=self.catalog.poll, args=[self._closed], daemon=True).start()

    def sweep(self, older_than: float = ORPHAN_SECONDS) -> None:
        """Remove the orphaned files of interrupted uploads, checkpoints and publications."""
        columns = [table.c[name] for table, policy in schema.policies() for name in policy.files]
        rows = self.database.rows(sa.union_all(*map(sa.select, columns)))
        self.artifacts.sweep({key for (key,) in rows}, older_than)
        for folder in self.scratch.glob("*/"):
            with suppress(FileNotFoundError):  # its request has just ended
                written = max(path.stat().st_mtime for path in [folder, *folder.iterdir()])
                if written < time.time() - older_than:
                    shutil.rmtree(folder, ignore_errors=True)

    def close(self) -> None:
        self._closed.set()
        self.database.engine.dispose()
