"""Reads a Parquet file in batches."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import polars as pl

from headwater.settings import Settings
from headwater.tables.assembly import Sheet, key
from headwater.tables.doubts import Doubt
from headwater.tables.records import LIST_SEPARATOR, LISTS_JOINED
from headwater.tables.table import quoted
from headwater_models.notices import Notice

BATCH_CELLS = 2_000_000


def parquet_batches(path: Path, settings: Settings, sheet: Sheet) -> Iterator[pl.DataFrame]:
    file = pl.scan_parquet(path, glob=False, hive_partitioning=False)
    schema = file.collect_schema()
    joined: set[str] = set()
    leaves = [
        leaf
        for at, (name, dtype) in enumerate(schema.items())
        for leaf in _flatten(name, pl.nth(at), dtype, sheet, joined)
    ]
    settings.enforce("max_columns", len(leaves))
    settings.enforce("max_unpacked_bytes", 8 * len(leaves) * file.select(pl.len()).collect().item())
    sheet.header = [name for name, _ in leaves]
    sheet.lists |= {key(at) for at, (name, _) in enumerate(leaves) if name in joined}
    categories = _categories(path, file, sheet)
    for at, name in enumerate(sheet.header):
        if name in categories:
            sheet.categories[key(at)] = [category.strip() for category in categories[name]]
            leaves[at] = name, _as_category(leaves[at][1], schema[name])
    cells = file.select(leaf.alias(key(at)) for at, (_, leaf) in enumerate(leaves))
    yield from cells.collect_batches(chunk_size=min(100_000, BATCH_CELLS // max(1, len(leaves))))


def _flatten(
    name: str, cells: pl.Expr, dtype: pl.DataType, sheet: Sheet, joined: set[str]
) -> Iterator[tuple[str, pl.Expr]]:
    """Flattens a column into columns of String, Float64, Int64 or Boolean, with their names."""
    if isinstance(dtype, pl.Struct):
        numbered = cells.struct.rename_fields([key(at) for at in range(len(dtype.fields))]).struct
        for at, (field, inner) in enumerate(pl.Schema(dtype.to_schema()).items()):
            yield from _flatten(f"{name}.{field}", numbered.field(key(at)), inner, sheet, joined)
    elif isinstance(dtype, pl.List | pl.Array) and not dtype.inner.is_nested():
        joined.add(name)
        if LISTS_JOINED not in sheet.notices:
            sheet.notices.append(LISTS_JOINED)
        yield name, cells.cast(pl.List(pl.String)).list.join(LIST_SEPARATOR)
    elif isinstance(dtype, pl.List) and _is_span(dtype.inner):
        wrapped = pl.struct(v=cells).struct.json_encode()  # only a struct can be encoded
        yield name, wrapped.str.strip_prefix('{"v":').str.strip_suffix("}").replace("null", None)
    elif dtype.is_nested() or isinstance(dtype, pl.Binary | pl.BaseExtension):
        message = f"Column {quoted([name])} was left out: it holds neither numbers nor text."
        sheet.notices.append(Notice("column_left_out", message))
    elif dtype.is_float():
        yield name, cells.cast(pl.Float64)
    elif dtype.is_integer() and dtype not in (pl.UInt64, pl.Int128, pl.UInt128):
        yield name, cells.cast(pl.Int64)
    elif dtype == pl.Duration:
        yield name, cells.dt.total_seconds(fractional=True)
    else:
        yield name, cells if dtype == pl.Boolean else cells.cast(pl.String)


def _is_span(dtype: Any) -> bool:
    """Whether it can be a tagger's span: a struct with a start, or `[start, end, label]`."""
    if isinstance(dtype, pl.Struct):
        return not {"start", "start_offset"}.isdisjoint(dtype.to_schema())
    return bool(dtype == pl.List(pl.String))


def _categories(path: Path, file: pl.LazyFrame, sheet: Sheet) -> dict[str, list[str]]:
    """The columns of categories by name, each with its categories in order, if it has an order."""
    metadata, schema = pl.read_parquet_metadata(path), file.collect_schema()
    described = json.loads(metadata.get("pandas", "{}")).get("columns", [])
    declared = {
        column.get("field_name"): column.get("metadata")
        for column in described
        if column.get("pandas_type") == "categorical"
    }
    categories: dict[str, list[str]] = {}
    for at, (name, dtype) in enumerate(schema.items()):
        if isinstance(dtype, pl.Enum):
            categories[name] = dtype.categories.to_list()
        elif dtype == pl.Categorical:
            categories[name] = []
        elif name in declared and dtype.is_numeric():  # the file keeps no order for these
            numbers = pl.nth(at).drop_nulls().unique().sort()
            categories[name] = file.select(_as_category(numbers, dtype)).collect()[:, 0].to_list()
    # Polars stores a Categorical in order of appearance. pandas and R store the declared order.
    encoded = [name for name, dtype in schema.items() if dtype == pl.Categorical]
    # The second decoder aborts on a dictionary of booleans, and cannot skip columns.
    is_readable = all(schema.get(name) != pl.Boolean for name in declared)
    if encoded and is_readable and (declared or "r" in metadata):
        categories |= _dictionaries(path, encoded)
    for name in encoded if not is_readable else ():
        message = (
            f"The order of the categories in column {quoted([name])} cannot be read, because the "
            "file also has a category of booleans. Convert that to `bool` and save the file again, "
            "or upload the frame with the Python client."
        )
        if (declared.get(name) or {}).get("ordered"):
            doubt = Doubt(code="unknown_category_order", message=message, uses=("category",))
            sheet.doubts[key(sheet.header.index(name))].append(doubt)
    return categories


def _dictionaries(path: Path, names: list[str]) -> dict[str, list[str]]:
    """The columns' dictionary pages, which Polars does not expose."""
    from arro3.core import dictionary_dictionary
    from arro3.io import read_parquet

    for batch in read_parquet(path):
        return {name: pl.Series(dictionary_dictionary(batch[name])).to_list() for name in names}
    return {}


def _as_category(cells: pl.Expr, dtype: pl.DataType) -> pl.Expr:
    text = cells.cast(pl.String)
    return text.str.strip_suffix(".0") if dtype.is_float() else text
