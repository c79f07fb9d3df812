"""Files as pandas and spreadsheets write them, files that are not tables, and downloads."""

import bz2
import csv
import datetime
import io
import json
import multiprocessing
import pickle
import resource
import zipfile

import pandas as pd
import polars as pl
import pytest
import xlsxwriter
from arro3.core import Array, DataType, Table
from arro3.io import write_parquet

from headwater.client import frames
from headwater.errors import InvalidError
from headwater.schemas.datasets import ReadOptions
from headwater.settings import Settings
from headwater.tables import binary_formats, export
from headwater.tables.reader import read_table
from tests.support.tables import notices, values, workbook

pytestmark = pytest.mark.usefixtures("in_process")

COLUMNS = {"x": [1.5, 2, None], "y": [5, 4, 4], "town": ["Ulm", "Hof", "Ulm"]}


@pytest.mark.parametrize("index", [None, [7, 3, 5], ["u", "v", "w"]])
@pytest.mark.parametrize("orient", [None, "index", "split", "table", "records"])
def test_each_orient_of_pandas_gives_the_table(read, orient, index):
    found = values(read(pd.DataFrame(COLUMNS, index=index).to_json(orient=orient)))
    assert {name: found.pop(name) for name in COLUMNS} == COLUMNS
    if index and orient != "records":
        assert found == {"index": index}


def test_arrays_and_series_are_tables(read):
    frame = pd.DataFrame(COLUMNS)
    assert list(values(read(frame.to_json(orient="values"))).values()) == list(COLUMNS.values())
    assert values(read(json.dumps([["x", "y"], [1, 2], [3, 4]]))) == {"x": [1, 3], "y": [2, 4]}
    assert values(read(frame["y"].to_json())) == {"value": [5, 4, 4]}
    assert values(read(frame["y"].to_json(orient="split"))) == {"y": [5, 4, 4]}
    assert values(read('{"count": 2, "hits": [{"x": 1}, {"x": 2}]}')) == {"x": [1, 2]}
    assert values(read('[{"x": 1}, {"x": 2}]', skip_first=1)) == {"x": [2]}


def test_an_object_of_objects_that_could_be_either_way_up_needs_orient(read):
    file = '{"a": {"u": 1, "v": 2}, "b": {"u": 3, "v": 4}}'
    with pytest.raises(InvalidError, match="orient=columns"):
        read(file)
    assert values(read(file, orient="columns")) == {"index": ["u", "v"], "a": [1, 2], "b": [3, 4]}
    assert values(read(file, orient="index")) == {"index": ["a", "b"], "u": [1, 3], "v": [2, 4]}
    assert read(file, orient="records").names == ["a.u", "a.v", "b.u", "b.v"]
    assert read(f"[{file}]").rows == 1


def formatted_workbook(*columns, date_1904=False):
    """A column is a name, a number format and its cells. A tuple is a formula and its result."""
    file = io.BytesIO()
    with xlsxwriter.Workbook(file, {"date_1904": date_1904}) as book:
        sheet = book.add_worksheet("data")
        for at, (name, code, cells) in enumerate(columns):
            sheet.write(0, at, name)
            style = book.add_format({"num_format": code})
            for row, cell in enumerate(cells, 1):
                if isinstance(cell, tuple):
                    sheet.write_formula(row, at, cell[0], style, cell[1])
                else:
                    sheet.write(row, at, cell, style)
        book.add_worksheet("unused").write_formula(0, 0, "=nothing", None, "#NAME?")
    return file.getvalue()


def zipped(parts):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        for name, content in parts.items():
            archive.writestr(name, content)
    return file.getvalue()


@pytest.mark.parametrize("error", ["#DIV/0!", "#SPILL!", "#CALC!"])
def test_a_workbooks_error_cells_are_missing(read, error):
    file = formatted_workbook(
        ("x", "0", [1, ("=A1", "#REF!"), 3]), ("t", "@", ["a", "b", ("=A1", "#REF!")])
    )
    with zipfile.ZipFile(io.BytesIO(file)) as archive:
        parts = {n: archive.read(n).replace(b"#REF!", error.encode()) for n in archive.namelist()}
    table = read(zipped(parts))
    assert values(table) == {"x": [1, None, 3], "t": ["a", "b", None]}
    assert error in notices(table)["error_cells"]


@pytest.mark.parametrize("date_1904", [False, True])
def test_a_workbooks_times_are_times_and_its_durations_seconds(read, date_1904):
    file = formatted_workbook(
        ("at", "hh:mm AM/PM", [datetime.time(9, 30), datetime.time(0, 0)]),
        ("took", "[h]:mm:ss", [datetime.timedelta(hours=30), datetime.timedelta(minutes=1)]),
        ("lap", "mm:ss.0", [datetime.timedelta(seconds=61.5), datetime.timedelta(seconds=59)]),
        ("when", "yyyy-mm-dd hh:mm", [datetime.datetime(2024, 1, 2, 3, 4), None]),
        ("hours", '0.0 "h";[Red]0.0', [1.5, 2]),
        date_1904=date_1904,
    )
    assert values(read(file)) == {
        "at": ["09:30:00", "00:00:00"],
        "took": [108_000, 60],
        "lap": [61.5, 59],
        "when": ["2024-01-02 03:04:00", None],
        "hours": [1.5, 2],
    }


def test_formulas_that_were_never_calculated_are_not_zero(read):
    table = read(
        formatted_workbook(
            ("x", "0", [1, 2, 3, 4, ("=SUM(A2:A5)", 0)]),
            ("saved", "0", [("=A2-1", n) for n in range(4)]),
            ("unsaved", "0", [7, *[("=A2*2", 0)] * 3]),
        )
    )
    assert table.frame(["x", "saved"]).rows() == [(1, 0), (2, 1), (3, 2), (4, 3)]
    assert table.column("unsaved").missing == 3
    with pytest.raises(InvalidError, match="`unsaved` has 3 formulas with no saved result"):
        table.numbers("unsaved")


