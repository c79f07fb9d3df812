"""Seeded ways to hold rows out."""

import warnings
from dataclasses import dataclass, replace

import numpy as np

from headwater_models.errors import InputError
from headwater_models.regression.design.outcome import Outcome
from headwater_models.regression.design.sample import Sample
from headwater_models.regression.numerics.blocks import Indices, heartbeat
from headwater_models.regression.options import Validation
from headwater_models.regression.validation.copies import row_groups

MOST_REFITS = 2000
MOST_CASES = 5_000_000  # up to this many, counted cases get the folds of the expanded table
MOST_PIECES = 50_000_000  # rows times folds, for more cases than that
SKLEARN_SECONDS = 2  # scikit-learn's splitters cannot be interrupted


@dataclass(frozen=True)
class Fold:
    """One part of a sample held out, and perhaps another for tuning. Positions are ascending."""

    sample: Sample  # with `counts`, a row repeats for each part that has some of its cases
    parts: Indices  # each row's part. Folds share this array, so that many take no more memory
    held_out_part: int
    dev_part: int = -1

    @property
    def train(self) -> Indices:
        return np.flatnonzero((self.parts != self.held_out_part) & (self.parts != self.dev_part))

    @property
    def held_out(self) -> Indices:
        return np.flatnonzero(self.parts == self.held_out_part)

    @property
    def dev(self) -> Indices:
        return np.flatnonzero(self.parts == self.dev_part)

    def samples(self) -> tuple[Sample, Sample]:
        """The training rows and the held-out rows."""
        return self.sample.take(self.train).merged(), self.sample.take(self.held_out)


def make_folds(outcome: Outcome, sample: Sample, plan: Validation, seed: int) -> list[Fold]:
    if sample.counts is None or (sample.cases > MOST_CASES and _whole_rows(sample, plan)):
        parts = _assign(outcome, sample, plan, seed)
    else:
        owners, parts, counts = _assign_cases(outcome, sample, plan, seed)
        sample = replace(sample, rows=sample.rows[owners], counts=counts.astype(np.float64))
    if plan.method == "split":
        return [Fold(sample, parts, held_out_part=0, dev_part=1)]
    return [Fold(sample, parts, part) for part in np.unique(parts).tolist()]


def _assign(outcome: Outcome, sample: Sample, plan: Validation, seed: int) -> Indices:
    """Each row's part."""
    groups = row_groups(sample, plan)
    units = int(groups.max()) + 1
    needed = {"kfold": plan.folds, "leave_one_out": 2, "split": 2 + (plan.dev > 0)}[plan.method]
    if units < needed:
        raise _too_few(sample, plan, units, needed)
    if plan.method == "split":
        return _split(groups, _strata(outcome, sample, plan), plan, seed)
    if plan.method == "kfold":
        return _k_folds(groups, _strata(outcome, sample, plan), plan, seed)
    if units > MOST_REFITS:
        raise _too_many_refits(units)
    return groups


def _assign_cases(
    outcome: Outcome, sample: Sample, plan: Validation, seed: int
) -> tuple[Indices, Indices, Indices]:
    """For each row and part that share cases: the row's position, the part, and how many."""
    counts = sample.row_counts.astype(np.intp)
    if sample.cases <= MOST_CASES:
        owners = np.repeat(np.arange(len(sample)), counts)
        expanded = replace(sample, rows=sample.rows[owners], counts=np.ones(len(owners)))
        parts = _assign(outcome, expanded, plan, seed)
        width = parts.max() + 1
        pairs, sizes = np.unique(owners * width + parts, return_counts=True)
        return pairs // width, pairs % width, sizes
    if plan.method == "leave_one_out":
        raise _too_many_refits(sample.cases)
    split = [plan.test, plan.dev, 1 - plan.test - plan.dev]
    shares = split if plan.method == "split" else [1 / plan.folds] * plan.folds
    if len(sample) * len(shares) > MOST_PIECES:
        raise _refusal(
            f"With `counts`, the rows times the folds may be {MOST_PIECES:,} at most. Lower "
            "`validation.folds`."
        )
    table = np.random.default_rng(seed).multinomial(counts, shares)  # (rows, parts)
    owners, parts = np.nonzero(table)
    return owners, parts, table[owners, parts]


