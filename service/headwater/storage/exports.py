"""This machine's finished exports. They are a cache, and are not backed up."""

import hashlib
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from headwater.settings import MIB, Settings
from headwater.storage.permissions import private_folder

KEPT_SECONDS = 86_400
_IN_USE_SECONDS = 60  # a file this new may not have been opened by its request yet


class ExportCache:
    """Each entry is one file, so that a reply which has opened it outlives its removal."""

    def __init__(self, settings: Settings) -> None:
        self._folder = private_folder(settings.data_dir.resolve() / "exports")
        self._limit = settings.cache_mb * MIB
        self.lock_file = settings.data_dir.resolve() / "exports.lock"

    def path(self, artifact: str, variant: str) -> Path:
        """Where this export of a stored version belongs, without a suffix."""
        return self._folder / f"{_digest(artifact)}-{_digest(variant)}"

    def prune(self, artifacts_in_use: Callable[[], set[str]]) -> None:
        """Remove the exports of deleted versions, old ones, and the oldest that do not fit."""
        entries = []
        for file in self._folder.glob("*"):
            with suppress(FileNotFoundError):
                status = file.stat()
                entries.append((time.time() - status.st_mtime, status.st_size, file))
        stored, total = set(map(_digest, artifacts_in_use() if entries else ())), 0
        for age, size, file in sorted(entries):
            fits = total + size <= self._limit or age < _IN_USE_SECONDS
            if fits and age < KEPT_SECONDS and file.name.partition("-")[0] in stored:
                total += size
            else:
                file.unlink(missing_ok=True)


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:32]
