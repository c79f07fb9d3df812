"""Short jobs pass long ones, and a fault in either kind does not count against the other."""

import signal

import pytest

from tests.support.server import until

WHOLE = ["0123456789"]


def test_a_short_job_passes_a_long_one_on_its_name_and_crashes_alone(rig):
    long, queued = rig.submit(wait="step5"), rig.submit("queued")
    worker = rig.worker(checkpoint_seconds=3600, max_attempts=2)
    rig.reached("step5")
    assert not worker.children()  # until a short job needs the second process
    short = rig.finish(rig.submit(short=True, die="uploaded"))
    assert (short.status, short.attempts, short.result["version"]) == ("succeeded", 2, 1)

    cancelled = rig.submit("cancelled", short=True, wait="step5")
    rig.reached("step5", name="cancelled")
    rig.queue.cancel(cancelled)
    assert rig.finish(rig.submit("next", short=True)).status == "succeeded"
    assert [rig.queue.get(job).status for job in (long, queued)] == ["running", "queued"]
    rig.go()
    ended = rig.finish(long)
    assert (ended.attempts, ended.result["version"], rig.published()) == (1, 2, WHOLE * 2)
    assert rig.published("cancelled") == []


@pytest.mark.slow
def test_neither_sigterm_nor_a_long_jobs_crash_counts_against_a_short_job(make_rig):
    rig = make_rig({})
    long, short = rig.submit("long", wait="step5"), rig.submit(short=True, wait="step5")
    for stops, number in enumerate([signal.SIGTERM, signal.SIGKILL], 1):
        worker = rig.worker(max_attempts=1)
        rig.reached("step5", stops), rig.reached("step5", stops, "long")
        [second] = worker.children()
        worker.process.send_signal(number)
        worker.process.wait(60)
        until(lambda: not second.is_running() or second.status() == "zombie")  # noqa: B023
        assert rig.queue.get(short).status == "queued"
    rig.go(), rig.go("long")
    rig.worker(max_attempts=1)
    assert rig.finish(long).error.code == "worker_crashed"
    assert (rig.finish(short).status, rig.published(), rig.visits("step4")) == (
        "succeeded",
        WHOLE,
        1,
    )
