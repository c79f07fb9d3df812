"""Reads a data set's rows as texts with checked spans."""

from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace

from headwater.errors import InvalidError
from headwater.schemas.taggers import SpanColumns
from headwater.settings import Settings
from headwater.tables.spellings import respell
from headwater.tables.table import Table, quoted
from headwater.taggers.offsets import checked, counts_utf16, cuts_word, from_utf16
from headwater.taggers.span_cells import GivenSpan, parse_spans
from headwater_models.notices import Notice
from headwater_models.tagger.spans import OUTSIDE, TaggedText, labels_in

SPAN_COLUMNS = ("spans", "entities", "ents", "label", "labels", "annotations", "completions")
_GUESS_COLUMNS = ("predictions", "drafts")  # Label Studio's
_SAMPLED_CELLS = 20
_NAMED_ROWS = 5
_LEAST_TO_JUDGE = 10  # spans, before most of them cutting words means that the offsets are wrong


@dataclass(frozen=True)
class Rows:
    examples: list[TaggedText]
    notices: list[Notice]


def read_rows(table: Table, columns: SpanColumns, settings: Settings, param: str) -> Rows:
    """`param` is the request's field that names this data set."""
    spans_column = columns.spans_column or _find_spans_column(table, param)
    texts = table.texts(columns.text_column or _find_text_column(table), "text_column").fill_null(
        ""
    )
    cells = table.texts(spans_column, "spans_column")
    lengths = texts.str.len_chars().to_numpy()
    settings.enforce("max_characters", lengths.max(), param=param)
    settings.enforce("max_corpus_bytes", lengths.sum(dtype="int64"), param=param)

    given: dict[int, tuple[str, list[GivenSpan]]] = {}
    faults: dict[int, str] = {}
    unlabelled = set(_unlabelled_rows(table, spans_column))
    for row, (text, cell) in enumerate(zip(texts, cells, strict=True), 1):
        try:
            spans = None if row in unlabelled else parse_spans(cell)
        except ValueError:
            faults[row] = "the cell is not a list of spans with a start, an end and a label"
            continue
        if spans is None or not (spans or text.strip()):
            unlabelled.add(row)
        else:
            given[row] = text, list(_renamed(spans, columns.label_map))

    inferred = columns.offsets == "auto" and counts_utf16(given.values())
    utf16 = inferred or columns.offsets == "utf16"
    examples = []
    for row, (text, spans) in given.items():
        try:
            own = checked(text, from_utf16(text, spans) if utf16 else spans)
        except ValueError as fault:
            faults[row] = str(fault)
        else:
            examples.append(TaggedText(text, own, row))

    notices = _fault_notices(faults, columns, param) + _cut_word_notices(examples, param)
    if not any(example.spans for example in examples):
        raise InvalidError(
            f"No usable row of `{param}` has a span in column {quoted([spans_column])}. Name "
            "another `spans_column`, or annotate some texts.",
            code="no_spans",
            param="spans_column",
        )
    if inferred:
        message = (
            f"The offsets of `{param}` fit their words as UTF-16 units, in which an emoji counts "
            "two, and were read so. Set `offsets` to `code_points` if that is wrong."
        )
        notices.append(Notice("utf16_offsets", message))
    if unlabelled:
        message = (
            f"Left out {len(unlabelled):,} rows of `{param}` that are empty, or that were not "
            f"annotated or accepted, starting at row {min(unlabelled):,}."
        )
        notices.append(Notice("unlabelled_rows", message))
    return Rows(examples, notices)


def with_model_labels(rows: Rows, known: Collection[str], param: str) -> Rows:
    """The rows with their labels spelled as the model's, as `PER` for `per`."""
    labels = labels_in(rows.examples)
    spelling = {label: label for label in labels} | respell(labels, known)
    unknown = [label for label in labels if spelling[label] not in known]
    message = f"The model lacks the labels {quoted(unknown)} of `{param}`, and has {quoted(known)}."
    if len(unknown) == len(labels):
        raise InvalidError(
            f"{message} Say which is which in `label_map`.", code="unknown_label", param="label_map"
        )
    examples = [
        replace(one, spans=tuple(span._replace(label=spelling[span.label]) for span in one.spans))
        for one in rows.examples
    ]
    notice = Notice("unknown_labels", f"{message} Their spans count as missed. See `label_map`.")
    return Rows(examples, rows.notices + [notice] * bool(unknown))


