"""Parses a cell of spans, in the forms that annotation tools save.

| Tool | One span |
|---|---|
| doccano, spaCy's training data | `[0, 3, "PER"]`, or `start_offset`, `end_offset` and `label` |
| spaCy, Prodigy, and `/v1/tag` | `start`, `end`, `label`, and perhaps `text` |
| Label Studio | `start`, `end`, `labels` and `text`; in its full form, the `value` of a `result` |
"""

import ast
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from headwater.tables.records import LIST_SEPARATOR

_DECODER = json.JSONDecoder()
_MOST_LITERAL_CHARACTERS = 1_000_000  # Python's parser takes hundreds of bytes for each


@dataclass(frozen=True)
class GivenSpan:
    start: int
    end: int
    label: str
    text: str | None = None
    """What the tool says that the span covers."""


def parse_spans(cell: str | None) -> list[GivenSpan] | None:
    """None if every annotation was cancelled. Raises ValueError if the cell does not hold spans."""
    try:
        items = _items(cell.strip()) if cell else []
        if items and all(isinstance(item, dict) and "result" in item for item in items):
            if not (done := [one for one in items if not one.get("was_cancelled")]):
                return None
            items = next((one for one in done if one.get("ground_truth")), done[-1])["result"]
        return [span for item in items for span in _spans(item)]
    except (AttributeError, KeyError, MemoryError, RecursionError, SyntaxError, TypeError) as error:
        raise ValueError from error


def _items(cell: str) -> list[Any]:
    """From JSON text, from the `|`-joined items of an uploaded list, or from a Python literal."""
    values, at = [], 0
    try:
        while at < len(cell):
            value, at = _DECODER.raw_decode(cell, at)
            values.append(value)
            at += cell.startswith(LIST_SEPARATOR, at)
    except json.JSONDecodeError:
        if not cell.startswith(("[", "{")) or len(cell) > _MOST_LITERAL_CHARACTERS:
            raise
        values = [ast.literal_eval(cell)]  # as pandas writes a list to CSV
    if len(values) == 1 and isinstance(values[0], dict) and "entities" in values[0]:
        values = [values[0]["entities"]]
    if len(values) == 1 and isinstance(values[0], list):
        is_one_span = values[0] and isinstance(values[0][0], int | float | str)
        return values if is_one_span else values[0]
    return values


def _spans(item: Any) -> Iterator[GivenSpan]:
    if isinstance(item, list | tuple):
        start, end, label, *_ = item
        yield GivenSpan(_offset(start), _offset(end), _label(label))
    elif "from_name" in item or "from_id" in item or isinstance(item.get("value"), dict):
        if "labels" in item.get("value", {}):  # not a relation, a choice or a comment
            yield from _spans(item["value"])
    elif item.get("answer", "accept") == "accept":
        start, end = (_offset(item.get(f"{e}_offset", item.get(e))) for e in ("start", "end"))
        for label in item["labels"] if isinstance(item.get("labels"), list) else [item["label"]]:
            text = item.get("text")
            yield GivenSpan(start, end, _label(label), text if isinstance(text, str) else None)


def _offset(value: Any) -> int:
    if not re.fullmatch(r"-?\d{1,12}(\.0*)?", str(value)):
        raise ValueError
    return int(float(value))


def _label(value: Any) -> str:
    label = str(value).strip() if isinstance(value, str | int) else ""
    if not (0 < len(label) <= 1000 and label.isprintable()):
        raise ValueError
    return label
