"""Deleting what is in use, and leaving no trace of what is deleted."""

import json
import pkgutil
import sqlite3
import subprocess
import tarfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from importlib import import_module
from pathlib import Path

import pytest

from headwater import backup, schemas
from headwater.errors import ConflictError, NotFoundError
from headwater.jobs.attempt import Attempt
from headwater.jobs.queue import JobQueue
from headwater.schemas.base import DatasetId, ErrorDetail, Request
from headwater.schemas.jobs import Progress
from headwater.settings import Settings
from headwater.storage import schema
from headwater.storage.job_inputs import JobInputs
from headwater.storage.read_locks import read_scope
from headwater.storage.store import Storage
from tests.support.server import until

MARK = "marked-cell"
INLINE = {"request": {"rows": [{"x": n, "unused": MARK} for n in range(2000)]}}


@pytest.fixture
def queue(settings, storage):
    return JobQueue(settings, storage)


@pytest.fixture
def add_dataset(storage, tmp_path):
    (file := tmp_path / "table").write_text("cells")
    return lambda: storage.datasets.add(file, {"example": MARK}).id


def marked_files(folder):
    files = filter(Path.is_file, folder.rglob("*"))
    # Closing a descriptor of a SQLite file would drop this process's locks on it, so grep reads.
    return subprocess.run(["grep", "-l", MARK, *files], capture_output=True).stdout.split()


def test_a_reader_keeps_deleted_files_until_it_ends(storage, publish, add_dataset, monkeypatch):
    monkeypatch.setattr("headwater.storage.artifacts.READER_WAIT_SECONDS", 0)
    version, id = publish(), add_dataset()
    with ThreadPoolExecutor(1) as other_request, read_scope():
        files = storage.datasets.path(id), storage.catalog.folder(version) / "weights"
        other_request.submit(storage.datasets.delete, id).result()
        other_request.submit(storage.registry.delete, "m", None, force=True).result()
        storage.artifacts.finish_discards()
        assert [file.read_text() for file in files] == ["cells", "weights"]
    until(lambda: not any(file.parent.parent.exists() for file in files))
    with pytest.raises(NotFoundError, match="m@1 has been deleted"):
        storage.catalog.folder(version)


def test_a_data_set_deleted_between_its_row_and_its_file_is_not_found(
    storage, add_dataset, monkeypatch
):
    id, open_artifact = add_dataset(), storage.artifacts.open
    monkeypatch.setattr(
        storage.artifacts, "open", lambda key: storage.datasets.delete(id) or open_artifact(key)
    )
    with pytest.raises(NotFoundError):
        storage.datasets.path(id)


def test_a_version_whose_files_were_replaced_opens_the_new_ones(storage, publish, tmp_path):
    version = publish()
    (tmp_path / "model/weights").write_text("replaced")
    with storage.registry.changing() as connection:
        key = storage.artifacts.put(tmp_path / "model")
        connection.execute(schema.versions.update().values(artifact=key))
    storage.artifacts.discard(version.artifact)
    assert (storage.catalog.folder(version) / "weights").read_text() == "replaced"


@pytest.mark.parametrize(
    "spec",
    [
        {"base": {"source": "stored:m@1"}},
        {"request": {"model": "m@1"}},
        {"request": {"encoder": "m"}},
    ],
)
def test_a_model_that_a_job_needs_cannot_be_deleted(storage, publish, queue, spec):
    publish()
    job = queue.submit("any", spec)
    with pytest.raises(ConflictError, match=f"Job {job.id} needs model m"):
        storage.registry.delete("m", None, force=True)
    queue.cancel(job.id)
    assert storage.registry.delete("m", None, force=True) == [1]


@pytest.mark.parametrize(
    ("spec", "param"),
    [
        ({"request": {"test_dataset": "ds_gone"}}, "test_dataset"),
        ({"request": {"model": "m@1"}}, "model"),
        ({"base": {"source": "stored:m@1"}}, "base"),
    ],
)
def test_a_job_whose_input_was_just_deleted_is_not_accepted(queue, spec, param):
    with pytest.raises(NotFoundError) as refused:
        queue.submit("any", spec)
    assert (refused.value.param, queue.counts()) == (param, {})


def test_every_request_field_that_names_a_data_set_is_known_as_a_jobs_input():
    modules = pkgutil.iter_modules(schemas.__path__, "headwater.schemas.")
    classes = [c for module in modules for c in vars(import_module(module.name)).values()]
    fields = {
        name
        for model in classes
        if isinstance(model, type) and issubclass(model, Request)
        for name, field in model.model_fields.items()
        if DatasetId.__metadata__[0].description in repr(field)
        or DatasetId.__metadata__[0].metadata[0] in field.metadata
    }
    assert {"dataset", "test_dataset", "word_vectors"} <= fields
    assert JobInputs.of({"request": dict.fromkeys(fields, "id")}).datasets.keys() == fields


