"""Keys, ownership, turns and the history, on each kind of database."""

import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from headwater.api.access import check_exposure
from headwater.backup import restore_backup, write_backup
from headwater.errors import HeadwaterError, UnavailableError
from headwater.jobs.attempt import Attempt
from headwater.jobs.queue import JobQueue
from headwater.schemas.jobs import Progress
from headwater.schemas.keys import KeyRequest
from headwater.settings import Settings
from headwater.storage import schema
from headwater.storage.callers import SERVER, acting_as
from headwater.storage.history import page_of_history
from headwater.storage.keyring import Keyring
from headwater.storage.labels import NewLabel
from headwater.storage.store import Storage
from tests.support.server import HEADWATER, environment, until


def make(storage, name, role="member", **fields):
    return storage.keys.create(KeyRequest(name=name, role=role, **fields)).key.encode()


@pytest.fixture
def member(storage):
    make(storage, "admin", "admin")
    return lambda name, **fields: storage.keyring.find(make(storage, name, **fields))


def refused(call, *arguments, by=SERVER, **options):
    with acting_as(by), pytest.raises(HeadwaterError) as caught:
        call(*arguments, **options)
    return caught.value.code


def history(storage, model=None):
    return page_of_history(storage.database, model, None, 1000, None).data


def test_the_migrations_give_the_declared_tables(storage):
    with storage.database.connect() as connection:
        assert compare_metadata(MigrationContext.configure(connection), schema.metadata) == []


def test_another_replica_learns_of_a_revocation_and_keeps_its_keys_in_an_outage(
    settings, storage, member, monkeypatch
):
    with closing(Storage(settings)) as replica:
        kept, revoked = make(storage, "kept"), make(storage, "revoked")
        until(lambda: replica.keyring.find(revoked), 5)
        storage.keys.revoke("revoked")
        until(lambda: replica.keyring.find(revoked).revoked, 5)

        def unreachable():
            raise UnavailableError("down")

        monkeypatch.setattr(replica.database, "connect", unreachable)
        assert refused(replica.keyring.refresh) == "unavailable"
        assert replica.keyring.find(kept).name == "kept" and replica.keyring.find(revoked).revoked


def test_of_two_admin_keys_that_are_revoked_at_once_one_stays(storage):
    make(storage, "a", "admin"), make(storage, "b", "admin")
    together = threading.Barrier(2)

    def revoke(name):
        together.wait()
        storage.keys.revoke(name)

    with ThreadPoolExecutor(2) as pool:
        errors = [done.exception() for done in [pool.submit(revoke, name) for name in "ab"]]
    assert [error.code for error in errors if error] == ["last_admin_key"]
    assert len(storage.keys.list()) == 1


def test_a_server_stays_closed_when_its_last_key_expires_or_is_revoked(settings, storage):
    exposed = settings.model_copy(update={"host": "0.0.0.0"})
    assert refused(check_exposure, exposed) == "invalid_input"
    last = storage.keyring.find(make(storage, "last", "admin"))
    make(storage, "expired", "admin", expires=time.time() + 3600)
    storage.database.change(schema.api_keys.update().filter_by(name="expired").values(expires=1))
    assert refused(storage.keys.revoke, "last") == "last_admin_key"
    storage.keys.revoke("last", force=True)
    assert Keyring(settings, storage.database).required
    check_exposure(exposed)
    assert refused(make, storage, "successor", "admin", by=last) == "key_revoked"


@pytest.mark.slow
def test_whoever_holds_the_database_can_replace_a_lost_admin_key(settings, storage, database):
    lost = make(storage, "admin", "admin")
    command = [*HEADWATER, "admin-key", "--replaces=admin", f"--data-dir={settings.data_dir}"]
    secret = subprocess.check_output(command, env=environment(**database)).strip()
    storage.keyring.refresh()
    assert storage.keyring.find(lost).revoked and storage.keyring.find(secret).role == "admin"
    assert [entry.key for entry in history(storage)[:2]] == ["command-line"] * 2


def test_a_name_is_checked_again_when_its_version_is_stored(settings, storage, member, publish):
    ada, bob, queue = member("ada"), member("bob"), JobQueue(settings, storage)
    with acting_as(ada):
        publish("adas")
        queue.submit("any", {"name": "queued"})
    publish("retired"), storage.registry.delete("retired", None, force=True)
    for name in ("adas", "queued", "retired"):
        assert refused(publish, name, by=bob) == "not_owner"
        assert refused(queue.submit, "any", {"name": name}, by=bob) == "not_owner"
    label = [NewLabel(("text", None), ("x",))]
    assert refused(storage.labels.add, "adas", label, by=bob) == "not_owner"
    assert refused(publish, "b", by=bob, encoder={"source": "stored:adas@1"}) == "model_not_found"

    publish("adas", encoder={})  # an admin's version leaves the model with its owner
    with acting_as(ada):
        storage.registry.delete("adas", None, force=True)
    with acting_as(bob):
        publish("adas")
        assert [entry.version for entry in history(storage, "adas")] == [3]


