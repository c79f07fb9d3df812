import tarfile
import threading
import time
from contextlib import closing

import pytest
import sqlalchemy as sa
from prometheus_client import CollectorRegistry

from headwater.api.metrics import StorageCollector, register_metrics
from headwater.backup import restore_backup, write_backup
from headwater.errors import NotFoundError, UnavailableError
from headwater.jobs.queue import JobQueue
from headwater.monitoring import batches, operations, writer
from headwater.monitoring.feedback import find_predictions, record_feedback
from headwater.monitoring.retention import Retention
from headwater.monitoring.settings import DAY_SECONDS, read_monitored
from headwater.monitoring.texts import kept_texts
from headwater.settings import Settings
from headwater.storage import traffic_schema as tables
from headwater.storage.schema import installation
from headwater.storage.store import Storage
from tests.support.journey import ROOT


def stored(replica, table):
    return replica.storage.database.rows(table.select())


def texts(replica):
    return [row.text for row in stored(replica, tables.traffic_texts)]


def retention(replica):
    return Retention(replica.storage.database, replica.settings, replica.recorder.models)


def metric(replica, name):
    registry, jobs = CollectorRegistry(), JobQueue(replica.settings, replica.storage)
    registry.register(StorageCollector(jobs, replica.recorder))
    register_metrics(registry, replica.recorder.runtime, jobs, replica.recorder)
    return registry.get_sample_value(f"headwater_{name}", {"model": "mail"})


def test_replicas_share_counts_the_alarm_and_feedback(replica, start_replica):
    other = start_replica()
    replica.predict(*(f"ham {at}" for at in range(100)))
    other.predict(*(f"spam {at}" for at in range(100)), *["new, and repeated"] * 100)
    other.write()
    calm = replica.traffic()
    assert (calm.count, calm.labels) == (300, {"ham": 200, "spam": 100})
    assert (calm.drift.alarm, calm.drift.unfamiliar, calm.label_shift.alarm) == (False, 1, False)
    assert metric(other, "drift_alarm") == 0

    [id] = other.predict("NUL \0 spam")
    threading.Timer(0.2, other.write).start()
    [past] = find_predictions(replica.storage.database, "mail", [id])
    assert past.text == ("NUL \0 spam", None)
    with replica.storage.database.write() as connection:
        record_feedback(connection, "mail", [(past, ["ham"])])
        record_feedback(connection, "mail", [(past, ["spam"])])
    assert [(one.count, one.correct) for one in other.traffic().feedback] == [(1, 1)]

    replica.configure()
    replica.predict(*(f"new {at}" for at in range(60)))
    replica.write()
    assert metric(other, "drift_alarm") == 1
    [topic] = other.traffic().drift.topics
    assert (topic.count, topic.label, topic.examples) == (61, "ham", [])
    replica.publish()
    assert other.traffic().drift.status == "too_few_texts"


@pytest.mark.parametrize("deleted", ["texts", "keep_text", "traffic", "model"])
def test_what_is_deleted_is_not_written_later_by_another_replica(replica, start_replica, deleted):
    other = start_replica()
    other.predict("written")
    other.write()
    [id] = other.predict("waiting")
    if deleted == "keep_text":
        assert [notice.code for notice in replica.configure().notices] == ["texts_deleted"]
    elif deleted == "model":
        replica.storage.registry.delete("mail", None, force=True)
        assert not stored(replica, tables.monitoring)
        replica.publish()
    else:
        operations.delete_traffic(replica.storage, "mail", only_texts=deleted == "texts")
    replica.configure(keep_text=True)
    other.write()
    assert texts(replica) == []
    if deleted in ("texts", "keep_text"):
        assert replica.traffic().count == 2
    else:
        assert not any(stored(replica, table) for table in tables.TRAFFIC_TABLES)
    if deleted == "model":
        with pytest.raises(NotFoundError):
            find_predictions(replica.storage.database, "mail", [id])


def test_an_outage_fills_a_bounded_buffer_and_the_rest_is_counted_as_dropped(
    start_replica, monkeypatch
):
    replica = start_replica(traffic_buffer_mb=0.05)
    replica.publish()
    replica.configure(keep_text=True)

    def commit_and_lose_the_reply(database, batch):
        batches.write_batch(database, batch)
        raise UnavailableError("")

    with monkeypatch.context() as outage:
        outage.setattr(writer, "write_batch", commit_and_lose_the_reply)
        for _ in range(5):
            assert all(replica.predict(f"{at} " + "x" * 1000) for at in range(20))
            with pytest.raises(UnavailableError):
                replica.write()
    traffic = replica.traffic()
    assert 20 <= traffic.count == traffic.kept_texts <= 2 * 0.05 * 2**20 / 1000 / 3
    assert (traffic.total, traffic.dropped) == (100, 100 - traffic.count)
    assert metric(replica, "traffic_dropped_total") == traffic.dropped
    assert metric(replica, "traffic_recorded_total") == traffic.count


