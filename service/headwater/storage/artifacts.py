"""Immutable folders in a file store, each with a manifest of SHA-256 hashes.

An artifact at `key` is `key/files/...` and `key/manifest.json`, written in that order. No key is
written twice, and an artifact is in use only while a row in the database holds its key.
"""

import functools
import hashlib
import json
import os
import shutil
import tempfile
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from pathlib import Path

from obstore.exceptions import BaseError
from obstore.store import LocalStore, S3Store

from headwater.errors import DiskFullError, InvalidError, UnavailableError
from headwater.settings import Settings

FORMAT = 1
MANIFEST = "manifest.json"
CREDENTIALS = (
    "AWS_ACCESS_KEY_ID",
    "AWS_WEB_IDENTITY_TOKEN_FILE",
    "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI",
    "AWS_CONTAINER_CREDENTIALS_FULL_URI",
    "AWS_METADATA_ENDPOINT",
)


class DamagedError(Exception):
    """An artifact's files are not the ones that were stored."""


def file_hash(path: Path) -> str:
    """SHA-256, computed again only when the file has changed."""
    stat = path.stat()
    return _file_hash(path, stat.st_size, stat.st_ctime_ns)


@functools.lru_cache(maxsize=4096)
def _file_hash(path: Path, _size: int, _changed: int) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


class Artifacts:
    def __init__(self, settings: Settings, installation: str) -> None:
        # New keys carry the database's id, so a sweep never deletes another database's files.
        self._prefix = installation
        url = settings.store_url or str(settings.data_dir / "store")
        self._store: LocalStore | S3Store
        self._remote = url.startswith("s3://")
        if self._remote:
            self._root = (settings.data_dir / "cache").resolve()
            self._root.mkdir(exist_ok=True)
            self._store = _s3_store(url)
        elif "://" in url.removeprefix("file://"):
            raise InvalidError("HEADWATER_STORE_URL must be a folder or s3://bucket/prefix.")
        else:
            self._root = Path(url.removeprefix("file://")).resolve()
            self._store = LocalStore(self._root, mkdir=True)

    def put(self, files: Path | dict[str, Path]) -> str:
        """Store a folder, or files by name, and return the new key."""
        if isinstance(files, Path):
            files = {p.relative_to(files).as_posix(): p for p in files.rglob("*") if p.is_file()}
        key = f"{self._prefix}/{uuid.uuid4().hex}"
        manifest = {"format": FORMAT, "files": {n: file_hash(p) for n, p in sorted(files.items())}}
        try:
            with _store_errors():
                for name, path in files.items():
                    self._store.put(f"{key}/files/{name}", path)
                self._store.put(f"{key}/{MANIFEST}", json.dumps(manifest, indent=1).encode())
            if not self._remote:
                _fsync_tree(self._root / key)
        except BaseException:
            self.discard(key)
            raise
        return key

    def open(self, key: str) -> Path:
        """A local folder with the artifact's files, checked against its manifest."""
        folder = self._root / key
        if self._remote:
            with suppress(DamagedError):
                return _verified(folder)
            self._download(key)
        return _verified(folder)

    def discard(self, key: str) -> None:
        """Remove an artifact. If the store is unreachable, a later sweep removes it."""
        shutil.rmtree(self._root / key, ignore_errors=True)
        if self._remote:
            with suppress(BaseError, FileNotFoundError):
                self._store.delete([entry["path"] for entry in self._store.list(key).collect()])

    def sweep(self, keep: set[str], older_than: float) -> None:
        """Remove artifacts that are not in `keep` and too old to be an upload in progress."""
        written = {
            folder.relative_to(self._root).as_posix(): folder.stat().st_mtime
            for folder in self._root.glob(f"{self._prefix}/*")
        }
        with _store_errors():
            for entry in self._store.list(self._prefix).collect():
                key = "/".join(entry["path"].split("/")[:2])
                written[key] = max(written.get(key, 0), entry["last_modified"].timestamp())
        for key, when in written.items():
            if key not in keep and when < time.time() - older_than:
                self.discard(key)

    def _download(self, key: str) -> None:
        with _store_errors():
            for entry in self._store.list(key).collect():
                target = self._root / entry["path"]
                target.parent.mkdir(parents=True, exist_ok=True)
                # Renamed when complete, since the API and a worker may fetch one artifact at once.
                with tempfile.TemporaryDirectory(dir=self._root) as scratch:
                    with (part := Path(scratch, "part")).open("wb") as file:
                        file.writelines(self._store.get(entry["path"]))
                    part.replace(target)


def _s3_store(url: str) -> S3Store:
    """obstore reads the AWS_* variables. Without them it would query a metadata service."""
    if not any(os.environ.get(name) for name in CREDENTIALS):
        raise InvalidError(
            "An s3:// store needs credentials: set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, "
            f"or for a role one of {', '.join(CREDENTIALS[1:])}."
        )
    return S3Store.from_url(
        url,
        # Plain HTTP is used only for an AWS_ENDPOINT_URL that says so.
        client_options={"timeout": timedelta(minutes=30), "allow_http": True},
        retry_config={"max_retries": 4, "retry_timeout": timedelta(seconds=10)},
    )


def _verified(folder: Path) -> Path:
    try:
        manifest = json.loads((folder / MANIFEST).read_bytes())
        if manifest["format"] > FORMAT:
            raise DamagedError("its manifest is from a newer Headwater")
        for name, expected in manifest["files"].items():
            if file_hash(folder / "files" / name) != expected:
                raise DamagedError(f"{name} does not match its SHA-256 hash")
    except FileNotFoundError as error:
        raise DamagedError(f"{Path(error.filename).name} is missing") from error
    except (ValueError, KeyError, TypeError) as error:
        raise DamagedError("its manifest is unreadable") from error
    return folder / "files"


def _fsync_tree(folder: Path) -> None:
    """obstore does not fsync, and the files must be on disk before their row is committed."""
    for path in [*folder.rglob("*"), folder, folder.parent]:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


@contextmanager
def _store_errors() -> Iterator[None]:
    try:
        yield
    except (BaseError, OSError) as error:
        if "No space left" in str(error):
            raise DiskFullError from error
        raise UnavailableError(
            "The file store cannot be reached. Check HEADWATER_STORE_URL and its credentials, and "
            "try again.",
            code="store_unavailable",
        ) from error
