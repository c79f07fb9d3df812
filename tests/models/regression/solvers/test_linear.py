import mpmath
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from statsmodels.stats.anova import anova_lm
from statsmodels.stats.diagnostic import het_breuschpagan
from statsmodels.stats.stattools import durbin_watson, jarque_bera

from headwater_models.errors import InputError
from tests.support.regressions import column, fit, mixed_table, notices

SEEDS = st.integers(0, 10_000)


def exact_fit(columns, y):
    """Estimates and standard errors in 200-digit arithmetic."""
    with mpmath.workdps(200):
        design, y = mpmath.matrix([list(c) for c in columns]).T, mpmath.matrix(list(y))
        inverse = (design.T * design) ** -1
        estimates = inverse * design.T * y
        variance = mpmath.norm(y - design * estimates) ** 2 / (design.rows - design.cols)
        errors = [mpmath.sqrt(variance * inverse[i, i]) for i in range(design.cols)]
        return [float(v) for v in estimates], [float(v) for v in errors]


@pytest.mark.parametrize("rows", [80, 20_000])  # refined QR, and the normal equations
@pytest.mark.parametrize("weights", [None, "w"])
def test_a_fit_with_every_kind_of_term_matches_statsmodels(rows, weights):
    data = mixed_table(rows)
    ours = fit(data, "y ~ g + x + I(x^2) + log(w) + z + g:z", weights=weights, diagnostics=True)
    formula = "y ~ g + x + I(x**2) + np.log(w) + z + g:z"
    theirs = smf.wls(formula, data, weights=data.w if weights else 1).fit()
    assert ours.method == ("refined QR" if rows == 80 else "normal equations")
    assert [c.term for c in ours.coefficients][-4:] == ["log(w)", "z", "g[b]:z", "g[c]:z"]
    assert column(ours) == approx(theirs.params.values, rel=1e-9)
    assert column(ours, "std_error") == approx(theirs.bse.values, rel=1e-10)
    assert column(ours, "ci_high") == approx(theirs.conf_int()[1].values, rel=1e-9)
    figures = [ours.r_squared, ours.adjusted_r_squared, ours.log_likelihood, ours.aic - 2]
    assert figures == approx([theirs.rsquared, theirs.rsquared_adj, theirs.llf, theirs.aic])
    assert ours.model_test.statistic == approx(theirs.fvalue)
    tests = anova_lm(theirs, typ=2).F.values[:-1]
    assert [test.statistic for test in ours.term_tests] == approx(tests)
    assert ours.residuals.durbin_watson == approx(durbin_watson(theirs.wresid))
    assert ours.residuals.jarque_bera.statistic == approx(jarque_bera(theirs.wresid)[0])
    assert ours.residuals.quantiles == approx(np.quantile(theirs.wresid, [0, 0.25, 0.5, 0.75, 1]))
    breusch_pagan = het_breuschpagan(theirs.wresid, theirs.model.exog)[0]
    assert ours.diagnostics.breusch_pagan.statistic == approx(breusch_pagan)


def test_influence_matches_statsmodels():
    data = mixed_table(40)
    rows = fit(data, "y ~ x + g", diagnostics=True).diagnostics.influential
    theirs = smf.ols("y ~ x + g", data).fit().get_influence()
    order = [row.row - 1 for row in rows]
    assert order == list(np.argsort(-theirs.cooks_distance[0]))
    assert [row.cooks_distance for row in rows] == approx(theirs.cooks_distance[0][order])
    assert [row.leverage for row in rows] == approx(theirs.hat_matrix_diag[order])
    assert [row.studentized for row in rows] == approx(theirs.resid_studentized_external[order])


@pytest.mark.parametrize("kind", ["HC0", "HC1", "HC2", "HC3"])
def test_weighted_robust_errors_match_statsmodels(kind):
    data = mixed_table(60)
    ours = fit(data, "y ~ g + x", weights="w", standard_errors=kind)
    weighted = smf.wls("y ~ g + x", data, weights=data.w)
    theirs = sm.OLS(weighted.wendog, weighted.wexog).fit(cov_type=kind)
    assert column(ours, "std_error") == approx(theirs.bse)
    assert ours.model_test.statistic == approx(theirs.f_test(np.eye(4)[1:]).fvalue)


