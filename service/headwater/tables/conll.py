"""Reads a CoNLL file, which has a token and its tag on each line, as rows of text and spans."""

import io
import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any, TextIO

from headwater.errors import InvalidError
from headwater.schemas.datasets import ReadOptions
from headwater.settings import Settings
from headwater.tables.layout import is_truncated
from headwater.tables.numerals import is_numeral
from headwater_models.notices import Notice
from headwater_models.tagger.spans import OUTSIDE

UNTYPED = "ENTITY"  # the label of the tags `B` and `I`
AGREEMENT = 0.9  # the share of lines that must have a tag, for a file to be taken as CoNLL

_PREFIXED = re.compile(r"([BIESLUM])[-_](\w.*)")
_BARE = re.compile(r"[^\W\d_][\w.$/:-]*")
_SENTENCE_BREAK = re.compile(r'(\s|"")*$|"?-DOCSTART-')
_OUTSIDE_CELL = re.compile(r'(?<!\S)"?O"?(?!\S)')
_SAME_PREFIX = {"L": "E", "U": "S", "M": "I"}  # BILOU and BMES, as BIOES
_HEADERS = {"tag", "tags", "label", "labels", "ner", "ner_tag", "ner_tags", "entity", "bio", "iob"}

Cells = list[str]


@dataclass(frozen=True)
class Layout:
    width: int
    token: int
    tag: int
    prefixed: bool
    """Whether every tag but `O` has a prefix. In the IO scheme a tag may be the label alone."""
    tags: frozenset[str]
    """Those in the file's first lines."""
    tag_columns: int
    has_header: bool

    def fits(self, cells: Cells) -> bool:
        if len(cells) != self.width:
            return False
        tag = cells[self.tag]
        if cells[0].startswith("#") and not self.prefixed:  # or `# note` would be a token
            return tag in self.tags or tag == OUTSIDE
        return _is_tag(tag, self.prefixed)

    def notices(self) -> list[Notice]:
        message = (
            f"Several columns hold tags, and column {self.tag + 1} was read. Upload with "
            "`tag_column` to read another."
        )
        return [Notice("tag_column_chosen", message)] if self.tag_columns > 1 else []


def find_layout(sample: str, options: ReadOptions) -> Layout | None:
    """None if the file is not CoNLL. Unless the options say that it is, it has no header."""
    stated = options.format == "conll" or (not options.format and options.tag_column is not None)
    if not stated and (options.format or options.separator or options.header_row is not None):
        return None
    if not stated and not _OUTSIDE_CELL.search(sample):
        return None
    lines = io.StringIO(sample, newline="").readlines()
    split = map(_cells, lines[:-1] if is_truncated(sample) else lines)
    blocks = ([row for row in block if row[0][:1] != "#"] for _, block in _blocks(split))
    sentences = [block for block in blocks if block]
    rows = [row for sentence in sentences for row in sentence]
    has_header = bool(stated and rows and _HEADERS.intersection(map(str.lower, rows[0][1:])))
    layout = _layout(rows[has_header:], options.tag_column, has_header)
    if layout and (stated or _is_conll(layout, rows, len(sentences))):
        return layout
    if stated:
        raise InvalidError(
            "No column of this file holds tags such as `O`, `B-PER` and `I-PER` beside a column "
            "of tokens. Check `tag_column`, or upload it in another `format`.",
            code="invalid_conll",
            param="tag_column" if options.tag_column else "format",
        )
    return None


def _cells(line: str) -> Cells:
    """Empty for a line that ends a sentence. A token may hold spaces that are not ASCII."""
    if _SENTENCE_BREAK.match(line):
        return []
    line = line.rstrip(" \t\r\n")
    if "\t" in line:
        return _unquoted([cell.strip(" ") for cell in re.split(r"\t+", line)])
    cells = re.split(" +", line)
    return cells[1:] if len(cells) > 2 and not cells[0] else cells


def _unquoted(cells: Cells) -> Cells:
    """Undoes a CSV writer's quoting of every cell, or of the token `"` alone."""
    if all(len(cell) > 1 and cell[0] == cell[-1] == '"' for cell in cells):
        return [cell[1:-1].replace('""', '"') for cell in cells]
    return ['"' if cell == '"' * 4 else cell for cell in cells]


def _blocks(lines: Iterable[Cells]) -> Iterator[tuple[int, Iterator[Cells]]]:
    """Each run of lines between empty ones, with the number of its first line."""
    number = 0

    def is_filled(cells: Cells) -> bool:
        nonlocal number
        number += 1
        return bool(cells)

    return ((number, block) for filled, block in groupby(lines, is_filled) if filled)


def _is_tag(cell: str, prefixed: bool) -> bool:
    return cell == OUTSIDE or bool((_PREFIXED if prefixed else _BARE).fullmatch(cell))