def _whole_rows(sample: Sample, plan: Validation) -> bool:
    """Whether all of a row's cases are held out together, as a group or as copies of a text."""
    return bool(plan.group) or (sample.copies is not None and plan.group_copies)


def _too_many_refits(refits: int) -> InputError:
    return _refusal(
        f"Leaving one out means {refits:,} refits here, and the limit is {MOST_REFITS:,}. "
        "Use `kfold`."
    )


def inner_folds(outcome: Outcome, sample: Sample, plan: Validation | None, seed: int) -> list[Fold]:
    """The folds that choose λ or terms within `sample`."""
    plan = plan or Validation()
    units = int(row_groups(sample, plan).max()) + 1 if _whole_rows(sample, plan) else sample.cases
    if units < 2:
        raise _refusal(
            "Too few rows, groups or distinct texts are left to cross-validate on. Set "
            "`penalty.lambda`, or give more rows."
        )
    folds = min(plan.folds, units) if plan.method == "kfold" else min(5, units)
    inner = plan.model_copy(update={"method": "kfold", "folds": folds})
    return make_folds(outcome, sample, inner, seed)


def _too_few(sample: Sample, plan: Validation, units: int, needed: int) -> InputError:
    need = f"{needed} folds need as many" if plan.method == "kfold" else f"This needs {needed}"
    advice = "Lower `validation.folds`" if plan.method == "kfold" and units > 1 else "Give more"
    if units == row_groups(replace(sample, copies=None), plan).max() + 1:
        return _refusal(
            f"{need} {'groups' if plan.group else 'rows'}, and there are {units}. {advice}."
        )
    linked = f", and so are rows of one {plan.group}" if plan.group else ""
    return InputError(
        f"Rows with copies of a text are held out together{linked}. {need} such groups, and there "
        f"are {units}. If the column is a category, use factor() in place of text(). To score new "
        "rows of the same texts, set `validation.group_copies` to false.",
        code="invalid_validation",
        param="validation.group_copies",
    )


def _k_folds(groups: Indices, strata: Indices | None, plan: Validation, seed: int) -> Indices:
    """Each row's fold. Up to a size, these are scikit-learn's folds for the same seed."""
    from sklearn import model_selection

    rows, units = len(groups), int(groups.max()) + 1
    grouped = bool(plan.group) or units < rows
    if strata is not None and np.bincount(strata).max() < plan.folds:
        strata = None
    if strata is not None:
        levels = int(strata.max()) + 1
        seconds = (rows + 5000) * levels * 1e-9
        if grouped:  # a Python loop over groups and folds, then one over rows and folds
            seconds = plan.folds * (units * (4e-5 + 3e-9 * plan.folds * levels) + rows * 1e-7)
        if seconds > SKLEARN_SECONDS:
            return _deal(groups, strata, plan.folds, seed)
    kind = f"{'Stratified' * (strata is not None)}{'Group' * grouped}KFold"
    splitter = getattr(model_selection, kind)(plan.folds, shuffle=True, random_state=seed)
    assigned = np.empty(rows, np.intp)
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # about rare classes
        for index, (_, part) in enumerate(
            splitter.split(groups, strata, groups if grouped else None)
        ):
            heartbeat()
            assigned[part] = index
    if len(np.unique(assigned)) < 2:
        raise _refusal("All groups fell in one fold. Set `validation.stratify` to false.")
    return assigned


def _deal(groups: Indices, strata: Indices, folds: int, seed: int) -> Indices:
    """Stratified folds in O(n log n): deal out each stratum's shuffled groups, largest first."""
    _, first, sizes = np.unique(groups, return_index=True, return_counts=True)
    order = np.lexsort((np.random.default_rng(seed).random(len(first)), -sizes, strata[first]))
    return np.asarray(np.argsort(order)[groups] % folds)


def _split(groups: Indices, strata: Indices | None, plan: Validation, seed: int) -> Indices:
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
    return np.digitize(position, [test, dev])


def _strata(outcome: Outcome, sample: Sample, plan: Validation) -> Indices | None:
    if isinstance(plan.stratify, str):
        return sample.category(plan.stratify).dense_codes()
    by_class = plan.stratify and outcome.classes
    return sample.category(outcome.variable.column).dense_codes() if by_class else None


def _refusal(message: str) -> InputError:
    return InputError(message, code="invalid_validation", param="validation")
