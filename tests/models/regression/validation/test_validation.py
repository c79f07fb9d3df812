import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from pytest import approx
from sklearn import linear_model, metrics, model_selection
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from headwater_models.errors import InputError
from headwater_models.regression.options import Validation
from headwater_models.regression.validation.folds import make_folds
from tests.support.regressions import column, fit, mixed_table, notices, regression

FOLDS = model_selection.KFold(5, shuffle=True, random_state=0)
TIGHT = {"tol": 1e-12, "solver": "newton-cholesky"}


@pytest.mark.parametrize("standardize", [True, False])
@pytest.mark.parametrize(
    ("family", "response", "peer"),
    [
        ("gaussian", "y", linear_model.Ridge(alpha=7)),
        ("binomial", "event", linear_model.LogisticRegression(C=1 / 7, **TIGHT)),
        ("multinomial", "kind", linear_model.LogisticRegression(C=1 / 7, **TIGHT)),
        ("poisson", "count", linear_model.PoissonRegressor(alpha=7 / 90, **TIGHT)),
    ],
)
def test_ridge_has_the_stated_scaling(family, response, peer, standardize):
    data = mixed_table(90)
    x = np.column_stack([data.x, data.x**2, data.z, data.g == "b", data.g == "c"])
    scale = x.std(axis=0) if standardize else 1
    peer.fit(x / scale, data[response])
    theirs = np.column_stack([np.atleast_1d(peer.intercept_), np.atleast_2d(peer.coef_ / scale)])
    theirs = theirs[1:] - theirs[0] if family == "multinomial" else theirs
    penalty = {"lambda": 7, "standardize": standardize}
    ours = fit(data, f"{response} ~ poly(x, 2) + z + g", family=family, penalty=penalty)
    assert column(ours) == approx(theirs.ravel(), rel=1e-6)
    assert np.isnan(column(ours, "p_value")).all() and "no_ridge_inference" in notices(ours)


@pytest.mark.parametrize("power", [-150, 150])
def test_unstandardized_ridge_shrinks_a_tiny_column_but_not_a_huge_one(power):
    data = mixed_table(40).assign(z=lambda d: d.z * 10.0**power)
    ours = fit(data, "y ~ z", penalty={"lambda": 1, "standardize": False})
    z, y = data.z - data.z.mean(), data.y - data.y.mean()
    assert ours.coefficients[1].estimate == approx(z @ y / (z @ z + 1), rel=1e-6, abs=0)


def test_ridge_shares_an_effect_between_equal_columns_and_names_a_constant():
    data = mixed_table(40).assign(twin=lambda d: d.x, c=3.0)
    ours = fit(data, "y ~ x + twin + c", penalty={"lambda": 1e-12})
    assert column(ours)[1:3] == approx([column(fit(data, "y ~ x"))[1] / 2] * 2, rel=1e-2)
    assert ours.penalty.effective_df == approx(2)
    assert {"constant_column", "weak_penalty"} <= notices(ours).keys()


def test_lambda_and_scaling_are_chosen_inside_each_fold():
    data = mixed_table(40)
    x = data[["x", "z", "w"]].values
    ours = fit(data, "y ~ x + z + w", penalty={"lambda": "cv"}, validation={})

    def predictions(strength, rows):
        model = make_pipeline(StandardScaler(), linear_model.Ridge(strength))
        return model, model_selection.cross_val_predict(model, x[rows], data.y[rows], cv=FOLDS)

    for point in ours.penalty.curve[::8]:
        errors = predictions(point.value, data.index)[1] - data.y
        assert point.held_out_loss == approx(np.mean(errors**2))
    assert ours.penalty.lambda_ == min(ours.penalty.curve, key=lambda p: p.held_out_loss).value
    for fold, (train, test) in zip(ours.validation.folds, FOLDS.split(x), strict=True):
        alone = fit(data.iloc[train], "y ~ x + z + w", penalty={"lambda": "cv"})
        assert fold.lambda_ == alone.penalty.lambda_
        model = predictions(fold.lambda_, train)[0].fit(x[train], data.y[train])
        assert fold.held_out_loss == approx(np.mean((model.predict(x[test]) - data.y[test]) ** 2))


def test_selection_among_noise_looks_good_only_on_its_own_rows():
    noise = pd.DataFrame(np.random.default_rng(0).normal(size=(30, 40))).add_prefix("v")
    ours = fit(noise, "v0 ~ .", selection={"criterion": "rss", "steps": 5}, validation={})
    assert len(ours.selection.selected) == 5
    assert ours.r_squared > 0.5 > 0 > ours.validation.held_out.r_squared
    assert len({tuple(fold.selected) for fold in ours.validation.folds}) > 1


