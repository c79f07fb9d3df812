"""Forward stepwise selection of whole terms."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from headwater_models.regression.design.encoding import Encoding, learn_encoding
from headwater_models.regression.design.matrix import noise_of
from headwater_models.regression.design.outcome import Outcome
from headwater_models.regression.design.sample import Sample
from headwater_models.regression.design.terms import Specification, label
from headwater_models.regression.numerics.blocks import Floats, Indices, blocks, heartbeat
from headwater_models.regression.numerics.factorization import dependent_columns, householder
from headwater_models.regression.options import Selection
from headwater_models.regression.results import SelectionPath, Step
from headwater_models.regression.solvers.newton import newton
from headwater_models.regression.solvers.objective import Objective
from headwater_models.regression.validation.folds import Fold
from headwater_models.regression.validation.scores import Loss


class _SubsetFitter:
    """Some rows and their QR factor, for quick fits on any subset of the columns."""

    def __init__(self, whole: Objective, rows: Callable[[], Indices | slice]) -> None:
        part, self.whole, self.rows = whole.take(rows()), whole, rows
        roots = np.sqrt(part.row_weights)[:, None]
        chunks = (
            np.column_stack([part.matrix[block], part.y[block]]) * roots[block]
            for block in blocks(*part.matrix.shape)
        )
        self.root = householder(chunks, part.matrix.shape[1] + 1)  # y is the last column

    def objective(self, columns: list[int]) -> Objective:
        if self.whole.family.linear:  # R has the sums of squares of all the rows
            return Objective(self.root[:, columns], self.root[:, -1], self.whole.family, False)
        return replace(self.whole, matrix=self.whole.matrix[:, columns]).take(self.rows())

    def fit(self, columns: list[int], noise: Floats) -> tuple[list[int], Floats]:
        """The independent ones among the columns, and their parameters."""
        heartbeat()
        root = householder([self.root[:, columns]], len(columns))
        dependent = dependent_columns(root, noise[columns])
        kept = [column for index, column in enumerate(columns) if index not in dependent]
        part = self.objective(kept)
        if not part.family.linear:
            return kept, newton(part, rough=True).theta
        root = householder([np.column_stack([part.matrix, part.y])], len(kept) + 1)
        return kept, np.asarray(np.linalg.solve(root[:-1, :-1], root[:-1, -1]))

    def deviance(self, columns: list[int], theta: Floats) -> float:
        part = self.objective(columns)
        return part.deviance(part.eta(theta))


def _fitters(objective: Objective, fold: Fold) -> tuple[_SubsetFitter, _SubsetFitter]:
    """Rows are looked up for each fit, so that many folds do not hold many copies of them."""
    train = _SubsetFitter(objective, lambda: fold.train)
    return train, _SubsetFitter(objective, lambda: fold.held_out)


def select(
    outcome: Outcome, sample: Sample, options: Selection, folds: list[Fold]
) -> tuple[Specification, SelectionPath]:
    """`folds` is for the `cv` criterion. Scaling changes no unpenalised fit, so it is shared."""
    specification = outcome.specification
    encoding = learn_encoding(specification, sample)
    y, weights, offset = outcome.y(sample), outcome.weights(sample), outcome.offset(sample)
    objective = Objective(encoding.matrix(sample), y, outcome.family, True, weights, offset)
    whole, noise = _SubsetFitter(objective, lambda: slice(None)), noise_of(encoding)
    pairs = [_fitters(objective, fold) for fold in folds]
    held_out_weight = sum(objective.row_weights[fold.held_out].sum() for fold in folds)
    floor = 1e-26 * whole.deviance(*whole.fit([0], noise))  # a smaller deviance is rounding error

    def evaluate(terms: list[int]) -> tuple[float, Step]:
        columns = [i for i, c in enumerate(encoding.columns) if c.term is None or c.term in terms]
        kept, theta = whole.fit(columns, noise)
        deviance = max(whole.deviance(kept, theta), floor)
        aic, bic = outcome.criteria(outcome.log_likelihood(sample, deviance), len(theta), len(y))
        held_out = max(
            sum(test.deviance(*train.fit(columns, noise)) for train, test in pairs), floor
        )
        step = Step(
            added=label(specification.terms[terms[-1]]) if terms else None,
            parameters=len(theta),
            deviance=outcome.squared_units(deviance),
            aic=aic,
            bic=bic,
            held_out_loss=Loss(held_out, held_out_weight).mean(outcome),
        )
        value = {"rss": deviance, "aic": aic, "bic": bic, "cv": held_out}[options.criterion]
        return (value if len(columns) < len(y) or not terms else math.inf), step

    needs = _prerequisites(specification, encoding)
    chosen: list[int] = []
    best, first = evaluate(chosen)
    path = [first]
    while len(chosen) < (options.steps or len(needs)):
        ready = [t for t, needed in enumerate(needs) if t not in chosen and needed <= set(chosen)]
        trials = [(*evaluate([*chosen, term]), term) for term in ready]
        trials = [t for t in trials if t[0] < math.inf and t[1].parameters > path[-1].parameters]
        if not trials:
            break
        value, step, term = min(trials, key=lambda trial: trial[0])
        if options.criterion != "rss" and value >= best:
            break
        best = value
        chosen.append(term)
        path.append(step)
    terms = [specification.terms[index] for index in chosen]
    return (
        replace(specification, terms=tuple(specification.terms[i] for i in sorted(chosen))),
        SelectionPath(criterion=options.criterion, selected=list(map(label, terms)), path=path),
    )


def _prerequisites(specification: Specification, encoding: Encoding) -> list[set[int]]:
    """For each term, its main effects and lower powers, which must enter before it."""
    factors = [set(term) for term in specification.terms]
    needs = [{i for i, other in enumerate(factors) if other < own} for own in factors]
    for lower, column in zip(*np.nonzero(encoding.expansion().high), strict=True):
        owner, needed = encoding.columns[column].term, encoding.columns[lower].term
        if owner is not None and needed is not None and needed != owner:
            needs[owner].add(needed)
    return needs
