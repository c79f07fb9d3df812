import numpy as np

from headwater.regression.sample_reader import Needs, read_sample
from headwater.schemas.regressions import Condition
from headwater.settings import Settings
from headwater.tables.sources import inline_table


def test_names_that_polars_takes_for_patterns_are_plain_names():
    cells = [(1, "b", "one"), (None, "a", "two"), (3, "a", " three "), (4, "c", "four")]
    table = inline_table(
        [dict(zip(["*", "^g$", "^.*$"], c, strict=True)) for c in cells], Settings()
    )
    where = [Condition(column="^g$", op="not_in", value=["c"])]
    loaded = read_sample(table, Needs(("*",), ("^g$",), ("^.*$",)), where)
    assert np.array_equal(loaded.sample.number("*"), [1, 3])
    assert loaded.sample.category("^g$").present() == ("a", "b")
    assert loaded.texts["^.*$"][2] == "three"
