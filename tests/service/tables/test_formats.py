import datetime
import io
import json
import zipfile
from decimal import Decimal

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from headwater.errors import InvalidError, TooLargeError
from headwater.settings import Settings
from headwater.tables import records
from headwater.tables.sources import inline_table
from tests.support.tables import notices, values, workbook

ROWS = [{"x": 0.1, "label": "007", "ok": True}, {"x": 1.234, "label": "None", "ok": False}]
COLUMNS = {"x": [0.1, 1.234], "label": ["007", "None"], "ok": [True, False]}


def parquet(frame):
    file = io.BytesIO()
    frame.write_parquet(file)
    return file.getvalue()


@pytest.mark.parametrize(
    "file",
    [
        json.dumps(ROWS),
        json.dumps(ROWS, indent=2),
        json.dumps({"data": ROWS, "page": 1}),
        json.dumps(COLUMNS),
        f"```json\n{json.dumps(ROWS)}\n```\n",
        "// exported today\n" + "\n".join(map(json.dumps, ROWS)),
        "\n".join(map(json.dumps, ROWS)),
        "\ufeff" + "\r\n\r\n".join(map(json.dumps, ROWS)),
        parquet(pl.DataFrame(ROWS)),
        workbook(data=[list(COLUMNS), *(list(row.values()) for row in ROWS)]),
    ],
    ids=[
        *("array", "indented", "wrapped", "by column", "fenced", "commented", "lines"),
        *("Windows lines", "parquet", "xlsx"),
    ],
)
def test_every_format_gives_the_same_table(read, in_process, file):
    assert values(read(file)) == COLUMNS


def test_json_is_read_across_windows_and_batches(read, monkeypatch):
    monkeypatch.setattr(records, "WINDOW", 7)
    monkeypatch.setattr(records, "BATCH_ROWS", 2)
    rows = [*ROWS, *ROWS, {"late": {"a": 12345.678}, "tags": ["p", "q"]}]
    for file in (json.dumps(rows, indent=1), "\n".join(map(json.dumps, rows))):
        found = values(read(file))
        assert found["x"] == [0.1, 1.234, 0.1, 1.234, None]
        assert (found["late.a"], found["tags"][-1]) == ([None] * 4 + [12345.678], "p|q")


@pytest.mark.parametrize(
    ("file", "words"),
    [
        ('{"a": 1}\n{"a": 2\n{"a": 3}\n', "Line 3 is not valid JSON"),
        ('[{"a": 1}, {"a": 2}', "not valid JSON"),
        ('[{"a": 1}] [{"a": 2}]', "more follows"),
        ('[{"a": 1}, [3, 4]]', "Row 2 is not an object"),
        ('{"a": "\\ud83d"}', "surrogate"),
        ('{"\\ud83d": 1}', "surrogate"),
        ('{"a":' * 40 + "1" + "}" * 40, "max_json_depth"),
        ('{"a":' + "[" * 100_000, "max_json_depth"),
    ],
    ids=range(8),
)
def test_bad_json_is_refused_with_its_cause(read, file, words):
    with pytest.raises(InvalidError, match=words):
        read(file)


def test_one_inline_row_of_lists_is_one_row():
    assert values(inline_table([{"tags": ["a", "b"]}], Settings())) == {"tags": ["a|b"]}


def test_parquet_types_map_to_column_types(read, in_process):
    frame = pl.DataFrame(
        {
            "f": pl.Series([0.5, float("nan")], dtype=pl.Float32),
            "u": pl.Series([1, 2], dtype=pl.UInt8),
            "d": [Decimal("1.25"), None],
            "day": [datetime.date(2024, 1, 31), None],
            "c": pl.Series(["a", "b"], dtype=pl.Categorical),
            "tags": [["a", "b"], []],
            "s": [{"*": 1}, {"*": 2}],
            "blob": [b"\xff", b""],
        }
    )
    table = read(parquet(frame))
    assert values(table) == {
        "f": [0.5, None],
        "u": [1, 2],
        "d": [1.25, None],
        "day": ["2024-01-31", None],
        "c": ["a", "b"],
        "tags": ["a|b", None],
        "s.*": [1, 2],
    }
    assert "`blob`" in notices(table)["column_left_out"]


