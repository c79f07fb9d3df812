"""Backup and restore. An archive restores into either kind of database and file store.

It is a tar file: `backup.json` (the rows), then each artifact's files under `artifacts/<key>/`.
"""

import json
import shutil
import tarfile
import tempfile
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import IO, Any

import sqlalchemy as sa

from headwater.errors import ConflictError, InvalidError
from headwater.jobs.queue import JobQueue
from headwater.schemas.jobs import UNFINISHED
from headwater.settings import Settings
from headwater.storage import schema
from headwater.storage.artifacts import DamagedError, file_hash
from headwater.storage.job_inputs import without_rows
from headwater.storage.read_locks import read_scope
from headwater.storage.store import Storage

FORMAT = 1
INDEX = "backup.json"

Rows = dict[str, list[dict[str, Any]]]


def write_backup(settings: Settings, file: Path) -> str:
    if settings.database_url is None and not (settings.data_dir / "headwater.db").exists():
        raise InvalidError(f"There is no database in {settings.data_dir}. Check --data-dir.")
    if file.exists():
        raise ConflictError(f"{file} exists. Choose another name, or remove it first.")
    with (
        closing(Storage(settings)) as storage,
        storage.artifacts.staging_folder() as staging,
        tempfile.TemporaryDirectory(dir=file.parent) as tmp,
    ):
        rows, hashes = _snapshot(storage, Path(staging))
        index = {"format": FORMAT, "schema": storage.schema_version, "rows": rows, "files": hashes}
        Path(tmp, INDEX).write_text(json.dumps(index))
        (part := Path(tmp, "part")).touch(0o600)
        with tarfile.open(part, "w", dereference=True) as archive:
            archive.add(Path(tmp, INDEX), INDEX)
            for name in hashes:
                archive.add(Path(staging, name), name)
        part.replace(file)
    return _summary(rows)


def _snapshot(storage: Storage, staging: Path) -> tuple[Rows, dict[str, str]]:
    """The rows at one moment, and the hash of each of their files, which are put in `staging`.

    If something is deleted before its files are staged, the rows are read again.
    """
    staged: dict[str, dict[str, str]] = {}
    failed: dict[str, DamagedError] = {}
    while True:
        with storage.database.write() as connection:  # the lock makes the rows consistent
            rows = {table.name: _read_table(connection, table) for table in _tables()}
        owners = {row[column]: row for row, column in _artifact_cells(rows)}
        for key in owners.keys() & failed.keys():
            row = owners[key]
            what = row.get("id") or f"{row.get('name')}@{row.get('version')}"
            raise ConflictError(f"{what} is damaged: {failed[key]}. Delete it, and back up again.")
        for key in owners.keys() - staged.keys():
            try:
                staged[key] = _stage(storage, key, staging)
            except DamagedError as error:
                failed[key] = error
        if owners.keys() <= staged.keys():
            return rows, {name: hash for key in owners for name, hash in staged[key].items()}


def _read_table(connection: sa.Connection, table: sa.Table) -> list[dict[str, Any]]:
    columns = [column for column in table.c if column.info.get("backup", True)]
    return [row._asdict() for row in connection.execute(sa.select(*columns))]


def _stage(storage: Storage, key: str, staging: Path) -> dict[str, str]:
    """Hard-link an artifact's files, so that they outlive its deletion. Return their hashes."""
    hashes = {}
    with read_scope():
        folder = storage.artifacts.open(key)
        for path in filter(Path.is_file, folder.rglob("*")):
            name = f"artifacts/{key}/{path.relative_to(folder).as_posix()}"
            hashes[name] = file_hash(path)
            (staging / name).parent.mkdir(parents=True, exist_ok=True)
            try:
                (staging / name).hardlink_to(path)
            except OSError:  # a file system without hard links
                shutil.copyfile(path, staging / name)
    return hashes


def restore_backup(settings: Settings, file: Path) -> str:
    """All or nothing: the rows are inserted last, in one transaction."""
    with closing(Storage(settings)) as storage:
        queue = JobQueue(settings, storage)
        with storage.database.connect() as connection:
            _check_empty(connection)
        try:
            with tarfile.open(file) as archive:
                rows = _restore_files(archive, storage)
        except (tarfile.TarError, KeyError, ValueError, EOFError) as error:
            raise InvalidError(f"{file} is not a complete Headwater backup.") from error
        unfinished = [job for job in rows["jobs"] if job["status"] in UNFINISHED]
        for job in rows["jobs"]:
            if job["status"] in UNFINISHED:
                job.update(status="queued", progress=None)
            else:  # 0.1.1 kept inline rows
                job.update(spec=without_rows(job["spec"]))
        with storage.registry.changing() as connection:
            _check_empty(connection)
            for table in _tables():
                if rows[table.name]:  # a column that an older backup lacks gets its default
                    connection.execute(table.insert(), rows[table.name])
            for job in sorted(unfinished, key=lambda job: job["created"]):
                queue.enqueue(connection, job["id"])
    return _summary(rows)


def _restore_files(archive: tarfile.TarFile, storage: Storage) -> Rows:
    """Store each artifact under a new key, and return the rows that name the new keys."""
    index = json.load(_member(archive, INDEX))
    if index["format"] > FORMAT or int(index["schema"]) > int(storage.schema_version):
        raise ConflictError("A newer Headwater wrote this backup. Upgrade Headwater.")
    rows: Rows = {table.name: index["rows"].get(table.name, []) for table in _tables()}
    for row, column in _artifact_cells(rows):
        prefix = f"artifacts/{row[column]}/"
        with tempfile.TemporaryDirectory(dir=storage.scratch) as folder:
            files: dict[str, Path] = {}
            for name in (name for name in index["files"] if name.startswith(prefix)):
                copy = Path(folder, str(len(files)))  # never use an archive's name as a path
                with copy.open("wb") as target:
                    shutil.copyfileobj(_member(archive, name), target)
                if file_hash(copy) != index["files"][name]:
                    raise InvalidError(f"The backup is damaged: {name} does not match its hash.")
                files[name.removeprefix(prefix)] = copy
            row[column] = storage.artifacts.put(files)
    return rows


def _member(archive: tarfile.TarFile, name: str) -> IO[bytes]:
    if (member := archive.extractfile(name)) is None:
        raise KeyError(name)
    return member


def _check_empty(connection: sa.Connection) -> None:
    if any(connection.execute(table.select().limit(1)).first() for table in _tables()):
        raise ConflictError(
            "The database already holds data sets, models, jobs, keys or history, and a restore "
            "overwrites nothing. Point --data-dir or HEADWATER_DATABASE_URL at an empty one."
        )


def _tables() -> list[sa.Table]:
    return [table for table, policy in schema.policies() if policy.backup]


def _artifact_cells(rows: Rows) -> Iterator[tuple[dict[str, Any], str]]:
    """Each row and column that holds an artifact's key."""
    for table, policy in schema.policies():
        for row in rows.get(table.name, []):
            yield from ((row, column) for column in policy.files if row.get(column))


def _summary(rows: Rows) -> str:
    kinds = {"datasets": "data set", "versions": "model version", "jobs": "job"}
    return ", ".join(f"{len(rows[t])} {k}{'s' * (len(rows[t]) != 1)}" for t, k in kinds.items())
