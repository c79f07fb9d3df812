import polars as pl

from headwater.settings import Settings
from headwater.storage.store import Storage
from headwater.tables.sources import open_dataset, store_frame
from tests.support.tables import values


def test_a_jobs_results_are_stored_beside_the_callers_columns_as_typed(read, tmp_path):
    store = Storage(Settings(data_dir=tmp_path)).datasets
    source = read("label,,score\n007,,1.10\n7,,oops\n12,,3\n")
    batches = [
        pl.DataFrame({"score": [None], "*": ["a"]}),
        pl.DataFrame({"score": [0.5, float("inf")], "*": ["b", None]}),
    ]
    dataset = store_frame(store, batches, beside=source, provenance={"model": "m"})
    table = open_dataset(store, dataset.id)
    assert values(table) == {
        "label": ["007", "7", "12"],
        "score": [1.1, None, 3],
        "score_2": [None, 0.5, None],
        "*": ["a", "b", None],
    }
    assert table.texts("score").to_list() == ["1.10", "oops", "3"]
    assert [column.missing for column in dataset.columns] == [0, 1, 2, 1]
    assert dataset.provenance == {"model": "m"}
