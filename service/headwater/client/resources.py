"""The client's methods for data sets, jobs and models."""

import hashlib
import io
import os
import time
import uuid
from collections.abc import Collection
from contextlib import closing
from functools import partial
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self
from urllib.parse import quote

import httpx

from headwater.client import frames
from headwater.client.connection import Connection, non_null, with_nulls
from headwater.client.errors import JobFailedError, UnreachableError
from headwater.client.progress import Bar
from headwater.client.results import ClassifierReport, ModelReport
from headwater.schemas.datasets import Dataset, DatasetDetail, DatasetList
from headwater.schemas.jobs import UNFINISHED, Job, JobList, ListedJob, Status
from headwater.schemas.models import DeletedVersions, Model, ModelDetail, ModelList
from headwater_models.export.formats import Format

if TYPE_CHECKING:
    import polars as pl

Data = Any
"""A data set or its id; or a path, bytes, or a pandas or Polars frame, which is uploaded."""
File = str | PathLike[str]

DEFAULT_URL = "http://127.0.0.1:8000"
RESTART_SECONDS = 120


class Resources:
    def __init__(
        self,
        url: str | None = None,
        *,
        api_key: str | None = None,
        timeout: float | None = 3600,
        retries: int = 8,
        progress: bool | None = None,
        transport: httpx.BaseTransport | None = None,
    ) -> None:
        """`url` and `api_key` default to HEADWATER_URL and HEADWATER_API_KEY. Progress bars show,
        by default, on a terminal and in a notebook."""
        key = api_key or os.environ.get("HEADWATER_API_KEY")
        url = url or os.environ.get("HEADWATER_URL") or DEFAULT_URL
        http = httpx.Client(
            base_url=url if "://" in url else f"http://{url}",
            headers={"Authorization": f"Bearer {key}"} if key else {},
            timeout=httpx.Timeout(timeout, connect=10),
            transport=transport,
        )
        self._connection = Connection(http, retries)
        self._progress = progress
        self._uploaded: dict[bytes, str] = {}  # ids by content hash, so that data is sent once

    def close(self) -> None:
        self._connection.http.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def upload(self, data: Data, **options: Any) -> Dataset:
        """Store a file, bytes or a frame. `options` say how to read it, such as `encoding`."""
        if isinstance(data, str | PathLike):
            with Path(data).open("rb") as file:
                return self._upload(file, {"name": Path(data).name} | options)
        content = frames.to_parquet(data) if frames.is_frame(data) else data
        return self._upload(io.BytesIO(content), options)

    def datasets(self) -> list[Dataset]:
        return DatasetList.model_validate(self._connection.get("v1/datasets")).data

    def dataset(self, dataset: Dataset | str) -> DatasetDetail:
        """With each column's summary, and the first rows."""
        return DatasetDetail.model_validate(self._connection.get(path_of("datasets", dataset)))

    def frame(self, dataset: Dataset | str) -> "pl.DataFrame":
        import polars as pl

        path = path_of("datasets", dataset) + "/download"
        reply = self._connection.send("GET", path, params={"format": "parquet"})
        return pl.read_parquet(reply.content)

    def download_dataset(self, dataset: Dataset | str, path: File, **options: Any) -> None:
        """As Parquet if the path ends in .parquet, and otherwise as CSV."""
        format = "parquet" if Path(path).suffix == ".parquet" else "csv"
        self._save(path_of("datasets", dataset) + "/download", path, {"format": format} | options)

    def plot_dataset(self, dataset: Dataset | str, column: str, **options: Any) -> bytes:
        """An SVG, or with `format` a PNG or a PDF."""
        path = path_of("datasets", dataset) + "/plot"
        return self._connection.send("GET", path, params={"column": column} | options).content

    def rename_dataset(self, dataset: Dataset | str, name: str | None) -> Dataset:
        reply = self._connection.send("PATCH", path_of("datasets", dataset), json={"name": name})
        return Dataset.model_validate_json(reply.content)

    def delete_dataset(self, dataset: Dataset | str) -> None:
        self._connection.send("DELETE", path_of("datasets", dataset))
        self._uploaded.clear()

    def jobs(
        self, status: Status | None = None, limit: int | None = None, *, results: str = "summary"
    ) -> list[ListedJob]:
        """The latest `limit` jobs, 100 by default. `results="full"` keeps large result fields."""
        wanted = 100 if limit is None else limit
        reply = self._connection.get_pages("v1/jobs", wanted, status=status, results=results)
        return JobList.model_validate(reply).data

    def job(self, job: Job | str) -> Job:
        return Job.model_validate(self._connection.get(path_of("jobs", job)))

    def cancel(self, job: Job | str) -> Job:
        reply = self._connection.send("POST", path_of("jobs", job) + "/cancel")
        return Job.model_validate_json(reply.content)

    def delete_job(self, job: Job | str) -> None:
        """Delete the record of a job that has ended. Its model or data set stays."""
        self._connection.send("DELETE", path_of("jobs", job))

    def wait(self, job: Job | str, timeout: float | None = None) -> Job:
        """Wait until the job succeeds, even across a restart of the server, and return it.
        After Ctrl-C or a TimeoutError the job keeps running."""
        started = last_reply = time.monotonic()
        job = self.job(job)
        with closing(Bar(self._progress)) as bar:
            while job.status in UNFINISHED:
                bar.show_job(job)
                waited = time.monotonic() - started
                if timeout is not None and waited > timeout:
                    raise TimeoutError(f"Job {job.id} is still {job.status}.")
                time.sleep(min(0.05 + waited / 10, 0.5))
                try:
                    job, last_reply = self.job(job), time.monotonic()
                except UnreachableError:
                    if time.monotonic() - last_reply > RESTART_SECONDS:
                        raise
        if job.status != "succeeded":
            raise JobFailedError(job)
        return job

    def models(self) -> list[Model]:
        return ModelList.model_validate(self._connection.get("v1/models")).data

    def model(self, name: str) -> ModelDetail:
        return ModelDetail.model_validate(self._connection.get(path_of("models", name)))

    def report(self, model: str) -> ClassifierReport | ModelReport:
        """How a trained version was made, and how well it did."""
        report = self._connection.get(path_of("models", model) + "/report")
        path = path_of("models", f"{report['model']}@{report['version']}") + "/report"
        cls = ClassifierReport if "dev" in report else ModelReport
        get = partial(self._connection.send, "GET", path)
        return cls.model_validate(report).drawn_by(
            lambda accept, params: get(params=params, headers={"Accept": accept}).content
        )

    def promote(self, name: str, version: int) -> ModelDetail:
        """Make a version live: a newer one, or an older one to roll back."""
        reply = self._connection.send(
            "PUT", path_of("models", name) + "/live", json={"version": version}
        )
        return ModelDetail.model_validate_json(reply.content)

    def download_model(self, model: str, path: File, *, format: Format | None = None) -> None:
        """A zip of the version's folder; or, with `format`, of an export for that library."""
        self._save(path_of("models", model) + "/download", path, {"format": format})

    def delete_model(
        self, name: str, version: int | None = None, *, force: bool = False
    ) -> DeletedVersions:
        """One version that is not live; or, with `force`, the whole model."""
        path = path_of("models", name) + ("" if version is None else f"/versions/{version}")
        reply = self._connection.send("DELETE", path, params={"force": True} if force else {})
        return DeletedVersions.model_validate_json(reply.content)

    def _submit(
        self, path: str, fields: dict[str, Any], wait: bool, nulls: Collection[str] = ()
    ) -> Job:
        key = {"Idempotency-Key": fields.pop("idempotency_key", None) or uuid.uuid4().hex}
        reply = self._connection.post(path, with_nulls(self._with_ids(fields), nulls), key)
        job = Job.model_validate_json(reply.content)
        return self.wait(job) if wait else job

    def _with_ids(self, fields: dict[str, Any]) -> dict[str, Any]:
        names = [name for name in non_null(fields) if name.endswith(("dataset", "word_vectors"))]
        return fields | {name: self._id(fields[name]) for name in names}

    def _id(self, data: Data) -> str:
        if isinstance(data, Dataset):
            return data.id
        if isinstance(data, str) and data.startswith("ds_") and not Path(data).is_file():
            return data
        if isinstance(data, str | PathLike):
            with Path(data).open("rb") as file:
                digest = hashlib.file_digest(file, "sha256").digest()
        else:
            data = frames.to_parquet(data) if frames.is_frame(data) else data
            digest = hashlib.sha256(data).digest()
        if digest not in self._uploaded:
            self._uploaded[digest] = self.upload(data).id
        return self._uploaded[digest]

    def _upload(self, file: io.BufferedIOBase, options: dict[str, Any]) -> Dataset:
        def rewound() -> io.BufferedIOBase:
            if file.seekable():
                file.seek(0)
            return file

        reply = self._connection.send("POST", "v1/datasets", content=rewound, params=options)
        return Dataset.model_validate_json(reply.content)

    def _save(self, route: str, path: File, params: dict[str, Any]) -> None:
        with self._connection.open("GET", route, params=params) as reply:
            part = Path(f"{os.fspath(path)}.part")  # renamed only once it is complete
            with part.open("wb") as file:
                file.writelines(reply.iter_bytes())
            part.replace(path)


def path_of(collection: str, item: Dataset | Job | str) -> str:
    return f"v1/{collection}/{quote(item if isinstance(item, str) else item.id, safe='@')}"
