"""Reads one sheet of an xlsx workbook."""

import zipfile
from collections.abc import Iterator
from pathlib import Path

import fastexcel
import polars as pl

from headwater.errors import InvalidError
from headwater.schemas.datasets import ReadOptions
from headwater.settings import Settings
from headwater.tables.assembly import Sheet, key, without_empty_rows
from headwater.tables.column_types import count
from headwater.tables.doubts import Doubt
from headwater.tables.header import find_header, without_repeated_header
from headwater.tables.rows import SAMPLE_ROWS
from headwater.tables.signatures import require_workbook
from headwater.tables.table import quoted
from headwater.tables.workbook_repair import NO_VALUE, UNCALCULATED, repair
from headwater_models.notices import Notice

SUMMARY_ROWS = 3  # formulas in only this many rows at the end are totals or averages


def workbook_batches(
    path: Path, options: ReadOptions, settings: Settings, sheet: Sheet
) -> Iterator[pl.DataFrame]:
    with zipfile.ZipFile(path) as archive:
        require_workbook(archive)
        settings.enforce("max_unpacked_bytes", sum(part.file_size for part in archive.infolist()))
        repaired = repair(archive)
    book = fastexcel.read_excel(repaired or path.read_bytes())
    name = _choose_sheet(book, options.sheet, sheet)
    # The decoder gives a column one type. As text it rounds numbers to nine decimals, as floats it
    # turns the text `007` into 7, and only as booleans does it tell text cells (null) from others.
    marked, numbers, flags = (
        pl.DataFrame(book.load_sheet(name, header_row=None, skip_rows=0, dtypes=dtype))
        for dtype in ("string", "float", "boolean")
    )
    settings.enforce("max_columns", marked.width)
    texts = marked
    if repaired:
        texts = marked.select(pl.when(~pl.all().str.starts_with(NO_VALUE)).then(pl.all()))
    header = find_header(texts.head(SAMPLE_ROWS).fill_null("").rows(), options)
    sheet.header = header.names + [""] * (texts.width - len(header.names))
    sheet.notices += header.notices
    start = header.start
    if repaired:
        _report_cells_without_values(marked[start:], sheet)
    columns = zip(texts[start:], numbers[start:], flags[start:], strict=True)
    cells = pl.DataFrame([_column(*views).alias(key(at)) for at, views in enumerate(columns)])
    yield without_repeated_header(without_empty_rows(cells), sheet.header, sheet.notices)


def _report_cells_without_values(marked: pl.DataFrame, sheet: Sheet) -> None:
    errors: set[str] = set()
    for at, cells in enumerate(marked):
        errors.update(cells.filter(cells.str.starts_with(NO_VALUE)).unique())
        rows = (cells == UNCALCULATED).arg_true()
        if len(rows) and rows[0] < max(1, marked.height - SUMMARY_ROWS, marked.height // 2):
            message = (
                f"Column {quoted([sheet.header[at]])} has {count(len(rows), 'formula')} with no "
                "saved result. Open the workbook in a spreadsheet, recalculate and save it, and "
                "upload it again."
            )
            sheet.doubts[key(at)].append(Doubt(code="uncalculated_formula", message=message))
    if shown := sorted(error.removeprefix(NO_VALUE) for error in errors - {UNCALCULATED}):
        message = f"Cells with the error {quoted(shown)} were read as missing."
        sheet.notices.append(Notice("error_cells", message))


def _column(text: pl.Series, number: pl.Series, flag: pl.Series) -> pl.Series:
    is_number = flag.is_not_null() & text.cast(pl.Float64, strict=False).is_not_null()
    if is_number.sum() == text.count() and (number != number.floor()).any():
        return number
    if text.drop_nulls().str.contains(r"^\d{4}-\d\d-\d\d 00:00:00$").all():
        return text.str.strip_suffix(" 00:00:00")
    text = text.str.strip_prefix("1899-12-31 ")  # a time of day in a cell with a date format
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
    previews = [
        book.load_sheet(name, header_row=None, n_rows=50, dtypes="string")
        for name in book.sheet_names
    ]
    used = [preview for preview in previews if preview.height] or previews
    # The first that looks like a table, rather than a cover or a hidden list.
    chosen = max(used, key=lambda s: (s.visible == "visible", s.width > 1, s.height > 2))
    if len(used) > 1:
        others = quoted(preview.name for preview in used if preview is not chosen)
        message = f"Read the sheet {quoted([chosen.name])}. For {others}, upload with `sheet`."
        sheet.notices.append(Notice("sheet_chosen", message))
    return chosen.name
