"""Labels and the vectors of pools, on both kinds of database."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import polars as pl
import pytest

from headwater.backup import restore_backup, write_backup
from headwater.embeddings.pools import PoolTexts, pool_sample
from headwater.errors import NotFoundError
from headwater.settings import Settings
from headwater.storage.labels import NewLabel
from headwater.storage.pools import PART_ROWS, Pool
from headwater.storage.store import Storage
from headwater.tables.sources import open_dataset, store_frame
from tests.support.calls import files_holding


def given(text, *labels, pair=None, prediction_id=None):
    return NewLabel(text and (text, pair), labels, prediction_id)


def current(storage):
    return {one.text: one.labels for one in storage.labels.current("m")}


def test_a_later_label_replaces_an_earlier_one_until_it_is_undone(storage, publish):
    publish()
    labels = storage.labels
    first = labels.add("m", [given("café  au lait", "a"), given("x\0", "b", "a")])
    second = labels.add("m", [given("cafe\u0301 au lait ", "b")], "ann")
    assert (first.total, second.total, second.replaced) == (2, 2, 1)
    assert labels.counts("m") == {"a": 1, "b": 2}
    history = labels.history("m", first.ids[0])
    assert [(one.labeller, one.current) for one in history] == [("ann", True), (None, False)]
    labels.undo("m", second.ids[0])
    assert current(storage) == {("café  au lait", None): ("a",), ("x\0", None): ("a", "b")}
    with pytest.raises(NotFoundError):
        labels.undo("m", second.ids[0])


def test_the_order_of_a_pair_tells_two_texts_apart(storage, publish):
    publish()
    pairs = [given("a", "entails", pair="b"), given("b", "neutral", pair="a")]
    assert storage.labels.add("m", pairs).total == 2


def test_a_predictions_label_follows_corrections_of_its_text(storage, publish):
    publish()
    told = []

    def feedback(connection, model, truths):
        told.append(truths)

    items = [given("t", "a", prediction_id="p1"), given(None, "a", prediction_id="p2")]
    first, _ = storage.labels.add("m", items, feedback=feedback).ids
    [correction] = storage.labels.add("m", [given("t", "b")], feedback=feedback).ids
    assert current(storage) == {("t", None): ("b",)}
    storage.labels.undo("m", correction, feedback)
    storage.labels.delete("m", first, feedback)
    assert told == [{"p1": ("a",), "p2": ("a",)}, {"p1": ("b",)}, {"p1": ("a",)}, {"p1": None}]


def test_a_skip_or_another_labellers_offer_makes_a_text_unavailable(storage, publish):
    publish()
    offers = storage.suggestions
    offers.offer("m", {1: "random"}, None, "ann")
    offers.offer("m", {2: "uncertain"}, None, None)
    assert offers.skip("m", [3, 3], skipped=True) == 1
    assert [sorted(offers.unavailable("m", who)) for who in ("ann", "bo", None)] == [
        [3],
        [1, 3],
        [1, 3],
    ]
    offers.clear_skips("m")
    assert offers.unavailable("m", "ann") == []


def test_labellers_at_the_same_time_lose_nothing(storage, publish):
    publish()

    def label(person):
        for at in range(10):
            storage.labels.add("m", [given(f"{person} {at}", "a"), given("shared", person)], person)

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(label, "wxyz"))
    assert storage.labels.total("m") == 41
    assert len(list(storage.labels.newest_first("m", replaced=True))) == 80


def test_labels_are_backed_up_outlive_versions_and_go_with_their_model(
    settings, storage, publish, tmp_path
):
    publish(), publish()
    ids = storage.labels.add("m", [given("kept-text", "a"), *[given("gone-text", "b")] * 2]).ids
    assert storage.labels.delete("m", ids[1]) == 2
    assert not files_holding(settings.data_dir, [b"gone-text"])
    storage.registry.delete("m", 1, force=False)
    write_backup(settings, tmp_path / "backup.tar")
    restore_backup(elsewhere := Settings(data_dir=tmp_path / "restored"), tmp_path / "backup.tar")
    with closing(Storage(elsewhere)) as restored:
        assert restored.labels.current("m") == storage.labels.current("m") != []
    storage.registry.delete("m", None, force=True)
    assert not files_holding(settings.data_dir, [b"kept-text"])
    with pytest.raises(NotFoundError):
        storage.labels.add("m", [given("late", "a")])
    assert storage.labels.total("m") == 0


@pytest.mark.parametrize("deleted", ["dataset", "encoder"])
def test_a_pool_is_embedded_once_and_deleted_with_what_it_came_from(
    settings, storage, publish, deleted
):
    publish()
    texts = [" ", *map(str, range(2, PART_ROWS + 3)), None]
    id = store_frame(storage.datasets, pl.DataFrame({"text": texts})).id
    pool, calls = Pool(id, "text", None, "stored:m@1", None, "mean", 8, False), []

    def embed(texts):
        calls.append(len(texts))
        return np.array([[float(text)] for text, _ in texts])

    def read():
        texts = PoolTexts.of(open_dataset(storage.datasets, id), pool)
        sample = pool_sample(storage.pools, texts, embed)
        assert sample.vectors[:, 0].tolist() == sample.rows.tolist() == [*range(2, PART_ROWS + 3)]
        return sample

    read(), read()
    assert calls == [PART_ROWS, 1]
    min(settings.data_dir.rglob("vectors.npy"), key=lambda f: f.stat().st_size).write_bytes(b"")
    sample = read()
    assert calls[2:] == [1]
    if deleted == "dataset":
        storage.datasets.delete(id)
    else:
        storage.registry.delete("m", None, force=True)
    storage.pools.add(pool, 0, sample)  # as by a request that was still embedding
    assert not storage.pools.stored_parts(pool)
    assert not list(settings.data_dir.rglob("vectors.npy"))
