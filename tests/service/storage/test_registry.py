import json
import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from headwater.errors import ConflictError, InvalidError, ModelUnavailableError, NotFoundError
from headwater.settings import Settings
from headwater.storage import schema
from headwater.storage.store import Storage


def test_the_migrations_build_the_schema_that_the_code_expects(storage):
    with storage.database.connect() as connection:
        assert compare_metadata(MigrationContext.configure(connection), schema.metadata) == []


def test_a_database_from_a_newer_release_is_refused(storage, settings):
    storage.database.change(sa.text("UPDATE alembic_version SET version_num = '999'"))
    with pytest.raises(ConflictError, match="newer Headwater"):
        Storage(settings)


def test_the_first_version_goes_live_and_later_ones_only_when_promoted(storage, publish):
    publish(promote=False), publish(promote=False)
    assert storage.catalog.resolve("m").version == 1
    storage.registry.promote("m", 2)
    assert [storage.catalog.resolve(ref).version for ref in ("m", "m@1")] == [2, 1]
    with pytest.raises(NotFoundError, match="no version 3"):
        storage.registry.promote("m", 3)


def test_concurrent_publications_get_distinct_numbers(publish):
    with ThreadPoolExecutor(4) as pool:
        numbers = [version.version for version in pool.map(lambda _: publish(), range(8))]
    assert sorted(numbers) == list(range(1, 9))


def test_the_live_version_needs_force_and_no_number_is_reused(storage, publish):
    publish(), publish()
    for version in (2, None):
        with pytest.raises(ConflictError, match="m@2 is live"):
            storage.registry.delete("m", version, force=False)
    assert storage.registry.delete("m", 1, force=False) == [1]
    assert storage.registry.delete("m", None, force=True) == [2]
    assert publish(kind="classifier").version == 3


def test_a_version_that_is_the_base_of_another_cannot_be_deleted(storage, publish):
    base = publish("base")
    publish("head", encoder={"source": base.source})
    with pytest.raises(ConflictError, match="head@1 uses the weights of base@1"):
        storage.registry.delete("base", None, force=True)


def test_a_name_keeps_its_kind_and_built_ins_keep_their_names(publish):
    publish()
    for name in ("m", "gpt2"):
        with pytest.raises(ConflictError, match="another name"):
            publish(name, "classifier")


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda home: (home / "files/weights").write_bytes(b"weighty"), "does not match"),
        (lambda home: (home / "files/weights").unlink(), "weights is missing"),
        (lambda home: (home / "manifest.json").write_text("{"), "unreadable"),
        (lambda home: (home / "manifest.json").write_text(json.dumps({"format": 9})), "newer"),
    ],
)
def test_damage_refuses_that_version_alone_by_name(storage, publish, damage, cause):
    good, bad = publish("good"), publish("bad")
    damage(storage.catalog.folder(bad).parent)
    with pytest.raises(ModelUnavailableError, match=f"bad@1 is damaged: .*{cause}"):
        storage.catalog.folder(bad)
    assert (storage.catalog.folder(good) / "weights").read_bytes() == b"weights"


def test_a_sweep_removes_only_old_orphans_of_its_own_database(storage, publish, tmp_path):
    kept, orphan = publish().artifact, storage.artifacts.put(tmp_path / "model")
    elsewhere = Settings(data_dir=tmp_path / "other", store_url=str(tmp_path / "data/store"))
    with closing(Storage(elsewhere)) as other:
        other.sweep(older_than=0)
    storage.sweep()
    exist = lambda: [(tmp_path / "data/store" / key).exists() for key in (kept, orphan)]  # noqa: E731
    assert exist() == [True, True]
    storage.sweep(older_than=0)
    assert exist() == [True, False]


def test_an_s3_store_without_credentials_is_refused_before_any_request(tmp_path, monkeypatch):
    monkeypatch.setattr("os.environ", {})
    with pytest.raises(InvalidError, match="AWS_ACCESS_KEY_ID"):
        Storage(Settings(data_dir=tmp_path, store_url="s3://bucket/prefix"))


def test_a_sweep_removes_an_upload_only_once_it_is_abandoned(storage):
    (folder := storage.scratch / "request").mkdir()
    (folder / "upload").write_bytes(b"x,y\n")
    os.utime(folder, (0, 0))
    storage.sweep()
    assert folder.exists()
    os.utime(folder / "upload", (0, 0))
    storage.sweep()
    assert not folder.exists()


def test_a_replica_rereads_only_what_changed(settings, storage, publish):
    publish(), publish(), publish("other")
    with closing(Storage(settings)) as replica:

        def versions():
            replica.catalog.refresh()
            return {v.key: v for name in ("m", "other") for v in replica.catalog.versions(name)}

        before = versions()
        publish()
        with storage.registry.changing() as connection:
            change = schema.versions.update().filter_by(name="m", version=2)
            connection.execute(change.values(record={"edited": True}))
        after = versions()
        assert [key for key in after if after[key] is not before.get(key)] == ["m@2", "m@3"]
        assert after["m@2"].record == {"edited": True}

        storage.registry.promote("m", 2)
        storage.registry.delete("m", 1, force=False)
        storage.registry.delete("other", None, force=True)
        assert list(versions()) == ["m@2", "m@3"]
        assert replica.catalog.to_preload() == [after["m@2"]]
