"""An artifact's manifest: the SHA-256 hash of each of its files."""

import functools
import hashlib
import json
from pathlib import Path

FORMAT = 1
MANIFEST = "manifest.json"


class DamagedError(Exception):
    """An artifact's files are missing, or are not the ones that were stored."""


def file_hash(path: Path) -> str:
    """SHA-256, computed again only when the file has changed."""
    stat = path.stat()
    return _file_hash(path, stat.st_size, stat.st_ctime_ns)


@functools.lru_cache(maxsize=4096)
def _file_hash(path: Path, _size: int, _changed: int) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def manifest_of(files: dict[str, Path]) -> bytes:
    hashes = {name: file_hash(path) for name, path in sorted(files.items())}
    return json.dumps({"format": FORMAT, "files": hashes}, indent=1).encode()


def verified(folder: Path) -> Path:
    """The artifact's folder of files, once each matches the manifest."""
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
