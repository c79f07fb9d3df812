"""Degenerate data, held-out scores and refusals. `oracle` compares ordinary fits with R's."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy import stats

from headwater.errors import InvalidError
from headwater_models.errors import InputError
from headwater_models.regression.options import Validation
from headwater_models.regression.validation.folds import make_folds
from tests.support.regressions import column, fit, mixed_table, notices, predictions, regression

DATA = mixed_table(120).assign(
    rating=lambda d: np.digitize(d.y, [-1, 0, 1]),
    word=lambda d: np.array(["low", "fair", "good", "best"])[d.rating],
    spread=lambda d: d["count"] * (np.arange(120) % 4),
    n=lambda d: d["count"] + 2,
)
ORDINAL, PROBIT = {"family": "ordinal"}, {"family": "binomial", "link": "probit"}


def test_words_are_ordered_as_asked_and_an_empty_class_has_no_threshold():
    order = ["low", "poor", "fair", "good", "best"]
    ours = fit(DATA, "word ~ z", **ORDINAL, order=order)
    assert column(ours) == approx(column(fit(DATA, "rating ~ z", **ORDINAL)))
    assert [row.term for row in ours.thresholds] == ["low|fair", "fair|good", "good|best"]
    assert "poor" in notices(ours)["empty_class"]


def test_two_ordered_classes_give_the_binomial_fit():
    ours, theirs = (fit(DATA, "event ~ x + g", family=f) for f in ("ordinal", "binomial"))
    assert column(ours, "std_error") == approx(column(theirs, "std_error")[1:])
    assert [-ours.thresholds[0].estimate, *column(ours)] == approx(column(theirs))


@pytest.mark.parametrize(
    ("response", "extreme", "options"),
    [
        ("rating", 3, ORDINAL),
        ("rating", 0, ORDINAL | {"link": "probit"}),
        ("event", 1, PROBIT),
        ("spread", 0, {"family": "negative_binomial"}),
        ("count", 0, PROBIT | {"trials": "n"}),
    ],
)
def test_a_level_that_separates_leaves_the_other_estimates_at_their_limits(
    response, extreme, options
):
    data = DATA.assign(**{response: DATA[response].where(DATA.g != "c", extreme)})
    ours = fit(data, f"{response} ~ z + g", **options)
    theirs = fit(data[data.g != "c"], f"{response} ~ z + g", **options)
    assert not ours.converged and ours.separating == ["g"] and np.isnan(column(ours)[-1])
    for field in ("estimate", "std_error"):
        assert column(ours, field)[:-1] == approx(column(theirs, field))
    assert ours.log_likelihood == approx(theirs.log_likelihood)
    for row, wanted in zip(ours.thresholds or [], theirs.thresholds or [], strict=True):
        assert (row.estimate, row.std_error) == approx((wanted.estimate, wanted.std_error))


@pytest.mark.parametrize("options", [ORDINAL, ORDINAL | {"link": "probit"}])
def test_classes_that_a_number_orders_perfectly_have_no_estimates(options):
    ours = fit(DATA, "rating ~ y", **options)
    assert ours.separating == ["y"] and "separation" in notices(ours)
    assert {row.estimate for row in ours.coefficients + ours.thresholds} == {None}


@pytest.mark.parametrize("rare", [-1, 1.5, 9])
def test_a_class_that_the_training_rows_lack_is_left_unscored(rare):
    data = DATA.assign(rating=np.where(DATA.index == 0, rare, DATA.rating))
    plan = {"folds": 3}
    ours = fit(data, "rating ~ z + x", **ORDINAL, validation=plan, selection={"criterion": "cv"})
    assert ours.validation.unscored == 1 and 0.5 < ours.validation.held_out.log_loss < 1.5


@pytest.mark.parametrize("response", ["spread", "count", "rating"])
def test_the_held_out_likelihood_is_that_of_each_folds_own_fit(response):
    options = {
        "spread": {"family": "negative_binomial"},
        "count": {"family": "binomial", "trials": "n"},
        "rating": ORDINAL,
    }[response]
    ours, total = regression(DATA, f"{response} ~ z", **options, validation={}), 0
    for fold in make_folds(ours.model.outcome, ours.estimate.sample, Validation(), 0):
        part, test = (
            regression(DATA.iloc[fold.train], f"{response} ~ z", **options),
            DATA.iloc[fold.held_out],
        )
        results, theta = predictions(part.model, test[["z"]]), part.result.theta
        means = np.array([result.value for result in results])
        if response == "spread":
            total += stats.nbinom.logpmf(test.spread, theta, theta / (theta + means)).sum()
        elif response == "count":
            total += stats.binom.logpmf(test["count"], test.n, means).sum()
        else:
            total += np.log(
                [r.probs[str(y)] for r, y in zip(results, test.rating, strict=True)]
            ).sum()
    assert ours.result.validation.held_out.log_likelihood == approx(total, rel=1e-4)


@pytest.mark.parametrize(("size", "theta"), [(0.3, 0.05), (1e9, 2), (1e9, 1e7), (200, 3000)])
def test_theta_maximises_the_likelihood_at_any_size_of_count(size, theta):
    generator = np.random.default_rng(0)
    x = generator.normal(size=2000)
    y = generator.poisson(generator.gamma(theta, size * np.exp(x / 2) / theta))
    ours = fit({"x": x, "y": y}, "y ~ x", family="negative_binomial")
    means = np.exp(column(ours) @ [np.ones(2000), x])
    step = ours.theta_std_error / 4
    low, best, high = (
        stats.nbinom.logpmf(y, t, t / (t + means)).sum()
        for t in ours.theta + np.array([-step, 0, step])
    )
    assert ours.converged and best > max(low, high)
    assert ours.log_likelihood == approx(best, rel=1e-6)


def test_trials_score_as_their_single_outcomes_do():
    table = DATA.assign(id=DATA.index, failures=DATA.n - DATA["count"])
    single = pd.concat([table.assign(y=1, c=table["count"]), table.assign(y=0, c=table.failures)])
    plan = {"family": "binomial", "validation": {"group": "id", "stratify": False}}
    ours = fit(table, "cbind(count, failures) ~ z", **plan)
    theirs = fit(single, "y ~ z", counts="c", **plan)
    assert ours.trials == theirs.n and column(ours) == approx(column(theirs))
    for name in ("log_loss", "accuracy", "auc"):
        scores = [getattr(each.validation.held_out, name) for each in (ours, theirs)]
        assert scores[0] == approx(scores[1], rel=1e-5)


@pytest.mark.parametrize(
    "options", [PROBIT, {"family": "negative_binomial"}, {"family": "quasi_poisson"}]
)
def test_gradient_descent_finds_the_direct_fit(options):
    formula = "event ~ z + x" if "link" in options else "spread ~ z + x"
    ours, theirs = (fit(DATA, formula, solver=solver, **options) for solver in ("gd", "direct"))
    assert column(ours, "statistic") == approx(column(theirs, "statistic"), rel=1e-6)


def test_a_spline_of_tied_or_constant_values_is_still_fitted():
    data = DATA.assign(floor=np.maximum(DATA.z, 0.3), one=1)
    ours = fit(data, "y ~ ns(floor, 3) + ns(one, 2)")
    assert np.isnan(column(ours)).tolist() == [False] * 4 + [True] * 2
    assert ours.r_squared >= fit(data, "y ~ floor").r_squared


@pytest.mark.parametrize(
    ("formula", "options", "param"),
    [
        ("word ~ z", ORDINAL, "order"),
        ("word ~ z", ORDINAL | {"order": ["low", "fair", "good"]}, "order"),
        ("word ~ z", {"family": "multinomial", "order": ["low", "fair"]}, "order"),
        ("rating ~ 0 + z", ORDINAL, "intercept"),
        ("rating ~ z", ORDINAL | {"exposure": "w"}, "exposure"),
        ("rating ~ z", ORDINAL | {"diagnostics": True}, "diagnostics"),
        ("rating ~ z", ORDINAL | {"standard_errors": "HC3"}, "standard_errors"),
        ("rating ~ z", ORDINAL | {"solver": "gd"}, "solver"),
        ("event ~ z", PROBIT | {"penalty": {"type": "firth"}}, "penalty"),
        ("count ~ z", {"family": "negative_binomial", "penalty": {"type": "firth"}}, "penalty"),
        ("count ~ z", {"family": "poisson", "link": "probit"}, "link"),
        ("count ~ z", {"family": "quasi_poisson", "selection": {}}, "selection.criterion"),
        ("count ~ z", {"trials": "n"}, "trials"),
        ("cbind(count, n) ~ z", {}, "family"),
        ("cbind(count, n) ~ z", PROBIT | {"trials": "n"}, "trials"),
        ("cbind(count, count - n) ~ z", PROBIT, "formula"),
        ("count ~ z", PROBIT | {"trials": "n", "event": 1}, "event"),
        ("n ~ z", PROBIT | {"trials": "count"}, "trials"),
        ("w ~ z", PROBIT | {"trials": "n"}, "response"),
        ("I(count/n) ~ z", PROBIT, "formula"),
        ("y ~ z", {"penalty": {"type": "lasso"}, "solver": "sgd"}, "solver"),
        ("y ~ z", {"penalty": {"type": "lasso"}, "covariance": True}, "covariance"),
        ("y ~ z", {"penalty": {"type": "elastic_net"}, "cluster": "g"}, "standard_errors"),
        ("y ~ z", {"selection": {}, "covariance": True}, "selection.p_values"),
        ("y ~ I(z/y)", {}, "formula"),
        ("y ~ I(z + g)", {}, "formula"),
    ],
)
def test_options_that_do_not_go_together_are_refused_by_name(formula, options, param):
    with pytest.raises((InputError, InvalidError)) as caught:
        fit(DATA, formula, **options)
    assert caught.value.param == param
