"""An untidy table gives the clean table's result, or a refusal that names the option."""

import io
import random

import numpy as np
import polars as pl
import pytest

from headwater.errors import InvalidError
from headwater.regression.fit_plan import make_fit_plan, specify
from headwater.schemas.datasets import ReadOptions
from headwater.schemas.regressions import RegressionRequest
from headwater.settings import Settings
from headwater.tables import assembly, delimited
from headwater.tables.sources import inline_table
from tests.support.tables import notices, values

SHOPS = "shop,x,y / a,1,5 / b,2,4 / c,3,4 / d,4,2 / e,5,1"
XY = {"x": [1, 2, 3, 4, 5], "y": [5, 4, 4, 2, 1]}


@pytest.fixture
def table(read):
    return lambda file, **options: read(file.replace(" / ", "\n") + "\n", **options)


def sample(table, formula="y ~ x", where=()):
    """The numbers and levels that a fit would use."""
    conditions = [dict(zip(("column", "op", "value"), c, strict=False)) for c in where]
    request = RegressionRequest(dataset="unused", formula=formula, where=conditions)
    models = [specify(table, request, request)]
    used = make_fit_plan(table, models, request.where, None, Settings()).read().sample
    numbers = {name: used.number(name).tolist() for name in used.numbers}
    coded = {name: used.category(name) for name in used.categories}
    return numbers | {name: [c.levels[code] for code in c.codes] for name, c in coded.items()}


def refusal(table, *arguments, **options):
    with pytest.raises(InvalidError) as caught:
        sample(table, *arguments, **options)
    return caught.value


def xy(cells, separator=",", column="y"):
    """The given cells in one column, and 1, 2, 3, ... in the other."""
    header = separator.join("xy" if column == "y" else "yx")
    return " / ".join([header, *(f"{at}{separator}{cell}" for at, cell in enumerate(cells, 1))])


@pytest.mark.parametrize(
    "footer",
    [
        "Total,15,16",
        ",15,16",
        "Everything,15,16",
        "Grand total:,,16",
        "Total (n=5),15,3.2",
        "Total,15,16 / Source: a survey,,",
        ",15,16 / ,, / Source: a survey,, / * estimated,,",
        "Sum,15,16 / Mean,3,3.2 / SD,1.58,1.64",
        "Average,3,3.2",
        ",3,3.2",
        "Mean,3,3.2 / Min,1,1 / Max,5,5",
    ],
)
def test_a_footer_of_totals_is_left_out(table, footer):
    read = table(f"{SHOPS} / {footer}")
    assert sample(read) == XY and read.rows == 5
    assert list(notices(read)) == ["total_row"]
    assert table(f"{SHOPS} / {footer}", totals="keep").rows > 5


@pytest.mark.parametrize(
    "footer", ["15,16", "Total,16", ",16", "Source: a survey,", "Source: a survey, 2024"]
)
def test_a_footer_below_only_numbers_is_left_out(table, footer):
    assert sample(table(f"{xy(XY['y'])} / {footer}")) == XY


def test_a_credits_year_is_not_data(table):
    assert table("shop,x / a,1 / b,5 / c,2 / Source: a survey, 2024").rows == 3
    assert table("text,label / Fine,1 / Poor,0 / Good,1 / Note: it broke,0").rows == 4