@pytest.mark.services
@pytest.mark.parametrize("database", ["postgresql"], indirect=True)
def test_traffic_is_written_while_the_write_lock_is_held_and_recorded_while_frozen(
    replica, postgres
):
    replica.predict("first")
    with replica.storage.database.write():
        replica.write()
        assert texts(replica) == ["first"]
    with postgres.frozen():
        replica.predict("second")
        (writing := threading.Thread(target=replica.write)).start()
        time.sleep(0.2)
        assert replica.predict("third")
        assert writing.is_alive()
    writing.join()
    assert replica.traffic().count == 3


def test_a_busy_replica_counts_every_text_and_compares_the_rest_once_it_is_idle(
    replica, monkeypatch
):
    monkeypatch.setattr(writer, "_BUSY_WRITE_SECONDS", 0)
    replica.predict(*map(str, range(300)))
    replica.recorder.runtime.batcher.totals.busy_seconds += 1000
    replica.write()
    assert (len(texts(replica)), len(stored(replica, tables.traffic_similarities))) == (300, 100)
    replica.write()
    assert len(stored(replica, tables.traffic_similarities)) == 300


def test_texts_expire_and_only_the_latest_are_kept(start_replica):
    replica = start_replica(max_kept_texts=3)
    replica.publish()
    replica.configure(keep_text=True, keep_days=1)
    for text in "abcde":
        replica.predict(text)
    replica.write()
    retention(replica).enforce()
    assert [one.text for one in kept_texts(replica.storage.database, "mail", 9)] == list("edc")

    table = tables.traffic_texts
    oldest = min(stored(replica, table), key=lambda row: row.created).id
    aged = table.update().filter_by(id=oldest).values(created=table.c.created - DAY_SECONDS)
    replica.storage.database.change(aged)
    assert (replica.traffic().kept_texts, len(texts(replica))) == (2, 3)
    retention(replica).enforce()
    assert sorted(texts(replica)) == ["d", "e"]
    assert replica.traffic().count == 5


def test_merging_old_counts_changes_no_total(replica, monkeypatch):
    start = (time.time() // 3600 + 1) * 3600
    with monkeypatch.context() as clock:
        for second in range(0, 240, 8):
            clock.setattr(time, "time", lambda second=second: start + second)
            replica.predict("spam", "ham", "ham")
    before = replica.traffic(interval=60)
    assert [(period.start - start, period.count) for period in before.series] == [
        (0, 24),
        (60, 21),
        (120, 24),
        (180, 21),
    ]
    assert replica.traffic(since=start + 1).count == 87

    def rows_after(seconds):
        retention(replica).trim("mail", start + seconds)
        return len(stored(replica, tables.traffic_counts))

    assert rows_after(300) == 24
    assert rows_after(3600) == 4
    assert replica.traffic() == before
    rounded = replica.traffic(since=start + 70)
    assert rounded.count == 66
    assert "since_rounded" in [notice.code for notice in rounded.notices]
    assert rows_after(2 * DAY_SECONDS) == 1
    after = replica.traffic()
    assert (after.labels, after.confidence, after.interval) == (
        before.labels,
        before.confidence,
        3600,
    )
    assert rows_after(400 * DAY_SECONDS) == 0


def test_a_backup_has_the_settings_and_feedback_but_no_traffic(replica, tmp_path):
    database = replica.storage.database
    ids = replica.predict("a private text")
    replica.write()
    [past] = find_predictions(database, "mail", ids)
    with database.write() as connection:
        record_feedback(connection, "mail", [(past, ["ham"])])
    write_backup(replica.settings, tmp_path / "backup.tar")
    assert b"a private text" not in (tmp_path / "backup.tar").read_bytes()

    settings = Settings(data_dir=tmp_path / "restored")
    restore_backup(settings, tmp_path / "backup.tar")
    with closing(Storage(settings)) as restored:
        assert read_monitored(restored.database, "mail") == read_monitored(database, "mail")
        assert restored.database.rows(sa.select(tables.traffic_feedback.c.id)) == [(ids[0],)]


def test_a_classifier_from_0_1_1_is_counted_and_told_to_retrain(start_replica, database, tmp_path):
    with tarfile.open(ROOT / "tests/releases/0.1.1.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    replica = start_replica()  # SQLite migrates in place; PostgreSQL is filled from the backup
    if database:
        restore_backup(replica.settings, tmp_path / "backup.tar")
        replica.refresh()
    stored = [one for one in replica.storage.catalog.live() if one.artifact]
    replica.name = next(one.name for one in stored if one.kind == "classifier")
    assert [notice.code for notice in replica.configure().notices] == ["no_reference"]
    replica.predict(*map(str, range(60)))
    traffic = replica.traffic()
    assert (traffic.count, traffic.drift.status) == (60, "no_reference")


def test_a_replica_never_writes_a_text_that_it_held_during_an_erasure(replica):
    replica.predict("before")
    replica.storage.database.change(installation.update().values(erased=time.time()))
    replica.refresh()
    replica.predict("after")
    replica.write()
    assert texts(replica) == ["after"]
    assert len(stored(replica, tables.traffic_similarities)) == 1
    assert replica.traffic().count == 2
