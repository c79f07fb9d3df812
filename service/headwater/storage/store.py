"""Everything stored, opened together."""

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
    """Its calls block: async code runs them in a thread. Only `catalog.resolve` is instant."""

    def __init__(self, settings: Settings) -> None:
        settings.data_dir.mkdir(parents=True, exist_ok=True)
        # For uploads and downloads, which may be gigabytes: TMPDIR is often small or in memory.
        self.scratch = settings.data_dir.resolve() / "scratch"
        self.scratch.mkdir(exist_ok=True)
        self.database = Database(settings)
        # SQLite does not wait its turn for the switch to WAL, so first starts take turns here.
        self.setup_lock = FileLock(settings.data_dir / "setup.lock")
        with self.setup_lock:
            self.schema_version = self.database.migrate()
        [(installation,)] = self.database.rows(sa.select(schema.installation.c.id))
        self.artifacts = Artifacts(settings, installation)
        self.datasets = Datasets(self.database, self.artifacts)
        self.catalog = Catalog(settings, self.database, self.artifacts)
        self.registry = Registry(self.database, self.artifacts, self.catalog)
        self._closed = threading.Event()
        threading.Thread(
            target=self.catalog.follow, args=[self._closed], name="catalog", daemon=True
        ).start()

    def sweep(self, older_than: float = ORPHAN_SECONDS) -> None:
        """Remove the files that an interrupted upload, checkpoint or publication left."""
        tables = (schema.datasets, schema.versions, schema.checkpoints)
        rows = self.database.rows(sa.union_all(*(sa.select(t.c.artifact) for t in tables)))
        self.artifacts.sweep({row.artifact for row in rows}, older_than)
        for folder in self.scratch.glob("*/"):
            with suppress(FileNotFoundError):  # its request has just ended
                written = max(path.stat().st_mtime for path in [folder, *folder.iterdir()])
                if written < time.time() - older_than:
                    shutil.rmtree(folder, ignore_errors=True)

    def close(self) -> None:
        self._closed.set()
        self.database.engine.dispose()