def test_a_rounded_total_of_a_long_file_is_left_out(read, monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_CHARACTERS", 20_000)
    monkeypatch.setattr(assembly, "HELD_BYTES", 50_000)
    exact = np.random.default_rng(0).uniform(0, 50, (5000, 2))
    lines = [f"{x:.2f};{y:.2f}".replace(".", ",") for x, y in [*exact, exact.sum(axis=0)]]
    found = sample(read("\n".join(["x;y", *lines])))
    assert np.allclose([found["x"], found["y"]], exact.T, atol=0.005, rtol=0)


@pytest.mark.parametrize(
    "file",
    [
        f"{SHOPS} / Total,14,19",
        "shop,x,y / a,1,5 / b,2,4 / ,3,9 / c,3,4 / d,4,2 / e,5,1 / ,12,7 / ,15,16",
        "shop,x,y / World,15,16 / a,1,5 / b,2,4 / c,3,4 / d,4,2 / e,5,1",
        "shop,x,y / a,1,5 / b,2,4 / Subtotal,3,9 / c,3,4 / d,4,2 / e,5,1 / Subtotal,12,7",
        "shop,x,y / a,1,5 / b,2,4 / N total,3,9 / c,3,4 / d,4,2 / e,5,1 / S total,12,7 / All,15,16",
    ],
)
def test_other_totals_are_refused_until_an_option_or_a_filter_settles_them(table, file):
    assert refusal(table(file)).param == "totals"
    assert sample(table(file, totals="drop")) == XY
    assert len(sample(table(file, totals="keep"))["x"]) > 5
    assert sample(table(file), where=[("shop", "in", list("abcde"))]) == XY


@pytest.mark.parametrize(
    "file",
    [
        "x,y / 1,2 / 2,4 / 3,6",
        "name,x,y / Ann,1,2 / ,2,7 / Bo,3,6 / ,9,1 / Eva,2,2 / Max,9,7",
        "x,y / 1,2 / 2,4 / 3,6 / 6,12",
        "x,y / -2,-4 / -1,-1 / 1,1 / 2,4 / 0,0",
        "x,y / 1,7 / 2,3 / 3,9 / 4,1 / 10,5",
        xy([2**n for n in range(12)]),
        "firm,x,y / Shell,4,30 / BP,2,10 / Eni,9,12 / Total,3,25",
        "rating,x,y / poor,1,2 / average,3,3 / good,5,9 / average,4,8 / good,2,1 / average,6,2",
    ],
)
def test_ordinary_last_rows_are_data(table, file):
    assert len(sample(table(file))["x"]) == file.count(" / ")


def test_random_tables_keep_their_rows_and_lose_their_totals():
    generator = random.Random(0)
    for _ in range(40):
        rows = [[generator.randint(1, 999) for _ in "xyz"] for _ in range(generator.randint(5, 30))]
        for footer in ([], [np.sum(rows, axis=0).tolist()]):
            records = [dict(zip("xyz", row, strict=True)) for row in rows + footer]
            assert sample(inline_table(records, Settings()))["x"] == [row[0] for row in rows]


@pytest.mark.parametrize("separator", [";", "\t", ","])
@pytest.mark.parametrize("cells", [["750", "990", "1.250", "1.500"], ["750", "990", "1.251"]])
def test_a_point_that_may_group_thousands_is_refused(table, separator, cells):
    file = xy(cells, separator)
    error = refusal(table(file))
    assert error.param == "decimal" and f"`{cells[2]}` in row 3" in error.message
    assert sample(table(file, decimal="comma"))["y"] == [int(c.replace(".", "")) for c in cells]
    assert sample(table(file), "x ~ 1")["x"][0] == 1


@pytest.mark.parametrize(
    ("file", "expected"),
    [
        (xy(["1.250", "0.875", "2.125"], ";"), [1.25, 0.875, 2.125]),
        (xy(["1.250", "3.875", "2.125"]), [1.25, 3.875, 2.125]),
        (xy(["1", "2", "1.125"]), [1, 2, 1.125]),
        (xy(["990", "1,250", "1,500"], "\t"), [990, 1250, 1500]),
        (xy(['"1,250"', '"2,500"']), [1250, 2500]),
        ("x;y / 0,5;990 / 1,5;1.250", [990, 1250]),
        (xy(["1", "unknown", "unknown", "unknown", "5", "2"]), [1, 5, 2]),
        (xy(["1 kg", "2", "4 kg"]), [1, 2, 4]),
    ],
)
def test_numbers_that_the_file_settles_need_no_option(table, file, expected):
    assert sample(table(file))["y"] == expected


@pytest.mark.parametrize(
    ("file", "cell", "option"),
    [
        (xy(["990", "1,250", "1,500"], ";"), "1,250", "decimal"),
        (xy(["2,5", "3.125", "4,75", "1,5"], ";"), "3.125", "decimal"),
        (xy(["<0.5", "<0.5", 2.9, 3.1, 2.8, 3.2]), "<0.5", "as_number"),
        (xy(["<0.5", "<0.5", "<0.5", "ND", 2.8, 3.2]), "<0.5", "as_number"),
        (xy(["2,5", "3.5", "4,5"], ";"), "3.5", "as_number"),
        (xy(["1%", "2%", "0.03", "4%", "0.05", "6.1%"]), "0.03", "as_number"),
        (xy(["1.2 k", "900", "1.5 k"]), "900", "as_number"),
        (xy(["1 kg", "2 lb", "3 kg"]), "2 lb", "as_number"),
        (xy(["2", "none", "1"]), "none", "missing"),
        (xy(["2.5", "-999", "-1"]), "-999", "missing"),
    ],
)
def test_cells_that_would_bias_a_fit_are_named(table, file, cell, option):
    error = refusal(table(file))
    assert error.param == option and f"`{cell}`" in error.message


@pytest.mark.parametrize("others", [[2.5, 3.5], range(1500), [n + 0.5 for n in range(300)]])
@pytest.mark.parametrize("format", ["csv", "parquet", "excel"])
def test_a_missing_code_is_doubted_among_any_numbers(read, in_process, format, others):
    def written(last):
        cells, file = [*others, *last], io.BytesIO()
        frame = pl.DataFrame({"x": range(len(cells)), "y": cells}, strict=False)
        getattr(frame, f"write_{format}")(file)
        return read(file.getvalue())

    coded = written([-999, 1])
    assert refusal(coded).code == "missing_code"
    assert refusal(coded, where=[("x", "gt", 0)]).code == "missing_code"
    assert sample(coded, where=[("x", "ne", len(others))])["y"] == [*others, 1]
    assert -999 in sample(written([-999, -850.5]))["y"]


def test_only_the_rows_in_use_are_doubted(table):
    file = xy(["<0.5", 2.9, 3.1, 2.8])
    for where in ([("x", "gt", 1)], [("y", "not_missing")], [("y", "gt", 0), ("x", "gt", 1)]):
        assert sample(table(file), where=where)["y"] == [2.9, 3.1, 2.8]
    assert refusal(table(file), "x ~ 1", where=[("y", "lt", 3)]).code == "stray_values"
    assert sample(table(file, as_number=["y"]))["y"] == [2.9, 3.1, 2.8]


def test_inline_rows_are_doubted_as_a_file_is():
    rows = [{"x": at, "y": cell} for at, cell in enumerate(["750", "990", "1.250"])]
    assert "Inline" in refusal(inline_table(rows, Settings())).message
    rows = [{"x": at, "y": cell} for at, cell in enumerate([750, 990, 1.251])]
    assert sample(inline_table(rows, Settings()))["y"] == [750, 990, 1.251]


@pytest.mark.parametrize("cells", [["01", "02", "03", "10"], ["1", "2", "few", "many", "some"]])
def test_numbers_become_dummies_only_on_request(table, cells):
    file = xy(cells, column="x")
    assert "factor()" in refusal(table(file)).message
    assert sample(table(file), "y ~ factor(x)")["x"] == cells
    assert sample(table(file, as_text=["x"]))["x"] == cells
    assert sample(table(file, as_number=["x"]))["x"][:2] == [1, 2]


def test_na_in_text_is_missing_where_the_numbers_write_it_so(table):
    file = "x,y / male,1 / NA,2 / female,3 / male,{}"
    read = table(file.format("NA"))
    assert sample(read)["x"] == ["male", "female"] and read.texts("x")[1] == "NA"
    assert "NA" in sample(table(file.format("NA"), as_text=["x"]))["x"]
    assert refusal(table(file.format(4))).param == "missing"
    assert refusal(table("x,y / DE,1 / NA,2 / FR,NA")).param == "missing"
    for level, other in [("NA", "EU"), ("NA", "DE"), ("None", "Mild"), ("-", "+")]:
        assert sample(table(f"x,y / {other},1 / {level},2"))["x"] == [other, level]


def test_penguins_without_a_sex_are_left_out(read, shared):
    used = sample(read((shared / "data/tables/penguins.csv").read_bytes()), "body_mass_g ~ sex")
    mass, male = np.array(used["body_mass_g"]), np.array(used["sex"]) == "male"
    assert (len(mass), round(mass[male].mean() - mass[~male].mean())) == (333, 683)


@pytest.mark.parametrize("variant", ["Low", "low.", "ｌｏｗ"])
def test_levels_spelled_in_two_ways_are_merged_or_kept_on_request(table, variant):
    file = xy(["low", variant, "high", "low"], column="x")
    assert refusal(table(file)).param == "merge_spellings"
    assert refusal(table(file), "y ~ 1", where=[("x", "eq", "low")]).code == "similar_values"
    assert sample(table(file), "y ~ 1", where=[("x", "eq", "high")])["y"] == [3]
    assert sample(table(file, merge_spellings=["x"]))["x"] == ["low", "low", "high", "low"]
    assert sample(table(file, as_text=["x"]))["x"][1] == variant


def test_an_accent_in_two_unicode_forms_is_one_level(table):
    assert table(xy(["caf\u00e9", "cafe\u0301", "tea"])).codes("y")[1] == ("caf\u00e9", "tea")


def test_levels_are_in_order(table):
    assert table(xy(["Yes", "no"])).codes("y")[1] == ("no", "Yes")
    assert table(xy(["10", "1", "1.0", "2", "5more"])).codes("y")[1] == ("1", "2", "10", "5more")
    assert refusal(table(xy(["1", "1.0", "a", "b"], column="x")), "y ~ factor(x)").code == (
        "similar_values"
    )


def test_long_ids_stay_distinct(table):
    ids = [str(12345678901234567890 + n) for n in range(300)]
    read = table(xy(ids, column="x"))
    assert sample(read, "y ~ factor(x)")["x"] == ids
    assert sample(read, "y ~ 1", where=[("x", "in", ids[1:3])])["y"] == [2, 3]
    rounded = table(xy(["1.23457E+19", "1.23458E+19"], column="x"))
    assert refusal(rounded, "y ~ factor(x)").code == "rounded_ids"


@pytest.mark.parametrize(
    ("cells", "op", "value", "kept"),
    [
        (["31/12/2022", "01/01/2024", "15/03/2024"], "ge", "01/01/2024", [2, 3]),
        (["12/31/2022", "1/1/2024", "3/15/2024"], "gt", "2024-02-01", [3]),
        (["05/06/2022", "01/02/2024", "unknown"], "ge", "01/01/2024", [2]),
        (["01.02.2024", "02.01.2024"], "ge", "2024-01-15", [1]),
        (["3 Jan 2024", "2 February 2023", "Mar 1st 2024"], "lt", "2024-02-01", [1, 2]),
        (["1/13/2024 9:00 PM", "1/13/2024 10:00 AM"], "ge", "2024-01-13T12:00", [1]),
        (["2024-01-01T23:00:00-02:00", "2024-01-01T23:30:00Z"], "ge", "2024-01-02", [1]),
        (["13/01/2024", "14/01/2024"], "ne", "2024-01-13", [2]),
        (["2023-12-31", "2024-01-01"], "ge", "2024", [2]),
        (["2023-Q4", "2024-Q1"], "ge", "2024-Q1", [2]),
        (["9", "100", "unknown", "unknown", "unknown", "30"], "ge", 18, [2, 6]),
        (["09", "100", "30"], "ge", 18, [2, 3]),
        (["Adams", "Miller", "Young"], "ge", "M", [2, 3]),
    ],
)
def test_where_compares_values(table, cells, op, value, kept):
    assert sample(table(xy(cells, column="x")), "y ~ 1", where=[("x", op, value)])["y"] == kept


@pytest.mark.parametrize(
    ("cells", "value", "code"),
    [
        (["01/02/2024", "02/01/2024"], "2024-01-15", "ambiguous_date"),
        (["13/02/2024", "soon"], "2024-01-15", "not_comparable"),
        (["9", "100", "child", "adult", "old"], 18, "not_comparable"),
        (["Q4 2023", "Q1 2024"], "Q1 2024", "not_comparable"),
        (["low", "medium", "high"], "medium", "not_comparable"),
        (["", ""], 1, "no_rows"),
    ],
)
def test_where_refuses_what_it_cannot_compare(table, cells, value, code):
    assert refusal(table(xy(cells, column="x")), "y ~ 1", where=[("x", "ge", value)]).code == code


def test_where_refuses_a_value_that_the_file_spells_otherwise(table):
    for cells, value in [(["Male", "Female"], "male"), (["01", "02"], 1)]:
        error = refusal(table(xy(cells, column="x")), "y ~ 1", where=[("x", "ne", value)])
        assert f"it holds `{cells[0]}`" in error.message


def test_a_total_of_both_signs_is_left_out(table):
    assert table("shop,x,y / a,-1,-5 / b,2,4 / c,-3,-4 / d,4,2 / e,-1,1 / Total,1,-2").rows == 5


@pytest.mark.parametrize("cells", [["5kg", "6kg", "7kg"], ["<5", "<5", ">10", "7"]])
def test_near_numbers_do_not_become_dummies(table, cells):
    assert refusal(table(xy(cells, column="x"))).code == "mixed_column"


def test_an_option_settles_the_order_of_day_and_month(table):
    file, where = xy(["01/02/24", "02/01/24"], column="x"), [("x", "ge", "2024-01-15")]
    assert sample(table(file, date_order="dmy"), "y ~ 1", where=where)["y"] == [1]
    assert sample(table(file, date_order="mdy"), "y ~ 1", where=where)["y"] == [2]


def test_declared_categories_keep_their_order():
    batch = pl.DataFrame({"c0": ["10", "2", "NA"], "c1": ["10", "2", "2"], "c2": [1, 2, 4]})
    sheet = assembly.Sheet("parquet", ["x", "z", "y"], [batch])
    sheet.categories = {"c0": ["NA", "unused", "10", "2"], "c1": []}
    declared = assembly.assemble(sheet, ReadOptions(), Settings(), None)
    assert (declared.codes("x")[1], declared.codes("z")[1]) == (("NA", "10", "2"), ("2", "10"))
    assert sample(declared, where=[("x", "ge", 10)])["x"] == ["10", "2"]
    assert values(declared)["x"] == ["10", "2", "NA"]
