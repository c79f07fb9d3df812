"""Mixed fits against lme4 and lmerTest, and against what must not change them."""

import numpy as np
import pytest
from pytest import approx

from headwater.errors import InvalidError
from headwater_models.errors import InputError
from tests.support.lme4 import LME4, READING
from tests.support.regressions import column, fit, notices, regression


def values(rows, field):
    return [getattr(row, field) for row in rows]


def flattened(rows, field):
    return np.sort(np.concatenate(values(rows, field)))


@pytest.mark.parametrize("name", LME4["fits"])
def test_a_fit_agrees_with_lme4(name):
    expected = LME4["fits"][name]
    fitted = regression(READING, expected["formula"], **dict(expected["options"]))
    result, close = fitted.result, {"rel": 2e-3, "abs": 2e-4}
    assert (result.n, result.singular, result.converged) == (
        expected["n"],
        expected["singular"],
        True,
    )
    assert -1e-4 < result.log_likelihood - expected["log_likelihood"] < 1e-3
    assert [result.aic, result.bic] == approx([expected["aic"], expected["bic"]], abs=2e-3)
    assert column(result) == approx(expected["estimates"], **close)
    assert column(result, "std_error") == approx(expected["std_errors"], **close)
    assert sorted(values(result.random_effects, "sd")) == approx(sorted(expected["sds"]), **close)
    correlations = [r for row in result.random_effects for r in row.correlations.values()]
    assert sorted(correlations) == approx(sorted(expected["correlations"]), abs=2e-3)
    effects = result.group_effects
    assert flattened(effects, "estimates") == approx(sorted(expected["effects"]), **close)
    if name != "uncorrelated":  # lme4 lists the errors of a grouping's several terms out of order
        assert flattened(effects, "std_errors") == approx(
            sorted(expected["effect_errors"]), **close
        )
    means = fitted.estimate.outcome.mean(fitted.estimate.solution.eta)
    assert means[:10] == approx(expected["fitted"], **close)
    if "df" in expected:
        assert result.residual_sd == approx(expected["residual_sd"], **close)
        assert column(result, "df") == approx(expected["df"], rel=5e-3)
        assert values(result.term_tests, "statistic") == approx(expected["term_f"], **close)
        assert values(result.term_tests, "df_denominator") == approx(expected["term_df"], rel=5e-3)


def test_a_balanced_design_gives_the_analysis_of_variance():
    generator = np.random.default_rng(0)
    y = generator.normal(size=(8, 5)) + 2 * generator.normal(size=(8, 1))
    result = fit({"y": y.ravel(), "g": np.repeat(np.arange(8), 5)}, "y ~ (1 | g)")
    between, within = 5 * y.mean(axis=1).var(ddof=1), y.var(axis=1, ddof=1).mean()
    variance = (between - within) / 5
    assert result.random_effects[0].variance == approx(variance, rel=1e-4)
    assert result.residual_sd**2 == approx(within, rel=1e-4)
    assert result.coefficients[0].std_error ** 2 == approx(between / 40, rel=1e-4)
    assert result.coefficients[0].df == approx(7, rel=1e-4)
    assert result.r_squared_marginal == 0
    assert result.r_squared_conditional == approx(variance / (variance + within), rel=1e-4)
    effects = result.group_effects[0]
    assert effects.levels == list("01234567")
    shrunk = (1 - within / between) * (y.mean(axis=1) - y.mean())
    assert effects.estimates == approx(shrunk, rel=1e-4)


def test_groups_that_vary_far_more_than_their_rows_are_still_exact():
    generator = np.random.default_rng(1)
    y = generator.normal(size=(8, 5)) + 1e5 * generator.normal(size=(8, 1))
    result = fit({"y": y.ravel(), "g": np.repeat(np.arange(8), 5)}, "y ~ (1 | g)")
    assert result.random_effects[0].sd == approx(y.mean(axis=1).std(ddof=1), rel=1e-3)
    assert result.residual_sd**2 == approx(y.var(axis=1, ddof=1).mean(), rel=1e-3)
    assert result.coefficients[0].df == approx(7, rel=1e-2)


@pytest.mark.parametrize(("response", "family"), [("y", "gaussian"), ("count", "poisson")])
def test_a_badly_scaled_slope_changes_only_its_units(response, family):
    formula, options = f"{response} ~ x + (x | subject)", {"family": family, "reml": False}
    plain = fit(READING, formula, **options)
    scaled = fit(READING.assign(x=1e9 + 1e5 * READING.x), formula, **options)
    assert scaled.log_likelihood == approx(plain.log_likelihood, abs=1e-6)
    assert scaled.coefficients[1].statistic == approx(plain.coefficients[1].statistic, rel=1e-3)
    assert 1e5 * scaled.random_effects[1].sd == approx(plain.random_effects[1].sd, rel=1e-3)
    assert not scaled.singular


@pytest.mark.parametrize(("response", "family"), [("y", "gaussian"), ("event", "binomial")])
def test_counts_equal_the_expanded_table(response, family):
    table = READING.assign(cases=1 + READING.index % 3)
    formula = f"{response} ~ x + (1 | subject) + (1 | item)"
    counted = fit(table, formula, family=family, counts="cases")
    expanded = fit(table.loc[table.index.repeat(table.cases)], formula, family=family)
    for field in ("n", "log_likelihood", "bic", "r_squared_marginal", "r_squared_conditional"):
        assert getattr(counted, field) == approx(getattr(expanded, field), rel=1e-4)
    for field in ("estimate", "std_error", "df"):
        assert column(counted, field) == approx(column(expanded, field), rel=1e-3, nan_ok=True)


