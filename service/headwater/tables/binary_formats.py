"""Parquet files and workbooks. Their native decoders trust the sizes that a file states, and abort
when memory runs out, so they run in a process of their own."""

import multiprocessing
import resource
import zipfile
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from pathlib import Path

import fastexcel
import polars as pl

from headwater.errors import HeadwaterError, InvalidError
from headwater.schemas.datasets import Format, ReadOptions
from headwater.settings import MIB, Settings
from headwater.tables.assembly import Sheet, key, without_empty_rows
from headwater.tables.layout import SAMPLE_ROWS, find_header
from headwater.tables.records import LIST_SEPARATOR, LISTS_JOINED
from headwater.tables.table import quoted
from headwater_models.notices import Notice

BATCH_CELLS = 2_000_000
RUNTIME_BYTES = 4096 * MIB  # address space that libraries and threads reserve but barely use


def read_binary(
    path: Path, format: Format, options: ReadOptions, settings: Settings, folder: Path
) -> Sheet:
    with ProcessPoolExecutor(1, mp_context=multiprocessing.get_context("spawn")) as process:
        try:
            sheet, parts = process.submit(unpack, path, format, options, settings, folder).result()
        except BrokenProcessPool:
            cause = "it is damaged, or unpacks to more memory than max_unpacked_bytes allows"
            raise _unreadable(format, cause) from None
    sheet.batches = map(_read_and_delete, parts)
    return sheet


def _read_and_delete(part: Path) -> pl.DataFrame:
    batch = pl.read_parquet(part.read_bytes())
    part.unlink()
    return batch


def unpack(
    path: Path, format: Format, options: ReadOptions, settings: Settings, folder: Path
) -> tuple[Sheet, list[Path]]:
    """Runs in the child process. Returns the header, and the paths of the decoded batches."""
    if multiprocessing.parent_process():
        allowed = settings.max_unpacked_bytes + RUNTIME_BYTES
        if resource.getrlimit(resource.RLIMIT_DATA)[1] == resource.RLIM_INFINITY:
            resource.setrlimit(resource.RLIMIT_DATA, (allowed, resource.RLIM_INFINITY))
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    sheet = Sheet(format)
    read = _parquet if format == "parquet" else _workbook
    parts: list[Path] = []
    size = 0.0
    for batch in _with_clear_errors(read(path, options, settings, sheet), format):
        size += batch.estimated_size()
        settings.enforce("max_unpacked_bytes", size)
        parts.append(folder / f"unpacked-{len(parts)}.parquet")
        batch.write_parquet(parts[-1], compression="lz4", statistics=False)
    return sheet, parts


def _with_clear_errors(batches: Iterator[pl.DataFrame], format: Format) -> Iterator[pl.DataFrame]:
    try:
        yield from batches
    except HeadwaterError:
        raise
    except (Exception, pl.exceptions.PanicException) as error:  # the decoders share no base class
        raise _unreadable(format, f"it is damaged or cut short ({type(error).__name__})") from None


def _unreadable(format: Format, cause: str) -> InvalidError:
    return InvalidError(
        f"The file cannot be read as {format}: {cause}. Save it again, or as CSV. "
        "With curl, send it by `--data-binary`, since `-d` alters it.",
        code="unreadable_file",
    )


