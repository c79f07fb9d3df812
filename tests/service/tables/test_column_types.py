import pytest
from hypothesis import given
from hypothesis import strategies as st

from headwater.errors import InvalidError
from headwater.settings import Settings
from headwater.tables.sources import inline_table
from tests.support.tables import notices, values


def column(*cells, separator="\t"):
    return "".join(
        f"{cell}{separator}{key}\n"
        for cell, key in [("x", "k"), *zip(cells, "abcdefghij", strict=False)]
    )


@pytest.mark.parametrize(
    ("cells", "expected", "codes"),
    [
        (["1", "2.0", "3e2"], [1, 2, 300], []),
        (["9007199254740993", "1"], [9007199254740993, 1], []),
        (["1,234.5", "1,000", "12,34,567"], [1234.5, 1000, 1234567], []),
        (["1.234,5", "1.000,0", "2"], [1234.5, 1000, 2], ["decimal_comma"]),
        (["1 234,5", "1\u202f000", "1'000"], [1234.5, 1000, 1000], ["decimal_comma"]),
        (["−1.5", "(2)", "3-", "４"], [-1.5, -2, -3, 4], []),
        (["$1,200.50", "-$3", "0"], [1200.5, -3, 0], ["unit_removed"]),
        (["5%", "7.5 %"], [5, 7.5], ["unit_removed"]),
        (["5 kg", "7 lb"], ["5 kg", "7 lb"], ["mixed_column"]),
        (["1", "2", "5 k"], [1, 2, None], ["stray_values"]),
        (["1", "2", "10²"], [1, 2, None], ["stray_values"]),
        (["1", "2", "1e999"], [1, 2, None], ["stray_values"]),
        (["1", "?", "NA", "#N/A", ""], [1, None, None, None, None], ["read_as_missing"]),
        (["1", "2", "a", "b"], ["1", "2", "a", "b"], ["mixed_column"]),
        (["007", "8", "12"], ["007", "8", "12"], ["leading_zeros"]),
        (["EU", "NA", "None"], ["EU", "NA", "None"], []),
        (["Yes", "yes", "no"], ["Yes", "yes", "no"], ["similar_values"]),
        (["TRUE", "false", ""], [True, False, None], []),
        (["2024-01-15", "2024-02-01"], ["2024-01-15", "2024-02-01"], []),
    ],
)
def test_a_file_and_inline_rows_are_typed_alike(read, cells, expected, codes):
    for table in (read(column(*cells)), inline_table([{"x": cell} for cell in cells], Settings())):
        assert values(table)["x"] == expected
        assert list(notices(table)) == codes
        assert table.column("x").missing == expected.count(None)
        assert [text or "" for text in table.texts("x")] == cells


@given(st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=1, max_size=10))
def test_numbers_are_correctly_rounded_with_either_mark(read, numbers):
    cells = [f"{x:.25e}" for x in numbers]
    assert values(read(column(*cells)))["x"] == numbers
    assert values(read(column(*(cell.replace(".", ",") for cell in cells))))["x"] == numbers


@pytest.mark.parametrize(
    ("file", "assumed", "option", "settled"),
    [
        ("x\tk\n1,234\ta\n2,500\tb\n", [1234, 2500], "comma", [1.234, 2.5]),
        ("x;k\n1,234;a\n2,500;b\n", [1.234, 2.5], "point", [1234, 2500]),
        ("x;k\n1.234;a\n2.500;b\n", [1.234, 2.5], "comma", [1234, 2500]),
    ],
)
def test_an_ambiguous_mark_names_the_option_that_settles_it(read, file, assumed, option, settled):
    table = read(file)
    assert values(table)["x"] == assumed
    with pytest.raises(InvalidError, match=f"`decimal={option}`"):
        table.numbers("x")
    table = read(file, decimal=option)
    assert values(table)["x"] == settled and "ambiguous_number" not in notices(table)


def test_a_columns_other_cells_show_what_a_point_means(read):
    assert values(read(column("1.234,5", "0,5", "1.000")))["x"] == [1234.5, 0.5, 1000]
    assert values(read(column("1.125", "2.250", "4,5")))["x"] == [1.125, 2.25, None]


def test_a_word_among_numbers_is_reported_by_row_and_can_be_a_level(read):
    table = read(column("2", "3", "4", "5more", "NA"))
    assert "`5more` in row 4" in notices(table)["stray_values"]
    assert table.categories("x")[0].to_list() == ["2", "3", "4", "5more", None]


def test_labels_stay_as_typed_in_a_number_column(read):
    table = read(column("1.10", " 1.1", "None", "NA"))
    assert table.labels("x").to_list() == ["1.10", "1.1", "None", None]


def test_options_overrule_what_is_inferred(read):
    assert values(read(column("EU", "NA"), missing=["NA"]))["x"] == ["EU", None]
    assert values(read(column("1.5", "-999.0"), missing=["-999"]))["x"] == [1.5, None]
    assert values(read(column("1.0", "2"), as_text=["x"]))["x"] == ["1.0", "2"]
    assert values(read(column("01", "a", "b"), as_number=["x"]))["x"] == [1, None, None]
    with pytest.raises(InvalidError, match="Did you mean `x`"):
        read(column("1"), as_text=["X"])


def test_inline_rows_keep_their_places_and_their_digits():
    rows = [{"x": 0.1 + 0.2, "g": 1}, {}, {"x": None, "g": True}, {"x": 1.234, "g": "a"}]
    table = inline_table(rows, Settings())
    assert values(table) == {"x": [0.1 + 0.2, None, None, 1.234], "g": ["1", None, "true", "a"]}
    assert inline_table([{}, {}], Settings()).rows == 2
