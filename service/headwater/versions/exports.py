"""A stored version in another library's format, made once in a process of its own and then kept.

So the exporters never share the API's interpreter, and their memory is returned when they end.
"""

import logging
import sys
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path
from subprocess import DEVNULL, PIPE
from tempfile import TemporaryDirectory
from typing import BinaryIO, cast

import anyio
from anyio.to_thread import run_sync
from filelock import AsyncFileLock
from pydantic import TypeAdapter

from headwater.engine.kind import Kind, Kinds
from headwater.errors import (
    DiskFullError,
    InvalidError,
    ModelUnavailableError,
    OverloadedError,
    ServerError,
)
from headwater.settings import MIB, Settings
from headwater.storage.catalog import Catalog
from headwater.storage.exports import ExportCache
from headwater.storage.store import Storage
from headwater.version import __version__
from headwater.versions import export_main
from headwater.versions.downloads import CHUNK_BYTES
from headwater.versions.reports import stored_folder
from headwater_models.card import read_card
from headwater_models.export.formats import Format, not_exportable
from headwater_models.export.plan import LIBRARIES, Plan, obstacle
from headwater_models.transformer import kinds as transformer_kinds

MAX_WAITING = 8
MAX_SECONDS = 1800
_COMMAND = [sys.executable, "-P", "-m", export_main.__name__]
_PLAIN = "Leave out `format` for the plain download"
_waiting: list[Plan] = []  # in this process, with the one that is being made
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Export:
    filename: str
    file: BinaryIO

    def chunks(self) -> Iterator[bytes]:
        with self.file:
            while chunk := self.file.read(CHUNK_BYTES):
                yield chunk


async def export_of(
    storage: Storage, settings: Settings, kinds: Kinds, reference: str, format: Format
) -> Export:
    """One export is made at a time in a data folder. It goes on if its client disconnects."""
    cache = storage.exports
    plan, entry = await run_sync(_plan, storage.catalog, cache, kinds, reference, format)
    if export := await run_sync(_cached, plan, entry):
        return export
    await run_sync(_check_memory, plan, settings)
    if len(_waiting) >= MAX_WAITING:
        raise OverloadedError(f"{MAX_WAITING} exports are waiting already. Try again later.")
    _waiting.append(plan)
    try:
        async with AsyncFileLock(cache.lock_file, mode=0o600, run_in_executor=False):
            while not (export := await run_sync(_cached, plan, entry)):
                await _make(plan, entry, storage.scratch, settings.worker_nice)
            return export
    finally:
        _waiting.remove(plan)


def _plan(
    catalog: Catalog, cache: ExportCache, kinds: Kinds, reference: str, format: Format
) -> tuple[Plan, Path]:
    version, folder = stored_folder(catalog, reference)
    _check_format(kinds[str(version.kind)], version.key, folder, format)
    variant = [version.key, format, __version__, *_library_versions(format)]
    encoder = (read_card(folder) or {}).get("encoder")
    weights = catalog.locate(encoder["source"], encoder["revision"]) if encoder else folder
    kind = cast(transformer_kinds.Kind, version.kind)
    plan = Plan(version.name, version.version, kind, format, folder, weights)
    return plan, cache.path(str(version.artifact), " ".join(variant))


def _check_format(kind: Kind, key: str, folder: Path, format: Format) -> None:
    reason = obstacle(folder, format) if format in kind.formats else f"it is {kind.noun}"
    if reason:
        others = [f"`format={one}`" for one in kind.formats if not obstacle(folder, one)]
        advice = f"Ask for {' or '.join(others)}" if others else _PLAIN
        raise not_exportable(f"{key} cannot be exported to {format}: {reason}. {advice}.")


def _library_versions(format: Format) -> list[str]:
    try:
        return [metadata.version(name) for name in ("torch", "transformers", *LIBRARIES[format])]
    except metadata.PackageNotFoundError as error:
        raise ModelUnavailableError(
            f"Exporting to {format} needs {error.name}, which the server lacks. Install Headwater "
            "there with its `export` extra: pip install '/path/to/clone[export]'.",
            code="extra_missing",
            param="format",
        ) from None


def _check_memory(plan: Plan, settings: Settings) -> None:
    if (needed := plan.memory_bytes // MIB) > settings.memory_budget_mb:
        raise InvalidError(
            f"Exporting this model to {plan.format} takes about {needed:,} MB, and the limit is "
            f"{settings.memory_budget_mb:,}. Raise HEADWATER_MEMORY_BUDGET_MB on the server.",
            code="memory_budget_mb",
            param="format",
        )


def _cached(plan: Plan, entry: Path) -> Export | None:
    """A refusal is kept too, since trying again would take as long and end the same way."""
    with suppress(FileNotFoundError):
        reason = entry.with_suffix(Path(export_main.REFUSAL).suffix).read_text(encoding="utf-8")
        raise not_exportable(
            f"{plan.name}@{plan.version} cannot be exported to {plan.format}: {reason}. {_PLAIN}, "
            "or try another format."
        )
    with suppress(FileNotFoundError):
        file = entry.with_suffix(Path(export_main.ARCHIVE).suffix).open("rb")
        return Export(f"{plan.name}-{plan.version}-{plan.format}.zip", file)
    return None


async def _make(plan: Plan, entry: Path, scratch: Path, niceness: int) -> None:
    staging = await run_sync(lambda: TemporaryDirectory(dir=scratch))
    try:
        await _run([*_COMMAND, staging.name, str(niceness)], plan)
        for made in Path(staging.name).glob("export.*"):
            made.replace(entry.with_suffix(made.suffix))
    finally:
        await run_sync(staging.cleanup)


async def _run(command: list[str], plan: Plan) -> None:
    request = TypeAdapter(Plan).dump_json(plan)
    with anyio.move_on_after(MAX_SECONDS) as deadline:  # cancelling kills the process
        done = await anyio.run_process(
            command, input=request, stdout=DEVNULL, stderr=PIPE, check=False
        )
    if deadline.cancelled_caught:
        message = f"The export was stopped after {MAX_SECONDS // 60} minutes. {_PLAIN}."
        raise ServerError(message, code="export_failed")
    output = done.stderr.decode(errors="replace")[-8000:]
    if done.returncode or "Traceback" in output:
        log.warning("An export failed", extra={"status": done.returncode, "output": output})
    if "No space left" in output:
        raise DiskFullError
    if done.returncode:
        raise ServerError(
            f"The export's process ended with status {done.returncode}, perhaps for lack of "
            "memory. The server's log has its output.",
            code="export_failed",
        )
