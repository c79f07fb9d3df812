"""Opens the database, the file store and the objects that are built on them."""

import copy
import logging
import shutil
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

import sqlalchemy as sa
from filelock import FileLock

from headwater.errors import HeadwaterError
from headwater.settings import Settings
from headwater.storage import schema, traffic_schema  # noqa: F401 (registers its tables)
from headwater.storage.artifacts import Artifacts
from headwater.storage.catalog import Catalog
from headwater.storage.database import Database
from headwater.storage.datasets import Datasets
from headwater.storage.exports import ExportCache
from headwater.storage.keyring import POLL_SECONDS, Keyring
from headwater.storage.keys import Keys
from headwater.storage.labels import Labels
from headwater.storage.permissions import private_folder, restrict
from headwater.storage.pools import Pools
from headwater.storage.registry import Registry
from headwater.storage.suggestions import Suggestions

ORPHAN_SECONDS = 6 * 3600
log = logging.getLogger(__name__)


class Storage:
    """All calls block but `catalog.resolve` and `keyring.find`, so async code uses a thread.

    Use AnyIO's threads for that: asyncio's few build replies, and must not wait for an outage.
    """

    def __init__(self, settings: Settings) -> None:
        data_dir = private_folder(settings.data_dir.resolve())
        # For uploads and downloads, which may be gigabytes: TMPDIR is often small or in memory.
        self.scratch = private_folder(data_dir / "scratch")
        self.database = Database(settings)
        # SQLite's busy timeout does not cover the switch to WAL, so start-ups are serialized.
        self.setup_lock = FileLock(data_dir / "setup.lock")
        with self.setup_lock:
            self.schema_version = self.database.migrate()
        for name in ("setup.lock", "workers"):
            restrict(data_dir / name, recursive=True)
        [(installation,)] = self.database.rows(sa.select(schema.installation.c.id))
        self.artifacts = Artifacts(settings, installation)
        if self.artifacts.bucket:
            self.artifacts.bucket.check_settings(in_use=bool(self.artifacts_in_use()))
        self.datasets = Datasets(self.database, self.artifacts)
        self.catalog = Catalog(settings, self.database, self.artifacts)
        self.registry = Registry(self.database, self.artifacts, self.catalog)
        self.keyring = Keyring(settings, self.database)
        self.keys = Keys(settings, self.database, self.registry, self.keyring)
        self.labels = Labels(self.database, self.catalog)
        self.suggestions = Suggestions(self.database, self.catalog)
        self.pools = Pools(self.database, self.artifacts, self.scratch)
        self.exports = ExportCache(settings)

        self._closed = threading.Event()
        if self.database.postgres:
            _start(self.database.postgres.watch, self._closed)
        if self.artifacts.bucket:
            _start(self.artifacts.bucket.monitor.run, self._closed)
        _start(self.catalog.poll, self._closed)
        repeat(self.keyring.refresh, POLL_SECONDS, self._closed)
        repeat(self._finish_deletions, 0.25, self._closed)
        repeat(self._drop_deleted_copies, 1, self._closed)
        repeat(self._prune_exports, 2, self._closed)
        repeat(self._sweep_scratch, 600, self._closed)

    @property
    def available(self) -> bool:
        return self.database.available and self.artifacts.available

    @contextmanager
    def with_flags(self, settings: Settings) -> Iterator["Storage"]:
        """The same storage, with a catalog that has these settings' `--model` flags."""
        view, stop = copy.copy(self), threading.Event()
        view.catalog = Catalog(settings, self.database, self.artifacts)
        view.registry = Registry(self.database, self.artifacts, view.catalog)
        _start(view.catalog.poll, stop)
        try:
            yield view
        finally:
            stop.set()

    def sweep(self, older_than: float = ORPHAN_SECONDS) -> None:
        """Remove the orphaned files of interrupted uploads, checkpoints and publications."""
        self.artifacts.sweep(self.artifacts_in_use(), older_than)
        self._sweep_scratch(older_than)

    def close(self) -> None:
        self._closed.set()
        self.database.engine.dispose()

    def artifacts_in_use(self) -> set[str]:
        columns = [table.c[name] for table, policy in schema.policies() for name in policy.files]
        return {key for (key,) in self.database.rows(sa.union_all(*map(sa.select, columns)))}

    def _finish_deletions(self) -> None:
        if self.database.erase_pending:
            self.database.erase_deleted(wait_seconds=0)
        self.artifacts.finish_discards()

    def _drop_deleted_copies(self) -> None:
        """Remove from this machine's cache what was deleted through another."""
        if cached := self.artifacts.cached():  # listed first: a copy is always newer than its row
            for key in cached - self.artifacts_in_use():
                self.artifacts.drop_cached(key)

    def _prune_exports(self) -> None:
        self.exports.prune(self.artifacts_in_use)

    def _sweep_scratch(self, older_than: float = ORPHAN_SECONDS) -> None:
        for folder in [*self.scratch.glob("*/"), *self.artifacts.staging_folders()]:
            with suppress(FileNotFoundError):  # its request has just ended
                written = max(path.stat().st_mtime for path in [folder, *folder.iterdir()])
                if written < time.time() - older_than:
                    shutil.rmtree(folder, ignore_errors=True)


def repeat(task: Callable[[], None], seconds: float, stop: threading.Event) -> threading.Thread:
    """Run a task now and then periodically, in a thread of its own, whatever it raises."""

    def run(stop: threading.Event) -> None:
        while not stop.is_set():
            try:
                task()
            except HeadwaterError as error:
                log.debug("%s failed", task.__name__, extra={"code": error.code})
            except Exception:
                log.exception("%s failed", task.__name__)
            stop.wait(seconds)

    return _start(run, stop)


def _start(loop: Callable[[threading.Event], None], stop: threading.Event) -> threading.Thread:
    thread = threading.Thread(target=loop, args=[stop], daemon=True)
    thread.start()
    return thread
