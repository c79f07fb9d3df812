"""Backup, restore, the sweep and model deletion follow each table's policy."""

import json
import tarfile
from contextlib import closing

import pytest
import sqlalchemy as sa

from headwater.backup import INDEX, restore_backup, write_backup
from headwater.settings import Settings
from headwater.storage import schema
from headwater.storage.store import Storage


@pytest.mark.parametrize("table", schema.metadata.tables.values(), ids=str)
def test_every_table_declares_its_policy(table):
    policy = table.info["policy"]
    assert {*policy.files, policy.model, policy.version, policy.dataset} - {None} <= {
        *table.c.keys()
    }
    assert {name for name in table.c.keys() if "artifact" in name} <= set(policy.files)  # noqa: SIM118
    assert "model" not in table.c or policy.model == "model"
    assert "version" not in table.c or policy.version == "version"
    assert table.autoincrement_column is None or not policy.backup  # restore resets no sequence


@pytest.fixture
def add_table():
    """Declares a table `notes`, as a later release might, and creates it in the given storages."""

    def add(*storages):
        table = sa.Table(
            "notes",
            schema.metadata,
            sa.Column("model", sa.Text),
            sa.Column("version", sa.Integer),
            sa.Column("file", sa.Text),
            info={"policy": schema.Policy(True, ("file",), "model", "version")},
        )
        for storage in storages:
            table.create(storage.database.engine)
        return table

    yield add
    schema.metadata.remove(schema.metadata.tables["notes"])


@pytest.fixture
def empty(tmp_path):
    settings = Settings(data_dir=tmp_path / "restored")
    with closing(Storage(settings)) as storage:
        yield settings, storage


def test_a_new_table_is_backed_up_kept_by_the_sweep_and_deleted_with_its_model(
    settings, storage, publish, empty, add_table, tmp_path
):
    publish(), publish(), publish("other")
    notes = add_table(storage, empty[1])
    keys = [storage.artifacts.put(tmp_path / "model") for _ in range(3)]
    rows = [("m", 1, keys[0]), ("m", None, keys[1]), ("other", 1, keys[2]), ("other", 1, None)]
    storage.database.change(notes.insert().values(rows))
    storage.sweep(older_than=0)

    write_backup(settings, tmp_path / "backup.tar")
    restore_backup(empty[0], tmp_path / "backup.tar")
    restored = empty[1].database.rows(notes.select())
    assert [row[:2] for row in restored] == [row[:2] for row in rows]
    for row in restored[:3]:
        assert (empty[1].artifacts.open(row.file) / "weights").read_bytes() == b"weights"

    for deleted, version in enumerate([1, None], 1):
        storage.registry.delete("m", version, force=True)
        assert storage.database.rows(notes.select()) == rows[deleted:]
        assert [key for key in keys if (tmp_path / "data/store" / key).exists()] == keys[deleted:]


def test_a_backup_that_lacks_a_table_and_a_column_restores(
    settings, publish, empty, add_table, tmp_path
):
    publish()
    write_backup(settings, tmp_path / "backup.tar")
    with tarfile.open(tmp_path / "backup.tar", "r") as archive:
        index = json.load(archive.extractfile(INDEX))
    del index["rows"]["versions"][0]["needs"]
    (tmp_path / INDEX).write_text(json.dumps(index))
    with tarfile.open(tmp_path / "backup.tar", "a") as archive:
        archive.add(tmp_path / INDEX, INDEX)  # the last member of a name is the one that is read
    add_table(empty[1])
    assert (
        restore_backup(empty[0], tmp_path / "backup.tar") == "0 data sets, 1 model version, 0 jobs"
    )
    assert empty[1].catalog.stored_live("m").version == 1
