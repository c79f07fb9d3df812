"""The client's methods for choosing texts to label, and for a classifier's stored labels."""

import uuid
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any
from urllib.parse import quote

from headwater.client import frames, results
from headwater.client.connection import with_nulls
from headwater.client.resources import Data, File, Resources, path_of
from headwater.schemas.jobs import Job
from headwater.schemas.labelling import (
    AddedLabels,
    DeletedLabels,
    GivenLabel,
    LabelHistory,
    LabelItem,
    Skips,
    Suggestion,
)


class LabellingCalls(Resources):
    def suggestions(self, name: str, dataset: Data = None, **fields: Any) -> results.Suggestions:
        """What to label next, by default from the live version's data set. If a large data set has
        to be embedded first, this waits for that job."""
        body = with_nulls(self._with_ids({"dataset": dataset} | fields), ["label_column"])
        path = path_of("models", name) + "/suggestions"
        while (reply := self._connection.post(path, body)).status_code == 202:
            self.wait(Job.model_validate_json(reply.content))
        return results.Suggestions.model_validate_json(reply.content)

    def add_labels(self, name: str, items: Any, **fields: Any) -> AddedLabels:
        """`items` is `{text: label}`, `(text, label)` pairs, the route's items, or a frame with
        their fields as columns. In a pair, a suggestion may stand for its text."""
        key = {"Idempotency-Key": fields.pop("idempotency_key", None) or uuid.uuid4().hex}
        reply = self._connection.post(_labels(name), {"items": _items(items)} | fields, key)
        return AddedLabels.model_validate_json(reply.content)

    def labels(self, name: str, limit: int | None = None, **filters: Any) -> results.Labels:
        """The latest `limit` labels, or all of them."""
        reply = self._connection.get_pages(_labels(name), limit, **filters)
        return results.Labels.model_validate(reply)

    def label_history(self, name: str, label: GivenLabel | str) -> list[GivenLabel]:
        """Every label that this one's text has had, newest first."""
        return LabelHistory.model_validate(self._connection.get(_label(name, label))).data

    def undo_label(self, name: str, label: GivenLabel | str) -> DeletedLabels:
        """Take back one label, so that its text's earlier label counts again."""
        reply = self._connection.send("POST", _label(name, label) + "/undo")
        return DeletedLabels.model_validate_json(reply.content)

    def delete_label(self, name: str, label: GivenLabel | str) -> DeletedLabels:
        """Delete this label's text, with every label that it has had."""
        reply = self._connection.send("DELETE", _label(name, label))
        return DeletedLabels.model_validate_json(reply.content)

    def delete_labels(
        self, name: str, *, dataset: str | None = None, force: bool = False
    ) -> DeletedLabels:
        """Those of the texts that were suggested from a data set; or, with `force`, all."""
        params = {"dataset": dataset, "force": force or None}
        reply = self._connection.send("DELETE", _labels(name), params=params)
        return DeletedLabels.model_validate_json(reply.content)

    def download_labels(self, name: str, path: File, **options: Any) -> None:
        """As Parquet if the path ends in .parquet, and otherwise as CSV."""
        format = "parquet" if Path(path).suffix == ".parquet" else "csv"
        self._save(_labels(name) + "/download", path, {"format": format} | options)

    def skip(self, name: str, texts: Any, *, skipped: bool = True) -> Skips:
        """Stop suggesting these texts or suggestions; with `skipped=False`, offer them again."""
        several = [texts] if isinstance(texts, str | Suggestion) else texts
        body = {"items": [_text(text) for text in several], "skipped": skipped}
        reply = self._connection.post(path_of("models", name) + "/skips", body)
        return Skips.model_validate_json(reply.content)

    def clear_skips(self, name: str) -> None:
        self._connection.send("DELETE", path_of("models", name) + "/skips")


def _labels(name: str) -> str:
    return path_of("models", name) + "/labels"


def _label(name: str, label: GivenLabel | str) -> str:
    id = label if isinstance(label, str) else label.id
    if not id:
        raise ValueError("A label's id cannot be empty.")
    return f"{_labels(name)}/{quote(id, safe='')}"


def _items(items: Any) -> list[Any]:
    if frames.is_frame(items):
        return [
            {field: row[field] for field in LabelItem.model_fields if field in row}
            for row in frames.as_rows(items)
        ]
    if isinstance(items, Mapping):
        # Otherwise "text" and "label" would themselves be stored as texts.
        is_one_item = bool(items) and items.keys() <= LabelItem.model_fields.keys()
        items = [items] if is_one_item else items.items()
    return [_item(*item) if isinstance(item, tuple | list) else item for item in items]


def _item(text: Any, label: Any) -> dict[str, Any]:
    several = isinstance(label, Iterable) and not isinstance(label, str)
    return _text(text) | {"labels" if several else "label": label}


def _text(text: str | tuple[str, str] | Suggestion | GivenLabel) -> dict[str, Any]:
    if isinstance(text, Suggestion | GivenLabel):
        return text.model_dump(include={"text", "text_pair"})
    if isinstance(text, tuple):
        return dict(zip(("text", "text_pair"), text, strict=True))
    return {"text": text}
