"""Storage that cannot be used names the cause."""

import sqlite3
from contextlib import closing

import pytest

from headwater.errors import HeadwaterError
from headwater.jobs.queue import JobQueue
from headwater.settings import Settings
from headwater.storage.read_locks import read_scope
from headwater.storage.store import Storage
from tests.support.services import free_ports


def refusal(tmp_path, **options):
    settings = Settings(data_dir=tmp_path, **options)
    with pytest.raises(HeadwaterError) as refused, closing(Storage(settings)) as storage:
        JobQueue(settings, storage)
    return refused.value.message


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        (
            "CREATE TABLE alembic_version AS SELECT 'ab12' AS version_num",
            "another program",
        ),
        (
            "CREATE TABLE alembic_version AS SELECT '1' AS version_num",
            "another program",
        ),
        ("CREATE TABLE jobs (id)", "table jobs already exists"),
    ],
)
def test_another_programs_database_is_refused(tmp_path, script, cause):
    with closing(sqlite3.connect(tmp_path / "headwater.db")) as database:
        database.executescript(script)
    assert cause in refusal(tmp_path)


def test_a_file_that_is_no_database_and_a_malformed_url_are_refused(tmp_path):
    (tmp_path / "headwater.db").write_text("some text " * 100)
    assert "file is not a database" in refusal(tmp_path)
    assert "HOST:PORT" in refusal(tmp_path, database_url="postgresql://a:b@127.0.0.1:port/db")


def test_a_sqlite_without_returning_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr("sqlite3.sqlite_version_info", (3, 34, 1))
    monkeypatch.setattr("sqlite3.sqlite_version", "3.34.1")
    assert "SQLite 3.34.1, and Headwater needs 3.35" in refusal(tmp_path)


@pytest.mark.services
def test_postgresql_says_why_it_refuses(tmp_path, postgres):
    url = postgres.new_database()["HEADWATER_DATABASE_URL"]
    postgres.execute("CREATE ROLE powerless LOGIN PASSWORD 'for-tests'")
    for wrong, cause in {
        url.replace("//headwater:", "//nobody:"): 'authentication failed for user "nobody"',
        url + "_x": '_x" does not exist',
        url.replace("//headwater:", "//powerless:"): "permission denied for schema public",
        url.replace(str(postgres.port), str(*free_ports(1))): "Connection refused",
    }.items():
        message = refusal(tmp_path, database_url=wrong)
        assert cause in message
        assert "for-tests" not in message


@pytest.fixture
def s3(seaweed, monkeypatch):
    for name, value in seaweed.new_store().items():
        monkeypatch.setenv(name, value)


@pytest.mark.services
@pytest.mark.parametrize(
    ("variable", "value", "cause"),
    [
        ("AWS_ACCESS_KEY_ID", "wrong", "the access key is unknown"),
        ("AWS_SECRET_ACCESS_KEY", "wrong", "the secret key is wrong"),
        ("HEADWATER_STORE_URL", "s3://mistyped/store", "the bucket does not exist"),
    ],
)
def test_s3_says_why_it_refuses(tmp_path, s3, monkeypatch, variable, value, cause):
    (file := tmp_path / "table").touch()
    with closing(Storage(Settings(data_dir=tmp_path))) as storage:
        storage.datasets.add(file, {})
    monkeypatch.setenv(variable, value)
    assert cause in refusal(tmp_path)


@pytest.mark.services
def test_a_store_that_is_down_does_not_prevent_a_start(tmp_path, s3, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{free_ports(1)[0]}")
    with closing(Storage(Settings(data_dir=tmp_path))) as storage:
        assert not storage.available
        assert storage.artifacts.bucket.monitor.problem.cause == "Connection refused"


@pytest.mark.services
def test_the_cache_of_s3_keeps_to_its_size_but_keeps_what_is_being_read(tmp_path, s3):
    (file := tmp_path / "table").write_bytes(bytes(400_000))
    with closing(Storage(Settings(data_dir=tmp_path, cache_mb=1))) as storage:
        ids = [storage.datasets.add(file, {}).id for _ in range(4)]
        with read_scope():
            paths = [storage.datasets.path(id) for id in ids[:3]]
            assert all(path.exists() for path in paths)
        storage.datasets.path(ids[0])
        paths.append(storage.datasets.path(ids[3]))
        assert [path.exists() for path in paths] == [True, False, False, True]
        assert storage.datasets.path(ids[1]).read_bytes() == file.read_bytes()
