from dataclasses import replace

import numpy as np
import pytest

from headwater_models.errors import InputError
from headwater_models.regression.design.outcome import Outcome
from headwater_models.regression.design.sample import Categories, Sample
from headwater_models.regression.design.terms import Factor, Specification
from headwater_models.regression.design.variables import Variable
from headwater_models.regression.options import Validation
from headwater_models.regression.validation.copies import find_copies
from headwater_models.regression.validation.folds import inner_folds, make_folds

OUTCOME = Outcome(Specification(Factor("y"), ()), Variable("y"))


def sample_of(rows, copies=None, **codes):
    categories = {
        name: Categories(values, tuple(map(str, range(values.max() + 1))))
        for name, values in codes.items()
    }
    return Sample(np.arange(rows), categories=categories, copies=copies)


def sides(fold, keys):
    return [set(keys[rows].tolist()) for rows in (fold.train, fold.held_out, fold.dev)]


def assert_apart(folds, keys):
    for fold in folds:
        parts = sides(fold, keys)
        assert parts[0] and parts[1] and sum(map(len, parts)) == len(set(keys.tolist()))


@pytest.mark.parametrize("method", ["kfold", "split", "leave_one_out"])
@pytest.mark.parametrize("options", [{}, {"stratify": "kind"}, {"group": "subject"}])
def test_copies_share_a_fold_and_an_inner_fold(method, options):
    copies = np.random.default_rng(0).permutation(np.r_[0:70, 0:15, 0:5])
    sample = sample_of(90, copies, kind=np.arange(90) % 3, subject=np.arange(90) // 2)
    plan = Validation(method=method, **options)
    folds = make_folds(OUTCOME, sample, plan, 0)
    assert_apart(folds, copies)
    assert_apart(folds, np.arange(90) // (2 if plan.group else 1))
    train = sample.take(folds[0].train)
    assert_apart(inner_folds(OUTCOME, train, plan, 0), copies[train.rows])


@pytest.mark.parametrize("options", [{}, {"group": "subject"}])
def test_texts_without_copies_change_no_fold(options):
    sample, plan = sample_of(40, subject=np.arange(40)[::-1] % 13), Validation(**options)
    plain, with_texts = (
        make_folds(OUTCOME, each, plan, 3)[0].parts.tolist()
        for each in (sample, replace(sample, copies=np.arange(40)[::-1]))
    )
    assert plain == with_texts


def test_too_few_distinct_texts_are_refused_with_the_option_that_settles_it():
    sample = sample_of(60, np.arange(60) % 3)
    with pytest.raises(InputError, match=r"there are 3.*factor\(\)") as caught:
        make_folds(OUTCOME, sample, Validation(), 0)
    assert caught.value.param == "validation.group_copies"
    assert len(make_folds(OUTCOME, sample, Validation(group_copies=False), 0)[0].held_out) == 12


def test_rows_are_copies_through_any_column_but_a_shared_prompt():
    titles = ["Red", "Green", "Blue", "Pink", "Grey", "red!", "Teal", "Plum"]
    bodies = ["one", "two", "TWO.", "four", "five", "six", "pink", "eight"]
    groups = find_copies([["Say why"] * 8, titles, bodies])
    assert np.unique(groups, return_inverse=True)[1].tolist() == [0, 1, 1, 2, 3, 0, 2, 4]


@pytest.mark.parametrize(("levels", "size"), [(200_000, 1), (20_000, 2)])
def test_very_many_strata_or_groups_are_spread_evenly(levels, size):
    rows = np.arange(5 * levels * size)
    sample = sample_of(len(rows), level=rows // (5 * size), pair=rows // 2)
    plan = Validation(stratify="level", group="pair" if size == 2 else None)
    parts = make_folds(OUTCOME, sample, plan, 0)[0].parts
    assert (np.bincount(5 * (rows // (5 * size)) + parts) == size).all()
    assert (parts[::size] == parts[size - 1 :: size]).all()
