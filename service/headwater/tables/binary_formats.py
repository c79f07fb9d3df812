"""Runs the Parquet and xlsx decoders in a child process. They are native code that trusts the sizes
that a file states, and aborts when memory runs out."""

import multiprocessing
import resource
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection
from pathlib import Path

import polars as pl

from headwater.errors import HeadwaterError, InvalidError
from headwater.schemas.datasets import Format, ReadOptions
from headwater.settings import MIB, Settings
from headwater.tables.assembly import Sheet
from headwater.tables.parquet import parquet_batches
from headwater.tables.workbook import workbook_batches

RUNTIME_BYTES = 4096 * MIB  # address space that libraries and threads reserve but barely use
POLL_SECONDS = 0.1


@dataclass(frozen=True)
class BinaryFile:
    path: Path
    format: Format
    options: ReadOptions
    settings: Settings
    folder: Path


def read_binary(file: BinaryFile, check_cancelled: Callable[[], None]) -> Sheet:
    context = multiprocessing.get_context("spawn")
    receiver, sender = context.Pipe(duplex=False)
    child = context.Process(target=_child, args=(sender, file))
    with receiver:
        with sender:
            child.start()
        try:
            while not receiver.poll(POLL_SECONDS):
                check_cancelled()
            result: tuple[Sheet, list[Path]] | Exception = receiver.recv()
        except EOFError:
            cause = "it is damaged, or unpacks to more memory than max_unpacked_bytes allows"
            raise _unreadable(file.format, cause) from None
        finally:
            child.kill()
            child.join()
    if isinstance(result, Exception):
        raise result
    sheet, parts = result
    sheet.batches = map(_read_and_delete, parts)
    return sheet


def _child(sender: Connection, file: BinaryFile) -> None:
    limit_resources(file.settings)
    try:
        sender.send(unpack(file))
    except Exception as error:
        sender.send(error)


def limit_resources(settings: Settings) -> None:
    """Bounds this process's memory, and turns off core dumps, where the system allows it."""
    allowed = settings.max_unpacked_bytes + RUNTIME_BYTES
    for limit, soft in ((resource.RLIMIT_DATA, allowed), (resource.RLIMIT_CORE, 0)):
        # macOS refuses RLIMIT_DATA, and every system refuses a value above the hard limit.
        with suppress(ValueError, OSError):
            resource.setrlimit(limit, (soft, resource.getrlimit(limit)[1]))


def _read_and_delete(part: Path) -> pl.DataFrame:
    batch = pl.read_parquet(part.read_bytes())
    part.unlink()
    return batch


def unpack(file: BinaryFile) -> tuple[Sheet, list[Path]]:
    """Returns the header, and the paths of the decoded batches."""
    sheet = Sheet(file.format)
    parts: list[Path] = []
    size = 0.0
    for batch in _batches(file, sheet):
        size += batch.estimated_size()
        file.settings.enforce("max_unpacked_bytes", size)
        parts.append(file.folder / f"unpacked-{len(parts)}.parquet")
        batch.write_parquet(parts[-1], compression="lz4", statistics=False)
    return sheet, parts


def _batches(file: BinaryFile, sheet: Sheet) -> Iterator[pl.DataFrame]:
    try:
        if file.format == "parquet":
            yield from parquet_batches(file.path, file.settings, sheet)
        else:
            yield from workbook_batches(file.path, file.options, file.settings, sheet)
    except HeadwaterError:
        raise
    except (Exception, pl.exceptions.PanicException) as error:  # the decoders share no base class
        cause = f"it is damaged or cut short ({type(error).__name__})"
        raise _unreadable(file.format, cause) from None


def _unreadable(format: Format, cause: str) -> InvalidError:
    return InvalidError(
        f"The file cannot be read as {format}: {cause}. Save it again, or as CSV. "
        "With curl, send it by `--data-binary`, since `-d` alters it.",
        code="unreadable_file",
    )