def _parquet(
    path: Path, options: ReadOptions, settings: Settings, sheet: Sheet
) -> Iterator[pl.DataFrame]:
    file = pl.scan_parquet(path, glob=False, hive_partitioning=False)
    leaves = [
        leaf
        for at, (name, dtype) in enumerate(file.collect_schema().items())
        for leaf in _flatten(name, pl.nth(at), dtype, sheet)
    ]
    settings.enforce("max_columns", len(leaves))
    settings.enforce("max_unpacked_bytes", 8 * len(leaves) * file.select(pl.len()).collect().item())
    sheet.header = [name for name, _ in leaves]
    cells = file.select(leaf.alias(key(at)) for at, (_, leaf) in enumerate(leaves))
    yield from cells.collect_batches(chunk_size=min(100_000, BATCH_CELLS // max(1, len(leaves))))


def _flatten(
    name: str, cells: pl.Expr, dtype: pl.DataType, sheet: Sheet
) -> Iterator[tuple[str, pl.Expr]]:
    """Flattens a column into columns of String, Float64, Int64 or Boolean, with their names."""
    if isinstance(dtype, pl.Struct):
        numbered = cells.struct.rename_fields([key(at) for at in range(len(dtype.fields))]).struct
        for at, (field, inner) in enumerate(pl.Schema(dtype.to_schema()).items()):
            yield from _flatten(f"{name}.{field}", numbered.field(key(at)), inner, sheet)
    elif isinstance(dtype, pl.List | pl.Array) and not dtype.inner.is_nested():
        if LISTS_JOINED not in sheet.notices:
            sheet.notices.append(LISTS_JOINED)
        yield name, cells.cast(pl.List(pl.String)).list.join(LIST_SEPARATOR)
    elif dtype.is_nested() or dtype == pl.Binary:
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


def _workbook(
    path: Path, options: ReadOptions, settings: Settings, sheet: Sheet
) -> Iterator[pl.DataFrame]:
    with zipfile.ZipFile(path) as archive:
        settings.enforce("max_unpacked_bytes", sum(part.file_size for part in archive.infolist()))
        if "xl/workbook.xml" not in archive.namelist():
            raise InvalidError(
                "This is a zip archive, but not an xlsx workbook. Upload the table inside it.",
                code="unsupported_format",
            )
    book = fastexcel.read_excel(path.read_bytes())
    name = _choose_sheet(book, options.sheet, sheet)
    # The decoder gives a column one type. As text it rounds numbers to nine decimals, as floats it
    # turns the text `007` into 7, and only as booleans does it tell text cells (null) from others.
    texts, numbers, flags = (
        pl.DataFrame(book.load_sheet(name, header_row=None, skip_rows=0, dtypes=dtype))
        for dtype in ("string", "float", "boolean")
    )
    settings.enforce("max_columns", texts.width)
    head = texts.head(SAMPLE_ROWS).fill_null("").rows()
    sheet.header, start, notices = find_header(head, options.header_row)
    sheet.header += [""] * (texts.width - len(sheet.header))
    sheet.notices += notices
    columns = zip(texts[start:], numbers[start:], flags[start:], strict=True)
    cells = [_workbook_column(*views).alias(key(at)) for at, views in enumerate(columns)]
    yield without_empty_rows(pl.DataFrame(cells))


def _workbook_column(text: pl.Series, number: pl.Series, flag: pl.Series) -> pl.Series:
    is_number = flag.is_not_null() & text.cast(pl.Float64, strict=False).is_not_null()
    if is_number.sum() == text.count() and (number != number.floor()).any():
        return number
    if text.drop_nulls().str.contains(r"^\d{4}-\d\d-\d\d 00:00:00$").all():
        return text.str.strip_suffix(" 00:00:00")
    # Among text, the number 1.234 is written as 1.2340, so that it is not read as 1,234.
    exact = number.cast(pl.String).str.strip_suffix(".0").str.replace(r"\.\d{3}$", "${0}0")
    return exact.zip_with(is_number, text)


def _choose_sheet(book: fastexcel.ExcelReader, wanted: str | None, sheet: Sheet) -> str:
    if wanted is not None:
        if wanted not in book.sheet_names:
            raise InvalidError(
                f"There is no sheet {quoted([wanted])}. The sheets are {quoted(book.sheet_names)}.",
                code="unknown_sheet",
                param="sheet",
            )
        return wanted
    if len(book.sheet_names) == 1:
        return book.sheet_names[0]
    previews = [book.load_sheet(name, header_row=None, n_rows=50) for name in book.sheet_names]
    used = [preview for preview in previews if preview.height] or previews
    # The first that looks like a table, rather than a cover or a hidden list.
    chosen = max(used, key=lambda s: (s.visible == "visible", s.width > 1, s.height > 2))
    if len(used) > 1:
        others = quoted(preview.name for preview in used if preview is not chosen)
        message = f"Read the sheet {quoted([chosen.name])}. For {others}, upload with `sheet`."
        sheet.notices.append(Notice("sheet_chosen", message))
    return chosen.name
