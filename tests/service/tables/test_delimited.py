import csv
import io
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from headwater.errors import HeadwaterError, InvalidError
from headwater.settings import Settings
from headwater.tables import assembly, delimited
from headwater.tables.summary import summarize
from tests.support.tables import notices, values

CLEAN = "rent,area,town\n845.5,48,Ulm\n1020,61,Bad Tölz\n1310.25,79,Ulm\n"
EXPECTED = {
    "rent": [845.5, 1020, 1310.25],
    "area": [48, 61, 79],
    "town": ["Ulm", "Bad Tölz", "Ulm"],
}
GERMAN = "rent;area;town\n845,50;48;Ulm\n1.020,00;61;Bad Tölz\n1.310,25;79;Ulm\n"
SAVED_AS = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": GERMAN,
    "separator line": "sep=;\r\n" + GERMAN,
    "byte-order mark": "\ufeff" + CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "title": "Rents\n" + CLEAN,
    "title with a comma": "Rents, by town\n\n" + CLEAN,
    "padded title": "Rents,,\n,,\n" + CLEAN,
    "title above semicolons": "Mieten, 2024\n" + GERMAN,
    "notes": "Source:,survey\nYear:,2024\n\n" + CLEAN,
    "comments": "# rents, areas, towns\n" + CLEAN,
    "Markdown fence": f"```csv\n{CLEAN}```\n",
    "empty rows": "\n" + CLEAN.replace("\n", "\n\n,,\n  \n"),
    "trailing separators": CLEAN.replace("\n", ",,\n"),
    "trailing separators on data": CLEAN.replace("\n", ",\n").replace("town,", "town"),
    "trailing separator on header": CLEAN.replace("town", "town,"),
    "empty first column": "".join(f",{line}\n" for line in CLEAN.splitlines()),
    "spaces": CLEAN.replace(",", " , ").replace("\n", " \n"),
    "spaces before quotes": CLEAN.replace(",", ", ").replace("Bad Tölz", '"Bad Tölz" '),
    "aligned": 'rent area town\n845.5   48 Ulm\n1020    61 "Bad Tölz"\n1310.25 79 Ulm\n',
    "thousands": CLEAN.replace("1020", '"1,020"').replace("1310", "1 310"),
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_a_messy_file_reads_as_the_clean_one(read, form):
    assert values(read(SAVED_AS[form])) == EXPECTED


def test_a_clean_file_has_no_notices_and_each_assumption_has_one(read):
    assert not notices(read(CLEAN))
    assert list(notices(read(GERMAN))) == ["decimal_comma"]
    assert "header_row" in notices(read(SAVED_AS["title"]))["title_skipped"]


@pytest.mark.parametrize(
    "above", ["Rents\n", "Rents, 2024\n", "Rents, by town\n\n", "a:,b\nc:,d\n"]
)
def test_a_title_above_two_columns_is_not_the_header(read, above):
    assert values(read(above + "x,y\n1,2\n3,4\n5,6\n")) == {"x": [1, 3, 5], "y": [2, 4, 6]}


def test_an_empty_row_below_the_header_does_not_make_it_a_title(read):
    assert values(read("x,y\n\n1,2\n3,4\n")) == {"x": [1, 3], "y": [2, 4]}


def test_a_sparse_header_or_first_row_keeps_its_place(read):
    assert read(",x\n0,5\n1,6\n").names == ["column_1", "x"]
    assert values(read("a,b,c\nu,,\nv,w,x\ny,z,q\n"))["a"] == ["u", "v", "y"]
    assert values(read("name,2019,2020\nu,1,2\nv,3,4\n"))["2020"] == [2, 4]


def test_odd_names_are_kept_and_repeated_or_absent_ones_replaced(read):
    table = read('*,^a.*$,"Yield (t/ha)",a,a,,a_2\n1,2,3,4,5,6,7\n')
    assert table.names == ["*", "^a.*$", "Yield (t/ha)", "a", "a_3", "column_6", "a_2"]
    assert list(values(table).values()) == [[n] for n in range(1, 8)]
    assert "columns_named" in notices(table)


def test_a_file_of_numbers_alone_loses_no_row(read):
    assert values(read("1,2\n3,4\n")) == {"column_1": [1, 3], "column_2": [2, 4]}
    assert values(read("1,2\n3,4\n", header_row=1)) == {"1": [3], "2": [4]}


def test_one_column(read):
    assert values(read("x\n1,5\n2,25\n3\n")) == {"x": [1.5, 2.25, 3]}
    assert values(read('text\n"Yes, twice"\nNo\nMaybe\n')) == {
        "text": ["Yes, twice", "No", "Maybe"]
    }


def test_a_total_row_is_left_out(read):
    file = "town,rent\nUlm,1\nHof,2\nTotal,3\n"
    assert values(read(file))["rent"] == [1, 2]
    assert "totals=keep" in notices(read(file))["total_row"]
    assert values(read(file, skip_last=1))["rent"] == [1, 2]


def test_quotes_inside_a_cell_are_characters(read):
    assert values(read('a,b\n5" disk,1\n3" disk,2\n'))["a"] == ['5" disk', '3" disk']
    assert values(read('a\tb\n"So," he said\t1\nno\t2\n'))["a"] == ['"So," he said', "no"]
    assert values(read('a,b\n"x,1\ny,2\n', quotes=False))["a"] == ['"x', "y"]


