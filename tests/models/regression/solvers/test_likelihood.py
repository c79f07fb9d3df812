from typing import get_args

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from scipy.optimize import linprog

from headwater_models.errors import InputError
from headwater_models.regression import families
from headwater_models.regression.options import FamilyName
from tests.support.regressions import column, fit, mixed_table, notices

FAMILIES = {"binomial": ("event", sm.families.Binomial), "poisson": ("count", sm.families.Poisson)}
RESPONSES = {"binomial": "event", "poisson": "count", "multinomial": "kind"}


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("rows", [200, 25_000])
def test_weighted_fits_match_statsmodels(family, rows):
    data, (response, kind) = mixed_table(rows), FAMILIES[family]
    formula = f"{response} ~ g + x + z"
    ours = fit(data, formula, family=family, weights="w")
    theirs = smf.glm(formula, data, family=kind(), freq_weights=data.w).fit(tol=1e-13)
    assert column(ours) == approx(theirs.params.values, rel=1e-9)
    assert column(ours, "std_error") == approx(theirs.bse.values, rel=1e-7)
    figures = [ours.log_likelihood, ours.deviance, ours.null_deviance, ours.aic]
    assert figures == approx([theirs.llf, theirs.deviance, theirs.null_deviance, theirs.aic])
    assert ours.term_tests[0].statistic == approx(
        theirs.wald_test(np.eye(5)[1:3], scalar=True).statistic
    )


def test_a_weighted_fit_counts_rows_and_says_so():
    data = mixed_table(200)
    ours = fit(data, "count ~ x", family="poisson", weights="w", standard_errors="HC0")
    model = smf.glm("count ~ x", data, family=sm.families.Poisson(), var_weights=data.w)
    theirs = model.fit(cov_type="HC0", tol=1e-13)
    assert column(ours, "std_error") == approx(theirs.bse.values, rel=1e-7)
    assert ours.df_residual == theirs.df_resid
    assert ours.dispersion == approx(theirs.pearson_chi2 / theirs.df_resid)
    assert "weighted_rows" in notices(ours)


def test_poisson_exposure_robust_errors_and_influence_match_statsmodels():
    data = mixed_table(150)
    model = smf.glm("count ~ x + z", data, family=sm.families.Poisson(), exposure=data.w)
    formula = "count ~ x + z + offset(log(w))"
    ours = fit(data, formula, family="poisson", standard_errors="HC0", diagnostics=True)
    theirs = model.fit(cov_type="HC0", tol=1e-13)
    assert column(ours, "rate_ratio") == approx(np.exp(theirs.params.values))
    assert column(ours, "std_error") == approx(theirs.bse.values)
    assert ours.null_deviance == approx(theirs.null_deviance)
    assert ours.dispersion == approx(theirs.pearson_chi2 / theirs.df_resid)
    cooks = model.fit(tol=1e-13).get_influence().cooks_distance[0]
    assert ours.diagnostics.influential[0].cooks_distance == approx(cooks.max())


def test_robust_multinomial_errors_match_statsmodels():
    data = mixed_table(200)
    ours = fit(data, "kind ~ x + z", family="multinomial", standard_errors="HC0")
    theirs = smf.mnlogit("kind ~ x + z", data).fit(cov_type="HC0", disp=False)
    assert column(ours, "std_error") == approx(theirs.bse.values.T.ravel())


def test_the_event_and_the_reference_class_can_be_chosen():
    data = mixed_table(100)
    flipped = fit(data, "event ~ x", family="binomial", event=0)
    assert column(flipped) == approx(-column(fit(data, "event ~ x", family="binomial")))
    first = column(fit(data, "kind ~ x", family="multinomial")).reshape(2, 2)
    last = fit(data, "kind ~ x", family="multinomial", reference=2)
    assert last.classes == ["2", "0", "1"]
    assert column(last) == approx([*-first[1], *(first[0] - first[1])])