def test_keys_take_turns_in_the_queue(settings, storage, member):
    queue, keys = JobQueue(settings, storage), {name: member(name) for name in "abc"}
    names = {}

    def submit(*labels):
        for label in labels:
            with acting_as(keys[label[0]]):
                names[queue.submit("any", {}).id] = label

    def run_next():
        """As a worker does: DBOS takes the lowest priority, and of equals the oldest."""
        waiting = queue.workflows(["ENQUEUED"])
        order = list(names)
        id = min(waiting, key=lambda w: (w.priority, order.index(w.workflow_id))).workflow_id
        attempt = Attempt.begin(storage.database, id)
        assert attempt.caller().owner == keys[names[id][0]].owner
        attempt.succeed({}, Progress(fraction=1))
        queue.delete_workflows([id])
        return names[id]

    submit("a1", "a2", "a3", "a4", "a5", "b1")
    assert [run_next() for _ in range(4)] == ["a1", "b1", "a2", "a3"]
    submit("c1", "c2", "c3")  # a late key goes next, but is owed none of the earlier turns
    assert [run_next() for _ in range(2)] == ["c1", "a4"]
    submit("b2")
    assert [run_next() for _ in range(4)] == ["c2", "b2", "a5", "c3"]


def test_a_full_queue_or_quota_holds_back_only_the_key_that_filled_it(settings, storage, member):
    queue = JobQueue(settings.model_copy(update={"max_jobs": 2}), storage)
    greedy, limited = member("greedy"), member("limited", max_jobs=1)
    with acting_as(greedy):
        queue.submit("any", {}), queue.submit("any", {})
    assert refused(queue.submit, "any", {}, by=greedy) == "max_jobs"
    with acting_as(limited):
        job = queue.submit("any", {})
        assert refused(queue.submit, "any", {}, by=limited) == "job_quota"
        queue.cancel(job.id), queue.submit("any", {})


def test_labels_count_towards_the_storage_quota(storage, member, publish):
    ada = member("ada", max_storage_mb=1000 / 2**20)
    with acting_as(ada):
        publish()
        storage.labels.add("m", [NewLabel(("short", None), ("x",))])
    long = [NewLabel(("long " * 200, None), ("x",))]
    assert refused(storage.labels.add, "m", long, by=ada) == "storage_quota"
    assert storage.keys.describe("ada").usage.storage_bytes == len('weights["short", null]')


def test_a_change_and_its_entry_are_one_transaction(storage, publish):
    publish(), publish(promote=False)
    storage.database.change(sa.text("ALTER TABLE history RENAME TO elsewhere"))
    with pytest.raises((HeadwaterError, sa.exc.DBAPIError)):
        storage.registry.promote("m", 2)
    assert storage.catalog.stored_live("m").version == 1


def test_keys_owners_and_the_history_survive_a_backup(settings, storage, member, publish, tmp_path):
    secret, queue = make(storage, "ada"), JobQueue(settings, storage)
    with acting_as(storage.keyring.find(secret)):
        publish(), publish(), publish("kept")
        storage.registry.delete("m", 1, force=False), storage.registry.delete("m", None, force=True)
        queue.delete(queue.cancel(queue.submit("any", {}).id).id)
    assert [entry.action for entry in reversed(history(storage))] == [
        *["create_key"] * 2,
        *["promote"] * 3,
        *("delete_version", "delete_model", "delete_job"),
    ]
    first = page_of_history(storage.database, "m", None, 3, None)
    rest = page_of_history(storage.database, "m", None, 3, first.next_cursor)
    assert (first.data + rest.data, rest.next_cursor) == (history(storage, "m"), None)

    write_backup(settings, tmp_path / "backup.tar")
    assert secret not in (tmp_path / "backup.tar").read_bytes()
    restore_backup(elsewhere := Settings(data_dir=tmp_path / "restored"), tmp_path / "backup.tar")
    with closing(Storage(elsewhere)) as restored:
        assert history(restored) == history(storage)
        with acting_as(restored.keyring.find(secret)):
            restored.registry.delete("kept", None, force=True)
        assert history(restored)[0].action == "delete_model"
