"""Detects an uploaded file's format, and reads it as a typed table."""

import codecs
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TextIO

import polars as pl

from headwater.errors import InvalidError
from headwater.schemas.datasets import ReadOptions
from headwater.settings import MIB, Settings
from headwater.tables import conll
from headwater.tables.assembly import Sheet, Spool, assemble, key
from headwater.tables.binary_formats import BinaryFile, read_binary
from headwater.tables.delimited import DelimitedParser
from headwater.tables.layout import NO_SEPARATOR, SAMPLE_CHARACTERS, SEPARATORS, find_separator
from headwater.tables.records import JSON_START, read_json
from headwater.tables.signatures import SIGNATURE_BYTES, binary_format
from headwater.tables.table import LINE_ENDS, StoredColumn, Table, quoted
from headwater_models.batching import chunk_by_cost
from headwater_models.notices import Notice

BYTE_ORDER_MARK = "\ufeff"
# `open` accepts these codecs, but the first two take quadratic time and the others can produce
# lone surrogates, which cannot be stored.
UNSAFE_CODECS = {"idna", "punycode", "unicode-escape", "raw-unicode-escape", "utf-7"}

_SEPARATOR_LINE = re.compile(r'"?sep=([,;|\t])"?[,;\t ]*(\r\n|\r|\n)', re.IGNORECASE)


def read_table(
    path: Path,
    options: ReadOptions,
    settings: Settings,
    folder: Path,
    check_cancelled: Callable[[], None] = lambda: None,
) -> Table:
    """Parse the file once. The table reads from `folder`, which must outlive it.
    `check_cancelled` is called often, and stops the parsing by raising."""
    table = _parse(path, options, settings, folder, check_cancelled)
    given = options.model_dump(mode="json", exclude={"name"}, exclude_defaults=True)
    return replace(table, read_options=given)


def _parse(
    path: Path,
    options: ReadOptions,
    settings: Settings,
    folder: Path,
    check_cancelled: Callable[[], None],
) -> Table:
    with path.open("rb") as file:
        start = file.read(SIGNATURE_BYTES)
    if not start:
        raise InvalidError(
            "The upload is empty. Send the file as the body, or as the multipart field `file`.",
            code="empty_table",
        )
    check_cancelled()

    def to_table(sheet: Sheet) -> Table:
        skipped = options.skip_first if sheet.format in ("json", "jsonl", "parquet") else None
        sheet.batches = _checked(sheet.batches, skipped or 0, check_cancelled)
        sheet.check_cancelled = check_cancelled
        return assemble(sheet, options, settings, folder)

    detected = binary_format(start)
    format = options.format or detected
    if format in ("parquet", "xlsx"):
        binary = BinaryFile(path, format, options, settings, folder)
        return to_table(read_binary(binary, check_cancelled))
    try:
        with _open_text(path, options.encoding) as text:
            sample = _sample(text)
            if layout := conll.find_layout(sample, options):
                return _read_conll(text, layout, settings, folder, check_cancelled)
            if sheet := _text_sheet(text, sample, options, settings):
                return to_table(sheet)
            return _read_lines(text, folder, format is None, check_cancelled)
    except UnicodeError:
        raise InvalidError(
            f"The file is not {options.encoding} text. Name its encoding in the `encoding` option, "
            "as in `?encoding=windows-1252` (Excel's CSV in the West), `latin-1` or `utf-16`, or "
            "save it as UTF-8. If it is not text at all, export its table as CSV or Parquet.",
            code="invalid_encoding",
            param="encoding",
        ) from None


def _checked(
    batches: Iterable[pl.DataFrame], skip_first: int, check_cancelled: Callable[[], None]
) -> Iterator[pl.DataFrame]:
    for batch in batches:
        check_cancelled()
        yield batch.slice(skip_first)
        skip_first = max(0, skip_first - batch.height)


