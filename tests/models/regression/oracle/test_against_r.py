"""`expected.R` wrote the rows and the expected values."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pytest import approx

from tests.support.regressions import column, compared, fit, notices, predictions, regression

R = json.loads(Path(__file__).with_name("expected.json").read_bytes())
ROWS, NEW = pd.DataFrame(R["rows"]), pd.DataFrame(R["new_rows"])


def close(expected, tolerance=2e-6):
    return approx(np.array(expected, float), rel=tolerance, abs=0, nan_ok=True)


@pytest.mark.parametrize("name", R["fits"])
def test_fits_and_their_predictions(name):
    theirs = R["fits"][name]
    fitted = regression(ROWS, **theirs["request"], covariance=True, diagnostics=True)
    ours = fitted.result
    for field, expected in theirs["coefficients"].items():
        assert column(ours, field) == close(expected, 1e-4 if field == "p_value" else 2e-6), field
    assert np.array(ours.covariance) == close(theirs["covariance"], 1e-5)
    for field, expected in theirs["figures"].items():
        tolerance = 1e-4 if field == "theta_std_error" else 2e-6  # glm.nb's is one iteration old
        assert np.array(getattr(ours, field), float) == close(expected, tolerance), field
    influence = [ours.diagnostics.influential[0].cooks_distance, ours.diagnostics.max_leverage]
    assert influence == close(list(theirs["influence"].values()))
    results = predictions(fitted.model, NEW)
    for field, expected in theirs["predictions"].items():
        assert [getattr(result, field) for result in results] == close(expected, 1e-5), field


@pytest.mark.parametrize("name", R["fits"])
def test_robust_and_clustered_errors(name):
    theirs = R["fits"][name]
    for kind, expected in theirs["robust"].items():
        ours = fit(ROWS, **theirs["request"], standard_errors=kind)
        assert column(ours, "std_error") == close(expected), kind
    ours = fit(ROWS, **theirs["request"], cluster="site", covariance=True)
    assert np.sqrt(np.diag(ours.covariance)) == close(theirs["clustered"])


@pytest.mark.parametrize("link", R["ordinal"])
def test_ordinal_fits(link):
    theirs, request = R["ordinal"][link], {"family": "ordinal", "link": link}

    def values(result, field):
        return [getattr(row, field) for row in result.coefficients + result.thresholds]

    fitted = regression(ROWS, "rating ~ x + g + z", **request)
    ours = fitted.result
    assert values(ours, "term") == ["x", "g[b]", "g[c]", "z", "1|2", "2|5", "5|10"]
    assert values(ours, "estimate") == close(theirs["estimate"])
    assert values(ours, "estimate") == approx(theirs["polr"], abs=1e-5)
    assert values(ours, "std_error") == close(theirs["std_error"])
    assert [ours.aic, ours.bic] == close([theirs["aic"], theirs["bic"]])
    assert ours.model_test.statistic == approx(theirs["likelihood_ratio"])
    assert (ours.model_test.df, [test.df for test in ours.term_tests]) == (4, [1, 2, 1])
    for name, option in [("HC0", {"standard_errors": "HC0"}), ("clustered", {"cluster": "site"})]:
        robust = fit(ROWS, "rating ~ x + g + z", **request, **option)
        assert values(robust, "std_error") == close(theirs[name], 1e-3)  # polr's Hessian is numeric
    results = predictions(fitted.model, NEW)
    assert np.array([list(result.probs.values()) for result in results]) == close(theirs["probs"])
    assert [result.ci_low for result in results] == close(theirs["ci_low"])
    assert [result.ci_high for result in results] == close(theirs["ci_high"])

    far = fit(ROWS.assign(x=ROWS.x * 1e-9, z=ROWS.z + 1e6), "rating ~ x + g + z", **request)
    assert column(far, "statistic") == close(column(ours, "statistic"))


@pytest.mark.parametrize("name", R["penalized"])
def test_the_lasso_and_the_elastic_net(name):
    theirs = R["penalized"][name]
    ours = fit(ROWS, **theirs["request"])
    assert column(ours) == close(theirs["estimate"], 1e-5)  # so their zeros are exact
    assert np.isnan(column(ours, "p_value")).all() and "no_lasso_inference" in notices(ours)
    assert ours.converged and not ours.term_tests and ours.model_test is None


def test_count_models_are_compared_by_their_own_tests():
    theirs = R["comparisons"]
    quasi = compared(ROWS, theirs["formulas"], family="quasi_poisson").models[1]
    assert quasi.f_test.statistic == approx(theirs["quasi_poisson"])
    assert quasi.likelihood_ratio is quasi.aic is quasi.held_out.log_likelihood is None
    ratio = (
        compared(ROWS, theirs["formulas"], family="negative_binomial").models[1].likelihood_ratio
    )
    assert ratio.statistic == approx(theirs["negative_binomial"])
    whole = fit(ROWS, theirs["formulas"][1], family="negative_binomial")
    assert whole.model_test.statistic == approx(theirs["against_null"])


def test_counts_without_overdispersion_get_the_poisson_fit():
    ours, poisson = (fit(ROWS, "steady ~ x", family=f) for f in ("negative_binomial", "poisson"))
    assert ours.converged and ours.theta is None and "no_overdispersion" in notices(ours)
    assert column(ours, "std_error") == close(column(poisson, "std_error"), 1e-10)
    assert ours.aic == approx(poisson.aic + 2)
    assert (
        "negative_binomial" in notices(fit(ROWS, "count ~ x", family="poisson"))["overdispersion"]
    )
