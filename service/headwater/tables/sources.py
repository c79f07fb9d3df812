"""Opens and stores tables: data sets, inline rows and job results."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Literal, Protocol

import polars as pl
from pydantic import BaseModel

from headwater.errors import InvalidError
from headwater.schemas.datasets import ColumnType, Dataset, Format, ReadOptions, TableSource
from headwater.settings import Settings
from headwater.tables import legacy, numerals
from headwater.tables.assembly import Spool, assemble, key, unused_name
from headwater.tables.doubts import Doubt
from headwater.tables.records import read_records
from headwater.tables.table import LINE_ENDS, StoredColumn, Table, trimmed
from headwater_models.notices import Notice

ROW_GROUP_CELLS = 2_000_000


class Description(BaseModel):
    """A data set's stored metadata. Every later release must be able to read it."""

    version: Literal[1] = 1
    format: Format
    rows: int
    columns: list[StoredColumn]
    notices: list[Notice]
    provenance: dict[str, Any] | None = None
    read_options: dict[str, Any] | None = None
    doubts: list[Doubt] | None = None
    """None in a data set stored by 0.1.x."""

    def table(self, cells: pl.LazyFrame, sha256: str) -> Table:
        doubts = self.doubts or []
        return Table(cells, self.columns, self.rows, self.format, self.notices, sha256, doubts)


class Stored(Protocol):
    @property
    def id(self) -> str: ...
    @property
    def name(self) -> str | None: ...
    @property
    def created(self) -> float: ...
    @property
    def sha256(self) -> str: ...
    @property
    def description(self) -> Mapping[str, Any]: ...


class Store(Protocol):
    """The part of `storage.datasets` used here. The import rules forbid importing it."""

    def add(
        self, parquet: Path, description: dict[str, Any], *, name: str | None, id: str | None
    ) -> Stored: ...
    def get(self, id: str, /) -> Stored: ...
    def path(self, id: str, /) -> Path: ...


def open_table(source: TableSource, store: Store, settings: Settings) -> Table:
    if source.dataset is not None:
        return open_dataset(store, source.dataset)
    return inline_table(source.rows or [], settings)


def open_dataset(store: Store, id: str) -> Table:
    stored = store.get(id)
    meta = Description.model_validate(stored.description)
    table = meta.table(pl.scan_parquet(store.path(id), glob=False), stored.sha256)
    if store.get(id).sha256 != stored.sha256:  # rows were erased between the two reads
        return open_dataset(store, id)
    return legacy.with_doubts(table) if meta.doubts is None else table


def inline_table(rows: Sequence[Mapping[str, Any]], settings: Settings) -> Table:
    with _errors_about_rows():
        table = assemble(read_records(rows, "json", settings), ReadOptions(), settings, None)
    return replace(table, cells=table.cells.collect().lazy(), inline=True)


def inline_texts(rows: Sequence[Mapping[str, Any]], settings: Settings) -> dict[str, pl.Series]:
    """Each column's trimmed cells, with no types inferred, so that no row affects another."""
    with _errors_about_rows():
        sheet = read_records(rows, "json", settings)
        cells = pl.concat(list(sheet.batches), how="diagonal").select(trimmed(pl.all()))
    return {name.strip(): cells[key(at)] for at, name in enumerate(sheet.header)}


@contextmanager
def _errors_about_rows() -> Iterator[None]:
    try:
        yield
    except InvalidError as error:
        raise InvalidError(error.message, code=error.code, param="rows") from None


def describe(stored: Stored) -> Dataset:
    meta = Description.model_validate(stored.description)
    return Dataset.model_validate(
        meta.model_dump()
        | {"id": stored.id, "name": stored.name, "created": stored.created, "sha256": stored.sha256}
        | {"notices": meta.table(pl.LazyFrame(), stored.sha256).upload_notices()}
    )


def write_table(table: Table, path: Path) -> None:
    table.cells.sink_parquet(
        path,
        compression="lz4",
        statistics=False,
        row_group_size=min(100_000, max(1000, ROW_GROUP_CELLS // len(table.columns))),
        metadata={"names": json.dumps(table.names)},  # so that the file's hash covers them
    )


def store_table(
    store: Store,
    table: Table,
    folder: Path,
    *,
    name: str | None = None,
    id: str | None = None,
    provenance: dict[str, Any] | None = None,
) -> Dataset:
    """Store the table as a data set, streaming it to a temporary file in `folder`."""
    write_table(table, path := folder / "table.parquet")
    meta = Description(
        format=table.format,
        rows=table.rows,
        columns=table.columns,
        notices=table.file_notices,
        provenance=provenance,
        read_options=table.read_options,
        doubts=table.doubts,
    )
    return describe(store.add(path, meta.model_dump(mode="json"), name=name, id=id))


def store_frame(
    store: Store,
    frames: pl.DataFrame | Iterable[pl.DataFrame],
    *,
    beside: Table | None = None,
    scratch: Path | None = None,
    name: str | None = None,
    id: str | None = None,
    provenance: dict[str, Any] | None = None,
) -> Dataset:
    """Store a job's results, appended to the columns of the input table `beside`."""
    columns = list(beside.columns) if beside else []
    first = 1 + max((int(column.key[1:]) for column in columns), default=-1)
    with TemporaryDirectory(prefix="headwater-", dir=scratch) as folder:
        spool = Spool(Path(folder))
        names: list[str] = []
        for frame in [frames] if isinstance(frames, pl.DataFrame) else frames:
            names = frame.columns
            frame = frame.select(
                _storable(pl.nth(at), dtype).alias(key(first + at))
                for at, dtype in enumerate(frame.dtypes)
            )
            if beside:
                kept = beside.slice(spool.rows, frame.height).cells.drop(LINE_ENDS, strict=False)
                frame = kept.collect().hstack(frame)
            spool.add(frame)
        cells = pl.concat(spool.parts, how="vertical_relaxed")
        schema = cells.collect_schema()
        missing = cells.select(pl.all().null_count()).collect(engine="streaming")
        taken = {column.name for column in columns}
        for at, wanted in enumerate(names, first):
            title = unused_name(wanted, taken)
            taken.add(title)
            kind = _TYPES.get(schema[key(at)], "text")
            columns.append(
                StoredColumn(name=title, type=kind, missing=missing[0, key(at)], key=key(at))
            )
        notices, doubts = (beside.file_notices, beside.doubts) if beside else ([], [])
        table = Table(cells, columns, spool.rows, "parquet", notices, doubts=doubts)
        return store_table(store, table, Path(folder), name=name, id=id, provenance=provenance)


_TYPES: dict[pl.DataType, ColumnType] = {
    pl.Float64(): "number",
    pl.Int64(): "integer",
    pl.Boolean(): "boolean",
}


def _storable(cells: pl.Expr, dtype: pl.DataType) -> pl.Expr:
    if dtype.is_float():
        return numerals.plain(cells)
    if dtype.is_integer():
        return cells.cast(pl.Int64)
    return cells if dtype in (pl.Boolean, pl.Null) else cells.cast(pl.String)