def test_a_workbooks_question_texts_are_left_out(read):
    rows = [["Q1", "Q2"], ["How old are you?", "Where do you live?"], [31, "Ulm"], [45, "Hof"]]
    assert values(read(workbook(data=rows))) == {"Q1": [31, 45], "Q2": ["Ulm", "Hof"]}


@pytest.mark.parametrize(
    ("file", "words"),
    [
        (b"\x89PNG\r\n\x1a\n" + bytes(range(256)), "PNG image"),
        (b"\xff\xd8\xff\xe0\x00\x10JFIF", "JPEG image"),
        (bz2.compress(b"a,b\n1,2\n"), "bzip2"),
        (pickle.dumps(COLUMNS), "pickle"),
        (pl.DataFrame(COLUMNS).write_ipc(None).getvalue(), "Arrow"),
        (zipped({"mimetype": "application/vnd.oasis.opendocument.spreadsheet"}), "Save it as xlsx"),
        (zipped({"word/document.xml": ""}), "Word document"),
    ],
    ids=["png", "jpeg", "bzip2", "pickle", "arrow", "ods", "docx"],
)
@pytest.mark.parametrize("encoding", ["utf-8", "latin-1"])
def test_a_refusal_says_what_the_file_is(read, file, words, encoding):
    with pytest.raises(InvalidError, match=words) as caught:
        read(file, encoding=encoding)
    assert caught.value.code == "unsupported_format"


def test_a_frames_categories_keep_their_order_there_and_back(read, tmp_path):
    frame = pd.DataFrame(
        {
            "cyl": pd.Categorical([10, 4, None]),
            "dose": pd.Categorical(["high", "low", "NA"], ["low", "NA", "high"], ordered=True),
            "age": pd.cut([5, 15, 7], [0, 5, 10, 20]),
        }
    )
    expected = [["4", "10"], ["low", "NA", "high"], ["(0, 5]", "(5, 10]", "(10, 20]"]]
    table = read(frames.to_parquet(frame))
    assert [column.categories for column in table.columns] == expected
    assert table.frame(table.names).to_dicts() == frames.as_rows(frame)
    assert frames.as_rows(frame)[0] == {"cyl": "10", "dose": "high", "age": "(0, 5]"}
    export.write_parquet(table, tmp_path / "out")
    assert [t.categories.to_list() for t in pl.read_parquet(tmp_path / "out").dtypes] == expected


def test_categories_in_a_parquet_file_from_pandas_keep_their_order(read):
    dose = Array(["low", "high", "low"], DataType.string())
    columns = {
        "dose": dose.cast(DataType.dictionary(DataType.int8(), DataType.string())),
        "cyl": Array([10, 4, 6], DataType.int64()),
    }
    described = [{"field_name": name, "pandas_type": "categorical"} for name in columns]
    file, metadata = io.BytesIO(), {"pandas": json.dumps({"columns": described})}
    write_parquet(Table.from_pydict(columns), file, key_value_metadata=metadata)
    table = read(file.getvalue())
    assert [column.categories for column in table.columns] == [["low", "high"], ["4", "6", "10"]]


def test_a_download_holds_no_formula_for_commas_or_semicolons(read, tmp_path):
    texts = ["café;=1+1", "a\n=1+1", "a;-SUM(1);@x(2)", 'a;"=1', "fine ;-)", "x\t=1", "=1"]
    table = read(json.dumps([{"first": text, "second": text} for text in texts]))
    export.write_csv(table, path := tmp_path / "out")
    assert path.read_bytes().startswith("\ufeff".encode())

    def cells(separator):
        with path.open(encoding="utf-8-sig", newline="") as file:
            return list(csv.reader(file, delimiter=separator))[1:]

    assert [first for first, _ in cells(",")] == [*texts[:-1], "'=1"]
    assert [second.replace("'", "") for _, second in cells(",")] == texts
    found = [cell for separator in ",;" for row in cells(separator) for cell in row]
    assert not [cell for cell in found if cell.startswith(("=", "@", "-SUM"))]
    export.write_csv(table, path, escape=False)
    assert pl.read_csv(path)["second"].to_list() == texts
    assert path.read_bytes().startswith(b"first")


def test_a_system_that_refuses_resource_limits_is_no_error(monkeypatch):
    asked = []

    def refuse(limit, _):
        asked.append(limit)
        raise ValueError("current limit exceeds maximum limit")

    monkeypatch.setattr(resource, "setrlimit", refuse)
    binary_formats.limit_resources(Settings())
    assert asked == [resource.RLIMIT_DATA, resource.RLIMIT_CORE]


@pytest.mark.parametrize(
    "file", [b"x,y\n1,2\n", b'[{"x": 1}]', b"One line. And no more", workbook(a=[["x"], [1]])],
    ids=["csv", "json", "text", "xlsx"],
)  # fmt: skip
def test_parsing_stops_when_the_caller_has_gone(tmp_path, monkeypatch, file):
    monkeypatch.undo()  # so that the workbook is decoded in a child process
    (tmp_path / "upload").write_bytes(file)
    answers, before = iter([None]), set(multiprocessing.active_children())

    def check_cancelled():
        if next(answers, "gone"):
            raise ConnectionAbortedError

    with pytest.raises(ConnectionAbortedError):
        read_table(tmp_path / "upload", ReadOptions(), Settings(), tmp_path, check_cancelled)
    assert set(multiprocessing.active_children()) <= before
