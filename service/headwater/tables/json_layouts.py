"""Turns each way of laying out a table in JSON into rows, including those of pandas's `to_json`."""

from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import Any

from headwater.errors import InvalidError
from headwater.schemas.datasets import ReadOptions
from headwater.tables.assembly import unused_name
from headwater.tables.numerals import is_numeral
from headwater.tables.table import quoted

Object = dict[str, Any]
SAMPLED = 1000


def json_rows(values: Iterator[Any], is_array: bool, options: ReadOptions) -> Iterator[Any]:
    """`values` are the items of the file's array, or else its top-level values."""
    first = list(islice(values, 2))
    if first and _is_spacy_example(first[0]):
        rows = chain(first, values)
        return ({"text": row[0]} | row[1] if _is_spacy_example(row) else row for row in rows)
    if first and type(first[0]) is list:
        return _from_arrays(first, values, options.header_row)
    if len(first) == 1 and type(first[0]) is dict and options.orient != "records":
        return _from_object(first[0], is_array, options.orient)
    return chain(first, values)


def _is_spacy_example(row: Any) -> bool:
    """Whether it has the form `[text, {"entities": [...]}]` of spaCy's training data."""
    return type(row) is list and [*map(type, row)] == [str, dict] and "entities" in row[1]


def _from_object(whole: Object, is_row: bool, orient: str | None) -> Iterator[Any]:
    lists = {name: value for name, value in whole.items() if type(value) is list}
    if not is_row:
        if {"columns", "data"} <= lists.keys() and all(type(row) is list for row in whole["data"]):
            rows = _named(whole["data"], whole["columns"])
            return _with_index(rows, lists.get("index", []))
        if whole and all(type(value) is dict for value in whole.values()):
            return _from_objects(whole, orient or _infer_orient(whole))
        tables = [name for name, rows in lists.items() if rows and type(rows[0]) is dict]
        has_spans = "text" in whole and any("start" in lists[name][0] for name in tables)
        if tables and len(lists) < len(whole) and not has_spans:  # beside a count or a schema
            if len(tables) == 1:
                return iter(lists[tables[0]])
            raise _ambiguous(f"holds several tables ({quoted(tables)}). Upload one at a time, or")
        if len(whole) > 1 and _counts_from_zero(whole):  # a pandas Series
            return ({"value": value} for value in whole.values())
        if whole.keys() == {"name", "index", "data"} and lists.keys() == {"index", "data"}:
            cells = ({str(whole["name"] or "value"): value} for value in whole["data"])
            return _with_index(cells, whole["index"])
    lengths = set(map(len, lists.values()))
    if len(lists) == len(whole) and len(lengths) == 1 and lengths != {0}:
        return _named(zip(*lists.values(), strict=True), list(lists))
    if len(lists) == len(whole) > 1 and min(lengths) > 1 and not is_row:
        raise _ambiguous("holds lists of different lengths. Give each column one length, or")
    return iter([whole])


def _from_objects(whole: dict[str, Object], orient: str) -> Iterator[Object]:
    if orient == "records":
        return iter([whole])
    if orient == "index":
        return _with_index(whole.values(), list(whole))
    index = list(dict.fromkeys(chain.from_iterable(whole.values())))
    rows = ({name: cells.get(label) for name, cells in whole.items()} for label in index)
    return _with_index(rows, index)


def _infer_orient(whole: dict[str, Object]) -> str:
    """Whether the outer keys name columns, are the index of the rows, or belong to one record."""
    inner = dict.fromkeys(chain.from_iterable(whole.values()))
    across = ((cells.get(label) for cells in whole.values()) for label in islice(inner, SAMPLED))
    for inner_is_index, outer_is_index in (
        (_counts_from_zero(inner), _counts_from_zero(whole)),
        (_are_numbers_or_dates(inner), _are_numbers_or_dates(whole)),
    ):
        if inner and inner_is_index != outer_is_index:
            return "columns" if inner_is_index else "index"
    if len(inner) == sum(map(len, whole.values())):  # the objects have no key in common
        return "records"
    # A column holds one kind of value, and a row may hold several.
    outer_is_index = any(_is_mixed(cells.values()) for cells in islice(whole.values(), SAMPLED))
    if any(map(_is_mixed, across)) != outer_is_index:
        return "index" if outer_is_index else "columns"
    raise _ambiguous(
        f"has keys ({quoted(whole, 3)}) that could name columns or rows. Upload with "
        "`orient=columns` for columns, `orient=index` for rows, or"
    )


def _counts_from_zero(labels: Iterable[Any]) -> bool:
    return all(label == str(at) for at, label in enumerate(labels))


def _are_numbers_or_dates(labels: Iterable[str]) -> bool:
    return all(is_numeral(label[:10]) for label in labels)


def _is_mixed(values: Iterable[Any]) -> bool:
    sample = [value for value in islice(values, SAMPLED) if value is not None]
    return len({type(value) is str and is_numeral(value) for value in sample}) > 1


def _with_index(rows: Iterable[Object], index: list[Any]) -> Iterator[Object]:
    """Adds the index as a first column, unless it only numbers the rows."""
    if _counts_from_zero(index):
        return iter(rows)
    labels = iter(index)
    return (
        {unused_name("index", {"index", "index_2"} & row.keys()): next(labels, None)} | row
        for row in rows
    )


def _from_arrays(first: list[Any], rest: Iterator[Any], header_row: int | None) -> Iterator[Object]:
    rows = chain(first, rest)
    if header_row is None:
        has_numbers = [
            type(row) is list and any(type(cell) is str and is_numeral(cell) for cell in row)
            for row in first
        ]
        if not any(has_numbers) or (_is_mixed(first[0]) and _has_years(first[0][1:])):
            raise InvalidError(
                "The rows are arrays, and the first could be the column names or data. Upload "
                "with `header_row=1` for names, or `header_row=0` for data.",
                code="ambiguous_header",
                param="header_row",
            )
        header_row = 0 if has_numbers[0] or None in first[0] else 1
    if not header_row:
        return _named(rows, [f"column_{at + 1}" for at in range(len(first[0]))])
    names: Any = next(islice(rows, header_row - 1, None), [])
    return _named(rows, names if type(names) is list else [])


def _has_years(row: list[Any]) -> bool:
    return any(type(cell) is str and len(cell) == 4 and "1900" <= cell <= "2100" for cell in row)


def _named(rows: Iterable[Any], names: list[Any]) -> Iterator[Object]:
    unique: list[str] = []
    taken: set[str] = set()
    for name in names:
        text = ".".join(map(str, name)) if type(name) is list else str(name or "")
        unique.append(unused_name(text, taken))
        taken.add(unique[-1])
    for number, row in enumerate(rows, 1):
        if type(row) not in (list, tuple) or len(row) != len(unique):
            raise InvalidError(
                f"Row {number:,} is not an array of {len(unique):,} values, one for each column.",
                code="ragged_row",
            )
        yield dict(zip(unique, row, strict=True))


def _ambiguous(problem: str) -> InvalidError:
    return InvalidError(
        f"The file's one JSON object {problem} use `orient=records` if it is a single row.",
        code="ambiguous_json",
        param="orient",
    )
