"""Gains in held-out log-likelihood over a comparison's first model."""

import numpy as np
import pytest
import statsmodels.api as sm
from pytest import approx
from scipy import stats

from tests.support.lme4 import READING
from tests.support.regressions import compared, mixed_table


def gains_of(table, formulas, **options):
    result = compared(table, formulas, row_gains=True, **options)
    return result, [model.baseline_gain for model in result.models]


def test_models_that_are_not_nested_are_each_tested_against_the_baseline():
    table = mixed_table(80)
    plan = {"method": "leave_one_out"}
    result, (none, first, second) = gains_of(
        table, ["y ~ x", "y ~ x + z", "y ~ x + h"], validation=plan
    )

    def held_out(columns):
        design = sm.add_constant(table[columns].to_numpy())
        for row in range(len(table)):
            fit = sm.OLS(np.delete(table.y, row), np.delete(design, row, 0)).fit()
            yield stats.norm.logpdf(table.y[row], design[row] @ fit.params, (fit.ssr / 79) ** 0.5)

    own, baseline = list(held_out(["x", "z"])), list(held_out(["x"]))
    test = stats.ttest_rel(own, baseline)
    assert none is None and result.held_out_rows == list(range(1, 81))
    assert first.rows == approx(np.subtract(own, baseline))
    assert (first.statistic, first.p_value, first.df) == approx((test.statistic, test.pvalue, 79))
    assert (first.ci_low, first.ci_high) == approx(test.confidence_interval())
    assert second.mean < first.mean
    assert result.models[2].likelihood_ratio is None
    assert result.models[2].baseline_likelihood_ratio.df == 1


@pytest.mark.parametrize(
    ("formulas", "options", "clusters"),
    [
        (["y ~ 1", "y ~ x"], {"validation": {"group": "subject", "folds": 3}}, ["subject"]),
        (["y ~ (1 | item)", "y ~ (1 | item) + (1 | subject)"], {}, ["item", "subject"]),
        (["count ~ 1", "count ~ x + (1 | subject)"], {"family": "poisson"}, ["subject"]),
    ],
)
def test_the_error_of_a_gain_is_the_largest_clustered_one(formulas, options, clusters):
    result, (_, gain) = gains_of(READING, formulas, **options)
    rows = READING.iloc[np.array(result.held_out_rows) - 1]
    codes = np.column_stack([np.unique(rows[name], return_inverse=True)[1] for name in clusters])
    mean = sm.OLS(gain.rows, np.ones(len(rows)))
    errors = [
        mean.fit(cov_type="cluster", cov_kwds={"groups": g}).bse[0]
        for g in (*codes.T, codes.squeeze())
    ]
    assert gain.std_error == approx(max(*errors, mean.fit().bse[0]))
    assert bool(gain.clustered_by) == (gain.df < 24) == (max(errors) > mean.fit().bse[0])
    scores = [model.held_out.log_likelihood for model in result.models]
    assert gain.total == approx(scores[1] - scores[0])


def test_counts_give_the_gain_of_the_expanded_table():
    table = READING.assign(cases=1 + READING.index % 3)
    options = {"validation": {"method": "leave_one_out"}}
    counted = gains_of(table, ["y ~ 1", "y ~ x"], counts="cases", **options)[1][1]
    expanded = gains_of(table.loc[table.index.repeat(table.cases)], ["y ~ 1", "y ~ x"], **options)[
        1
    ][1]
    assert (counted.total, counted.std_error) == approx((expanded.total, expanded.std_error))


def test_one_model_written_in_two_ways_has_no_test():
    gain = gains_of(READING, ["y ~ x", "y ~ scale(x)"])[1][1]
    assert gain.total == approx(0, abs=1e-9) and gain.p_value is None
