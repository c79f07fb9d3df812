import pytest

from headwater.classifiers.row_reader import RowReader
from headwater.errors import InvalidError
from headwater.schemas.classifiers import LabeledColumns
from headwater.schemas.datasets import ReadOptions
from headwater.settings import Settings
from headwater.tables.reader import read_table
from headwater.tables.sources import inline_table


def truths(table, task=None, known=(), **columns):
    reader = RowReader(table, LabeledColumns(**columns), Settings())
    task = task or reader.infer_task()
    return task, reader.read(task, known)[0].truths


@pytest.fixture
def tsv(tmp_path):
    def tsv(*labels, **options):
        lines = ["text\tlabel", *(f"text {at}\t{label}" for at, label in enumerate(labels))]
        (tmp_path / "file").write_text("\n".join(lines))
        options = ReadOptions(format="tsv", header_row=1, **options)
        return read_table(tmp_path / "file", options, Settings(), tmp_path)

    return tsv


def records(*labels):
    return inline_table([{"text": f"t{n}", "label": x} for n, x in enumerate(labels)], Settings())


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["['money', 'post']", "['money']", "[]"], [("money", "post"), ("money",), ()]),
        (['["a, b", "c"]', '["c"]'], [("a, b", "c"), ("c",)]),
        (["['a' 'b']", "('a',)", 'c("b", "c")'], [("a", "b"), ("a",), ("b", "c")]),
        (['{"choices": ["a", "b"]}', "a"], [("a", "b"), ("a",)]),
        (["[3]", "[3, 4]"], [("3",), ("3", "4")]),
        (["[1, 0]", "[0, 1]", "[1, 1]", "[0, 0]"], [("0",), ("1",), ("0", "1"), ()]),
        (["[1. 0. 1.]", "[0. 1. 0.]"], [("0", "2"), ("1",)]),
    ],
)
def test_lists_in_text_are_labels(tsv, cells, expected):
    assert truths(tsv(*cells)) == ("multi_label", expected)


def test_json_lists_are_labels():
    assert truths(records([3], [4], [3], [3, 4]))[1] == [("3",), ("4",), ("3",), ("3", "4")]
    assert truths(records([0], [0, 1], [1]))[1] == [("0",), ("0", "1"), ("1",)]
    assert truths(records([1, 0], [0, 1], [1, 1]))[1] == [("0",), ("1",), ("0", "1")]
    assert truths(records([True, False], [False, True]))[1] == [("0",), ("1",)]
    with pytest.raises(InvalidError, match="vector of scores"):
        truths(records([0.2, 0.8], [0.9, 0.1]))


@pytest.mark.parametrize(
    ("cells", "separator"),
    [
        (["billing", "billing#delivery"], "#"),
        (["a", "b", "a, b"], ","),
        (["a;b", "b;c"], ";"),
        (["6", "15", "6,15"], ","),
        (["a", "b", "a/b"], "/"),
    ],
)
def test_joined_labels_are_refused_until_the_separator_is_given(tsv, cells, separator):
    for task in (None, "multi_label"):
        with pytest.raises(InvalidError, match=f'`label_separator` to "{separator}"'):
            truths(tsv(*cells), task)
    expected = [tuple(sorted(part.strip() for part in cell.split(separator))) for cell in cells]
    assert truths(tsv(*cells), label_separator=separator) == ("multi_label", expected)
    assert truths(tsv(*cells), "single_label")[1] == [(cell,) for cell in cells]


@pytest.mark.parametrize(
    "cells",
    [
        ["Sci/Tech", "World", "C#", "C", "Food, drink"],
        ["positive", "very positive", "negative", "very negative"],
        ["food#price", "food#quality", "service#general"],
        ["1.1", "1.10", "1.2"],
        ["1.0", "2.0"],
        ["[spam]", "(none)", "{x}"],
        ["1", "1,5", "2", "5"],
    ],
)
def test_ordinary_labels_stay_as_typed(tsv, cells):
    assert truths(tsv(*cells)) == ("single_label", [(cell,) for cell in cells])


def test_equal_numbers_and_booleans_are_one_class(tsv):
    assert truths(tsv("1", "1.0", "0", "0.0"))[1] == [("1",), ("1",), ("0",), ("0",)]
    assert len(set(truths(tsv("TRUE", "true", "False"))[1])) == 2


@pytest.mark.parametrize(
    "cells", [["Positive", "positive", "positive"], ["a|B", "b", "b"], ["2.50", "2.5", "2.5"]]
)
def test_labels_that_may_be_one_are_refused_until_the_upload_says(tsv, cells):
    with pytest.raises(InvalidError, match="merge_spellings"):
        truths(tsv(*cells))
    assert cells[1] in truths(tsv(*cells, merge_spellings=["label"]))[1][0]
    assert cells[1] not in truths(tsv(*cells, as_text=["label"]))[1][0]


def test_another_files_labels_take_the_known_spelling(tsv):
    assert truths(tsv("1.0", "Neg", "NEG", "new"), "single_label", known=["1", "neg"])[1] == [
        ("1",),
        ("neg",),
        ("neg",),
        ("new",),
    ]
