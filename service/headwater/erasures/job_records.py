"""Erases the string from jobs' records, and restarts the unfinished jobs that have read it."""

import time
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any, Literal

import sqlalchemy as sa

from headwater.erasures.matching import Search
from headwater.erasures.row_numbers import NO_REMOVAL, Removal
from headwater.jobs.parts import delete_parts
from headwater.schemas.jobs import UNFINISHED
from headwater.storage.job_inputs import INPUT, JobInputs, without_rows
from headwater.storage.schema import NOT_A_PART, checkpoints, jobs

KIND = "erasure"
OTHER_JOBS = sa.select(jobs.c.id).where(NOT_A_PART, jobs.c.kind != KIND).order_by(jobs.c.created)


@dataclass(frozen=True)
class JobChange:
    id: str
    values: dict[str, Any]
    outcome: Literal["edited", "restarted", "resumed", "cancelled"]
    """A job is `resumed` from its checkpoints only so that it lets go of a version's old files."""

    def apply(self, connection: sa.Connection) -> list[str]:
        """Returns the artifacts of the checkpoints that it deletes.

        A running attempt fails at its next write, and a worker's maintenance queues the job again.
        """
        connection.execute(jobs.update().filter_by(id=self.id).values(self.values))
        if self.outcome == "resumed":
            return []
        delete_parts(connection, self.id)
        removal = checkpoints.delete().filter_by(job_id=self.id).where(checkpoints.c.name != INPUT)
        return list(connection.scalars(removal.returning(checkpoints.c.artifact)))


@dataclass(frozen=True)
class JobEraser:
    search: Search
    removals: Mapping[str, Removal]
    """By the id of each data set that changes."""
    relabelled: Collection[str]
    """The models that lose labels."""
    rewritten: Collection[str]
    """The models of which a version gets new files."""

    def change(self, job: sa.Row[Any]) -> JobChange | None:
        inputs = JobInputs.of(job.spec)
        if job.status in UNFINISHED:
            return self._of_unfinished(job, inputs)
        removal = self.removals.get(inputs.datasets.get("dataset", ""), NO_REMOVAL)
        before = {"spec": job.spec, "result": job.result, "error": job.error}
        after = self.search.without(before | {"result": removal.in_json(job.result)})
        return None if after == before else JobChange(job.id, after, "edited")

    def _of_unfinished(self, job: sa.Row[Any], inputs: JobInputs) -> JobChange | None:
        search, spec = self.search, dict(job.spec)
        if "notices" in spec:
            spec["notices"] = search.without(spec["notices"])
        rows = spec.get("request", {}).get("rows") or []
        kept = [row for row in rows if not search.is_in_json([*row, *map(str, row.values())])]
        if search.is_in_json(without_rows(spec)) or (rows and not kept):
            ended = {"status": "cancelled", "finished": time.time()}
            return JobChange(
                job.id, ended | {"spec": search.without(without_rows(spec))}, "cancelled"
            )
        if rows:
            spec["request"] = spec["request"] | {"rows": kept}
        stale = len(kept) < len(rows) or not self.removals.keys().isdisjoint(
            inputs.datasets.values()
        )
        if stale and spec.get("parts"):  # which were cut to fit the rows as they were
            spec["parts"] = []
        stale = stale or (job.kind == "classifier" and job.name in self.relabelled)
        if job.started and (stale or spec != job.spec):
            again = {"status": "queued", "progress": None, "spec": spec}
            return JobChange(job.id, again, "restarted")
        if spec != job.spec:
            return JobChange(job.id, {"spec": spec}, "edited")
        models = {job.name, *(model.partition("@")[0] for model in inputs.models.values())}
        if (
            job.status == "running"
            and not spec.get("parts")
            and models.intersection(self.rewritten)
        ):
            return JobChange(job.id, {"status": "queued"}, "resumed")
        return None
