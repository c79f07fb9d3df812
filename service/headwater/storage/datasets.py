"""Stored data sets: one Parquet file each, and a row that describes it.

To a member, another key's data set does not exist.
"""

import time
import uuid
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from headwater.errors import ConflictError, ForbiddenError, NotFoundError
from headwater.storage.artifacts import Artifacts, DamagedError, file_hash
from headwater.storage.callers import current_caller, owned
from headwater.storage.database import Database
from headwater.storage.history import record_change
from headwater.storage.job_inputs import unfinished_jobs
from headwater.storage.quotas import check_storage_quota
from headwater.storage.schema import datasets, policies

TABLE = "table.parquet"


@dataclass(frozen=True)
class StoredDataset:
    id: str
    name: str | None
    created: float
    sha256: str
    artifact: str
    description: dict[str, Any]
    owner: str | None
    size: int


class Datasets:
    def __init__(self, database: Database, artifacts: Artifacts) -> None:
        self._database = database
        self._artifacts = artifacts

    def add(
        self,
        parquet: Path,
        description: dict[str, Any],
        *,
        name: str | None = None,
        id: str | None = None,
    ) -> StoredDataset:
        """Store a table. A second call with one `id` returns what the first stored."""
        dataset = StoredDataset(
            id=id or f"ds_{uuid.uuid4().hex[:20]}",
            name=name,
            created=time.time(),
            sha256=file_hash(parquet),
            artifact=self._artifacts.put({TABLE: parquet}),
            description=description,
            owner=current_caller.get().owner,
            size=parquet.stat().st_size,
        )
        try:
            with self._database.write() as connection:
                check_unchanged(connection, description.get("provenance") or {})
                connection.execute(datasets.insert().values(asdict(dataset)))
                check_storage_quota(connection)
        except sa.exc.IntegrityError:
            self._artifacts.discard(dataset.artifact)
            return self.get(dataset.id)
        except (ForbiddenError, ConflictError):
            self._artifacts.discard(dataset.artifact)
            raise
        return dataset

    def get(self, id: str) -> StoredDataset:
        if id.isprintable():
            for row in self._database.rows(_visible().where(datasets.c.id == id)):
                return StoredDataset(**row._asdict())
        raise dataset_not_found(id)

    def rename(self, id: str, name: str | None) -> StoredDataset:
        """The history gets neither name, since a file's name may be a person's."""
        dataset = self.get(id)
        if dataset.name != name:
            with self._database.write() as connection:
                if connection.execute(
                    datasets.update().filter_by(id=id).values(name=name)
                ).rowcount:
                    record_change(connection, "rename_dataset", subject=id, owner=dataset.owner)
            self._database.erase_deleted()
        return self.get(id)

    def path(self, id: str) -> Path:
        """The Parquet file, on this machine. It stays until the caller's request or job ends."""
        artifact = self.get(id).artifact
        try:
            return self._artifacts.open(artifact) / TABLE
        except DamagedError as error:
            if self.get(id).artifact != artifact:  # a 404 if it was deleted just now
                return self.path(id)
            raise ConflictError(
                f"Data set {id} is damaged: {error}. Upload it again, or restore a backup.",
                code="dataset_damaged",
                param="dataset",
            ) from error

    def delete(self, id: str) -> None:
        dataset = self.get(id)
        artifacts = [dataset.artifact]
        with self._database.write() as connection:
            self.check_unused(connection, id)
            if connection.execute(datasets.delete().where(datasets.c.id == id)).rowcount:
                before = {"rows": dataset.description.get("rows")}
                record_change(
                    connection, "delete_dataset", subject=id, before=before, owner=dataset.owner
                )
            artifacts += delete_dependents(connection, id)
        self._artifacts.discard(*artifacts)
        self._database.erase_deleted()

    def check_unused(self, connection: sa.Connection, id: str) -> None:
        for job_id, inputs in unfinished_jobs(connection):
            if id in inputs.datasets.values():
                raise ConflictError(
                    f"Job {job_id} needs data set {id}. Wait for the job, or cancel it.",
                    code="dataset_in_use",
                )

    def list(self) -> list[StoredDataset]:
        """Newest first."""
        rows = self._database.rows(_visible().order_by(datasets.c.created.desc()))
        return [StoredDataset(**row._asdict()) for row in rows]


def delete_dependents(connection: sa.Connection, id: str, *, rows_only: bool = False) -> list[str]:
    """Delete the rows of other tables that go with a data set, and return their artifacts.

    With `rows_only` the data set stays, and only what was computed from its rows goes.
    """
    artifacts = []
    for table, policy in policies():
        if policy.dataset and not (rows_only and policy.backup):
            removal = table.delete().where(table.c[policy.dataset] == id).returning(table)
            rows = connection.execute(removal).mappings()
            artifacts += [row[column] for row in rows for column in policy.files]
    return artifacts


def check_unchanged(connection: sa.Connection, provenance: dict[str, Any]) -> None:
    """Refuse to store a result that was computed from rows which have been erased since."""
    if sha256 := provenance.get("dataset_sha256"):
        present = sa.select(datasets.c.sha256).filter_by(id=provenance.get("dataset"))
        if connection.scalar(present) not in (None, sha256):
            raise ConflictError(
                "Rows were erased from the data set meanwhile. Send the request again.",
                code="dataset_changed",
                param="dataset",
            )


def _visible() -> sa.Select[Any]:
    return datasets.select().where(owned(datasets.c.owner))


def dataset_not_found(id: str, param: str = "dataset") -> NotFoundError:
    return NotFoundError(
        f"There is no data set {id[:64]!r}. POST /v1/datasets stores one and returns its id; "
        "GET /v1/datasets lists them.",
        code="dataset_not_found",
        param=param,
    )
