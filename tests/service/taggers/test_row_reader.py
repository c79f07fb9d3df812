"""Rows of text and spans are read as each annotation tool saves them."""

import io
import json

import pandas as pd
import polars as pl
import pytest

from headwater.client.frames import to_parquet
from headwater.errors import InvalidError
from headwater.schemas.taggers import SpanColumns
from headwater.settings import Settings
from headwater.taggers.row_reader import read_rows
from tests.service.tables.conftest import in_process, read  # noqa: F401

TEXTS = [" 😀😀 Ann | Lee met Bob", "nobody", "Rome, 😀"]
SPANS = [[(4, 13, "PER"), (18, 21, "PER")], [], [(0, 4, "a|b")]]
UTF16 = [[(6, 15, "PER"), (20, 23, "PER")], [], SPANS[2]]


def named(spans, *keys):
    return [dict(zip(keys or ("start", "end", "label"), span, strict=True)) for span in spans]


def regions(spans):
    return [{"start": start, "end": end, "labels": [label]} for start, end, label in spans]


def task(text, spans):
    result = [{"from_name": "ner", "type": "labels", "value": one} for one in regions(spans)]
    result += [{"from_name": "mood", "value": {"choices": ["a"]}}, {"from_id": "a", "labels": []}]
    annotations = [{"result": result}, {"result": [], "was_cancelled": True}]
    guess = [{"result": [{"from_name": "ner", "value": regions([(0, 1, "X")])[0]}]}]
    return {"annotations": annotations, "predictions": guess, "data": {"body": text}}


FORMS = {
    "ours": lambda text, spans: {"text": text, "spans": named(spans), "label": "question"},
    "doccano": lambda text, spans: {"text": text, "label": spans, "Comments": []},
    "doccano 1.4": lambda text, spans: {"data": text, "label": spans},
    "doccano with relations": lambda text, spans: {
        "text": text,
        "entities": named(spans, "start_offset", "end_offset", "label"),
        "relations": [{"from_id": 0, "to_id": 1, "type": "r"}],
    },
    "Label Studio": task,
    "Label Studio JSON-MIN": lambda text, spans: (
        {"text": text, "annotation_id": 3} | ({"ner": regions(spans)} if spans else {})
    ),
    "Prodigy": lambda text, spans: {
        "text": text,
        "tokens": [{"text": text, "start": 0, "end": len(text), "id": 0}],
        "spans": named(spans),
        "answer": "accept",
    },
    "spaCy's to_json": lambda text, spans: {"text": text, "ents": named(spans)},
    "spaCy's tuples": lambda text, spans: [text, {"entities": spans}],
}


@pytest.fixture
def rows(read):  # noqa: F811
    def rows(content, **options):
        if isinstance(content, list):
            content = "\n".join(map(json.dumps, content))
        return read_rows(read(content), SpanColumns(**options), Settings(), "dataset")

    return rows


def assert_expected(found):
    assert [(one.text, list(one.spans)) for one in found.examples] == [
        *zip(TEXTS, SPANS, strict=True)
    ]


@pytest.mark.parametrize("spans", [SPANS, UTF16], ids=["code points", "utf16"])
@pytest.mark.parametrize("form", FORMS)
def test_each_tools_rows_need_no_option(rows, form, spans):
    found = rows(json.dumps(list(map(FORMS[form], TEXTS, spans))))
    assert_expected(found)
    assert [notice.code for notice in found.notices] == ["utf16_offsets"] * (spans is UTF16)
    if "tuples" not in form:
        assert_expected(rows(list(map(FORMS[form], TEXTS, spans))))


@pytest.mark.parametrize("cell", [json.dumps, repr])
@pytest.mark.parametrize("shape", [list, named, regions, lambda spans: {"entities": spans}])
def test_a_csv_holds_spans_as_json_or_as_pandas_writes_them(rows, cell, shape):
    frame = pd.DataFrame({"Text": TEXTS, "Spans": [cell(shape(spans)) for spans in SPANS]})
    assert_expected(rows(frame.to_csv(index=False)))


