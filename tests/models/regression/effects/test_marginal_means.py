"""`expected.R` wrote the expected values."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from pytest import approx
from scipy import stats

from headwater_models.errors import InputError
from headwater_models.regression.effects import tukey
from tests.support.effects import EMMEANS, ROWS, effects, field
from tests.support.regressions import column, notices, regression


@pytest.mark.parametrize("name", EMMEANS["cases"])
def test_means_and_contrasts_are_those_of_emmeans(name):
    case = EMMEANS["cases"][name]
    ours = effects(regression(ROWS, **case["fit"]), **case["request"])
    for figure, values in case["expected"].items():
        # R's qtukey is exact to four decimals, and its ptukey to about eight.
        loose = ours.adjust == "tukey" and figure.startswith("ci")
        tolerance = max(
            case["tolerance"] * (20 if figure in ("p_value", "df") else 1), 1e-4 * loose
        )
        expected = np.array(values, float)
        margin = 1e-7 if figure == "p_value" else tolerance * np.nanmax(np.abs(expected), initial=0)
        assert field(ours, figure) == approx(expected, tolerance, margin, nan_ok=True), figure


@pytest.mark.parametrize(
    ("means", "df"), [(2, 1), (3, 1), (5, 2.5), (12, 30), (200, 4), (200, np.inf)]
)
def test_the_studentised_range_is_scipys(means, df):
    t = np.array([0, 0.7, 2.5, 4])
    ours = 2 * stats.t.sf(t, df) * np.exp(tukey.log_factor(t, means, np.full(4, df)))
    assert ours == approx(stats.studentized_range.sf(t * 2**0.5, means, df), rel=1e-6)
    [critical] = tukey.critical(0.95, means, np.array([float(df)]))
    assert stats.studentized_range.sf(critical * 2**0.5, means, df) == approx(0.05, rel=1e-6)


def test_a_far_tail_is_bonferronis():
    assert tukey.log_factor(np.array([60.0]), 5, np.array([np.inf])) == approx(np.log(10))


def test_multinomial_means_average_the_probabilities():
    rows = ROWS.dropna().assign(code=lambda d: d.kind.astype("category").cat.codes)
    theirs = smf.mnlogit("code ~ g + h + x", rows).fit(disp=0)
    grid = pd.MultiIndex.from_product([list("abc"), list("pqrs")], names=["g", "h"]).to_frame()
    probs = theirs.predict(grid.assign(x=rows.x.mean())).groupby("g").mean()
    ours = effects(regression(rows, "kind ~ g + h + x", family="multinomial"), "means", "g")
    assert field(ours) == approx(probs.to_numpy().T.ravel(), rel=1e-6)
    assert [(row.class_, row.level) for row in ours.results[2:4]] == [("p", "c"), ("q", "a")]


def test_many_factors_need_no_whole_grid():
    generator = np.random.default_rng(0)
    rows = pd.DataFrame({f"f{k}": generator.choice(list("abc"), 400) for k in range(70)})
    fitted = regression(rows.assign(y=generator.normal(size=400)), "y ~ .")
    b = column(fitted.result)
    assert field(effects(fitted, "means", "f0")) == approx(b[0] + b[3:].sum() / 3 + [0, *b[1:3]])
    classes = rows.iloc[:, :15].assign(y=generator.integers(3, size=400))
    with pytest.raises(InputError, match="reference grid") as error:
        effects(regression(classes, "y ~ .", family="multinomial"), "means", "f0")
    assert error.value.code == "grid_too_large"


def test_a_contrast_keeps_its_digits_beside_a_huge_mean():
    small, huge = (regression(ROWS.assign(y=ROWS.n + far), "y ~ g + x") for far in (0, 1e15))
    assert field(effects(huge, "contrasts", "g")) == approx(field(effects(small, "contrasts", "g")))


def test_a_contrast_of_log_odds_has_its_odds_ratio():
    fitted = regression(ROWS, "event ~ g + x", family="binomial")
    found = effects(fitted, "contrasts", "g")
    assert (found.results[0].level, found.results[0].pair) == ("a - b", ["a", "b"])
    assert 1 / found.results[0].ratio == approx(fitted.result.coefficients[1].odds_ratio)


def test_an_exposure_in_at_gives_rates():
    fitted = regression(ROWS, "count ~ 0 + g", family="poisson", exposure="days")
    totals = ROWS.groupby("g")[["count", "days"]].sum()
    found = effects(fitted, "means", "g", at={"days": 1}, scale="response")
    assert field(found) == approx((totals["count"] / totals["days"]).to_numpy())


@pytest.mark.parametrize("kind", ["slopes", "means", "contrasts"])
def test_penalised_fits_give_no_p_values(kind):
    found = effects(
        regression(ROWS, "y ~ g * x", penalty={"type": "lasso", "lambda": 5}), kind, "g"
    )
    assert np.isfinite(field(found)).all() and "no_standard_errors" in notices(found)
    assert np.isnan([field(found, name) for name in ("p_value", "std_error", "ci_low")]).all()


@pytest.mark.parametrize(
    ("options", "param", "words"),
    [
        ({"variable": "nope"}, "variable", "nope is not a predictor"),
        ({"variable": "site"}, "variable", "only in this fit's random effects"),
        ({"variable": None}, "variable", "g, z"),
        ({"by": "g"}, "by", "another predictor"),
        ({"at": {"g": ["a", "k"]}}, "at", "no level k"),
        ({"at": {"z": "high"}}, "at", "plain numbers"),
        ({"at": {"z": -1}}, "at", "log(z) does not exist"),
        ({"adjust": "tukey"}, "adjust", "for contrasts"),
        ({"kind": "contrasts", "variable": "z"}, "at", "nothing to compare"),
        ({"kind": "contrasts", "variable": "z", "at": {"z": list(range(1, 300))}}, "at", "20,000"),
    ],
)
def test_refusals_name_the_cause(options, param, words):
    fitted = regression(ROWS, "y ~ g + log(z) + (1 | site)")
    with pytest.raises(InputError) as error:
        effects(fitted, **{"kind": "means", "variable": "g"} | options)
    assert error.value.param == param and words in error.value.message
