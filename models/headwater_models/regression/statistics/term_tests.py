"""Type II tests: each term given all other terms, except the interactions that contain it.

The statistic is the Wald statistic of the term and those interactions together, minus that of the
interactions alone. Both hypotheses are sub-models, so no reference level changes the result.
"""

from collections import defaultdict
from dataclasses import dataclass, replace

import numpy as np

from headwater_models.regression.design.terms import Factor, Term, label
from headwater_models.regression.numerics.blocks import Floats, Indices, heartbeat
from headwater_models.regression.results import TermTest, Test
from headwater_models.regression.solvers.estimation import Estimate
from headwater_models.regression.statistics.inference import Inference


@dataclass(frozen=True)
class _Implied:
    """Columns that a term spans but that have no coefficient, because other terms span them too.

    A sub-model without those other terms gets these columns back.
    """

    owners: Indices  # (k,): the terms
    combinations: Floats  # (k, columns): each column as a linear combination of the working ones


def term_tests(inference: Inference) -> list[TermTest]:
    terms, tests = inference.fit.outcome.specification.terms, []
    containing = _containing(terms)
    implied = _implied(inference.fit, containing)
    for index, term in enumerate(terms if inference.covariance else ()):
        heartbeat()
        if test := _test(inference, index, containing[index], implied):
            tests.append(TermTest(term=label(term), **dict(test)))
    return tests


def _containing(terms: tuple[Term, ...]) -> list[list[int]]:
    """The interactions that contain each term. `x:g` also contains `poly(x, 2)` and `scale(x)`."""

    if all(len(term) == 1 for term in terms):
        return [[] for _ in terms]

    def parts(factor: Factor) -> list[Factor]:
        plain = replace(factor, standardize=False, reference=None)
        return [replace(plain, powers=(power,)) for power in factor.powers]

    users: dict[Factor, set[int]] = defaultdict(set)
    for index, term in enumerate(terms):
        for part in (part for factor in term if len(term) > 1 for part in parts(factor)):
            users[part].add(index)
    result = []
    for term in terms:
        by_factor = [{index for part in parts(f) for index in users[part]} for f in term]
        result.append([i for i in set.intersection(*by_factor) if len(terms[i]) > len(term)])
    return result


def _implied(fit: Estimate, containing: list[list[int]]) -> _Implied:
    design, terms = fit.design, fit.outcome.specification.terms
    owners, declared_owners = design.encoding.owners(), design.declared.owners()
    same_centers = design.encoding.variables == design.declared.variables
    found = []
    for index, combination in design.aliased.items():
        term = declared_owners[index]
        # A term that is collinear as a whole is left out of the tests, as it is out of the fit.
        in_model = term in owners or containing[term]
        valid = same_centers or not design.declared.columns[index].powers
        if in_model and valid and not np.isnan(combination).any():
            found.append((term, combination[design.kept]))
    categories = [i for i, term in enumerate(terms) if [f.role for f in term] == ["category"]]
    if not design.intercept:  # the first category has all its dummies, which add up to a constant
        found += [(term, 1.0 * (owners == categories[0])) for term in categories[1:]]
    combinations = np.reshape([combination for _, combination in found], (len(found), len(owners)))
    return _Implied(np.array([term for term, _ in found], np.intp), combinations)


def _test(inference: Inference, term: int, containing: list[int], implied: _Implied) -> Test | None:
    owners = inference.owners
    if not containing and not len(implied.owners):  # most terms, and much quicker
        return inference.wald(np.flatnonzero(owners == term))
    given = np.flatnonzero(np.isin(owners, containing))
    columns = np.concatenate([given, np.flatnonzero(owners == term)])
    combinations = implied.combinations[:, columns]
    if not combinations.any():
        return inference.wald(columns, len(given))
    if not inference.centering_is_harmless(columns):
        combinations = implied.combinations @ inference.fit.design.expansion.high[columns].T

    def hypothesis(removed: list[int]) -> Floats:
        """Orthonormal contrasts of `columns` that are zero in the model without these terms."""
        zeroed = np.eye(len(columns))[np.isin(owners[columns], removed)]
        return _complement(combinations[~np.isin(implied.owners, removed)] @ zeroed.T) @ zeroed

    outer, both = hypothesis(containing), hypothesis([term, *containing])
    contrasts = np.vstack([outer, _complement(outer @ both.T) @ both])
    return inference.wald(columns, len(outer), contrasts)


def _complement(rows: Floats) -> Floats:
    """An orthonormal basis, as rows, of the vectors that are orthogonal to all `rows`."""
    rows = rows[rows.any(axis=1)]
    if not len(rows):
        return np.eye(rows.shape[1])
    _, values, directions = np.linalg.svd(rows / np.linalg.norm(rows, axis=1, keepdims=True))
    return np.asarray(directions[(values > 1e-7).sum() :], np.float64)
