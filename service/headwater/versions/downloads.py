"""A stored version as a self-contained zip archive."""

import json
import zipfile
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

from headwater.engine.kind import Files, Kinds
from headwater.storage.catalog import Catalog
from headwater.storage.model_version import ModelVersion
from headwater.versions.archive_format import (
    CARRIED,
    CONFIGS,
    MANIFEST,
    Manifest,
    content_hash,
    is_data,
    outside_settings,
    weights_hash,
)
from headwater.versions.reports import stored_folder
from headwater_models.card import read_card
from headwater_models.classifier.description import PRIVATE
from headwater_models.classifier.promotion import split_record

CHUNK_BYTES = 2**20


@dataclass(frozen=True)
class Archive:
    filename: str
    files: Files

    def chunks(self) -> Iterator[bytes]:
        """Streams the archive. Weights hardly compress, so nothing is compressed."""
        sink = _Sink()
        with zipfile.ZipFile(sink, "w") as archive:  # type: ignore[call-overload]
            for name, content in sorted(self.files.items()):
                entry = zipfile.ZipInfo(name)
                entry.external_attr = 0o644 << 16
                if isinstance(content, bytes):
                    archive.writestr(entry, content)
                    continue
                entry.file_size = content.stat().st_size  # zipfile needs it to choose ZIP64
                with ExitStack() as opened:
                    source = opened.enter_context(content.open("rb"))
                    target = opened.enter_context(archive.open(entry, "w"))
                    while chunk := source.read(CHUNK_BYTES):
                        target.write(chunk)
                        yield sink.drain()
        yield sink.drain()


def archive_of(catalog: Catalog, kinds: Kinds, reference: str) -> Archive:
    version, folder = stored_folder(catalog, reference)
    files: Files = {
        name: path
        for path in folder.rglob("*")
        if path.is_file()
        and not path.is_relative_to(folder / PRIVATE)
        and is_data(name := path.relative_to(folder).as_posix())
    }
    files |= kinds[str(version.kind)].export(catalog, folder)
    files |= _carried_files(folder, files) | _self_contained_configs(files)
    files[MANIFEST] = _manifest(catalog, version, folder, files).model_dump_json(indent=1).encode()
    return Archive(f"{version.name}-{version.version}.zip", files)


def _carried_files(folder: Path, present: Files) -> Files:
    carried: Files = {}
    for name, stored in CARRIED.items():
        if stored == split_record.FILE and (record := split_record.SplitRecord.read(folder)):
            carried[name] = record.model_dump_json().encode()  # 0.1.x kept texts in this file
        elif stored not in present and (folder / stored).exists():
            carried[name] = folder / stored
    return carried


def _self_contained_configs(files: Files) -> Files:
    """A hub model's settings may name its author's files, or code that was never fetched."""
    changed: Files = {}
    for name in files.keys() & CONFIGS:
        content = files[name]
        config = json.loads(content.read_bytes() if isinstance(content, Path) else content)
        if outside := outside_settings(config):
            kept = {key: value for key, value in config.items() if key not in outside}
            changed[name] = json.dumps(kept, indent=2).encode()
    return changed


def _manifest(catalog: Catalog, version: ModelVersion, folder: Path, files: Files) -> Manifest:
    against = (version.record.get("promotion") or {}).get("against")
    created = {one.version: one.created for one in catalog.versions(version.name)}
    encoder, encoder_hash = (read_card(folder) or {}).get("encoder"), None
    if encoder and not encoder["revision"]:
        encoder_hash = weights_hash(catalog.locate(encoder["source"], None))
    return Manifest(
        model=version.name,
        version=version.version,
        kind=str(version.kind),
        created=version.created,
        record=version.record,
        compared_with=created.get(against or 0),
        encoder=encoder,
        encoder_sha256=encoder_hash,
        files={name: content_hash(content) for name, content in sorted(files.items())},
    )


@dataclass
class _Sink:
    parts: list[bytes] = field(default_factory=list)

    def write(self, data: bytes) -> int:
        self.parts.append(bytes(data))
        return len(data)

    def flush(self) -> None:
        return None

    def drain(self) -> bytes:
        data, self.parts = b"".join(self.parts), []
        return data
