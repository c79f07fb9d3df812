"""Whatever happens to a worker, each job has exactly one outcome and publishes at most once."""

import signal
import subprocess
import time

import pytest

from headwater.errors import UnavailableError
from tests.support.server import until

WHOLE = ["0123456789"]


@pytest.mark.parametrize("point", ["step5", "uploaded", "published"])
def test_a_job_killed_at_any_point_resumes_there_and_publishes_once(rig, point):
    job = rig.submit(die=point)
    assert rig.worker().process.wait(60) == -signal.SIGKILL
    assert rig.published() == (WHOLE if point == "published" else [])
    rig.worker(worker_expiry_seconds=3600)  # the released lock reveals the death
    ended = rig.finish(job)
    assert (ended.status, ended.attempts, ended.result["version"]) == ("succeeded", 2, 1)
    assert rig.published() == WHOLE
    assert rig.visits("step4") == 1


def test_another_machine_takes_over_from_a_worker_that_never_returns(rig):
    job = rig.submit(die="step5")
    rig.worker("lost").process.wait(60)
    rig.worker(worker_expiry_seconds=1)
    assert rig.finish(job).status == "succeeded"
    assert (rig.published(), rig.visits("step4")) == (WHOLE, 1)


@pytest.mark.slow
def test_a_worker_that_freezes_and_wakes_publishes_nothing_and_keeps_working(rig):
    job = rig.submit(wait="uploaded")
    frozen = rig.worker("frozen", worker_expiry_seconds=3)
    rig.reached("uploaded")
    with rig.storage.database.write():  # so that it does not freeze holding SQLite's write lock
        frozen.process.send_signal(signal.SIGSTOP)
        time.sleep(0.2)
    successor = rig.worker(worker_expiry_seconds=3)
    rig.reached("uploaded", times=2)
    successor.kill()
    rig.go()
    frozen.process.send_signal(signal.SIGCONT)
    # Its old attempt is refused. Then it finds the successor dead, and starts the job again.
    ended = rig.finish(job)
    assert (ended.status, ended.attempts, rig.published()) == ("succeeded", 3, WHOLE)
    assert rig.finish(rig.submit("next")).status == "succeeded"


@pytest.mark.slow
def test_a_job_that_always_crashes_fails_with_advice_and_the_next_one_runs(rig):
    crashing, next_job = rig.submit(always_die="step3"), rig.submit("next")
    for _ in range(2):
        assert rig.worker(max_attempts=2).process.wait(60) == -signal.SIGKILL
    rig.worker(max_attempts=2)
    error = rig.finish(crashing).error
    assert error.code == "worker_crashed"
    assert "died 2 times" in error.message
    assert (rig.published(), rig.finish(next_job).status) == ([], "succeeded")


def test_sigterm_checkpoints_and_does_not_count_as_a_crash(rig):
    job = rig.submit(wait="step5")
    worker = rig.worker(checkpoint_seconds=3600, max_attempts=1)
    rig.reached("step5")
    assert worker.stop() == 0
    assert rig.queue.get(job).status == "queued"
    rig.go()
    rig.worker(max_attempts=1)
    assert rig.finish(job).status == "succeeded"
    assert (rig.published(), rig.visits("step4")) == (WHOLE, 1)


@pytest.mark.parametrize(
    ("point", "status", "published"),
    [("step5", "cancelled", []), ("uploaded", "cancelled", []), ("published", "succeeded", WHOLE)],
)
def test_cancel_and_publish_have_one_winner(rig, point, status, published):
    job, waiting, last = rig.submit(wait=point), rig.submit("waiting"), rig.submit("last")
    rig.worker()
    rig.reached(point)
    rig.queue.cancel(job)
    assert rig.queue.cancel(waiting).status == "cancelled"
    if point != "step5":  # there, cancelling alone must free the worker
        rig.go()
    assert rig.finish(last).status == "succeeded"
    assert (rig.queue.get(job).status, rig.published()) == (status, published)
    assert rig.visits("step0", "waiting") == 0
    assert rig.queue.cancel(last).status == "succeeded"
    manifests = lambda: list(rig.folder.glob("data/store/*/*/manifest.json"))  # noqa: E731
    until(lambda: len(manifests()) == 1 + len(published))  # no checkpoint or upload is left


def test_promotion_is_decided_again_if_the_live_version_changed(rig, tmp_path):
    job = rig.submit(wait="uploaded", only_first=True)
    rig.worker()
    rig.reached("uploaded")  # it has found no live version, and has decided to go live
    (other := tmp_path / "other").mkdir()
    rig.storage.registry.publish("count", "regression", other, {}, promote=True)
    rig.go()
    assert rig.finish(job).result["version"] == 2
    assert rig.storage.catalog.stored_live("count").version == 1


def test_a_failed_job_says_why_and_leaves_the_live_version(rig):
    rig.worker()
    rig.finish(rig.submit())
    error = rig.finish(rig.submit(fail=True)).error
    assert (error.code, error.message) == ("diverged", "The loss diverged.")
    assert rig.published() == WHOLE
    assert rig.storage.catalog.resolve("count").version == 1


@pytest.mark.services
def test_a_job_survives_a_database_outage(make_rig, postgres):
    rig = make_rig(postgres.new_database())
    job = rig.submit(wait="step5")
    worker = rig.worker()
    rig.reached("step5")
    postgres.crash()
    try:
        with pytest.raises(UnavailableError):
            rig.submit("refused")
        rig.go()
        rig.reached("step9")  # it kept working
        worker.wait_for("Waiting for storage")
    finally:
        postgres.start()
    ended = rig.finish(job)
    assert (ended.status, ended.attempts, rig.published()) == ("succeeded", 1, WHOLE)
    assert rig.finish(rig.submit("next")).status == "succeeded"


@pytest.mark.slow
def test_a_job_survives_a_locked_sqlite_file(make_rig):
    rig = make_rig({})
    job = rig.submit(wait="step5")
    worker = rig.worker(log_level="debug")
    rig.reached("step5")
    with rig.storage.database.write():
        rig.go()
        worker.wait_for("beat failed")
    assert (rig.finish(job).status, rig.published()) == ("succeeded", WHOLE)


@pytest.fixture
def small_disk(tmp_path):
    disk = tmp_path / "disk"
    disk.mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=24m", "tmpfs", disk]).returncode:
        pytest.skip("needs the right to mount a small file system")
    yield disk
    subprocess.run(["umount", "--lazy", disk], check=True)


@pytest.mark.services
@pytest.mark.parametrize("ballast", [14_000_000, 30_000_000], ids=["in the store", "in scratch"])
def test_a_full_disk_fails_the_job_and_harms_nothing(small_disk, make_rig, database, ballast):
    rig = make_rig(database, small_disk)
    rig.worker()
    rig.finish(rig.submit())
    assert rig.finish(rig.submit(ballast=ballast)).error.code == "disk_full"
    assert rig.published() == WHOLE
    assert rig.finish(rig.submit()).result["version"] == 2  # the space was given back


def test_a_worker_deletes_jobs_past_their_retention_but_not_their_models(make_rig):
    rig = make_rig({})
    rig.submit(), rig.submit("waiting", wait="step5")
    rig.worker(job_retention_days=1e-6)
    rig.reached("step5", name="waiting")
    until(lambda: rig.queue.counts() == {"running": 1})
    assert rig.published() == WHOLE
