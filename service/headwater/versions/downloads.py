"""A stored version as a self-contained zip archive."""

import zipfile
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field

from headwater.engine.kind import Files, Kinds
from headwater.storage.catalog import Catalog
from headwater.versions.reports import stored_folder
from headwater_models.classifier.description import PRIVATE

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
        path.relative_to(folder).as_posix(): path
        for path in folder.rglob("*")
        if path.is_file() and not path.is_relative_to(folder / PRIVATE)
    }
    files |= kinds[str(version.kind)].export(catalog, folder)
    return Archive(f"{version.name}-{version.version}.zip", files)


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
