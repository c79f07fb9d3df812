"""Forward stepwise selection of whole terms."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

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
from headwater_models.regression.solvers.estimation import objective_of
from headwater_models.regression.solvers.objective import Objective
from headwater_models.regression.solvers.overdispersion import maximize
from headwater_models.regression.validation.folds import Fold
from headwater_models.regression.validation.scores import Loss, loss_of, pooled


@dataclass(frozen=True)
class _SubsetFit:
    columns: list[int]  # the independent ones
    objective: Objective
    theta: Floats

    @property
    def deviance(self) -> float:
        return self.objective.deviance(self.objective.eta(self.theta))


class _SubsetFitter:
    """Some rows and their QR factor, for quick fits on any subset of the columns.

    Rows are looked up for each fit, so that many folds do not hold many copies of them.
    """

    def __init__(
        self, outcome: Outcome, sample: Sample, matrix: Floats, rows: Callable[[], Indices | slice]
    ) -> None:
        self.outcome, self.sample, self.matrix, self.rows = outcome, sample, matrix, rows
        part, matrix = sample.take(rows()), matrix[rows()]
        y, weights = outcome.y(part), outcome.weights(part)
        self.weight = float(len(y) if weights is None else weights.sum())
        chunks = (
            np.column_stack([matrix[block], y[block]])
            * (1 if weights is None else np.sqrt(weights[block, None]))
            for block in blocks(*matrix.shape)
        )
        self.root = householder(chunks, matrix.shape[1] + 1)  # y is the last column

    def fit(self, columns: list[int], noise: Floats) -> _SubsetFit:
        heartbeat()
        root = householder([self.root[:, columns]], len(columns))
        dependent = dependent_columns(root, noise[columns])
        kept = [column for index, column in enumerate(columns) if index not in dependent]
        if self.outcome.family.linear:
            part = self._reduced(kept)
            root = householder([np.column_stack([part.matrix, part.y])], len(kept) + 1)
            return _SubsetFit(
                kept, part, np.asarray(np.linalg.solve(root[:-1, :-1], root[:-1, -1]))
            )
        part, solution = maximize(objective_of(self.outcome, *self._part(kept)), rough=True)
        return _SubsetFit(kept, part, solution.theta)

    def loss(self, fit: _SubsetFit) -> Loss:
        """Of any rows' fit, on these rows."""
        if self.outcome.family.linear:
            return Loss(replace(fit, objective=self._reduced(fit.columns)).deviance, self.weight)
        sample, matrix = self._part(fit.columns)
        products = self.outcome.eta(sample, matrix, fit.objective.coefficients(fit.theta))
        eta = fit.objective.for_new_rows(products, fit.theta, self.outcome.y(sample))
        return loss_of(self.outcome, sample, eta)

    def _reduced(self, columns: list[int]) -> Objective:
        """R has the sums of squares of all the rows."""
        return Objective(self.root[:, columns], self.root[:, -1], self.outcome.family, False)

    def _part(self, columns: list[int]) -> tuple[Sample, Floats]:
        rows = self.rows()
        return self.sample.take(rows), self.matrix[:, columns][rows]


def select(
    outcome: Outcome, sample: Sample, options: Selection, folds: list[Fold]
) -> tuple[Specification, SelectionPath]:
    """`folds` is for the `cv` criterion. Scaling changes no unpenalised fit, so it is shared."""
    specification, sample = outcome.specification, folds[0].sample if folds else sample
    encoding = learn_encoding(specification, sample)
    fitter = partial(_SubsetFitter, outcome, sample, encoding.matrix(sample))
    whole, noise = fitter(lambda: slice(None)), noise_of(encoding)

    def fitters(fold: Fold) -> tuple[_SubsetFitter, _SubsetFitter]:
        return fitter(lambda: fold.train), fitter(lambda: fold.held_out)

    pairs = list(map(fitters, folds))
    floor = 1e-26 * whole.fit([0], noise).deviance  # a smaller deviance is rounding error

    def evaluate(terms: list[int]) -> tuple[float, Step]:
        columns = [i for i, c in enumerate(encoding.columns) if c.term is None or c.term in terms]
        fit = whole.fit(columns, noise)
        deviance, fitted = (
            max(fit.deviance, floor),
            replace(outcome, alpha=fit.objective.family.alpha),
        )
        log_likelihood = fitted.log_likelihood(sample, deviance)
        aic, bic = outcome.criteria(log_likelihood, len(fit.theta), sample.cases)
        held_out = pooled([test.loss(train.fit(columns, noise)) for train, test in pairs])
        step = Step(
            added=label(specification.terms[terms[-1]]) if terms else None,
            parameters=len(fit.theta),
            deviance=outcome.squared_units(deviance),
            aic=aic,
            bic=bic,
            train_loss=whole.loss(fit).mean(outcome) if folds else None,
            held_out_loss=held_out.mean(outcome),
        )
        misfit = -log_likelihood if outcome.family.has_alpha else deviance  # θ differs by model
        values = {"rss": misfit, "aic": aic, "bic": bic, "cv": max(held_out.total, floor)}
        too_wide = len(columns) >= sample.cases and terms
        return (math.inf if too_wide else values[options.criterion]), step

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