def test_a_file_of_one_row_is_not_taken_for_a_table_of_its_spans(rows):
    [example] = rows([FORMS["ours"](TEXTS[0], SPANS[0])]).examples
    assert list(example.spans) == SPANS[0]


@pytest.mark.usefixtures("in_process")
def test_a_frame_holds_spans_as_lists(rows):
    file = io.BytesIO()
    pl.DataFrame({"text": TEXTS, "spans": [named(one) or None for one in SPANS]}).write_parquet(
        file
    )
    assert_expected(rows(file.getvalue()))
    for shape in (named, list, lambda spans: list(map(list, spans))):
        assert_expected(rows(to_parquet(pd.DataFrame({"text": TEXTS, "spans": map(shape, SPANS)}))))


def test_rows_that_were_not_annotated_or_accepted_are_left_out(rows):
    good = {form: list(map(FORMS[form], TEXTS, SPANS)) for form in FORMS}
    for form, other in [
        ("Prodigy", good["Prodigy"][0] | {"answer": "reject"}),
        ("Label Studio", task("new", []) | {"annotations": []}),
        (
            "Label Studio",
            task("new", []) | {"annotations": [{"result": [], "was_cancelled": True}]},
        ),
        ("Label Studio JSON-MIN", {"text": "new", "annotation_id": ""}),
    ]:
        found = rows([*good[form], other])
        assert_expected(found)
        assert "starting at row 4" in found.notices[0].message


@pytest.mark.parametrize(
    ("spans", "fault"),
    [
        ([[0, 7, "A"], [4, 11, "B"]], "the spans 0–7 and 4–11 overlap"),
        ([[0, 3, "A"], [0, 3, "B"]], "the spans 0–3 and 0–3 overlap"),
        ([[8, 12, "A"]], "the span 8–12 is outside the text, which has 11 characters"),
        ([[-1, 3, "A"]], "the span -1–3 is outside"),
        ([[3, 4, "A"]], "the span 3–4 covers no text"),
        ([[3, 0, "A"]], "the span 3–0 covers no text"),
        ([{"start": 0, "end": 3, "label": "A", "text": "two"}], "the span 0–3 covers other"),
        ([[0.5, 3, "A"]], "the cell is not a list of spans"),
        ([{"start": 0, "end": 3}], "the cell is not a list of spans"),
        ("one", "the cell is not a list of spans"),
    ],
)
def test_a_bad_span_is_named_by_its_row(rows, spans, fault):
    good = {"text": "one two six", "spans": [[0, 4, "A"], [0, 3, "A"], [3, 7, "B"], [8, 11, "O"]]}
    content = [good, good | {"spans": spans}]
    with pytest.raises(InvalidError, match=f"in row 2, {fault}"):
        rows(content)
    [kept] = rows(content, skip_bad_rows=True).examples
    assert kept.spans == ((0, 3, "A"), (4, 7, "B"))


def test_offsets_that_mostly_cut_words_are_refused(rows):
    inclusive, right = ({"text": "Ann ran", "spans": [[0, end, "PER"]]} for end in (2, 3))
    with pytest.raises(InvalidError, match="offsets seem wrong"):
        rows([inclusive] * 10)
    assert "as in rows 10" in rows([right] * 9 + [inclusive]).notices[0].message


def test_a_table_without_spans_or_with_two_columns_of_them_is_refused(rows):
    with pytest.raises(InvalidError, match="format=conll"):
        rows("text,label\ngood,yes\nbad,no\n")
    both = [{"text": "Ann", "first": [[0, 3, "A"]], "second": [[0, 3, "B"]]}] * 2
    with pytest.raises(InvalidError, match="spans_column"):
        rows(both)
    found = rows(both, spans_column="second", label_map={"B": "PER"})
    assert found.examples[0].spans == ((0, 3, "PER"),)