def test_a_workbook_keeps_every_digit_and_finds_its_table(read, in_process):
    rows = [["Results"], [], ["x", "y", "day"]]
    rows += [[x, x, datetime.date(2024, 1, 31)] for x in (1.234567890123e-12, 1.234, 2)]
    file = workbook(cover=[["Read me"]], data=[*rows, [5, "n/a", None]])
    table = read(file)
    assert values(table) == {
        "x": [1.234567890123e-12, 1.234, 2, 5],
        "y": [1.234567890123e-12, 1.234, 2, None],
        "day": ["2024-01-31"] * 3 + [None],
    }
    assert "`cover`" in notices(table)["sheet_chosen"]
    assert read(file, sheet="data", header_row=3).rows == 4
    with pytest.raises(InvalidError, match="The sheets are `cover`, `data`"):
        read(file, sheet="other")


def test_thousands_points_in_a_workbooks_text_are_read(read, in_process):
    table = read(workbook(data=[["units", "price"], ["1.200", "2,5"], ["845", "1.000,5"]]))
    assert values(table)["units"] == [1200, 845]


@pytest.mark.parametrize("kind", ["rows", "text", "xlsx"])
def test_a_small_file_that_unpacks_past_the_limit_is_refused(read, in_process, kind):
    file = {
        "rows": lambda: parquet(pl.DataFrame({"a": pl.zeros(200_000, eager=True)})),
        "text": lambda: parquet(pl.DataFrame({"a": ["x" * 10_000] * 200})),
        "xlsx": lambda: workbook(data=[["a"]] + [[f"{i}" + "x" * 10_000] for i in range(200)]),
    }[kind]()
    assert len(file) < 100_000
    with pytest.raises(TooLargeError, match="max_unpacked_bytes"):
        read(file, Settings(max_unpacked_bytes=1_000_000))


def test_damaged_files_and_other_archives_are_refused(read, in_process):
    other = io.BytesIO()
    with zipfile.ZipFile(other, "w") as archive:
        archive.writestr("table.csv", "a,b\n1,2\n")
    for file in (parquet(pl.DataFrame(ROWS))[:-9], workbook(a=[[1]])[:-30], other.getvalue()):
        with pytest.raises(InvalidError, match=r"damaged|zip archive"):
            read(file)


def test_a_sheet_with_cells_in_opposite_corners_does_not_end_this_process(read):
    with pytest.raises((InvalidError, TooLargeError)):
        read(workbook(data=[["a"], *[[]] * 1_048_574, [None] * 16_383 + ["z"]]))


@given(st.text(st.sampled_from('ab ,"\n\r\t\x0b\u2028é\0') | st.characters(codec="utf-8")))
def test_plain_text_comes_back_exactly(read, text):
    text = "Once upon a time " + text
    if text.count("\0") < 2:
        assert read(text, format="text").corpus() == text


@pytest.mark.parametrize(
    "text",
    [
        'the 0.1 -0.2\n, 0.3 0.4\n" 0.5 0.6\n; 0.7 0.8\n',
        "2 3\nthe 0.1 -0.2 0.3\nof 0.3 0.4 0.5\n",
        "Well, it rained.\nSo, we stayed in.\nThen, it stopped.\n",
        "KING:\nWho goes there?\n\nGUARD:\nA friend, my lord.\n",
        "One line and no more",
        "[Enter the king]\nWho goes there?\n",
    ],
)
def test_prose_and_word_vectors_are_plain_text(read, text):
    table = read(text)
    assert (table.format, table.corpus()) == ("text", text)


def test_public_files_are_read_correctly(read, shared):
    def load(name, **options):
        return read((shared / name).read_bytes(), **options)

    for name in ("data/text/shakespeare.txt", "data/text/wikitext2-valid.txt"):
        assert load(name).corpus() == (shared / name).read_bytes().decode()
    spam = load("data/text/spam-latin1.csv", encoding="latin-1")
    assert (spam.rows, set(spam.labels("v1"))) == (5572, {"ham", "spam"})
    assert "None" in load("data/text/emobank/dev.csv").texts("text")
    assert load("data/text/lambada.jsonl").rows == 5153
    assert load("data/tables/auto.csv").numbers("horsepower").null_count() == 5
    assert load("data/tables/penguins.csv", missing=["NA"]).column("sex").missing == 11
    assert set(load("data/tables/credit.csv").labels("Gender")) == {"Male", "Female"}
    assert values(load("cases/tables/decimal_comma.csv"))["Miete"][:2] == [845.5, 1020]
    for path in (shared / "data/tables/nist").glob("*.csv"):
        exact = [tuple(map(float, line.split(","))) for line in path.read_text().split()[1:]]
        table = read(path.read_bytes())
        assert table.frame(table.names).rows() == exact