def test_two_way_clustered_errors_match_statsmodels():
    data = mixed_table(300).assign(firm=np.arange(300) // 10, year=np.arange(300) % 14)
    ours = fit(data, "y ~ x + z", cluster=["firm", "year"])
    options = {"cov_type": "cluster", "cov_kwds": {"groups": data[["firm", "year"]].values}}
    theirs = smf.ols("y ~ x + z", data).fit(**options, use_t=True)
    assert column(ours, "std_error") == approx(theirs.bse.values)
    assert column(ours, "p_value") == approx(theirs.pvalues.values, rel=1e-6, abs=0)
    assert ours.clusters == {"firm": 30, "year": 14} and "few_clusters" in notices(ours)


@pytest.mark.parametrize(
    "right", ["0 + g + x", "g + g:x", "x:z", "g:h", "g * h", "0 + g:x", "x + x:z", "0 + g + h"]
)
def test_unusual_layouts_span_what_statsmodels_spans(right):
    data = mixed_table(90)
    ours, theirs = fit(data, f"y ~ {right}"), smf.ols(f"y ~ {right}", data).fit()
    assert (ours.deviance, ours.df_residual) == approx((theirs.ssr, theirs.df_resid))


@given(SEEDS)
def test_with_one_predictor_the_standardized_estimate_is_r(seed):
    data = mixed_table(15, seed)
    assert fit(data, "y ~ x").coefficients[1].standardized == approx(data.x.corr(data.y), abs=1e-13)


@given(SEEDS, st.integers(-150, 150), st.integers(-150, 150))
def test_rescaling_columns_does_not_change_t(seed, x_power, y_power):
    data, formula = mixed_table(25, seed), "y ~ poly(x, 2) + z + x:z"
    scaled = fit(data.assign(x=data.x * 10.0**x_power, y=data.y * 10.0**y_power), formula)
    plain = fit(data, formula)
    assert column(scaled, "statistic") == approx(column(plain, "statistic"), rel=1e-9)
    assert scaled.r_squared == approx(plain.r_squared, rel=1e-12)
    assert scaled.coefficients[3].estimate == approx(
        column(plain)[3] * 10.0**y_power, rel=1e-6, abs=0
    )


@pytest.mark.parametrize("origin", [1_700_000_000, 1_700_000_000_000, 1_700_000_000_000_000])
@pytest.mark.parametrize("degree", [1, 2, 5])
def test_a_polynomial_in_timestamps_is_exact(origin, degree):
    times = [origin + 3 * step for step in range(30)]
    y = np.random.default_rng(0).integers(0, 1000, 30).tolist()
    ours = fit({"t": times, "y": y}, f"y ~ poly(t, {degree})")
    estimates, errors = exact_fit([[t**k for t in times] for k in range(degree + 1)], y)
    assert column(ours) == approx(estimates, rel=1e-13, abs=0)
    assert column(ours, "std_error") == approx(errors, rel=1e-13, abs=0)


@pytest.mark.parametrize("rows", [50, 30_000])
def test_a_response_far_from_zero_keeps_its_digits(rows):
    data = mixed_table(rows)
    whole = data.assign(y=np.round(data.y * 8))
    near, far = fit(whole, "y ~ x + z"), fit(whole.assign(y=whole.y + 1e15), "y ~ x + z")
    assert column(far, "statistic")[1:] == approx(column(near, "statistic")[1:], rel=1e-12)


def test_nearly_collinear_columns_in_a_long_table_are_refined():
    generator = np.random.default_rng(0)
    a, gap, noise = generator.integers(-1000, 1000, (3, 20_000))
    data = {"a": a * 2**30, "b": a * 2**30 + gap, "gap": gap, "y": a + gap + noise}
    hard, easy = fit(data, "y ~ a + b"), fit(data, "y ~ a + gap")
    assert (hard.method, "high_vif" in notices(hard)) == ("refined QR", True)
    for field in ("estimate", "std_error"):
        assert column(hard, field)[2] == approx(column(easy, field)[2], rel=1e-12)


@pytest.mark.parametrize("rows", [30, 20_000])
@pytest.mark.parametrize(
    "derive",
    [
        lambda d: d.x + d.z,
        lambda d: 1e-120 * (d.x - 3 * d.z) + 1e-119,
        lambda d: d.x * 1.8 + 32,
        lambda d: d.x / 3600 + 1.7e6,
        lambda d: (d.g == "b") * 1.0,
        lambda d: [float(f"{v:.15g}") for v in d.x / 3 + d.z / 7],
    ],
)
def test_a_derived_column_is_named_and_left_out(rows, derive):
    data = mixed_table(rows).assign(extra=derive)
    ours, plain = fit(data, "y ~ x + z + g + extra"), fit(data, "y ~ x + z + g")
    assert ours.coefficients[-1].estimate is None
    assert "extra is collinear" in notices(ours)["collinear"]
    assert column(ours, "std_error")[:-1] == approx(column(plain, "std_error"), rel=1e-10)


@pytest.mark.parametrize("values", [[0], [7.5], [1e200], [0.3, 0.1 + 0.2]])
def test_a_constant_column_is_named_whatever_its_value(values):
    ours = fit(mixed_table(20).assign(c=np.resize(values, 20)), "y ~ poly(c, 2) + x")
    assert np.isnan(column(ours)).tolist() == [False, True, True, False]
    assert "constant" in notices(ours)["constant_column"]


def test_a_power_is_estimated_when_its_base_is_collinear():
    data = mixed_table(30).assign(twin=lambda d: 2 * d.x)
    ours, theirs = fit(data, "y ~ twin + poly(x, 2)"), smf.ols("y ~ twin + I(x**2)", data).fit()
    assert column(ours)[[0, 1, 3]] == approx(theirs.params.values)


@pytest.mark.parametrize("rows", [12, 30_000])
@pytest.mark.parametrize("scale", [1, 1e-100, 1e100])
def test_a_perfect_fit_has_no_p_values(rows, scale):
    data = mixed_table(rows).assign(y=lambda d: scale * (0.1 + d.x / 3 - 0.7 * d.z))
    ours = fit(data, "y ~ x + z")
    assert column(ours) / scale == approx([0.1, 1 / 3, -0.7], rel=1e-12)
    assert np.isnan(column(ours, "p_value")).all() and "perfect_fit" in notices(ours)
    assert (ours.r_squared, ours.residual_sd, ours.model_test) == (1, 0, None)


def test_tiny_real_residuals_are_not_taken_for_rounding():
    data = mixed_table(30)
    ours = fit(data.assign(y=data.x + 1e-12 * data.z), "y ~ x")
    assert ours.residual_sd == approx(1e-12 * fit(data, "z ~ x").residual_sd, rel=1e-3, abs=0)


def test_as_many_rows_as_coefficients_gives_estimates_alone():
    ours = fit({"x": [1, 2], "y": [3, 5]}, "y ~ x")
    assert column(ours) == approx([1, 2]) and np.isnan(column(ours, "std_error")).all()
    assert "as many coefficients as rows" in notices(ours)["perfect_fit"]


def test_coefficients_beyond_a_double_are_null_but_keep_their_tests():
    data = mixed_table(30)
    ours = fit(data.assign(x=data.x * 1e150), "y ~ poly(x, 3)")
    assert ours.coefficients[3].estimate is None and "x^3" in notices(ours)["out_of_range"]
    assert column(ours, "statistic") == approx(column(fit(data, "y ~ poly(x, 3)"), "statistic"))


def test_scaled_terms_and_a_chosen_reference_match_statsmodels():
    data = mixed_table(50)
    ours = fit(data, 'log(w) ~ factor(g, ref="c") + scale(x)')
    formula = "np.log(w) ~ C(g, Treatment('c')) + standardize(x, ddof=1)"
    assert column(ours) == approx(smf.ols(formula, data).fit().params.values)
    assert ours.references == {"g": "c"}


def test_numeric_levels_sort_by_value():
    data = pd.DataFrame({"k": [10.0, 2.0, 1.5] * 3, "y": np.arange(9) ** 2})
    assert [c.term for c in fit(data, "y ~ factor(k)").coefficients][1:] == ["k[2]", "k[10]"]


@pytest.mark.parametrize(
    ("change", "formula", "options", "code"),
    [
        ({"y": 4.2}, "y ~ x", {}, "constant_response"),
        ({}, "y ~ log(z)", {}, "outside_domain"),
        ({"w": -1.0}, "y ~ x", {"weights": "w"}, "outside_domain"),
        ({}, 'y ~ factor(g, ref="q")', {}, "unknown_level"),
        ({"x": 0.0}, "y ~ 0 + x", {}, "no_terms"),
        ({"k": 1.0}, "y ~ x", {"cluster": "k"}, "single_cluster"),
        ({"k": np.arange(20) // 19}, "y ~ k", {"standard_errors": "HC3"}, "full_leverage"),
    ],
)
def test_data_that_cannot_be_fitted_is_refused(change, formula, options, code):
    with pytest.raises(InputError) as caught:
        fit(mixed_table(20).assign(**change), formula, **options)
    assert caught.value.code == code
