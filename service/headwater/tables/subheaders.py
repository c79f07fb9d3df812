"""Recognizes rows that describe the columns: a survey's question texts, or units."""

import re
from collections.abc import Sequence

from headwater.errors import InvalidError
from headwater.tables.numerals import is_numeral
from headwater.tables.rows import Row, Sample, filled, is_word
from headwater.tables.table import quoted

MAX_SUBHEADERS = 3
QUALTRICS_ID = '{"ImportId":'
_SYMBOL = (
    r"[kcmµun]?(?:m|g|[lL]|s|mol|Pa|Hz|Wh?|V|J|N)[²³23]?|h|hrs?|min|sec|lbs?|oz|ft|in|mi|mph|mpg|hp"
    r"|kcal|ppm|dB|bpm|mmHg|°[CF]?|%|[$€£¥]|USD|EUR|GBP|(?:year|month|week|day|hour|minute|second)s"
)
_UNIT = re.compile(rf"[(\[].*[)\]]|(?:{_SYMBOL})(?:/\w+)*")


def count_subheaders(rows: Sequence[Row]) -> int:
    """How many of the rows just below the column names are not data. None of `rows` is blank."""
    for at, row in enumerate(rows[:MAX_SUBHEADERS]):
        if row[0].startswith(QUALTRICS_ID):
            return at + 1
    found = 0
    while found < MAX_SUBHEADERS and _describes_columns(rows[found:], found):
        found += 1
    return found


def _describes_columns(rows: Sequence[Row], position: int) -> bool:
    if len(rows) < 3:
        return False
    cells, body = [cell.strip() for cell in rows[0]], Sample(rows[1:])
    if any(is_numeral(cell) for at, cell in enumerate(cells) if at in body.numbers):
        return False
    if filled(cells) > 1 and not "".join(cells).strip("-–—="):  # no units, or a ruled line
        return True
    words = {at: cell for at, cell in enumerate(cells) if is_word(cell)}
    # A following row of descriptions may repeat a word, so the first rows are not searched.
    later = Sample(rows[min(MAX_SUBHEADERS, len(rows) // 2 + 1) - position :])
    if any(cell in later.values(at) for at, cell in words.items()):
        return False
    questions = [at for at, cell in words.items() if _is_question(cell, body, at)]
    if len(questions) == filled(cells) > 1:
        return True
    if any(at in body.numbers or body.is_category(at) for at in questions):
        return True
    for_numbers = [cell for at, cell in words.items() if at in body.numbers]
    if any(map(_UNIT.fullmatch, for_numbers)):
        return True
    phrases = [cell for at, cell in words.items() if _is_phrase_among_labels(cell, body, at)]
    # Values such as `<0.5` or `5 kg` are measurements, and one word in every column is a marker.
    if len({cell for cell in for_numbers if cell[0].isalpha()}) + len(phrases) > 1:
        return True
    if phrases:
        raise InvalidError(
            f"A row just below the column names holds {quoted(phrases)}, which could be data or "
            f"a description of its column. Upload with `skip_first={position + 1}` to leave the "
            f"row out, or `skip_first={position}` to keep it.",
            code="ambiguous_header",
            param="skip_first",
        )
    return False


def _is_question(cell: str, body: Sample, at: int) -> bool:
    return "? " in f"{cell} " and not any("?" in value for value in body.values(at) if value != "?")


def _is_phrase_among_labels(cell: str, body: Sample, at: int) -> bool:
    """Whether the cell has several more words than any value of a category column."""
    if (length := len(cell.split())) < 3 or not body.is_category(at):
        return False
    lengths = [len(label.split()) for label in body.values(at) if is_word(label)]
    return len(lengths) > 1 and length >= 2 + max(lengths)
