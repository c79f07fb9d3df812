"""A job that counts and publishes the count, and that waits or dies where its spec says.

It replaces training, so that a fault can be put at an exact point, with no torch to load.
"""

import os
import signal
import time
from pathlib import Path
from unittest.mock import patch

from headwater_models.errors import TrainingError


def run(job):
    spec, marks = job.spec, Path(job.spec["marks"])

    def reach(point, report=None):
        """Leave a mark; then die here, or wait for the test's `go` file, if the spec says so."""
        first = not (marks / point).exists()
        with (marks / point).open("a") as mark:
            mark.write(f"{os.getpid()}\n")
        if spec.get("always_die") == point or (first and spec.get("die") == point):
            os.kill(os.getpid(), signal.SIGKILL)
        while spec.get("wait") == point and not (marks / "go").exists():
            if report:
                report()
            time.sleep(0.02)

    def report():
        job.report(len(counted) / 10, step=len(counted))
        if job.checkpoint_due():
            job.save("count", lambda folder: (folder / "count").write_text(counted))

    saved = job.load("count")
    counted = (saved / "count").read_text() if saved else ""
    for digit in range(len(counted), 10):
        reach(f"step{digit}", report)
        counted += str(digit)
        report()
    if spec.get("fail"):
        raise TrainingError("The loss diverged.", code="diverged")
    (job.scratch / "count").write_text(counted)
    (job.scratch / "ballast").write_bytes(bytes(spec.get("ballast", 0)))

    put = job.storage.artifacts.put

    def decide():
        return {}, not (spec.get("only_first") and job.storage.catalog.stored_live(spec["name"]))

    with patch.object(job.storage.artifacts, "put", lambda f: (put(f), reach("uploaded"))[0]):
        version = job.publish_with_decision(
            spec["name"], "regression", job.scratch, decide, stage="last"
        )
    reach("published")
    return {"model": version.name, "version": version.version}
