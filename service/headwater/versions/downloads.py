"""A stored version as a zip archive that needs nothing else."""

import json
import zipfile
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory

from headwater.storage.catalog import Catalog
from headwater.versions.reports import stored_folder
from headwater_models.card import CARD, read_card
from headwater_models.classifier.description import ARCHITECTURE, PRIVATE, Description
from headwater_models.classifier.inference.encoder import write_tokenizer
from headwater_models.transformer.checkpoint import weight_files

CHUNK_BYTES = 2**20


@dataclass(frozen=True)
class Archive:
    filename: str
    files: dict[str, Path | bytes]

    def chunks(self) -> Iterator[bytes]:
        """Written as it is sent. Weights hardly compress, so nothing is compressed."""
        sink = _Sink()
        with zipfile.ZipFile(sink, "w") as archive:  # type: ignore[call-overload]
            for name, content in sorted(self.files.items()):
                entry = zipfile.ZipInfo(name)
                entry.external_attr = 0o644 << 16
                if isinstance(content, bytes):
                    archive.writestr(entry, content)
                    continue
                entry.file_size = content.stat().st_size  # from which zipfile chooses ZIP64
                with ExitStack() as opened:
                    source = opened.enter_context(content.open("rb"))
                    target = opened.enter_context(archive.open(entry, "w"))
                    while chunk := source.read(CHUNK_BYTES):
                        target.write(chunk)
                        yield sink.drain()
        yield sink.drain()


def archive_of(catalog: Catalog, reference: str) -> Archive:
    version, folder = stored_folder(catalog, reference)
    files: dict[str, Path | bytes] = {
        path.relative_to(folder).as_posix(): path
        for path in folder.rglob("*")
        if path.is_file() and not path.is_relative_to(folder / PRIVATE)
    }
    card = read_card(folder) or {}
    if card.get("architecture") == ARCHITECTURE and (encoder := Description.read(folder).encoder):
        files |= _encoder_files(catalog.locate(encoder.source, encoder.revision))
        files[CARD] = json.dumps(card | {"encoder": None}, indent=1).encode()
    return Archive(f"{version.name}-{version.version}.zip", files)


def _encoder_files(base: Path) -> dict[str, Path | bytes]:
    """What a frozen head borrows from its base, without the base's own pooling."""
    files: dict[str, Path | bytes] = {
        path.name: path
        for path in [
            base / "config.json",
            *base.glob("*.safetensors.index.json"),
            *weight_files(base),
        ]
    }
    with TemporaryDirectory() as scratch:
        write_tokenizer(base, Path(scratch))
        return files | {path.name: path.read_bytes() for path in Path(scratch).iterdir()}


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
