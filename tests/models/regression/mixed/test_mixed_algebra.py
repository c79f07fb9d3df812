"""The sparse factor, predictions and held-out likelihoods, against dense matrices."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy import integrate, stats

from headwater_models.regression import model as models
from headwater_models.regression.families import FAMILIES
from headwater_models.regression.mixed import tiles
from headwater_models.regression.mixed.factor import factorize
from headwater_models.regression.mixed.quadrature import expected_deviances
from headwater_models.regression.mixed.structure import Grouping, Structure
from headwater_models.regression.prediction import predict
from tests.support.lme4 import READING
from tests.support.regressions import column, fit, regression

CROSSED = "y ~ x + (1 + x | subject) + (1 | item)"


@pytest.mark.parametrize("design", ["dense", "crossed", "nested", "nested and crossed"])
def test_the_factor_solves_and_inverts_as_a_dense_matrix_does(design, monkeypatch):
    monkeypatch.setattr(tiles, "LARGE_TILE", 24)
    monkeypatch.setattr(tiles, "SMALL_TILE", 5)
    generator, rows = np.random.default_rng(0), 700
    first = generator.integers(25 if design == "dense" else 200, size=rows)
    second = generator.integers(20 if design == "dense" else 130, size=rows)
    third = generator.integers(3, size=rows)
    if "nested" in design:
        second = second[first]
        third = third if "crossed" in design else second % 40
    groupings = []
    for keys, width in ((first, 2), (second, 2), (third, 1)):
        levels, codes = np.unique(keys, return_inverse=True)
        groupings.append(Grouping("g", codes, len(levels), generator.normal(size=(rows, width))))
    structure, weights = Structure(groupings), generator.uniform(0.5, 2, rows)
    roots = [generator.normal(size=(width, width)) for width in (2, 2, 1)]
    factor = factorize(structure, structure.products(weights), roots)

    identity = np.eye(structure.size)
    loadings = structure.design @ structure.times(roots, identity)
    dense = loadings.T @ (weights[:, None] * loadings) + identity
    inverse, z = np.linalg.inv(dense), structure.design.toarray()
    assert factor.log_determinant == approx(np.linalg.slogdet(dense)[1])
    np.testing.assert_allclose(factor.solve(identity), inverse, atol=1e-10)
    forms = structure.quadratic_forms(factor.inverse(overwrite=True))
    np.testing.assert_allclose(forms, np.vecdot(z @ inverse, z))
    if design == "nested":
        assert structure.tiling.cells < structure.tiling.width**2 / 4


def covariance(result, left, right):
    """Of the random part of `CROSSED`, between the rows of two frames."""
    intercept, slope, item = result.random_effects
    both = slope.correlations["(Intercept)"] * intercept.sd * slope.sd
    by_subject = fixed(left) @ [[intercept.variance, both], [both, slope.variance]] @ fixed(right).T
    same = {name: np.equal.outer(*(f[name].to_numpy() for f in (left, right))) for name in left}
    return same["subject"] * by_subject + same["item"] * item.variance


def fixed(frame):
    return np.column_stack([np.ones(len(frame)), frame.x])


def kriging(result, seen, new):
    """The best linear unbiased prediction, and its error variance given β and from β."""
    precision = np.linalg.inv(
        covariance(result, seen, seen) + result.residual_sd**2 * np.eye(len(seen))
    )
    across = covariance(result, new, seen)
    gain = across @ precision
    mean = fixed(new) @ column(result) + gain @ (seen.y - fixed(seen) @ column(result))
    rest = fixed(new) - gain @ fixed(seen)
    from_beta = np.vecdot(rest @ np.linalg.inv(fixed(seen).T @ precision @ fixed(seen)), rest)
    return mean, np.diag(covariance(result, new, new)) - np.vecdot(gain, across), from_beta


def test_a_stored_fit_predicts_for_known_and_new_groups(tmp_path):
    table = READING.dropna()[["y", "x", "subject", "item"]].reset_index(drop=True)
    used = (table.subject != 24) & (table.item != "i30") & (table.index % 7 > 0)
    where = [{"column": "used", "value": 1}]
    fitted = regression(table.assign(used=used.astype(int)), CROSSED, where=where)
    models.save(fitted.model, tmp_path)
    sample = replace(fitted.estimate.sample, rows=np.flatnonzero(~used))
    results, _ = predict(models.load(tmp_path), sample, 0.95)
    found, new = pd.DataFrame(map(dict, results)), table[~used].reset_index(drop=True)

    mean, given_beta, from_beta = kriging(fitted.result, table[used], new)
    known = ((new.subject != 24) & (new.item != "i30")).to_numpy()
    assert found.value.to_numpy() == approx(mean, rel=1e-7)
    assert found.new_groups.map(len).eq(0).tolist() == known.tolist()
    assert found.std_error.to_numpy()[known] ** 2 == approx(
        (given_beta + from_beta)[known], rel=1e-5
    )
    widths = (found.prediction_high - found.value) / (found.ci_high - found.value) * found.std_error
    expected = given_beta + from_beta + fitted.result.residual_sd**2
    assert widths.to_numpy() ** 2 == approx(expected, rel=1e-5)


def test_a_held_out_row_is_scored_by_its_predictive_density():
    table = READING.dropna()[["y", "x", "subject", "item"]].assign(half=lambda t: t.index % 2)
    table.loc[table.subject == 24, "half"] = 0  # one subject is new
    scores = fit(table, CROSSED, validation={"folds": 2, "group": "half"}).validation.held_out
    expected = 0
    for half in (0, 1):
        seen, new = table[table.half != half], table[table.half == half]
        result = fit(seen, CROSSED)
        mean, variance, _ = kriging(result, seen, new)
        expected += stats.norm.logpdf(new.y, mean, np.sqrt(variance + result.residual_sd**2)).sum()
    assert scores.log_likelihood == approx(expected, abs=0.2)


@pytest.mark.parametrize(
    ("name", "y", "trials"), [("poisson", 0, 1), ("poisson", 400, 1), ("binomial", 0.25, 8)]
)
def test_an_uncertain_predictor_is_integrated_out(name, y, trials):
    family, ys = FAMILIES[name](0), np.array([float(y)])

    def density(eta):
        deviance = trials * family.deviance(ys, np.array([[eta]]))[0]
        return np.exp(-deviance / 2) * stats.norm.pdf(eta, 1, 2)

    exact = integrate.quad(density, -20, 12, points=[-1, 1, 6], epsabs=0)[0]
    found = expected_deviances(family, ys, np.array([trials]), np.ones((1, 1)), np.array([4.0]))
    assert found == approx(-2 * np.log(exact), abs=1e-4)
