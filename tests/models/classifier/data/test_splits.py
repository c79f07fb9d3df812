from collections import Counter
from itertools import groupby

import pytest
from hypothesis import given
from hypothesis import strategies as st

from headwater_models.classifier.data.examples import Examples, fingerprint
from headwater_models.classifier.data.splits import _drawn, _hash, split
from headwater_models.classifier.options import Options

rows = st.lists(st.tuples(st.integers(0, 150), st.sampled_from("abc")), min_size=60, max_size=200)
seeds = st.integers(0, 1000)


def examples_of(pairs):
    texts, truths = [(f"text {n}", None) for n, _ in pairs], [(label,) for _, label in pairs]
    return Examples("single_label", texts, truths, list(range(1, len(pairs) + 1)))


def drawn(pairs, earlier=None, **options):
    return split(examples_of(pairs), ["train"] * len(pairs), Options(**options), earlier)


def distinct(counts):
    labels = [label for label, count in counts.items() for _ in range(count)]
    return list(enumerate(labels))


BASE = [(1000 + n, label) for n, label in distinct({"a": 10, "b": 10})]


@given(rows, seeds)
def test_every_row_has_one_role_and_duplicates_share_it(pairs, seed):
    pairs = BASE + pairs
    parts = drawn(pairs, dev_fraction=0.2, test_fraction=0.2, seed=seed)
    assert sorted(parts.train + parts.dev + parts.test) == list(range(len(pairs)))
    folds = drawn(pairs, folds=3, seed=seed).folds
    for groups in ([parts.train, parts.dev, parts.test], folds):
        texts = [{pairs[at][0] for at in group} for group in groups]
        assert sum(map(len, texts)) == len(set().union(*texts))


@given(rows, rows, seeds)
def test_rows_added_at_the_end_move_no_row(pairs, added, seed):
    options = {"dev_fraction": 0.2, "test_fraction": 0.1, "seed": seed}
    before, after = drawn(BASE + pairs, **options), drawn(BASE + pairs + added, **options)
    for role in ("train", "dev", "test"):
        assert set(getattr(before, role)) <= set(getattr(after, role))


@given(seeds, st.sampled_from([0.05, 0.1, 0.15, 0.3, 0.4]))
def test_each_class_is_split_in_proportion(seed, fraction):
    counts = {"a": 400, "b": 60, "c": 11, "d": 1}
    pairs = distinct(counts)
    parts = drawn(pairs, dev_fraction=fraction, test_fraction=fraction, seed=seed)
    for held in (parts.dev, parts.test):
        found = Counter(pairs[at][1] for at in held)
        assert all(abs(found[label] - fraction * count) < 2 for label, count in counts.items())
    assert {pairs[at][1] for at in parts.train} == set(counts)


def test_folds_are_stratified_and_follow_the_seed():
    pairs = distinct({"a": 20, "b": 10})
    folds = drawn(pairs).folds
    assert [Counter(pairs[at][1] for at in fold) for fold in folds] == [{"a": 4, "b": 2}] * 5
    assert folds == drawn(pairs).folds != drawn(pairs, seed=1).folds


@pytest.mark.parametrize("seed", range(40))
def test_the_smallest_data_that_are_accepted_can_be_split(seed):
    parts = drawn(distinct({"a": 2, "b": 2}), seed=seed)
    assert parts.folds and all(train and held for train, held in parts.rounds)


def test_large_data_get_a_dev_and_a_test_split_of_five_per_cent():
    parts = drawn(distinct({"a": 1000, "b": 1000}))
    assert (len(parts.dev), len(parts.test), parts.folds) == (100, pytest.approx(100, abs=2), [])


def test_a_fingerprint_ignores_case_spacing_form_and_the_order_of_a_pair():
    assert fingerprint(("Caf\u00e9  au lait ", None)) == fingerprint(("cafe\u0301 AU\nlait", None))
    assert fingerprint(("a", "b")) == fingerprint(("b", "a")) != fingerprint(("a b", None))


@pytest.mark.parametrize("fraction", [1e-11, 1e-30, 5e-324])
def test_a_vanishing_test_fraction_holds_out_no_row(fraction):
    pairs = distinct({"a": 50, "b": 50})
    assert drawn(pairs, dev_fraction=0.2, test_fraction=fraction) == drawn(
        pairs, dev_fraction=0.2, test_fraction=0
    )


@given(st.floats(0.01, 2 / 3) | st.sampled_from([0.05, 0.1, 0.2, 0.05 / 0.95, 1 / 3]), seeds)
def test_the_row_drawn_from_a_block_is_the_one_that_listing_the_block_gives(rate, seed):
    blocks = [list(block) for _, block in groupby(range(1, 500), lambda at: int(at * rate))][:-1]
    expected = [block[_hash(seed, int(block[0] * rate)) % len(block)] for block in blocks]
    assert [at for at in range(blocks[-1][-1] + 1) if _drawn(at, rate, (seed,))] == expected


@pytest.mark.parametrize(
    ("counts", "folds"),
    [
        ({"a": 1940, "b": 60}, 5),
        ({"a": 3000, "b": 3}, 5),
        ({"a": 1500, "b": 1500, "c": 60}, 5),
        ({"a": 1500, "b": 1500, "typo": 2}, 0),
        ({"a": 3000, "b": 400}, 0),
    ],
)
def test_a_rare_class_is_cross_validated(counts, folds):
    assert len(drawn(distinct(counts)).folds) == folds


def test_folds_take_back_the_rows_that_the_live_version_held_out():
    pairs = distinct({"a": 50, "b": 50})
    earlier = dict(
        zip(examples_of(pairs).fingerprints, ["dev", "test", "train", "train"] * 25, strict=True)
    )
    assert drawn(pairs, earlier, folds=5) == drawn(pairs, folds=5)


def test_the_first_fold_holds_the_rows_that_the_live_version_can_score():
    pairs = distinct({"a": 50, "b": 50})
    before, after = examples_of(pairs), examples_of(pairs[::-1])
    first = {before.fingerprints[at] for at in drawn(pairs).folds[0]}
    scorable = {text: text in first for text in before.fingerprints}
    folds = split(after, ["train"] * 100, Options(), None, scorable).folds
    assert {after.fingerprints[at] for at in folds[0]} == first


def test_classes_that_are_one_template_each_can_still_be_split():
    phrases = [
        f"{word} " * 6
        for word in [
            "north",
            "south",
            "east",
            "west",
            "left",
            "right",
            "up-hill",
            "down",
            "in-side",
            "outer",
        ]
    ]
    texts = [(f"{phrase}{n}", None) for phrase in phrases for n in range(5)]
    truths = [(phrase,) for phrase in phrases for _ in range(5)]
    examples = Examples("single_label", texts, truths, list(range(50)))
    assert sum(map(len, split(examples, ["train"] * 50, Options()).folds)) == 50
