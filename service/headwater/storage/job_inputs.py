"""The data sets, models and inline rows that a job's spec refers to."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from headwater.schemas.jobs import UNFINISHED
from headwater.storage.model_version import STORED
from headwater.storage.schema import NOT_A_PART, checkpoints, jobs

INPUT = "input"  # the name of the files that a job was submitted with
DATASET_FIELDS = ("dataset", "word_vectors")  # how the name of a field with a data set's id ends


@dataclass(frozen=True)
class JobInputs:
    """Read from the field names that all kinds of job share."""

    datasets: dict[str, str]
    """Ids, by the request's field."""
    models: dict[str, str]
    """`name` or `name@3`, by the request's field."""

    @classmethod
    def of(cls, spec: dict[str, Any]) -> "JobInputs":
        request = {k: v for k, v in spec.get("request", {}).items() if isinstance(v, str)}
        models = {field: request[field] for field in ("model", "encoder") if field in request}
        if (source := (spec.get("base") or {}).get("source") or "").startswith(STORED):
            models["base"] = source.removeprefix(STORED)
        for at, candidate in enumerate(spec.get("base_candidates", ())):
            if (source := (candidate["base"] or {}).get("source", "")).startswith(STORED):
                models[f"base_candidates[{at}]"] = source.removeprefix(STORED)
        return cls({k: v for k, v in request.items() if k.endswith(DATASET_FIELDS)}, models)


def unfinished_jobs(connection: sa.Connection) -> Iterator[tuple[str, JobInputs]]:
    """Each job's id and inputs. Specs are read one at a time, since inline rows may be large."""
    unfinished = sa.select(jobs.c.id).where(jobs.c.status.in_(UNFINISHED), NOT_A_PART)
    for id in connection.scalars(unfinished).all():
        yield id, JobInputs.of(connection.scalar(sa.select(jobs.c.spec).filter_by(id=id)) or {})


def attach_files(connection: sa.Connection, job_id: str, artifacts: Mapping[str, str]) -> None:
    """Give a job artifacts that it loads by name, as it does checkpoints.

    They are deleted when it ends, and are in no backup.
    """
    for name, artifact in artifacts.items():
        insert = checkpoints.insert().values(job_id=job_id, name=name, fraction=0)
        connection.execute(insert.values(artifact=artifact))


def without_rows(spec: dict[str, Any]) -> dict[str, Any]:
    """The spec to keep once its job has ended."""
    if not spec.get("request", {}).get("rows"):
        return spec
    return spec | {"request": spec["request"] | {"rows": None}}
