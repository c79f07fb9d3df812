"""Whether a text, a column's cells or a JSON value holds the string to erase."""

import json
import re
import unicodedata
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

ERASED = "[erased]"
ERASED_MESSAGE = "The details were erased on request."
_QUOTED_CHARACTERS = 40  # a message cuts a longer cell
_CUT_QUOTE = re.compile(rf"`(?=(.{{{_QUOTED_CHARACTERS}}})…`)", re.DOTALL)
_INVISIBLE = dict.fromkeys([0xAD, 0x200B, 0x200E, 0x200F, 0x2060, 0xFEFF])
_SPACES = re.compile(r"\s+")
_NUMBER = re.compile(r"-?[0-9]+(\.[0-9]+)?")
# Ids and hashes are the server's own, and may hold a short string by chance.
_GENERATED = re.compile(r"(ds|job|lbl)_[0-9a-f]{20}|(sha256:)?[0-9a-f]{40,64}")

Flags = NDArray[np.bool_]


def fold(text: str) -> str:
    """Without the differences of case, Unicode form and white space."""
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text.translate(_INVISIBLE)).casefold()
        text = unicodedata.normalize("NFKC", text)
    return _SPACES.sub(" ", text.lower())


class Search:
    """The string, and the texts that have been found to hold it."""

    def __init__(self, string: str) -> None:
        self.string = string
        self.folded = fold(string)
        # A cell may itself be JSON, in which some characters are escaped.
        escaped = (json.dumps(one)[1:-1] for one in (string, self.folded, string.upper()))
        self._forms = list({self.folded, *map(fold, escaped)})
        self._found: set[str] = set()
        self._starts: set[str] = set()

    def add_found(self, texts: Iterable[str]) -> None:
        for text in texts:
            self._found.add(text.strip())
            self._starts |= {text[:_QUOTED_CHARACTERS], text.strip()[:_QUOTED_CHARACTERS]}

    def is_in(self, text: str | None) -> bool:
        if not text:
            return False
        folded = fold(text)
        return self.string in text or any(form in folded for form in self._forms)

    def is_quoted_in(self, message: str) -> bool:
        """Also if the message quotes the start of a found text, and is cut before the string."""
        return self.is_in(message) or not self._starts.isdisjoint(_CUT_QUOTE.findall(message))

    def is_in_json(self, value: Any) -> bool:
        return any(map(self._is_in_string, self._strings(value)))

    def searches(self, dtype: pl.DataType) -> bool:
        return dtype == pl.String or (dtype.is_numeric() and bool(_NUMBER.fullmatch(self.folded)))

    def in_cells(self, cells: pl.Series) -> Flags:
        """A fraction must equal the string, since its digits would hold a number by chance."""
        if cells.dtype.is_float():
            return (cells == float(self.folded)).fill_null(False).to_numpy()
        cells = cells.cast(pl.String)
        lowered = cells.str.to_lowercase().str.replace_all(r"\s{2,}|[^\S ]", " ")
        found = lowered.str.contains_any(self._forms).fill_null(False).to_numpy(writable=True)
        others = cells.str.contains(r"[^\t\n\r -~]").fill_null(False).arg_true()  # not plain ASCII
        found[others.to_numpy()] = list(map(self.is_in, cells.gather(others)))
        return found

    def across_lines(self, lines: list[str | None]) -> Flags:
        """The lines of a running text that hold a part of the string."""
        filled = [(at, text) for at, line in enumerate(lines) if (text := fold(line or "").strip())]
        starts = np.cumsum([1, *(len(text) + 1 for _, text in filled)])
        running = " ".join(["", *(text for _, text in filled), ""])
        found, margin = np.zeros(len(lines), bool), len(self.folded) - len(self.folded.lstrip())
        for match in re.finditer(re.escape(self.folded), running):
            first = match.start() + margin
            ends = [first, first + len(self.folded.strip()) - 1]
            low, high = np.searchsorted(starts, ends, "right") - 1
            found[[at for at, _ in filled[low : high + 1]]] = True
        return found

    def without(self, value: Any) -> Any:
        """A JSON value in which every string that holds it is replaced."""
        if isinstance(value, dict):
            return {
                ERASED if self._is_data(key) and self.is_in(key) else key: (
                    self.without_quote(item) if key == "message" else self.without(item)
                )
                for key, item in value.items()
            }
        if isinstance(value, list):
            return list(map(self.without, value))
        return ERASED if isinstance(value, str) and self._is_in_string(value) else value

    def without_quote(self, message: Any) -> Any:
        """The message, or what takes its place."""
        return (
            ERASED_MESSAGE if isinstance(message, str) and self.is_quoted_in(message) else message
        )

    def _is_in_string(self, text: str) -> bool:
        return text != ERASED and self.is_in(text) and not _GENERATED.fullmatch(text)

    def _is_data(self, key: str) -> bool:
        """Whether a key comes from users' data, and is not the name of one of our fields."""
        return key in self._found or not (key.isidentifier() and key.isascii() and key.islower())

    def _strings(self, value: Any) -> Iterator[str]:
        if isinstance(value, str):
            yield value
        elif isinstance(value, dict):
            yield from filter(self._is_data, value)
            yield from self._strings(list(value.values()))
        elif isinstance(value, list | tuple):
            for item in value:
                yield from self._strings(item)
