"""Seeded ways to hold rows out."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from headwater_models.errors import InputError
from headwater_models.regression.design.outcome import Outcome
from headwater_models.regression.design.sample import Sample
from headwater_models.regression.numerics.blocks import Indices
from headwater_models.regression.options import Validation

MOST_REFITS = 2000


@dataclass(frozen=True)
class Fold:
    """Ascending positions in a sample."""

    train: Indices
    held_out: Indices
    dev: Indices | None = None


def make_folds(outcome: Outcome, sample: Sample, plan: Validation, seed: int) -> Iterator[Fold]:
    groups = sample.category(plan.group).dense_codes() if plan.group else np.arange(len(sample))
    units = int(groups.max()) + 1
    if plan.method == "split":
        yield _split(groups, _strata(outcome, sample, plan), plan, seed)
        return
    if plan.method == "leave_one_out":
        if not 2 <= units <= MOST_REFITS:
            raise _refusal(
                f"Leaving one out means {units:,} refits here, and takes from 2 to "
                f"{MOST_REFITS:,}. Use `kfold`."
            )
        assigned = groups
    elif plan.folds > units:
        raise _refusal(
            f"{plan.folds} folds need as many {'groups' if plan.group else 'rows'}, and there are "
            f"{units}. Lower `validation.folds`."
        )
    else:
        assigned = _k_folds(groups, _strata(outcome, sample, plan), plan, seed)
    for index in np.unique(assigned):
        yield Fold(np.flatnonzero(assigned != index), np.flatnonzero(assigned == index))


def inner_folds(outcome: Outcome, sample: Sample, plan: Validation | None, seed: int) -> list[Fold]:
    """The folds that choose λ or terms within `sample`."""
    plan = plan or Validation()
    units = int(sample.category(plan.group).dense_codes().max()) + 1 if plan.group else len(sample)
    if units < 2:
        raise _refusal(
            "Too few rows or groups are left to cross-validate on. Give λ, or more rows."
        )
    folds = min(plan.folds, units) if plan.method == "kfold" else min(5, units)
    inner = plan.model_copy(update={"method": "kfold", "folds": folds})
    return list(make_folds(outcome, sample, inner, seed))


def _k_folds(groups: Indices, strata: Indices | None, plan: Validation, seed: int) -> Indices:
    from sklearn import model_selection

    if strata is not None and np.bincount(strata).max() < plan.folds:
        strata = None
    stratified, grouped = "Stratified" * (strata is not None), "Group" * bool(plan.group)
    kind = getattr(model_selection, f"{stratified}{grouped}KFold")
    assigned = np.empty(len(groups), np.intp)
    splits = kind(plan.folds, shuffle=True, random_state=seed).split
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # of rare classes
        for index, (_, rows) in enumerate(splits(groups, strata, groups if plan.group else None)):
            assigned[rows] = index
    if len(np.unique(assigned)) < 2:
        raise _refusal("All groups fell in one fold. Set `validation.stratify` to false.")
    return assigned


def _split(groups: Indices, strata: Indices | None, plan: Validation, seed: int) -> Fold:
    """A stratified split: interleave the strata's shuffled groups, then cut test, dev and train."""
    generator = np.random.default_rng(seed)
    first = np.unique(groups, return_index=True)[1]
    kinds = np.zeros(len(first), np.intp) if strata is None else strata[first]
    order = np.lexsort((generator.random(len(first)), kinds))
    sizes = np.bincount(kinds)
    ranks = np.arange(len(first)) - (np.cumsum(sizes) - sizes)[kinds[order]]
    places = (ranks + generator.random(len(sizes))[kinds[order]]) / sizes[kinds[order]]
    position = np.argsort(order[np.argsort(places)])[groups]
    test = max(round(plan.test * len(first)), 1)
    dev = test + max(round(plan.dev * len(first)), plan.dev > 0)
    if dev >= len(first):
        raise _refusal("This split leaves no rows to train on. Lower `dev` and `test`.")
    middle = np.flatnonzero((position >= test) & (position < dev))
    return Fold(
        np.flatnonzero(position >= dev),
        np.flatnonzero(position < test),
        middle if len(middle) else None,
    )


def _strata(outcome: Outcome, sample: Sample, plan: Validation) -> Indices | None:
    if isinstance(plan.stratify, str):
        return sample.category(plan.stratify).dense_codes()
    by_class = plan.stratify and outcome.classes
    return sample.category(outcome.variable.column).dense_codes() if by_class else None


def _refusal(message: str) -> InputError:
    return InputError(message, code="invalid_validation", param="validation")