def test_a_backup_leaves_out_what_is_deleted_while_it_runs(
    settings, storage, publish, add_dataset, tmp_path, monkeypatch
):
    publish(), publish(), publish("kept")
    ids, stage = [add_dataset(), add_dataset()], backup._stage

    def stage_then_delete(*arguments):
        hashes = stage(*arguments)
        if ids:
            storage.registry.delete("m", None, force=True)
            while ids:
                storage.datasets.delete(ids.pop())
        return hashes

    monkeypatch.setattr(backup, "_stage", stage_then_delete)
    summary = "0 data sets, 1 model version, 0 jobs"
    assert backup.write_backup(settings, tmp_path / "backup.tar") == summary
    with tarfile.open(tmp_path / "backup.tar") as archive:
        assert len(archive.getnames()) == 2
    restored = Settings(data_dir=tmp_path / "restored")
    assert backup.restore_backup(restored, tmp_path / "backup.tar") == summary


def test_a_backup_names_a_damaged_version(settings, storage, publish, tmp_path):
    (storage.catalog.folder(publish()) / "weights").unlink()
    with pytest.raises(ConflictError, match="m@1 is damaged: weights is missing"):
        backup.write_backup(settings, tmp_path / "backup.tar")


def test_inline_rows_are_erased_however_a_job_ends(settings, storage, queue):
    for end in [
        lambda attempt: attempt.succeed({}, Progress(fraction=1)),
        lambda attempt: attempt.fail(ErrorDetail(code="c", message="m", type="t")),
        lambda attempt: queue.cancel(attempt.job_id),
    ]:
        attempt = Attempt.begin(storage.database, queue.submit("regression", INLINE).id)
        attempt.report(Progress(fraction=0.5))
        assert attempt.spec == INLINE
        end(attempt)
        assert MARK not in str(storage.database.rows(schema.jobs.select()))
        assert marked_files(settings.data_dir) == []


def test_a_deleted_data_set_leaves_no_trace_in_the_data_folder(settings, storage, add_dataset):
    storage.datasets.delete(add_dataset())
    assert marked_files(settings.data_dir) == []


def test_a_long_reader_of_sqlite_delays_the_erasure_but_no_write(tmp_path):
    with closing(Storage(Settings(data_dir=tmp_path))) as storage:
        database = storage.database
        database.change(schema.workers.insert().values(id=MARK, seen=0))
        with database.connect() as reader:
            reader.exec_driver_sql("BEGIN")
            reader.execute(schema.workers.select()).all()
            database.change(schema.workers.delete())
            database.erase_deleted(wait_seconds=0)
            assert marked_files(tmp_path)
            assert database.change(schema.workers.insert().values(id="other", seen=0)) == 1
        until(lambda: not marked_files(tmp_path))


def test_an_upgrade_erases_old_inline_rows_and_free_pages_and_restricts_access(tmp_path):
    with tarfile.open(Path(__file__).parents[2] / "releases/0.1.1.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    data = tmp_path / "data"
    with closing(sqlite3.connect(data / "headwater.db")) as old, old:
        old.execute("PRAGMA secure_delete = OFF")
        change = "UPDATE jobs SET status = 'succeeded', spec = ? WHERE kind = 'regression'"
        assert old.execute(change, [json.dumps(INLINE)]).rowcount
        old.execute("INSERT INTO workers VALUES (?, 0)", [MARK * 10_000])
        old.execute("DELETE FROM workers")
    with closing(Storage(Settings(data_dir=data))):
        assert marked_files(data) == []
        stored = [data, *data.glob("headwater.db*"), *data.glob("store/**/*")]
        assert [path for path in stored if path.stat().st_mode & 0o077] == []


def test_the_data_folder_and_a_backup_are_for_their_owner_alone(settings, storage, tmp_path):
    backup.write_backup(settings, tmp_path / "backup.tar")
    modes = [path.stat().st_mode & 0o777 for path in (settings.data_dir, tmp_path / "backup.tar")]
    assert modes == [0o700, 0o600]


def test_a_shared_folder_stays_shared(tmp_path):
    (shared := tmp_path / "shared").mkdir()
    shared.chmod(0o1777)
    with closing(Storage(Settings(data_dir=shared))):
        assert shared.stat().st_mode & 0o777 == 0o777
        assert [path for path in shared.iterdir() if path.stat().st_mode & 0o077] == []