@given(st.sampled_from(list(RESPONSES)), st.integers(-150, 150), st.sampled_from([0, 1.7e9]))
def test_the_scale_and_offset_of_a_column_do_not_change_z(family, power, offset):
    data, formula = mixed_table(80).round(3), f"{RESPONSES[family]} ~ x + z"
    moved = data.assign(x=data.x * 10.0**power, z=np.rint(data.z * 1000) + offset)
    z = [column(fit(d, formula, family=family), "statistic").reshape(-1, 3) for d in (moved, data)]
    assert z[0][:, 1:] == approx(z[1][:, 1:], rel=1e-9)


@pytest.mark.parametrize("outlier", [1e3, 1e9])
def test_a_correctly_classified_outlier_is_not_separation(outlier):
    data = mixed_table(60)
    far = pd.concat([data, data[:1].assign(z=outlier, event=1)])
    ours, plain = (fit(d, "event ~ z", family="binomial") for d in (far, data))
    assert ours.converged and column(ours) == approx(column(plain))


def test_classes_that_barely_overlap_have_a_maximum():
    data = {"x": [1, 2, 3, 4, 5.0001, 5, 6, 7, 8, 9], "y": [0] * 5 + [1] * 5}
    ours = fit(data, "y ~ x", family="binomial")
    theirs = sm.Logit(data["y"], sm.add_constant(data["x"])).fit(disp=False, maxiter=100)
    assert ours.converged and column(ours) == approx(theirs.params)


SEPARATED = {
    "by one column": (lambda d: {"event": d.z > 0}, "event ~ x + z + g", "binomial", ["z"]),
    "by a combination": (
        lambda d: {"event": d.x + d.z > 3},
        "event ~ w + x + z",
        "binomial",
        ["x", "z"],
    ),
    "by a level": (
        lambda d: {"event": d.event | (d.g == "c")},
        "event ~ x + g",
        "binomial",
        ["g"],
    ),
    "by the reference level": (
        lambda d: {"event": d.event & (d.g != "a")},
        "event ~ x + g",
        "binomial",
        ["g"],
    ),
    "with ties at the cut": (
        lambda d: {"z": d.z.round(), "event": np.where(d.z.round() == 0, d.event, d.z > 0)},
        "event ~ x + z",
        "binomial",
        ["z"],
    ),
    "by timestamps": (
        lambda d: {"t": 1.7e12 + d.index, "event": d.index > 50},
        "event ~ t + x",
        "binomial",
        ["t"],
    ),
    "by a tiny column": (
        lambda d: {"z": d.z * 1e-150, "event": d.z > 0},
        "event ~ z",
        "binomial",
        ["z"],
    ),
    "by a square": (
        lambda d: {"event": d.z.abs() > 0.7},
        "event ~ poly(z, 2)",
        "binomial",
        ["poly(z, 2)"],
    ),
    "of one class": (
        lambda d: {"kind": np.where(d.z > 0.5, 2, d.event)},
        "kind ~ x + z",
        "multinomial",
        ["z"],
    ),
    "of the reference class": (
        lambda d: {"kind": np.where(d.z > 0.5, -1, d.event)},
        "kind ~ x + z",
        "multinomial",
        ["z"],
    ),
    "by an empty cell": (
        lambda d: {"kind": np.where((d.g == "b") & (d.kind == 2), 0, d.kind)},
        "kind ~ x + g",
        "multinomial",
        ["g"],
    ),
    "by zero counts": (
        lambda d: {"count": d["count"] * (d.g != "b")},
        "count ~ x + g",
        "poisson",
        ["g"],
    ),
    "by zeros beside huge counts": (
        lambda d: {"count": 10**9 * d["count"] * (d.g != "a")},
        "count ~ x + g",
        "poisson",
        ["g"],
    ),
}


@pytest.mark.parametrize("solver", ["direct", "gd", "sgd"])
@pytest.mark.parametrize("kind", SEPARATED)
def test_every_form_of_separation_is_named(kind, solver):
    change, formula, family, separating = SEPARATED[kind]
    data = mixed_table(120)
    descent = None if solver == "direct" else {"steps": 20}
    ours = fit(data.assign(**change(data)), formula, family=family, solver=solver, descent=descent)
    assert (ours.converged, ours.separating, ours.model_test) == (False, separating, None)
    lost = [c for c in ours.coefficients if c.estimate is None]
    assert lost and all(c.p_value is None for c in lost)
    assert separating[0] in notices(ours)["separation"]


