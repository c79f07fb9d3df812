"""Reads rows that are objects: JSON, JSON Lines and a request's inline `rows`."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, TextIO

import polars as pl

from headwater.errors import InvalidError
from headwater.schemas.datasets import Format, ReadOptions
from headwater.settings import MIB, Settings
from headwater.tables.assembly import Sheet, key
from headwater.tables.json_layouts import json_rows
from headwater_models.notices import Notice

BATCH_CELLS = 500_000
BATCH_ROWS = 50_000
WINDOW = MIB  # characters to read at a time
LIST_SEPARATOR = "|"
LISTS_JOINED = Notice("lists_joined", "The items of each list were joined by `|`.")

# Numbers stay as they were written, until the column's type is known.
_DECODER = json.JSONDecoder(parse_float=str, parse_int=str, parse_constant=str)
_NESTED = {dict, list}
# White space, `//` comment lines, and the fences that come with text copied from Markdown.
_GAP = r"(?:\s+|//.*\n|```\w*)*+"
JSON_START = re.compile(_GAP + r'(\[\s*[\[{\]]|\{\s*["}])')
_ARRAY_START = re.compile(_GAP + r"\[")
_BETWEEN = re.compile(rf"{_GAP}(?:,{_GAP})*+")
_WRAPPER = re.compile(_GAP + r'\{\s*"(?:data|rows|records|items|results)"\s*:\s*\[(?=\s*\{)')


def read_records(records: Iterable[Any], format: Format, settings: Settings) -> Sheet:
    sheet = Sheet(format)
    sheet.batches = _batches(records, sheet, settings)
    return sheet


def _batches(records: Iterable[Any], sheet: Sheet, settings: Settings) -> Iterator[pl.DataFrame]:
    positions: dict[str, int] = {}
    joined: set[str] = set()
    rows: list[dict[str, Any]] = []
    for number, record in enumerate(records, 1):
        if not isinstance(record, dict):
            raise InvalidError(
                f'Row {number:,} is not an object. Write each row as {{"column": value, ...}}, '
                "or upload with `format=text` if this is not a table.",
                code="invalid_json",
            )
        if not _NESTED.isdisjoint(map(type, record.values())):
            record = dict(_flatten(record, "", 1, joined, settings))
        if not record.keys() <= positions.keys():
            for name in record:
                positions.setdefault(name, len(positions))
            settings.enforce("max_columns", len(positions))
        rows.append(record)
        if len(rows) >= BATCH_ROWS or len(rows) * len(positions) >= BATCH_CELLS:
            yield _frame(rows, positions)
            rows = []
    sheet.header = list(positions)
    sheet.lists |= {key(positions[name]) for name in joined}
    if joined:
        sheet.notices.append(LISTS_JOINED)
    yield _frame(rows, positions)


def _flatten(
    record: Mapping[str, Any], prefix: str, depth: int, joined: set[str], settings: Settings
) -> Iterator[tuple[str, Any]]:
    for name, value in record.items():
        if isinstance(value, dict):
            settings.enforce("max_json_depth", depth + 1)
            yield from _flatten(value, f"{prefix}{name}.", depth + 1, joined, settings)
        elif isinstance(value, list):
            settings.enforce("max_json_depth", depth + _depth(value))
            joined.add(prefix + name)
            yield prefix + name, LIST_SEPARATOR.join(_as_text(item) or "" for item in value)
        else:
            yield prefix + name, value


def _depth(value: Any) -> int:
    level, depth = [value], 0
    while level := [item for item in level if type(item) in _NESTED]:
        depth += 1
        level = [v for item in level for v in (item.values() if type(item) is dict else item)]
    return depth


def _as_text(value: Any) -> str | None:
    if value is None or type(value) is str:
        return value
    return repr(value) if type(value) in (int, float) else json.dumps(value, ensure_ascii=False)


def _frame(rows: list[dict[str, Any]], positions: dict[str, int]) -> pl.DataFrame:
    columns = {key(at): [_as_text(row.get(name)) for row in rows] for name, at in positions.items()}
    # With no column yet, rows that are all `{}` would not be counted.
    columns = columns or {key(0): [None] * len(rows)}
    try:
        "".join(positions).encode()
        return pl.DataFrame(columns, schema=dict.fromkeys(columns, pl.String))
    except UnicodeError:
        raise InvalidError(
            "A string holds a lone surrogate (such as \\ud83d), which is half of a character. "
            "It comes from cutting text in the middle of an emoji; remove it.",
            code="invalid_json",
        ) from None


def read_json(file: TextIO, sample: str, options: ReadOptions, settings: Settings) -> Sheet:
    is_array = _ARRAY_START.match(sample)
    has_rows = bool(is_array or _WRAPPER.match(sample))
    rows = json_rows(_json_values(file, settings), has_rows, options)
    return read_records(rows, "json" if is_array else "jsonl", settings)


def _json_values(file: TextIO, settings: Settings) -> Iterator[Any]:
    """Decodes an array's items, or consecutive values, one at a time from a sliding window.
    `json.load` and Polars would hold a whole array in memory, and Polars turns `1.10` into 1.1."""
    window, at, line = file.read(WINDOW), 0, 1
    wrapped = _WRAPPER.match(window)
    opening = wrapped or _ARRAY_START.match(window)
    if opening:
        at = opening.end()
    while True:
        at = _BETWEEN.match(window, at).end()  # type: ignore[union-attr]  # always matches
        if opening and window.startswith("]", at):
            if not wrapped and not re.fullmatch(_GAP, window[at + 1 :] + file.read(WINDOW)):
                raise _invalid("more follows the array", line + window.count("\n", 0, at))
            return
        try:
            value, at = _DECODER.raw_decode(window, at)
        except RecursionError:
            settings.enforce("max_json_depth", settings.max_json_depth + 1)
        except json.JSONDecodeError as error:
            # A value that the window cut short fails on the window's last line.
            cut_short = not window[error.pos :].strip() or window.find("\n", error.pos) < 0
            more = file.read(max(WINDOW, len(window) - at)) if cut_short else ""
            if not more:
                if at == len(window) and not opening:
                    return
                raise _invalid(error.msg, line + error.lineno - 1) from None
            settings.enforce("max_body_bytes", len(window) - at)
            line += window.count("\n", 0, at)
            window, at = window[at:] + more, 0
        else:
            yield value


def _invalid(cause: str, line: int) -> InvalidError:
    return InvalidError(
        f"Line {line:,} is not valid JSON ({cause}). Correct it, or upload with `format=csv` or "
        "`format=text` if the file is not JSON.",
        code="invalid_json",
    )