def _layout(rows: list[Cells], tag_column: int | None, has_header: bool) -> Layout | None:
    width = Counter(map(len, rows)).most_common(1)[0][0] if rows else 0
    if width < max(2, tag_column or 0):
        return None
    columns = [Counter(cells) for cells in zip(*(r for r in rows if len(r) == width), strict=True)]

    def holds_tags(at: int, prefixed: bool) -> bool:
        tags = sum(n for cell, n in columns[at].items() if _is_tag(cell, prefixed))
        return tags >= AGREEMENT * columns[at].total()

    places = [tag_column - 1] if tag_column else range(width)
    found = [at for at in places if holds_tags(at, True) and _labels(columns[at])]
    # A column of `O` with a few labels that have no prefix is in the IO scheme.
    found = [at for at in found if _has_mostly_prefixes(columns[at])]
    prefixed = bool(found)
    if not prefixed:
        bare = [
            at for at in places if holds_tags(at, False) and (tag_column or OUTSIDE in columns[at])
        ]
        found = sorted(bare, key=lambda at: columns[at][OUTSIDE])[-1:]
    if not found:
        return None
    # The last, as in CoNLL-2003, unless it holds only the spans that are nested in another's.
    alike = [
        at for at in found if at == found[-1] or _labels(columns[at]) & _labels(columns[found[-1]])
    ]
    tag = min(alike, key=lambda at: columns[at][OUTSIDE])
    others = [at for at in range(width) if at != tag]
    is_numbered = len(others) > 1 and all(cell.isdigit() for cell in columns[others[0]])
    tags = frozenset(columns[tag])
    return Layout(width, others[is_numbered], tag, prefixed, tags, len(found), has_header)


def _labels(tags: Iterable[str]) -> set[str]:
    return {match[2] for match in map(_PREFIXED.fullmatch, tags) if match}


def _has_mostly_prefixes(tags: Counter[str]) -> bool:
    prefixed = sum(n for tag, n in tags.items() if _PREFIXED.fullmatch(tag))
    return 2 * prefixed > tags.total() - tags[OUTSIDE]


def _is_conll(layout: Layout, rows: list[Cells], sentences: int) -> bool:
    """Whether the lines are tagged tokens, and not a table that has a column of similar codes."""
    tagged = [row for row in rows if layout.fits(row)]
    if not layout.fits(rows[0]) or len(tagged) < AGREEMENT * len(rows):
        return False
    tags, tokens = Counter(row[layout.tag] for row in tagged), [row[layout.token] for row in tagged]
    words = sum(" " not in token and not is_numeral(token) for token in tokens)
    if not tags[OUTSIDE] or 2 * words <= len(tokens):
        return False
    if layout.prefixed:
        names = any(label[0].isalpha() for label in _labels(tags))  # not codes such as `B-12`
        return names and (sentences > 1 or any(tag[0] == "I" for tag in tags))
    first = rows[0][layout.tag]  # in a table, the name of a column
    recurs = first == OUTSIDE or tags[first] > 1
    return recurs and sentences > 1 and 2 * tags[OUTSIDE] >= tags.total()


def read_sentences(file: TextIO, layout: Layout, settings: Settings) -> Iterator[tuple[str, str]]:
    """Each sentence's tokens joined by spaces, and its spans as JSON text."""
    lines = iter(lambda: file.readline(settings.max_body_bytes), "")
    skip_header = layout.has_header
    for first_line, block in _blocks(map(_cells, lines)):
        tokens: list[str] = []
        tags: list[str] = []
        size = 0
        for number, cells in enumerate(block, first_line):
            if cells[0].startswith("#") and not tokens and not layout.fits(cells):
                continue
            if skip_header:
                skip_header = False
            elif not layout.fits(cells):
                raise _bad_line(number, cells, layout)
            elif token := cells[layout.token].strip():
                tokens.append(token)
                tags.append(cells[layout.tag])
                settings.enforce("max_body_bytes", size := size + len(token) + 1)
        if tokens:
            yield " ".join(tokens), json.dumps(_spans(tokens, tags), ensure_ascii=False)


def _spans(tokens: Sequence[str], tags: Sequence[str]) -> list[dict[str, Any]]:
    """By the rules of conlleval and seqeval, under which any scheme needs no option."""
    spans: list[dict[str, Any]] = []
    start, open_label = 0, None
    for token, tag in zip(tokens, tags, strict=True):
        prefix, label = _parts(tag)
        end = start + len(token)
        if prefix in "IE" and label == open_label:
            spans[-1]["end"] = end
        elif prefix != OUTSIDE:
            spans.append({"start": start, "end": end, "label": label})
        start, open_label = end + 1, label if prefix in "BI" else None
    return spans


def _parts(tag: str) -> tuple[str, str]:
    """The tag's prefix in BIOES, and its label."""
    if match := _PREFIXED.fullmatch(tag):
        return _SAME_PREFIX.get(match[1], match[1]), match[2]
    return (tag, UNTYPED) if tag in (OUTSIDE, "B", "I", "E", "S") else ("I", tag)


def _bad_line(number: int, cells: Cells, layout: Layout) -> InvalidError:
    fault = f"has no tag such as `O` or `B-PER` in column {layout.tag + 1}"
    if len(cells) != layout.width:
        fault = f"has {len(cells):,} column{'s' * (len(cells) > 1)}, and others have {layout.width}"
    return InvalidError(
        f"Line {number:,} of this CoNLL file {fault}. Correct it, or upload with `format=tsv` or "
        "`format=text` if the file is not CoNLL.",
        code="invalid_conll",
        param="format",
    )