@pytest.mark.parametrize(("family", "value"), [("binomial", 1), ("poisson", 0)])
def test_the_other_estimates_are_those_of_the_rows_that_are_not_separated(family, value):
    data, response = mixed_table(120), RESPONSES[family]
    data.loc[data.g == "c", response] = value
    ours = fit(data, f"{response} ~ x + g", family=family)
    rest = fit(data[data.g != "c"], f"{response} ~ x + g", family=family)
    for field in ("estimate", "std_error"):
        assert column(ours, field) == approx([*column(rest, field), np.nan], nan_ok=True)


@given(st.integers(0, 10_000), st.sampled_from([2, 3]))
def test_separation_is_found_exactly_when_a_linear_program_finds_it(seed, classes):
    generator = np.random.default_rng(seed)
    x = generator.integers(-2, 3, (5 * classes, 3))
    y = np.r_[np.arange(classes), generator.integers(0, classes, 4 * classes)]
    design, units = np.column_stack([np.ones(len(y)), x]), np.eye(classes)[:, 1:]
    pairs = zip(design, y, strict=True)
    margins = np.array([np.kron(units[own] - unit, row) for row, own in pairs for unit in units])
    best = linprog(-margins.sum(axis=0), -margins, np.zeros(len(margins)), bounds=(-1, 1))
    family = "binomial" if classes == 2 else "multinomial"
    ours = fit(dict(zip("abc", x.T, strict=True), y=y), "y ~ a + b + c", family=family)
    assert (ours.separating is not None) == (-best.fun > 1e-6) == (not ours.converged)


def test_firths_fit_of_a_two_by_two_table_adds_a_half_to_each_cell():
    data = {"x": [0, 0, 1], "y": [0, 1, 1], "n": [7, 3, 5]}
    ours = fit(data, "y ~ x", family="binomial", weights="n", penalty={"type": "firth"})
    assert ours.coefficients[1].odds_ratio == approx((5.5 / 0.5) / (3.5 / 7.5), rel=1e-10)


def test_firths_poisson_fit_adds_a_half_to_each_groups_count():
    data = {"g": list("aaabb"), "y": [2, 3, 4, 0, 0]}
    ours = fit(data, "y ~ 0 + g", family="poisson", penalty={"type": "firth"})
    assert column(ours, "rate_ratio") == approx([9.5 / 3, 0.5 / 2], rel=1e-10)


@pytest.mark.parametrize("dead", [[1, 4, 9, 13, 18], [4, 4, 4, 12, 12]])
def test_proportions_are_refused_with_advice_that_gives_their_fit(dead):
    data = pd.DataFrame({"dose": range(5), "n": 20, "p": np.divide(dead, 20)})
    with pytest.raises(InputError, match=r"proportions.*`trials`") as caught:
        fit(data, "p ~ dose", family="binomial", weights="n")
    assert "multinomial" not in caught.value.message
    ours = fit(data, "I(p * n) ~ dose", family="binomial", trials="n")
    theirs = smf.glm("p ~ dose", data, family=sm.families.Binomial(), var_weights=data.n).fit()
    assert column(ours) == approx(theirs.params.values)
    assert column(ours, "std_error") == approx(theirs.bse.values, rel=1e-5)


def test_every_family_that_a_request_can_name_has_a_class():
    assert set(families.FAMILIES) == set(get_args(FamilyName))


def test_threads_change_no_digit():
    generator = np.random.default_rng(0)
    data = pd.DataFrame(generator.normal(size=(27_000, 40))).add_prefix("x")
    data["y"] = (data.x0 + generator.logistic(size=len(data)) > 0).astype(int)
    alone, shared = (fit(data, "y ~ .", family="binomial", threads=count) for count in (1, 3))
    theirs = sm.Logit(data.y, sm.add_constant(data.drop(columns="y"))).fit(disp=False)
    assert alone == shared and column(shared, "std_error") == approx(theirs.bse.values, rel=1e-7)