def test_a_singular_fit_names_the_term_to_drop():
    generator = np.random.default_rng(3)
    g, x, z = np.repeat(np.arange(12), 8), np.tile([-1, 1], 48), np.tile([-1, -1, 1, 1], 24)
    noise = generator.normal(size=(12, 8))
    noise -= np.outer(noise @ z[:8] / 8, z[:8])  # every group has the same slope of z
    y = generator.normal(size=12)[g] + x * generator.normal(size=12)[g] + noise.ravel()
    table = {"y": y, "g": g, "x": x, "z": z}
    message = notices(fit(table, "y ~ x + z + (x + z | g)"))["singular_fit"]
    assert "Drop the slope z from (1 + x + z | g)" in message
    result = fit(table, "y ~ x + z + (x + z || g)")
    assert "Drop (0 + z | g)" in notices(result)["singular_fit"]
    assert result.random_effects[2].sd == 0
    assert not fit(table, "y ~ x + z + (x | g)").singular


def test_variances_that_restate_each_other_are_named():
    table = READING.assign(copy=READING.subject + 100)
    result = fit(table, "y ~ x + (1 | subject) + (1 | copy)")
    assert "(1 | subject), (1 | copy)" in notices(result)["undetermined_variance"]
    single = fit(table, "y ~ x + (1 | subject)")
    assert result.log_likelihood == approx(single.log_likelihood, abs=1e-6)
    assert column(result, "df") == approx(column(single, "df"), rel=1e-3)


def test_a_fit_without_residual_variance_does_not_converge():
    table = READING.assign(y=np.sin(READING.subject) + READING.x * np.cos(READING.subject))
    result = fit(table, "y ~ x + (x | subject)")
    assert not result.converged and result.coefficients[1].std_error is None
    assert "(1 + x | subject)" in notices(result)["not_converged"]


def test_a_separated_level_leaves_the_fit_of_the_other_rows():
    table = READING.assign(event=READING.event.where(READING.f != "c", 1))
    formula = "event ~ x + f + (1 | subject)"
    result = fit(table, formula, family="binomial")
    rest = fit(table[table.f != "c"], formula, family="binomial")
    assert result.separating == ["f"] and result.coefficients[3].estimate is None
    assert column(result, "std_error")[:3] == approx(column(rest, "std_error"), rel=1e-3)
    assert result.log_likelihood == approx(rest.log_likelihood, abs=1e-4)


@pytest.mark.parametrize(
    ("formula", "options", "words"),
    [
        ("y ~ x + (1 | one)", {}, "one has one level"),
        ("y ~ x + (1 | row)", {}, "row has one row for each level"),
        ("event ~ x + (1 | row)", {"family": "binomial"}, "row has one row for each level"),
        ("y ~ x + (team | subject)", {}, "team does not vary within any level of subject"),
        ("y ~ x + (0 + subject | team:subject)", {}, "subject does not vary within"),
        ("age ~ x + (1 | subject)", {}, "age does not vary within any level of subject"),
        ("y ~ x + (x | pair)", {}, "effects for only"),
        ("y ~ x + (item * f | subject)", {}, "Past the limits on random effects"),
        ("y ~ x + (1 | nobody)", {}, "nobody"),
        ("y ~ x + (nothing | item)", {}, "nothing"),
        ("y ~ x + (1 | y)", {}, "is the response"),
        ("y ~ x + (1 | item)", {"penalty": {}}, "`penalty` is not for"),
        ("y ~ x + (1 | item)", {"selection": {}}, "`selection` is not for"),
        ("y ~ x + (1 | item)", {"cluster": "team"}, "`cluster` is not for"),
        ("y ~ x + (1 | item)", {"standard_errors": "HC1"}, "`standard_errors` is not for"),
        ("y ~ x + (1 | item)", {"solver": "gd"}, "`solver` is not for"),
        ("y ~ x + (1 | item)", {"diagnostics": True}, "`diagnostics` is not for"),
        ("y ~ text(f) + (1 | item)", {}, "text predictor"),
        ("count ~ x + (1 | item)", {"family": "negative_binomial"}, "Set `family` to poisson"),
        ("f ~ x + (1 | item)", {"family": "multinomial"}, "Random effects are for"),
        ("y ~ x", {"group_effects": True}, "needs a random effect"),
    ],
)
def test_what_cannot_be_fitted_is_refused_by_name(formula, options, words):
    table = READING.assign(
        one=1, row=READING.index, pair=READING.index // 2, age=2 * READING.subject
    )
    with pytest.raises((InputError, InvalidError)) as caught:
        fit(table, formula, **options)
    assert words in str(caught.value)


def test_too_many_crossed_levels_are_refused():
    a, b = np.random.default_rng(0).integers(20_000, size=(2, 60_000))
    with pytest.raises(InputError, match="Past the limit on crossed effects"):
        fit({"y": np.sin(np.arange(len(a))), "a": a, "b": b}, "y ~ (1 | a) + (1 | b)")


def test_a_dot_leaves_out_the_groups():
    result = fit(READING[["y", "x", "subject"]], "y ~ . + (1 | subject)")
    assert result.formula == "y ~ x + (1 | subject)"