def _find_text_column(table: Table) -> str:
    """Label Studio puts a task's fields under `data`, and doccano 1.4 its text."""
    fields = [name for name in table.names if name.startswith("data.")]
    usual = ["text", "data.text", "data", *(fields if len(fields) == 1 else [])]
    folded = {name.casefold(): name for name in table.names} | {name: name for name in table.names}
    return next((folded[name] for name in usual if name in folded), "text")


def _find_spans_column(table: Table, param: str) -> str:
    if "spans" in table.names:
        return "spans"
    texts = [one.name for one in table.columns if one.type == "text"]
    usual = [name for name in texts if name.casefold() in SPAN_COLUMNS]
    for names in (usual, (name for name in texts if name not in (*usual, *_GUESS_COLUMNS))):
        found = [name for name in names if _holds_spans(table, name)]
        if len(found) == 1:
            return found[0]
        if found:
            raise InvalidError(
                f"The columns {quoted(found)} of `{param}` all hold spans. Name one in "
                "`spans_column`.",
                code="missing_field",
                param="spans_column",
            )
    raise InvalidError(
        f"None of the columns of `{param}` ({quoted(table.names, 20)}) holds spans, such as "
        '`[{"start": 0, "end": 3, "label": "PER"}]`. If the file has a token and its tag on each '
        "line, upload it with `format=conll`.",
        code="no_spans",
        param="spans_column",
    )


def _holds_spans(table: Table, name: str) -> bool:
    cells = table.unchecked().texts(name).drop_nulls()
    for cell in cells.filter(cells.str.contains(r'(?s)^\s*[\[{].*("end|\'end|\d"?,)'))[
        :_SAMPLED_CELLS
    ]:
        with suppress(ValueError):
            if parse_spans(cell):
                return True
    return False


def _unlabelled_rows(table: Table, spans_column: str) -> Iterator[int]:
    """The rows that Prodigy did not accept, and the tasks that Label Studio has no answer for."""
    names, cells = table.names, table.unchecked().labels
    if "answer" in names and {*cells("answer").drop_nulls()} <= {"accept", "reject", "ignore"}:
        yield from cells("answer").is_in(["reject", "ignore"]).arg_true() + 1
    if "annotation_id" in names:
        yield from (cells("annotation_id").is_null() & cells(spans_column).is_null()).arg_true() + 1
    elif spans_column in ("annotations", "completions") and any(n[:5] == "data." for n in names):
        yield from cells(spans_column).is_null().arg_true() + 1


def _renamed(spans: list[GivenSpan], label_map: dict[str, str]) -> Iterator[GivenSpan]:
    for span in spans:
        if (label := label_map.get(span.label, span.label)) != OUTSIDE:
            yield replace(span, label=label)


def _fault_notices(faults: dict[int, str], columns: SpanColumns, param: str) -> list[Notice]:
    if not faults:
        return []
    named = "; ".join(f"in row {row:,}, {faults[row]}" for row in sorted(faults)[:_NAMED_ROWS])
    found = f"{len(faults):,} row{'s' * (len(faults) > 1)} of `{param}`"
    if columns.skip_bad_rows:
        return [Notice("bad_rows_skipped", f"Left out {found} with bad spans: {named}.")]
    raise InvalidError(
        f"The spans of {found} cannot be used: {named}. Correct them, or set `skip_bad_rows` to "
        "leave those rows out.",
        code="bad_spans",
        param=param,
    )


def _cut_word_notices(examples: list[TaggedText], param: str) -> list[Notice]:
    rows = [one.row for one in examples for span in one.spans if cuts_word(one.text, span)]
    if not rows:
        return []
    total = sum(len(one.spans) for one in examples)
    named = ", ".join(map(str, sorted(set(rows))[:_NAMED_ROWS]))
    found = f"{len(rows):,} of the {total:,} spans of `{param}` start or end inside a word"
    if total >= _LEAST_TO_JUDGE and 2 * len(rows) > total:
        raise InvalidError(
            f"{found}, as in rows {named}, so their offsets seem wrong. They must count characters "
            "from 0, with `end` just after the span.",
            code="bad_spans",
            param=param,
        )
    message = (
        f"{found}, as in rows {named}. A tagger labels whole words: it learns these spans as the "
        "words that they touch, and cannot get them exactly right."
    )
    return [Notice("spans_cut_words", message)]