@pytest.mark.parametrize("family", ["gaussian", "binomial"])
def test_a_selection_has_a_held_out_score_and_p_values_only_on_request(family):
    noise = pd.DataFrame(np.random.default_rng(1).normal(size=(40, 9))).add_prefix("v")
    noise["v0"] = noise.v0 if family == "gaussian" else (noise.v0 > 0).astype(int)
    selection = {"criterion": "rss", "steps": 3}
    ours = fit(noise, "v0 ~ .", family=family, selection=selection)
    for field in ("p_value", "log10_p", "statistic", "std_error", "ci_low", "ratio_ci_low"):
        assert np.isnan(column(ours, field)).all()
    assert (ours.model_test, ours.term_tests, ours.validation.held_out.n) == (None, [], 40)
    asked = fit(
        noise, "v0 ~ .", family=family, selection=selection | {"p_values": True}, validation={}
    )
    assert asked.validation == ours.validation and column(asked) == approx(column(ours))
    model = smf.ols if family == "gaussian" else smf.logit
    theirs = model("v0 ~ " + " + ".join(sorted(ours.selection.selected)), noise).fit(disp=False)
    assert column(asked, "p_value") == approx(theirs.pvalues.values)
    with pytest.raises(InputError) as caught:
        fit(noise, "v0 ~ .", family=family, selection=selection, standard_errors="HC1")
    assert caught.value.param == "selection.p_values"


@pytest.mark.parametrize("criterion", ["aic", "bic", "cv"])
@pytest.mark.parametrize(("family", "response"), [("gaussian", "y"), ("poisson", "count")])
def test_each_step_of_a_selection_is_a_fit_of_its_terms(criterion, family, response):
    data = mixed_table(150)
    formula, options = f"{response} ~ z:g + w + z + g + x", {"family": family}
    ours = fit(data, formula, selection={"criterion": criterion}, **options)
    assert {"z", "g"} <= set(ours.selection.selected[:3])
    for count, step in enumerate(ours.selection.path):
        terms = " + ".join(["1", *ours.selection.selected[:count]])
        alone = fit(data, f"{response} ~ {terms}", validation={}, **options)
        assert (step.aic, step.bic) == approx((alone.aic, alone.bic))
        if criterion == "cv":
            assert step.held_out_loss == approx(alone.validation.held_out_loss, rel=1e-5)


@pytest.mark.parametrize(("family", "response"), [("binomial", "event"), ("multinomial", "kind")])
def test_held_out_log_loss_and_auc_match_scikit_learn(family, response):
    data = mixed_table(150)
    scores = fit(data, f"{response} ~ x + z", family=family, validation={}).validation.held_out
    probs = model_selection.cross_val_predict(
        linear_model.LogisticRegression(C=np.inf, **TIGHT),
        data[["x", "z"]],
        data[response],
        cv=model_selection.StratifiedKFold(5, shuffle=True, random_state=0),
        method="predict_proba",
    )
    assert scores.log_loss == approx(metrics.log_loss(data[response], probs), rel=1e-5)
    truth = pd.get_dummies(data[response]).values
    areas = list(metrics.roc_auc_score(truth, probs, average=None))
    areas.append(metrics.roc_auc_score(truth, probs, average="micro"))
    assert [roc.auc for roc in scores.roc] == approx(areas if len(areas) > 3 else areas[1:2], 1e-4)


def test_leave_one_out_by_leverage_equals_refitting():
    data, options = mixed_table(25).assign(row=np.arange(25)), {"weights": "w"}
    quick = fit(data, "y ~ x + g", validation={"method": "leave_one_out"}, **options)
    slow = fit(data, "y ~ x + g", validation={"method": "leave_one_out", "group": "row"}, **options)
    assert dict(quick.validation.held_out) == approx(dict(slow.validation.held_out))


def test_a_held_out_level_that_training_lacks_is_not_scored():
    data = mixed_table(30)
    data.loc[0, "g"] = "rare"
    ours = fit(data, "y ~ g", validation={})
    assert (ours.validation.unscored, ours.validation.held_out.n) == (1, 29)
    assert "unscored_rows" in notices(ours)


def folds_of(data, formula, family="gaussian", **plan):
    fitted = regression(data, formula, family=family, validation=plan)
    estimate = fitted.estimate
    return fitted.result, make_folds(estimate.outcome, estimate.sample, Validation(**plan), 0)


@pytest.mark.parametrize("method", ["kfold", "split", "leave_one_out"])
def test_a_group_is_never_on_both_sides_of_a_split(method):
    groups = np.arange(60) % 12
    data = mixed_table(60).assign(subject=groups)
    for fold in folds_of(data, "event ~ x", "binomial", method=method, group="subject")[1]:
        assert len(fold.held_out) and not set(groups[fold.train]) & set(groups[fold.held_out])


def test_a_split_is_stratified_and_scored_on_its_test_rows():
    data = mixed_table(100).assign(g=np.repeat(list("abc"), [10, 30, 60]))
    ours, [fold] = folds_of(data, "y ~ x", method="split", stratify="g")
    assert data.g[fold.held_out].value_counts().to_dict() == {"a": 2, "b": 6, "c": 12}
    assert sorted([*fold.train, *fold.dev, *fold.held_out]) == list(range(100))
    errors = smf.ols("y ~ x", data.iloc[fold.train]).fit().predict(data) - data.y
    assert ours.validation.held_out.mse == approx(np.mean(errors[fold.held_out] ** 2))
    assert ours.validation.dev.mse == approx(np.mean(errors[fold.dev] ** 2))


def test_more_folds_than_rows_is_refused():
    with pytest.raises(InputError, match="20 folds need as many rows"):
        fit(mixed_table(10), "y ~ x", validation={"folds": 20})
