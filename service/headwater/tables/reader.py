"""Detects an uploaded file's format, and reads it as a typed table."""

import codecs
import re
from contextlib import suppress
from pathlib import Path
from typing import TextIO

import polars as pl

from headwater.errors import InvalidError
from headwater.schemas.datasets import Format, ReadOptions
from headwater.settings import MIB, Settings
from headwater.tables.assembly import Spool, assemble, key
from headwater.tables.binary_formats import read_binary
from headwater.tables.delimited import DelimitedParser
from headwater.tables.layout import NO_SEPARATOR, SAMPLE_CHARACTERS, SEPARATORS, find_separator
from headwater.tables.records import json_rows, read_records
from headwater.tables.table import LINE_ENDS, StoredColumn, Table, quoted
from headwater_models.notices import Notice

BYTE_ORDER_MARK = "\ufeff"
SIGNATURES: dict[bytes, Format] = {b"PAR1\x15": "parquet", b"PK\x03\x04": "xlsx"}
UNSUPPORTED = {
    b"\x1f\x8b": "compressed with gzip. Unpack it first",
    b"\x28\xb5\x2f\xfd": "compressed with zstd. Unpack it first",
    b"\xd0\xcf\x11\xe0": "an xls or password-protected workbook. Save it as plain xlsx or CSV",
    b"%PDF-": "a PDF. Upload CSV, TSV, JSON, JSON Lines, Parquet, xlsx or plain text",
}
# `open` accepts these codecs, but the first two take quadratic time and the others can produce
# lone surrogates, which cannot be stored.
UNSAFE_CODECS = {"idna", "punycode", "unicode-escape", "raw-unicode-escape", "utf-7"}

_JSON = re.compile(r'\s*(\[\s*[\[{\]]|\{\s*["}])')
_SEPARATOR_LINE = re.compile(r'"?sep=([,;|\t])"?[,;\t ]*(\r\n|\r|\n)', re.IGNORECASE)


def read_table(path: Path, options: ReadOptions, settings: Settings, folder: Path) -> Table:
    """Parse the file once. The table reads from `folder`, which must outlive it."""
    with path.open("rb") as file:
        start = file.read(8)
    if not start:
        raise InvalidError(
            "The upload is empty. Send the file as the body, or as the multipart field `file`.",
            code="empty_table",
        )
    for signature, advice in UNSUPPORTED.items():
        if start.startswith(signature):
            raise InvalidError(f"The file is {advice}.", code="unsupported_format")
    detected = next((f for signature, f in SIGNATURES.items() if start.startswith(signature)), None)
    format = options.format or detected
    if format in ("parquet", "xlsx"):
        sheet = read_binary(path, format, options, settings, folder)
        return assemble(sheet, options, settings, folder)
    try:
        with _open_text(path, options.encoding) as text:
            return _read_text(text, options, settings, folder)
    except UnicodeError:
        raise InvalidError(
            f"The file is not {options.encoding} text. Name its encoding in the `encoding` option, "
            "as in `?encoding=windows-1252` (Excel's CSV in the West), `latin-1` or `utf-16`, or "
            "save it as UTF-8.",
            code="invalid_encoding",
            param="encoding",
        ) from None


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


def _read_text(file: TextIO, options: ReadOptions, settings: Settings, folder: Path) -> Table:
    sample = file.read(SAMPLE_CHARACTERS)
    if sample.count("\0") > len(sample) / 8:  # UTF-16 can decode as UTF-8 without an error
        raise UnicodeError
    skipped = len(sample) - len(sample := sample.removeprefix(BYTE_ORDER_MARK))
    format = options.format
    separator = SEPARATORS.get(options.separator or "", "\t" if format == "tsv" else None)
    if format != "text" and (stated := _SEPARATOR_LINE.match(sample)):  # Excel's convention
        separator = separator or stated[1]
        skipped += stated.end()
        sample = sample[stated.end() :]
    file.seek(0)
    file.read(skipped)

    if format in ("json", "jsonl") or (not format and not separator and _JSON.match(sample)):
        format = "json" if sample.lstrip().startswith("[") else "jsonl"
        sheet = read_records(json_rows(file, settings), format, settings)
        return assemble(sheet, options, settings, folder)
    suffix = Path(options.name or "").suffix.lower()
    is_table = bool(format or options.header_row is not None or suffix in (".csv", ".tsv"))
    if format != "text":
        separator = separator or find_separator(sample, options.quotes is not False, is_table)
    if format == "text" or separator is None:
        return _read_lines(file, folder, assumed=format is None)
    sheet = DelimitedParser(file, separator, sample, options, settings).sheet
    if separator == NO_SEPARATOR and not is_table and not options.separator:
        message = "Read as a table of one column. If it is plain text, upload with `format=text`."
        sheet.notices.append(Notice("one_column", message))
    return assemble(sheet, options, settings, folder)


def _read_lines(file: TextIO, folder: Path, assumed: bool) -> Table:
    """Reads each line as a row. Line ends get their own column, to restore the exact text."""
    spool = Spool(folder)
    line, end = pl.col("line"), pl.col(LINE_ENDS)
    blank = 0
    while lines := file.readlines(4 * MIB):
        batch = (
            pl.DataFrame({"line": lines})
            .with_columns(line.str.strip_chars_end("\r\n").alias(key(0)))
            .with_columns(line.str.strip_prefix(pl.col(key(0))).alias(LINE_ENDS))
            .select(pl.when(pl.col(key(0)) != "").then(key(0)), end)
        )
        blank += int((batch[key(0)].fill_null("").str.strip_chars() == "").sum())
        spool.add(batch)
    if blank == spool.rows:
        raise InvalidError("The file holds only white space.", code="empty_table")
    message = (
        "Read as plain text, a row a line, in the column `text`. "
        "If it is a table, upload with `format=csv` or `separator`."
    )
    column = StoredColumn(name="text", type="text", missing=blank, key=key(0))
    notices = [Notice("plain_text", message)] if assumed else []
    return Table(pl.concat(spool.parts), [column], spool.rows, "text", notices)
