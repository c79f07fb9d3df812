"""Forward stepwise selection of whole terms."""

import math
from dataclasses import dataclass, replace

import numpy as np

from headwater_models.regression.design.encoding import Encoding, learn_encoding
from headwater_models.regression.design.matrix import noise_of
from headwater_models.regression.design.outcome import Outcome
from headwater_models.regression.design.sample import Sample
from headwater_models.regression.design.terms import Specification, label
from headwater_models.regression.numerics.blocks import Floats, blocks, heartbeat
from headwater_models.regression.numerics.factorization import dependent_columns, householder
from headwater_models.regression.options import Selection
from headwater_models.regression.results import SelectionPath, Step
from headwater_models.regression.solvers.newton import newton
from headwater_models.regression.solvers.objective import Objective
from headwater_models.regression.validation.folds import Fold
from headwater_models.regression.validation.scores import Loss


@dataclass(frozen=True)
class _SubsetFitter:
    """Rows and their QR factor, for quick fits on any subset of the columns."""

    objective: Objective
    root: Floats

    @staticmethod
    def of(objective: Objective) -> "_SubsetFitter":
        weights = objective.row_weights
        parts = (
            np.column_stack([objective.matrix[rows], objective.y[rows]])
            * np.sqrt(weights[rows, None])
            for rows in blocks(*objective.matrix.shape)
        )
        root = householder(parts, objective.matrix.shape[1] + 1)
        if objective.family.linear:  # R has the sums of squares of all the rows
            objective = Objective(root[:, :-1], root[:, -1], objective.family, False)
        return _SubsetFitter(objective, root[:, :-1])

    def fit(self, columns: list[int], noise: Floats) -> tuple[list[int], Floats]:
        """The independent ones among the columns, and their parameters."""
        heartbeat()
        dependent = dependent_columns(
            householder([self.root[:, columns]], len(columns)), noise[columns]
        )
        kept = [column for index, column in enumerate(columns) if index not in dependent]
        part = replace(self.objective, matrix=self.objective.matrix[:, kept])
        if not part.family.linear:
            return kept, newton(part, rough=True).theta
        root = householder([np.column_stack([part.matrix, part.y])], len(kept) + 1)
        return kept, np.asarray(np.linalg.solve(root[:-1, :-1], root[:-1, -1]))

    def deviance(self, columns: list[int], theta: Floats) -> float:
        part = replace(self.objective, matrix=self.objective.matrix[:, columns])
        return part.deviance(part.eta(theta))


def select(
    outcome: Outcome, sample: Sample, options: Selection, folds: list[Fold]
) -> tuple[Specification, SelectionPath]:
    """`folds` is for the `cv` criterion. Scaling changes no unpenalised fit, so it is shared."""
    specification = outcome.specification
    encoding = learn_encoding(specification, sample)
    y, weights, offset = outcome.y(sample), outcome.weights(sample), outcome.offset(sample)
    objective = Objective(encoding.matrix(sample), y, outcome.family, True, weights, offset)
    whole, noise = _SubsetFitter.of(objective), noise_of(encoding)
    pairs = [
        (_SubsetFitter.of(objective.take(f.train)), _SubsetFitter.of(objective.take(f.held_out)))
        for f in folds
    ]
    held_out_weight = sum(objective.take(fold.held_out).total_weight for fold in folds)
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
