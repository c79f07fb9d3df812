import pytest
from hypothesis import given
from hypothesis import strategies as st

from headwater.bulk.regions import read_passages
from headwater.errors import InvalidError
from headwater.settings import Settings
from headwater.tables.sources import inline_table


def passages_of(rows, group_by=("item",)):
    names = ["reader", "item", "order", "text"]
    table = inline_table([dict(zip(names, row, strict=True)) for row in rows], Settings())
    return read_passages(table, "text", group_by, "order")


@given(
    st.lists(
        st.lists(st.sampled_from(["a", "b c", "None"]), min_size=1, max_size=11),
        min_size=1,
        max_size=4,
    ),
    st.sampled_from([["item"], ["reader", "item"]]),
    st.randoms(),
)
def test_each_row_finds_its_own_place_and_each_text_is_scored_once(texts, group_by, random):
    rows = [
        (reader, item, order, region)
        for reader in "xy"
        for item, regions in enumerate(texts)
        for order, region in enumerate(regions)
    ]
    random.shuffle(rows)
    passages = passages_of(rows, group_by)
    distinct = passages.regions.to_list()
    assert sorted(map(tuple, distinct)) == sorted(set(map(tuple, texts)))
    places = [(regions, order) for regions in distinct for order in range(len(regions))]
    assert [places[slot] for slot in passages.slots] == [(texts[row[1]], row[2]) for row in rows]
    assert passages.notices == []


def test_two_conditions_of_an_item_are_not_mixed_into_one_text():
    with pytest.raises(InvalidError, match=r"Rows 2 and 3 .*`is`, `are`"):
        passages_of([("x", 1, 1, "It"), ("x", 1, 2, "is"), ("y", 1, 2, "are")])


def test_a_missing_row_is_a_gap_and_an_empty_region_is_not():
    [notice] = passages_of([("x", 1, order, "word") for order in (1, 2, 4)]).notices
    assert notice.code == "gaps_in_order"
    assert passages_of([("x", 1, order, "word") for order in (10, 20, 30)]).notices == []
    regions = ["said", "to", None, "go"]
    assert passages_of([("x", 1, *region) for region in enumerate(regions)]).notices == []