def _open_text(path: Path, encoding: str) -> TextIO:
    with suppress(LookupError, ValueError):
        if codecs.lookup(encoding).name not in UNSAFE_CODECS:
            return path.open(encoding=encoding, newline="")
    raise InvalidError(
        f"Unknown encoding {quoted([encoding])}. Common ones are `utf-8`, `windows-1252`, "
        "`latin-1`, `utf-16`, `shift_jis` and `gb18030`.",
        code="unknown_encoding",
        param="encoding",
    )


def _sample(file: TextIO) -> str:
    """The file's first characters. The file is left at their start, after any byte-order mark."""
    sample = file.read(SAMPLE_CHARACTERS)
    if sample.count("\0") > len(sample) / 8:  # UTF-16 can decode as UTF-8 without an error
        raise UnicodeError
    file.seek(0)
    file.read(sample.startswith(BYTE_ORDER_MARK))
    return sample.removeprefix(BYTE_ORDER_MARK)


def _text_sheet(
    file: TextIO, sample: str, options: ReadOptions, settings: Settings
) -> Sheet | None:
    """None if the file is plain text rather than a table."""
    format = options.format
    separator = SEPARATORS.get(options.separator or "", "\t" if format == "tsv" else None)
    if format != "text" and (stated := _SEPARATOR_LINE.match(sample)):  # Excel's convention
        separator = separator or stated[1]
        sample = sample[len(file.read(stated.end())) :]

    if format in ("json", "jsonl") or (not format and not separator and JSON_START.match(sample)):
        return read_json(file, sample, options, settings)
    suffix = Path(options.name or "").suffix.lower()
    is_table = bool(format or options.header_row is not None or suffix in (".csv", ".tsv"))
    if format != "text":
        separator = separator or find_separator(sample, options.quotes is not False, is_table)
    if format == "text" or separator is None:
        return None
    sheet = DelimitedParser(file, separator, sample, options, settings).sheet
    if separator == NO_SEPARATOR and not is_table and not options.separator:
        message = "Read as a table of one column. If it is plain text, upload with `format=text`."
        sheet.notices.append(Notice("one_column", message))
    return sheet


def _read_conll(
    file: TextIO,
    layout: conll.Layout,
    settings: Settings,
    folder: Path,
    check_cancelled: Callable[[], None],
) -> Table:
    spool, sentences = Spool(folder), conll.read_sentences(file, layout, settings)
    for rows in chunk_by_cost(sentences, lambda row: len(row[0]), MIB):
        check_cancelled()
        spool.add(pl.DataFrame(rows, [key(0), key(1)], orient="row"))
        settings.enforce("max_unpacked_bytes", spool.size)
    if not spool.rows:
        raise InvalidError("The file holds tags, but no token.", code="empty_table")
    names = enumerate(("text", "spans"))
    columns = [StoredColumn(name=name, type="text", key=key(at)) for at, name in names]
    return Table(pl.concat(spool.parts), columns, spool.rows, "conll", layout.notices())


def _read_lines(
    file: TextIO, folder: Path, assumed: bool, check_cancelled: Callable[[], None]
) -> Table:
    """Reads each line as a row. Line ends get their own column, to restore the exact text."""
    spool = Spool(folder)
    blank = 0
    while lines := file.readlines(4 * MIB):
        check_cancelled()
        text = (whole := pl.Series(lines)).str.strip_chars_end("\r\n")
        blank += int((text.str.strip_chars() == "").sum())
        ends = whole.str.strip_prefix(text)
        spool.add(pl.DataFrame({key(0): text.replace("", None), LINE_ENDS: ends}))
    if blank == spool.rows:
        raise InvalidError("The file holds only white space.", code="empty_table")
    message = (
        "Read as plain text, a row a line, in the column `text`. "
        "If it is a table, upload with `format=csv` or `separator`."
    )
    column = StoredColumn(name="text", type="text", missing=blank, key=key(0))
    notices = [Notice("plain_text", message)] if assumed else []
    return Table(pl.concat(spool.parts), [column], spool.rows, "text", notices)