@pytest.mark.parametrize(
    ("file", "code", "words"),
    [
        ("a,b\n1,2\n3,4,5\n6,7\n8,9\n", "ragged_row", "Line 3"),
        ("a,b\nr1,1,2\nr1,3,4\nr3,5,6\n", "ragged_row", "Line 2"),
        ('a,b\n1,2\n"3,4\n5,6\n', "unclosed_quote", "line 3"),
        ("a,b\n", "empty_table", "no rows"),
        ("", "empty_table", "empty"),
        (" \n\n", "empty_table", "white space"),
        (CLEAN.encode("latin-1"), "invalid_encoding", "`encoding`"),
        (CLEAN.encode("utf-16"), "invalid_encoding", "`encoding`"),
        ("a,b\n1,2\n".encode("utf-16-le"), "invalid_encoding", "`encoding`"),
        (b"\x1f\x8b\x08\x00", "unsupported_format", "gzip"),
    ],
)
def test_a_refusal_names_its_cause(read, file, code, words):
    with pytest.raises(InvalidError) as refusal:
        read(file)
    assert refusal.value.code == code and words in refusal.value.message


@pytest.mark.parametrize("encoding", ["latin-1", "windows-1252", "utf-16"])
def test_other_encodings_are_read_when_named(read, encoding):
    assert values(read(CLEAN.encode(encoding), encoding=encoding)) == EXPECTED


@pytest.mark.parametrize("encoding", ["klingon", "zlib", "punycode", "a\0"])
def test_only_text_encodings_can_be_named(read, encoding):
    with pytest.raises(InvalidError, match="Unknown encoding"):
        read(CLEAN, encoding=encoding)


def test_a_cell_longer_than_the_sample_is_still_a_cell(read):
    document = "Long, and on\nmany lines. " * 20_000
    table = read(f'text,label\n"{document}",a\nshort,b\n')
    assert table.texts("text").to_list() == [document, "short"]


def test_too_many_columns_are_refused(read):
    with pytest.raises(InvalidError, match="max_columns"):
        read(CLEAN, Settings(max_columns=2))


@pytest.fixture
def small_blocks(monkeypatch):
    """Makes a small file take the path of a huge one."""
    monkeypatch.setattr(delimited, "BLOCK_CHARACTERS", 20_000)
    monkeypatch.setattr(assembly, "HELD_BYTES", 50_000)


def long_file(last="1.5,7,z", rows=3000):
    rng = random.Random(0)
    numbers = [rng.gauss(0, 1) * 10 ** rng.randint(-300, 300) for _ in range(rows)]
    lines = [f'{x!r},{i % 5},"row\n{i}"' for i, x in enumerate(numbers)]
    return numbers, "\n".join(["x,k,note", *lines, last, ""])


def test_a_long_file_is_read_exactly(read, small_blocks):
    numbers, file = long_file()
    found = values(read(file))
    assert found["x"] == [*numbers, 1.5]
    assert found["note"] == [*(f"row\n{i}" for i in range(3000)), "z"]


@pytest.mark.parametrize(
    ("last", "code"),
    [
        ("oops,7,z", "stray_values"),
        ("inf,7,z", "stray_values"),
        ("NA,7,z", "read_as_missing"),
        ("nan,7,z", "read_as_missing"),
        ("1.5,007,z", "leading_zeros"),
        ("1.5,7", "short_rows"),
    ],
)
def test_an_odd_cell_in_the_last_row_gets_a_notice(read, small_blocks, last, code):
    numbers, file = long_file(last)
    table = read(file)
    assert list(notices(table)) == [code]
    assert values(table)["x"][:-1] == numbers


def test_a_late_error_is_reported_by_its_line(read, small_blocks):
    with pytest.raises(InvalidError, match="Line 6,002 has 4 cells"):
        read(long_file("1,2,3,4")[1])


CELL = st.text('ab7 ,;"\n\r\té😀=', min_size=1, max_size=8).filter(str.strip)


@given(st.lists(st.tuples(CELL, CELL), min_size=1, max_size=8), st.sampled_from(",;\t"))
def test_cells_come_back_as_written_from_any_block(read, rows, separator):
    rows = [("p", "q")] * 1030 + rows
    file = io.StringIO()
    csv.writer(file, delimiter=separator).writerows([("u", "v"), *rows])
    table = read(file.getvalue())
    assert list(zip(table.texts("u"), table.texts("v"), strict=True)) == rows


@given(st.text('ab01.,;-e"\n\r\t {}[]:\0', max_size=40) | st.binary(max_size=20))
def test_any_file_is_read_or_refused(read, content):
    try:
        table = read(content)
    except HeadwaterError as error:
        assert error.status in (413, 422)
    else:
        frame = table.frame(table.names)
        assert frame.height == table.rows
        assert [c.missing for c in table.columns] == list(frame.null_count().row(0))


def test_names_that_polars_takes_for_patterns_can_be_summarised(read):
    table = read("*,^a$\n1,u\n2,\n")
    assert [column.distinct for column in summarize(table)] == [2, 1]
    assert table.labels("^a$").drop_nulls().to_list() == ["u"]


@pytest.mark.parametrize("mark", ".,")
def test_measurements_keep_their_decimal_mark_and_their_gaps_to_the_end(read, small_blocks, mark):
    numbers = [None if i % 7 == 3 else i + 0.25 for i in range(6000)]
    cells = ["NA" if x is None else str(x).replace(".", mark) for x in numbers]
    table = read("x;k\n" + "".join(f"{cell};{'NA' if cell == 'NA' else 1}\n" for cell in cells))
    assert values(table) == {"x": numbers, "k": [x and 1 for x in numbers]}
    assert [column.missing for column in table.columns] == [857, 857]
    assert "`NA` in 857 rows" in table.notices(["x"])[-1].message
