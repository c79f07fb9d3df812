"""One search of everything that is stored, and the changes that it calls for.

A plan stores the new files of data sets and versions, but changes no row: see `commit.py`.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from headwater.erasures import datasets
from headwater.erasures.datasets import DatasetChange
from headwater.erasures.job_records import OTHER_JOBS, JobChange, JobEraser
from headwater.erasures.kept_texts import find_labels, find_traffic
from headwater.erasures.matching import Search
from headwater.erasures.training import Texts
from headwater.erasures.versions import VersionEraser, datasets_of
from headwater.jobs.context import JobContext
from headwater.schemas.erasures import AffectedVersion, ChangedVersion, Erasure
from headwater.schemas.jobs import UNFINISHED
from headwater.storage import schema
from headwater.storage.artifacts import DamagedError, file_hash
from headwater.storage.catalog import stored_version
from headwater.storage.datasets import TABLE, StoredDataset
from headwater.storage.model_version import STORED, ModelVersion
from headwater.storage.read_locks import read_scope
from headwater_models.notices import Notice

# A string is too common if a data set, or a model's labels or traffic, has it in more than both.
MANY_TEXTS, LARGE_SHARE = 100, 0.2


@dataclass(frozen=True)
class Replacement:
    """A row of `datasets` or `versions` whose artifact is replaced."""

    old_artifact: str
    values: dict[str, Any] | None
    """None to delete the row."""


@dataclass
class Plan:
    job: JobContext
    search: Search
    dry_run: bool
    searched: set[str]
    """The artifacts that an earlier plan of this job left as they are, or wrote."""
    datasets: dict[str, Replacement] = field(default_factory=dict)
    versions: list[Replacement] = field(default_factory=list)
    jobs: list[JobChange] = field(default_factory=list)
    finished_jobs: set[str] = field(default_factory=set)
    """Those that had ended, and need no change."""
    seen: set[str] = field(default_factory=set)
    """The artifacts of all the data sets and versions that there were."""
    changes: dict[str, DatasetChange] = field(default_factory=dict)
    _reports: list[ChangedVersion] = field(default_factory=list)
    _affected: list[AffectedVersion] = field(default_factory=list)
    _unknown: list[str] = field(default_factory=list)
    _notices: list[Notice] = field(default_factory=list)

    def __post_init__(self) -> None:
        self._storage = self.job.storage
        self._stored = self._storage.datasets.list()
        self._rows: dict[str, list[int]] = {}
        for at, stored in enumerate(self._stored):
            self.job.report(0.4 * at / len(self._stored))
            if stored.artifact not in self.searched:
                with self._opened(stored.artifact, stored.id) as folder:
                    if folder:
                        table = datasets.open_stored(stored, folder / TABLE)
                        self._rows[stored.id] = datasets.find_rows(table, self.search, self._beat)
        self.labels = find_labels(self._storage.database, self.search, self._beat)
        self.traffic = find_traffic(self._storage.database, self.search, self._beat)

    @property
    def too_broad(self) -> str | None:
        """A sentence on the first place in which the string is too common."""
        places = [
            (len(self._rows.get(one.id, ())), one.description["rows"], f"rows of {one.id}")
            for one in self._stored
        ]
        for kept, what in ((self.labels, "labels"), (self.traffic, "kept texts")):
            for model, ids in kept.ids.items():
                places.append((len(ids), kept.searched[model], f"{what} of {model}"))
        for found, total, where in places:
            if found > max(MANY_TEXTS, LARGE_SHARE * total):
                return f"The string is in {found:,} of the {total:,} {where}."
        return None

    @property
    def new_artifacts(self) -> list[str]:
        replacements = [*self.datasets.values(), *self.versions]
        return [one.values["artifact"] for one in replacements if one.values]

    @property
    def is_empty(self) -> bool:
        return not (
            self.datasets or self.versions or self.jobs or self.labels.ids or self.traffic.ids
        )

    def complete(self) -> None:
        """Work out the changes. Until this is called, it has only counted."""
        for stored in self._stored:
            self.seen.add(stored.artifact)
            if stored.id in self._rows:
                self._plan_dataset(stored)
        cells = (datasets.found_cells(change, self.search) for change in self.changes.values())
        pairs = {(cell, None) for some in [*cells, {self.search.string}] for cell in some}
        self.found = Texts([*self.labels.texts | self.traffic.texts | pairs], self.search)
        self.search.add_found(text for text, _ in self.found.pairs)
        self._plan_versions()
        removals = {id: change.removal for id, change in self.changes.items()}
        rewritten = {report.model for report in self._reports}
        self.job_eraser = JobEraser(self.search, removals, set(self.labels.ids), rewritten)
        database = self._storage.database
        for (id,) in database.rows(OTHER_JOBS):
            for job in database.rows(schema.jobs.select().filter_by(id=id)):
                if change := self.job_eraser.change(job):
                    self.jobs.append(change)
                elif job.status not in UNFINISHED:
                    self.finished_jobs.add(id)
            self._beat()

    def summary(self) -> Erasure:
        def jobs(outcome: str) -> list[str]:
            return [job.id for job in self.jobs if job.outcome == outcome]

        rows = [change.summary for change in self.changes.values()]
        labels, traffic = self.labels.summary, self.traffic.summary
        return Erasure(
            dry_run=self.dry_run,
            texts=sum(one.count for one in rows) + sum(one.count for one in labels + traffic),
            datasets=rows,
            labels=labels,
            traffic=traffic,
            reports=self._reports,
            jobs=jobs("edited"),
            restarted_jobs=jobs("restarted"),
            cancelled_jobs=jobs("cancelled"),
            versions=[one for one in self._affected if one.trained_on or one.holds],
            unknown_versions=self._unknown,
            notices=self._notices,
        )

    def _beat(self) -> None:
        self.job.report(0)

    @contextmanager
    def _opened(self, artifact: str, what: str) -> Iterator[Path | None]:
        """In a scope of its own, since the job's would keep the files until it ends."""
        with read_scope():
            try:
                folder = self._storage.artifacts.open(artifact)
            except DamagedError:
                folder = None
                if artifact in self._storage.artifacts_in_use():  # or it was deleted just now
                    message = f"{what} is damaged, so it was not searched. Delete it."
                    self._notices.append(Notice("not_searched", message))
            yield folder

    def _plan_dataset(self, stored: StoredDataset) -> None:
        with (
            self._opened(stored.artifact, stored.id) as folder,
            TemporaryDirectory(dir=self.job.scratch) as scratch,
        ):
            if folder is None:
                return
            table, file = datasets.open_stored(stored, folder / TABLE), Path(scratch, TABLE)
            change = datasets.plan_change(stored, table, self._rows[stored.id], self.search)
            if change is None:
                return
            self.changes[stored.id], values = change, None
            if not (self.dry_run or change.deleted):
                values = datasets.rewrite(change, table, self.search, file)
                values |= {"sha256": file_hash(file), "size": file.stat().st_size}
                values["artifact"] = self._storage.artifacts.put({TABLE: file})
            self.datasets[stored.id] = Replacement(stored.artifact, values)
        self._beat()

    def _plan_versions(self) -> None:
        """Oldest first, so that a base comes before the versions that were built on it."""
        database, catalog = self._storage.database, self._storage.catalog
        rows = database.rows(schema.versions.select().order_by(schema.versions.c.created))
        live = {(row.name, row.live_version) for row in database.rows(schema.models.select())}
        catalog.refresh()
        hashes, trained = {one.id: one.sha256 for one in self._stored}, set[str]()
        for at, version in enumerate(map(stored_version, rows)):
            self.job.report(0.5 + 0.3 * at / len(rows))
            self.seen.add(artifact := str(version.artifact))
            is_import = "options" not in version.record
            data_changed = not self.changes.keys().isdisjoint(datasets_of(version).values())
            if is_import or (artifact in self.searched and not data_changed):
                continue
            with self._opened(artifact, version.key) as folder:
                if folder is None:
                    continue
                eraser = VersionEraser(version, folder, self.search, self.found, self.changes)
                eraser.erase_texts()
                # Embedding most of a data set takes too long for a dry run.
                if version.kind == "classifier" and not (self.dry_run and self.too_broad):
                    eraser.erase_vectors(catalog, self._beat)
                self._keep(eraser)
                affected = eraser.affected(live=(version.name, version.version) in live)
            base = (version.record.get("base") or {}).get("source", "")
            if not affected.trained_on and base in trained:
                affected = affected.model_copy(update={"trained_on": True, "evidence": "base"})
            self._affected.append(affected)
            if affected.trained_on:
                trained.add(f"{STORED}{version.key}")
            elif not _has_its_data(version, hashes) or base.removeprefix(STORED) in self._unknown:
                self._unknown.append(version.key)

    def _keep(self, eraser: VersionEraser) -> None:
        version, folder = eraser.version, eraser.folder
        if eraser.vectors_kept:
            message = (
                f"{version.key} may keep a vector of the text: its encoder, which is needed to "
                "find that, is not available. Erase again when it is, or delete the version."
            )
            self._notices.append(Notice("not_searched", message))
        if not eraser.changed:
            return
        changed = ChangedVersion(model=version.name, version=version.version, count=eraser.count)
        self._reports.append(changed)
        if self.dry_run:
            return
        files = {p.relative_to(folder).as_posix(): p for p in folder.rglob("*") if p.is_file()}
        with TemporaryDirectory(dir=self.job.scratch) as scratch:
            for at, (name, content) in enumerate(eraser.files.items()):
                files[name] = Path(scratch, str(at))
                files[name].write_bytes(content)
            values = {"artifact": self._storage.artifacts.put(files), "record": eraser.record}
        self.versions.append(Replacement(str(version.artifact), values))


def _has_its_data(version: ModelVersion, hashes: dict[str, str]) -> bool:
    """Whether every row that it was trained on has been searched."""
    record = version.record
    if (id := datasets_of(version).get("dataset")) is None:
        return version.kind != "regression"  # whose rows were inline
    recorded: str | None = record.get("dataset_sha256") or record.get("data", {}).get("sha256")
    return hashes.get(id, "") == recorded
