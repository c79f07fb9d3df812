"""Lists and downloads a classifier's labels."""

import json
from datetime import UTC, datetime
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal

import polars as pl

from headwater.classifiers.row_reader import LIST_SEPARATOR
from headwater.labelling.classes import Labelled, class_counts
from headwater.schemas.labelling import GivenLabel, LabelHistory, LabelList, LabelQuery
from headwater.settings import Settings
from headwater.storage.labels import StoredLabel
from headwater.storage.store import Storage
from headwater.tables import export
from headwater.tables.assembly import key
from headwater.tables.table import StoredColumn, Table


def page_of_labels(storage: Storage, settings: Settings, name: str, query: LabelQuery) -> LabelList:
    model, sought = Labelled.resolve(storage, name), (query.containing or "").casefold()

    def matches(entry: StoredLabel) -> bool:
        contains = not sought or any(sought in (side or "").casefold() for side in entry.text or ())
        return contains and (query.label is None or query.label in entry.labels)

    before = int(query.cursor) if query.cursor else None
    entries = storage.labels.newest_first(model.name, before=before, replaced=query.history)
    found = list(islice(filter(matches, entries), query.limit + 1))
    page = found[: query.limit]
    size = sum(len(side or "") for entry in page for side in entry.text or ())
    settings.enforce("max_reply_bytes", size, param="limit")
    return LabelList(
        data=[_shown(model, entry) for entry in page],
        total=storage.labels.total(model.name),
        counts=class_counts(storage, model),
        next_cursor=str(page[-1].sequence) if len(found) > query.limit else None,
    )


def label_history(storage: Storage, name: str, id: str) -> LabelHistory:
    model = Labelled.resolve(storage, name)
    return LabelHistory(data=[_shown(model, one) for one in storage.labels.history(model.name, id)])


def label_file(
    storage: Storage, name: str, format: Literal["csv", "parquet"], spreadsheet: bool
) -> bytes:
    """Each text with its latest label, in the columns that training reads by default."""
    entries = storage.labels.current(Labelled.resolve(storage, name).name)
    texts = [entry.text for entry in entries if entry.text]
    columns: dict[str, list[str | None]] = {
        "text": [text for text, _ in texts],
        "text_pair": [pair for _, pair in texts],
        "label": [_cell(entry.labels) for entry in entries],
        "created": [f"{datetime.fromtimestamp(e.created, UTC):%FT%TZ}" for e in entries],
        "labeller": [entry.labeller for entry in entries],
        "reason": [entry.reason for entry in entries],
    }
    if not any(columns["text_pair"]):
        del columns["text_pair"]
    described = [
        StoredColumn(name=title, type="text", missing=cells.count(None), key=key(at))
        for at, (title, cells) in enumerate(columns.items())
    ]
    series = [pl.Series(column.key, columns[column.name], pl.String) for column in described]
    table = Table(pl.LazyFrame(series), described, len(entries), format, [])
    with TemporaryDirectory(dir=storage.scratch) as folder:
        path = Path(folder, "download")
        export.write(table, path, format, escape=spreadsheet)
        return path.read_bytes()


def _cell(labels: tuple[str, ...]) -> str:
    if len(labels) == 1 or (labels and LIST_SEPARATOR not in "".join(labels)):
        return LIST_SEPARATOR.join(labels)
    return json.dumps(labels, ensure_ascii=False)  # `[]` says that no label applies


def _shown(model: Labelled, entry: StoredLabel) -> GivenLabel:
    text, pair = entry.text or (None, None)
    several = model.multi_label or len(entry.labels) != 1
    labels = {
        "label": None if several else entry.labels[0],
        "labels": entry.labels if several else None,
    }
    return GivenLabel.model_validate(vars(entry) | labels | {"text": text, "text_pair": pair})
