"""Immutable folders in a file store, each with a manifest of SHA-256 hashes.

An artifact at `key` is `key/files/...` and `key/manifest.json`, written in that order. No key is
written twice, and an artifact is in use only while a row in the database holds its key.
"""

import os
import tempfile
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TypeVar
from urllib.parse import quote, unquote

from obstore.exceptions import BaseError
from obstore.store import LocalStore, S3Store

from headwater.errors import DiskFullError, InvalidError, UnavailableError
from headwater.settings import MIB, Settings
from headwater.storage.manifest import MANIFEST, DamagedError, file_hash, manifest_of, verified
from headwater.storage.permissions import private_folder, restrict
from headwater.storage.read_locks import current_scope, remove_unless_read
from headwater.storage.s3 import Bucket, cause_of

__all__ = ["Artifacts", "DamagedError", "file_hash"]

T = TypeVar("T")
READER_WAIT_SECONDS = 2
UPLOAD_PARTS = 4  # at once; more would each take too long on a slow link


class Artifacts:
    """With S3, artifacts are read from copies in a local cache."""

    def __init__(self, settings: Settings, installation: str) -> None:
        # New keys carry the database's id, so a sweep never deletes another database's files.
        self._prefix = installation
        self._cache_bytes = settings.cache_mb * MIB
        # An empty file for each artifact whose removal is not finished.
        self._discarded = private_folder(settings.data_dir.resolve() / "discarded")
        url = settings.store_url or str(settings.data_dir / "store")
        self._store: LocalStore | S3Store
        self.bucket = None
        if url.startswith("s3://"):
            self._root = private_folder((settings.data_dir / "cache").resolve())
            self.bucket = Bucket(url, installation, settings.storage_timeout_seconds)
            self._store = self.bucket.store
        elif "://" in url.removeprefix("file://"):
            raise InvalidError("HEADWATER_STORE_URL must be a folder or s3://bucket/prefix.")
        else:
            self._root = private_folder(Path(url.removeprefix("file://")).resolve())
            self._store = LocalStore(self._root)
        restrict(self._root / installation, recursive=True)
        if self.bucket:  # copies from a database that this data folder served earlier
            for folder in self._root.glob(f"{'[0-9a-f]' * 12}/{'[0-9a-f]' * 32}"):
                if folder.parent.name != installation:
                    remove_unless_read(folder)

    @property
    def available(self) -> bool:
        return not (self.bucket and self.bucket.monitor.problem)

    def put(self, files: Path | dict[str, Path]) -> str:
        """Store a folder, or files by name, and return the new key."""
        if isinstance(files, Path):
            files = {p.relative_to(files).as_posix(): p for p in files.rglob("*") if p.is_file()}
        key, manifest = f"{self._prefix}/{uuid.uuid4().hex}", manifest_of(files)
        put = partial(self._store.put, max_concurrency=UPLOAD_PARTS)
        try:
            for name, path in files.items():
                self._call(partial(put, f"{key}/files/{name}", path))
            self._call(partial(put, f"{key}/{MANIFEST}", manifest))
            if not self.bucket:
                _fsync_tree(self._root / key)
        except BaseException:
            self.discard(key)
            raise
        return key

    def open(self, key: str) -> Path:
        """A local folder with the artifact's files, checked against its manifest.

        The folder stays until the caller's `read_scope` ends, even if the artifact is discarded.
        """
        folder = self._root / key
        with current_scope() as locks:
            while not locks.acquire(folder) and self.bucket:
                folder.mkdir(parents=True, exist_ok=True)
            if self.bucket:
                with suppress(DamagedError):
                    files = verified(folder)
                    os.utime(folder)  # the cache evicts by this time
                    return files
                self._download(key)
                self._evict()
            return verified(folder)

    def discard(self, *keys: str) -> None:
        """Remove artifacts. `finish_discards` retries any that a reader or an outage holds up."""
        for key in keys:
            with current_scope() as locks:
                locks.release(self._root / key)
            with suppress(OSError):  # a full disk must not prevent a deletion
                (self._discarded / quote(key, safe="")).touch()
        deadline = time.monotonic() + READER_WAIT_SECONDS
        for key in keys:
            self._remove(key, deadline - time.monotonic())

    def finish_discards(self) -> None:
        for marker in self._discarded.glob("*"):
            self._remove(unquote(marker.name), 0)

    def is_discarding(self, *keys: str) -> bool:
        """Whether the removal of one of these artifacts, or with none of any, is unfinished."""
        unfinished = {unquote(marker.name) for marker in self._discarded.glob("*")}
        return bool(unfinished.intersection(keys) if keys else unfinished)

    def staging_folder(self) -> tempfile.TemporaryDirectory[str]:
        """A temporary folder on the artifacts' file system, which can hard-link their files."""
        return tempfile.TemporaryDirectory(dir=self._root, prefix=f"{self._prefix}-staging-")

    def staging_folders(self) -> Iterator[Path]:
        return self._root.glob(f"{self._prefix}-staging-*")

    def cached(self) -> set[str]:
        """The keys of the copies that this machine has of artifacts in S3."""
        return set(self._local_folders()) if self.bucket else set()

    def drop_cached(self, key: str) -> None:
        remove_unless_read(self._root / key)

    def sweep(self, keep: set[str], older_than: float) -> None:
        """Remove artifacts that are not in `keep` and too old to be an upload in progress."""
        written = {key: _modified(folder) for key, folder in self._local_folders().items()}
        for entry in self._call(lambda: self._store.list(self._prefix).collect()):
            key = "/".join(entry["path"].split("/")[:2])
            written[key] = max(written.get(key, 0), entry["last_modified"].timestamp())
        cutoff = time.time() - older_than
        self.discard(*(key for key, when in written.items() if key not in keep and when < cutoff))

    def _local_folders(self) -> dict[str, Path]:
        return {f"{self._prefix}/{p.name}": p for p in self._root.glob(f"{self._prefix}/*")}

    def _paths(self, key: str) -> list[str]:
        return [entry["path"] for entry in self._call(lambda: self._store.list(key).collect())]

    def _remove(self, key: str, wait_seconds: float) -> None:
        removed = remove_unless_read(self._root / key, wait_seconds)
        with suppress(UnavailableError, DiskFullError):
            if self.bucket and self.available and (paths := self._paths(key)):
                self._call(lambda: self._store.delete(paths))
            if removed and self.available:
                (self._discarded / quote(key, safe="")).unlink(missing_ok=True)

    def _download(self, key: str) -> None:
        def fetch(path: str, part: Path) -> None:
            with suppress(FileNotFoundError), part.open("wb") as file:  # verified afterwards
                file.writelines(self._store.get(path))
                file.flush()
                # Renamed when complete, since the API and a worker may fetch one artifact at once.
                (self._root / path).parent.mkdir(parents=True, exist_ok=True)
                part.replace(self._root / path)

        with tempfile.TemporaryDirectory(dir=self._root / key, ignore_cleanup_errors=True) as parts:
            for path in self._paths(key):
                self._call(partial(fetch, path, Path(parts, "part")))

    def _evict(self) -> None:
        """Remove the least recently used copies that nothing reads, until the cache fits."""
        sizes = {folder: _size(folder) for folder in self._local_folders().values()}
        excess = sum(sizes.values()) - self._cache_bytes
        for folder in sorted(sizes, key=_modified):
            if excess > 0 and remove_unless_read(folder):
                excess -= sizes[folder]

    def _call(self, operation: Callable[[], T]) -> T:
        try:
            return self.bucket.call(operation) if self.bucket else operation()
        except (BaseError, OSError) as error:
            if "No space left" in str(error):
                raise DiskFullError from error
            raise UnavailableError(
                f"The file store cannot be used ({cause_of(error)}). Loaded models keep "
                "answering; try this again later.",
                code="store_unavailable",
            ) from error


def _modified(folder: Path) -> float:
    with suppress(FileNotFoundError):
        return folder.stat().st_mtime
    return 0


def _size(folder: Path) -> int:
    with suppress(FileNotFoundError):
        return sum(path.stat().st_size for path in folder.rglob("*"))
    return 0


def _fsync_tree(folder: Path) -> None:
    """obstore does not fsync, and the files must be on disk before their row is committed."""
    for path in [*folder.rglob("*"), folder, folder.parent]:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
