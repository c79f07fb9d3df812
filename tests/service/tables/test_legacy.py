"""Tables as release 0.1.1 stored them, with their notices, get doubts when they are opened."""

import json
from pathlib import Path

import polars as pl
import pytest

from headwater.errors import InvalidError
from headwater.tables.legacy import notations_in, with_doubts
from headwater.tables.sources import Description

STORED = json.loads((Path(__file__).parent / "stored_by_0.1.1.json").read_bytes())


def opened(name):
    description = Description.model_validate(STORED[name]["description"])
    assert description.doubts is None
    return with_doubts(description.table(pl.LazyFrame(STORED[name]["cells"]), ""))


@pytest.mark.parametrize(
    ("name", "code"),
    [
        ("total", "total_row"),
        ("thousands", "ambiguous_number"),
        ("na", "kept_as_value"),
        ("stray", "stray_values"),
        ("pct", "mixed_units"),
        ("zeros", "leading_zeros"),
        ("mixed", "mixed_column"),
        ("similar", "similar_values"),
        ("short", "short_rows"),
    ],
)
def test_a_doubtful_table_opens_whole_and_is_refused_for_a_fit(name, code):
    table = opened(name)
    assert table.texts("y").len() == STORED[name]["description"]["rows"]
    with pytest.raises(InvalidError) as caught:
        table.is_categorical("x")
        table.frame(["x", "y"])
    assert caught.value.code == code


def test_tables_that_were_read_right_give_the_same_numbers_and_keep_their_unit():
    assert opened("unknown").numbers("y").to_list() == [None, 2.9, 3.1, 2.8]
    table = opened("unit")
    assert (table.numbers("x").to_list(), table.column("x").unit) == ([1, 2, 4], "kg")
    assert notations_in(table.notices(["x"]))["x"].unit == "kg"
