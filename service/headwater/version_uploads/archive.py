"""Unpacks an uploaded zip, and refuses anything but the data files of one model."""

import io
import json
import re
import shutil
import stat
import zipfile
import zlib
from pathlib import Path, PurePosixPath
from typing import Any

from pydantic import ValidationError

from headwater.errors import InvalidError
from headwater.settings import MIB, Settings
from headwater.storage.manifest import file_hash
from headwater.versions.archive_format import (
    CARRIED,
    CONFIGS,
    FORMAT,
    MANIFEST,
    Manifest,
    is_data,
    outside_settings,
)
from headwater_models.card import CARD
from headwater_models.classifier.description import PRIVATE
from headwater_models.classifier.inference.reference import REFERENCE

MAX_FILES = 1000
MAX_EXPANSION = 100
_PART = r"(?!\.\.?(/|$))[A-Za-z0-9_.+= -]{1,100}"
_PATH = re.compile(rf"{_PART}(/{_PART}){{0,3}}")


def bad_archive(problem: str) -> InvalidError:
    return InvalidError(
        f"{problem}. Send the zip of GET /v1/models/{{name}}/download as it is, with no `format`.",
        code="bad_archive",
        param="file",
    )


def unpack(file: Path, folder: Path, settings: Settings, *, allow_unverified: bool) -> None:
    """Leaves the files where a stored version has them, beside the manifest."""
    try:
        with _BoundedReader(io.FileIO(file)) as reader, zipfile.ZipFile(reader) as archive:
            entries = _checked_entries(archive.infolist(), file.stat().st_size, settings)
            for entry in entries:
                (path := folder / entry.filename).parent.mkdir(parents=True, exist_ok=True)
                # zipfile stops at the size that the entry declares, and then checks its CRC.
                with archive.open(entry) as source, path.open("xb") as target:
                    shutil.copyfileobj(source, target, MIB)
    except (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, ValueError) as error:
        raise bad_archive("The upload is not a zip, or is damaged or cut short") from error
    except (FileExistsError, NotADirectoryError) as error:
        raise bad_archive("The archive uses one name twice") from error
    names = {entry.filename for entry in entries}
    if manifest := read_manifest(folder):
        _check_hashes(folder, names - {MANIFEST}, manifest)
    elif not names & {CARD, "config.json"}:
        raise bad_archive(f"The archive has neither {CARD} nor config.json at its top")
    elif not allow_unverified:
        raise InvalidError(
            "The archive lists no hashes, so damage to it cannot be ruled out. Release 0.1 wrote "
            "such downloads, without what drift tests and comparisons need. Download it again "
            "after upgrading that server, or set `allow_unverified=true`.",
            code="no_hashes",
            param="allow_unverified",
        )
    _check_references(folder, names)
    for name in names & CARRIED.keys():
        (folder / PRIVATE).mkdir(exist_ok=True)
        (folder / name).replace(folder / CARRIED[name])


def read_manifest(folder: Path) -> Manifest | None:
    if not (folder / MANIFEST).is_file():
        return None
    fields = _read_json(folder, MANIFEST, dict)
    if isinstance(format := fields.get("format"), int) and format > FORMAT:
        message = "A newer Headwater wrote this download. Upgrade this server."
        raise InvalidError(message, code="newer_format", param="file")
    try:
        return Manifest.model_validate(fields)
    except ValidationError as error:
        raise bad_archive(f"Its {MANIFEST} is not valid") from error


class _BoundedReader(io.BufferedReader):
    """zipfile reads an archive's list of files whole, and trusts the offsets in it."""

    def read(self, size: int | None = -1) -> bytes:
        if size and size > 2 * MIB:
            raise bad_archive(f"The archive lists more than {MAX_FILES:,} files")
        return super().read(size)


def _checked_entries(
    listed: list[zipfile.ZipInfo], size: int, settings: Settings
) -> list[zipfile.ZipInfo]:
    if len(listed) > MAX_FILES:
        raise bad_archive(f"The archive lists more than {MAX_FILES:,} files")
    entries = [entry for entry in listed if not entry.filename.endswith("/")]
    for entry in entries:
        name = entry.filename
        if fault := _fault(entry, size):
            raise bad_archive(f"The archive's file {name[:100]!r} {fault}")
        if not name.endswith(".safetensors"):  # the others are parsed in memory
            settings.enforce("max_reply_bytes", entry.file_size, param="file")
    unpacked = sum(entry.file_size for entry in entries)
    settings.enforce("max_unpacked_bytes", unpacked, param="file")
    if unpacked > MAX_EXPANSION * size + MIB:
        raise bad_archive(f"The archive would unpack to over {MAX_EXPANSION} times its size")
    return entries


def _fault(entry: zipfile.ZipInfo, size: int) -> str | None:
    name = entry.filename
    if not _PATH.fullmatch(name):
        return "is not a plain path inside the model's folder"
    if stat.S_IFMT(entry.external_attr >> 16) not in (0, stat.S_IFREG):
        return "is a link or a device"
    if not is_data(name):
        return "is not a model's data: weights must be safetensors, and code is never taken"
    if name.partition("/")[0].lower() == PRIVATE and name != REFERENCE:
        return "is one that no download holds"
    if entry.flag_bits & 1 or entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        return "is encrypted, or is compressed by another method than deflate"
    return None if 0 <= entry.header_offset < size else "lies outside the archive"


def _check_hashes(folder: Path, names: set[str], manifest: Manifest) -> None:
    for name in sorted(names ^ manifest.files.keys()):
        problem = f"is not listed in {MANIFEST}" if name in names else "is missing"
        raise bad_archive(f"The archive's file {name[:100]!r} {problem}")
    for name in sorted(names):
        if file_hash(folder / name) != manifest.files[name]:
            raise bad_archive(f"The archive's file {name!r} does not match its SHA-256 hash")


def _check_references(folder: Path, names: set[str]) -> None:
    """No setting may lead a loader out of the folder."""
    for name in names.intersection(CONFIGS):
        for setting in outside_settings(_read_json(folder, name, dict)):
            raise bad_archive(f"`{setting[:100]}` in {name} names code or a file of its own")
    for module in _read_json(folder, "modules.json", list) if "modules.json" in names else ():
        path = PurePosixPath(str(module.get("path", "")) if isinstance(module, dict) else "/")
        if path.is_absolute() or ".." in path.parts:
            raise bad_archive("modules.json names a path outside the model's folder")
    card = _read_json(folder, CARD, dict) if CARD in names else {}
    # A regression's encoder is only ever matched against the served models, and then replaced.
    if card.get("encoder") and card.get("architecture") != "regression":
        raise bad_archive(f"{CARD} names an encoder outside the archive")


def _read_json(folder: Path, name: str, expected: type) -> Any:
    try:
        content = json.loads((folder / name).read_bytes())
    except (ValueError, RecursionError) as error:
        raise bad_archive(f"Its {name} is not JSON") from error
    if not isinstance(content, expected):
        raise bad_archive(f"Its {name} is not valid")
    return content
