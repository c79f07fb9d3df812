"""Certified and published results, and the faults that other tools have had, over HTTP."""

import json
from functools import cache

import numpy as np
import pytest
from pytest import approx

from tests.support.calls import ok, refusal, upload
from tests.support.regressions import as_printed, column, correct_digits, notices

NIST = ["Norris", "Pontius", "NoInt1", "NoInt2", "Filip", "Longley"]
NIST += [f"Wampler{number}" for number in range(1, 6)]
CASES = ["dummy_trap", "constant_column", "na_is_a_region", "awkward_column_names"]
CASES += ["no_intercept_r2", "unseen_level", "p_value_underflow", "decimal_comma"]
CASES += ["logit_no_hidden_penalty_or_flip"]


@pytest.fixture(scope="module")
def call(client, shared):
    """Posts about a file under shared/."""
    dataset = cache(lambda path: upload(client, shared / path))
    return lambda path, route="regressions", **body: client.post(
        f"/v1/{route}", json={"dataset": dataset(path), **body}
    )


@pytest.fixture(scope="module")
def expected(shared):
    groups = json.loads((shared / "data/tables/expected.json").read_bytes()).values()
    return {entry["id"]: entry for group in groups for entry in group}


@pytest.fixture(scope="module")
def case(shared, call):
    cases = {c["slug"]: c for c in json.loads((shared / "cases/tables/cases.json").read_bytes())}

    def run(slug, **more):
        about = cases[slug]
        body = {
            k: about[k] for k in ("response", "predictors", "family", "intercept") if k in about
        }
        return call(f"cases/tables/{about['file']}", **body, **more), about["expected"]

    return run


def floats(texts):
    return [float(text) for text in texts]


@pytest.mark.parametrize("name", NIST)
def test_nist_sets_have_thirteen_correct_digits(call, shared, name):
    nist = json.loads((shared / "data/tables/nist/certified.json").read_bytes())[name]
    fit = ok(
        call(
            f"data/tables/nist/{nist['file']}",
            response="y",
            predictors=[{"column": c, "degree": nist["degree"]} for c in nist["predictors"]],
            intercept=nist["intercept"],
        )
    )
    assert [row["term"] for row in fit["coefficients"]] == nist["terms"]
    values = [*column(fit), *column(fit, "std_error"), fit["residual_sd"], fit["r_squared"]]
    certified = [*nist["coefficients"], *nist["standard_deviations"]]
    certified += [nist["residual_sd"], nist["r_squared"]]
    if nist["f_statistic"] == "Infinity":
        assert fit["model_test"] is None and "perfect_fit" in notices(fit)
    else:
        values.append(fit["model_test"]["statistic"])
        certified.append(nist["f_statistic"])
    assert min(map(correct_digits, values, certified)) >= 13
    assert (fit["df_model"], fit["df_residual"]) == (nist["df_model"], nist["df_residual"])
    assert fit["r_squared_kind"] == nist["r_squared_kind"]


@pytest.mark.parametrize(
    ("name", "body"),
    [
        ("penguins_ols", {"formula": "flipper_length_mm ~ species + body_mass_g"}),
        ("mtcars_ols", {"response": "mpg", "predictors": ["wt", "hp"]}),
        ("swiss_ols", {"formula": "Fertility ~ . - province"}),
        ("auto_quadratic", {"formula": "mpg ~ horsepower + I(horsepower**2)"}),
        ("admissions_logit", {"formula": "admit ~ C(rank) + gre + gpa", "family": "binomial"}),
    ],
)
def test_published_tables_are_reproduced_to_their_printed_digits(call, expected, name, body):
    entry = expected[name]
    fit = ok(call(f"data/tables/{entry['file']}", **body))
    ours = {
        "coef": column(fit),
        "se": column(fit, "std_error"),
        "stat": column(fit, "statistic"),
        "p": column(fit, "p_value"),
        "odds_ratio": column(fit, "odds_ratio"),
        "sigma": fit["residual_sd"],
        "r2": fit["r_squared"],
        "adj_r2": fit["adjusted_r_squared"],
        "F": fit["model_test"]["statistic"],
        "F_p": fit["model_test"]["p_value"],
        "df_resid": fit["df_residual"],
        "loglik": fit["log_likelihood"],
        **{key: fit[key] for key in ("n", "deviance", "null_deviance", "aic")},
    }
    for key, printed in entry["published"].items():
        for value, figure in zip(np.atleast_1d(ours[key]), np.atleast_1d(printed), strict=True):
            assert as_printed(float(value), str(figure)), (key, value, figure)
    for key, value in entry["recomputed_statsmodels"].items():
        assert ours[key] == approx(value, rel=1e-8, abs=0), key


def test_the_multinomial_logit_matches_stata(call, expected):
    entry = expected["anes96_multinomial"]
    formula = "PID ~ logpopul + selfLR + age + educ + income"
    fit = ok(call("data/tables/anes96.csv", formula=formula, family="multinomial"))
    rows = {f"{r['class']}:{r['term'].strip('()')}": r for r in fit["coefficients"]}
    for source, tolerance in (("published", 1e-6), ("recomputed_statsmodels", 1e-8)):
        figures = entry[source]
        for key, field in (("coef", "estimate"), ("se", "std_error")):
            ours = [rows[term][field] for term in entry["terms"]]
            assert ours == approx(floats(figures[key]), rel=tolerance)
        assert fit["log_likelihood"] == approx(float(figures["loglik"]), rel=tolerance)
        assert fit["model_test"]["statistic"] == approx(float(figures["lr_chi2"]), rel=tolerance)


def test_leave_one_out_errors_by_degree_match_r(call, expected):
    body = {"sweep": {"degrees": list(range(1, 11))}, "validation": {"method": "leave_one_out"}}
    sweep = ok(
        call("data/tables/auto.csv", "regressions/sweep", formula="mpg ~ horsepower", **body)
    )
    losses = [point["held_out_loss"] for point in sweep["points"]]
    assert all(map(as_printed, losses, expected["auto_loocv"]["published"]["mse"]))
    assert (sweep["n"], sweep["best"], sweep["dropped"][0]["count"]) == (392, 7, 5)


@pytest.mark.parametrize(
    ("name", "formula"),
    [("mtcars_forward_aic", "mpg ~ . - model"), ("credit_forward", "Balance ~ .")],
)
def test_forward_selection_follows_rs_path(call, expected, name, formula):
    entry = expected[name]
    fit = ok(call(f"data/tables/{entry['file']}", formula=formula, selection={"criterion": "aic"}))
    assert fit["selection"]["selected"] == entry["recomputed_statsmodels"]["order"]
    constant = fit["n"] * (np.log(2 * np.pi) + 1) + 2  # which R's step() leaves out
    path = [step["aic"] - constant for step in fit["selection"]["path"]]
    assert path == approx(entry["recomputed_statsmodels"]["aic_path"], rel=1e-10)
    assert all(map(as_printed, path, entry["published"].get("aic_path", [])))
    assert "after_selection" in notices(fit)


def test_correlations_match_statsmodels(call, expected):
    reply = ok(call("data/tables/swiss.csv", "correlations"))
    for pair in expected["swiss_correlations"]["pairs"]:
        i, j = reply["columns"].index(pair["a"]), reply["columns"].index(pair["b"])
        ours = [reply[key][i][j] for key in ("r", "p_value", "p_adjusted")]
        assert ours == approx([pair["r"], pair["p"], pair["p_bonferroni"]], rel=1e-10, abs=0)


def test_robust_errors_vif_and_intervals_match_statsmodels(client, call, expected):
    extras = expected["mtcars_extras"]

    def fit(**options):
        return ok(call("data/tables/mtcars.csv", formula="mpg ~ wt + hp", **options))

    for kind, errors in extras["se"].items():
        assert column(fit(standard_errors=kind), "std_error") == approx(errors, rel=1e-10)
    clustered = column(fit(cluster="carb"), "std_error")
    assert clustered == approx(extras["se_cluster_by_carb_CR1"], rel=1e-10)
    assert column(fit(name="mtcars"), "vif")[1:] == approx([extras["vif"]] * 2, rel=1e-10)
    body = {"model": "mtcars", "rows": [{"wt": 3, "hp": 150}]}
    [result] = ok(client.post("/v1/predict", json=body))["results"]
    names = ["value", "std_error", "ci_low", "ci_high", "prediction_low", "prediction_high"]
    wanted = list(extras["predict_wt3_hp150_95"].values())
    assert [result[name] for name in names] == approx(wanted, rel=1e-10)


@pytest.mark.parametrize("slug", CASES)
def test_awkward_cases_give_the_exact_numbers(case, slug):
    response, wanted = case(slug)
    fit = ok(response)
    rows = [row for row in fit["coefficients"] if row["estimate"] is not None]
    assert [row["term"] for row in rows] == wanted["terms"]
    fields = {"coef": "estimate", "se": "std_error", "p": "p_value"}
    for key in wanted.keys() & {*fields, "log10_p", "odds_ratio"}:
        figures = [
            max(v, 2.2250738585072014e-308) if key == "p" else v for v in floats(wanted[key])
        ]
        assert [row[fields.get(key, key)] for row in rows] == approx(figures, rel=1e-10, abs=0)
    for key in wanted.keys() & fit.keys() - {"event"}:
        assert fit[key] == approx(float(wanted[key]), rel=1e-12)
    assert fit["event"] == wanted.get("event")
    unestimated = [row for row in fit["coefficients"] if row["estimate"] is None]
    assert [row["term"] for row in unestimated] == wanted.get("aliased", [])
    assert all(row["p_value"] is None for row in unestimated)


@pytest.mark.parametrize(
    ("slug", "code", "words"),
    [
        ("dummy_trap", "collinear", ["night", "(Intercept), day"]),
        ("constant_column", "constant_column", ["ph is constant"]),
        ("na_is_a_region", "rows_dropped", ["1 of 12", "spend"]),
        ("no_intercept_r2", "uncentered_r_squared", ["not comparable"]),
        ("p_value_underflow", "p_value_bound", ["upper bound"]),
        ("logit_no_hidden_penalty_or_flip", "event", ["survived = yes"]),
    ],
)
def test_awkward_cases_are_explained(case, slug, code, words):
    message = notices(ok(case(slug)[0]))[code]
    assert all(word in message for word in words), message


def test_a_decimal_comma_is_reported(case):
    assert "comma" in " ".join(notices(ok(case("decimal_comma")[0])).values())


@pytest.mark.parametrize("solver", ["direct", "gd", "sgd"])
def test_complete_separation_gives_no_estimates_with_any_solver(case, solver):
    response, wanted = case("complete_separation", solver=solver)
    fit = ok(response)
    assert (fit["converged"], fit["separating"]) == (False, wanted["separating"])
    assert "load separates cracked completely" in notices(fit)["separation"]
    assert np.isnan([column(fit), column(fit, "p_value")]).all()


def test_firths_fit_is_finite_under_separation(case):
    response, wanted = case("complete_separation", penalty={"type": "firth"})
    assert column(ok(response)) == approx(floats(wanted["firth"]["coef"]), rel=1e-9)


def test_more_terms_than_rows_is_refused_but_ridge_works(case):
    response, wanted = case("more_terms_than_rows")
    message = refusal(response)["message"]
    assert all(words in message for words in ("6 coefficients", "4 rows", "ridge"))
    ridge = {"type": "ridge", "lambda": 1, "standardize": False}
    fit = ok(case("more_terms_than_rows", penalty=ridge)[0])
    assert column(fit) == approx(floats(wanted["ridge"]["coef"]), rel=1e-11)
    assert np.isnan(column(fit, "p_value")).all()


def test_a_constant_column_has_null_correlations_with_a_reason(call):
    reply = ok(call("cases/tables/constant_column.csv", "correlations"))
    assert reply["r"][reply["columns"].index("ph")] == [None] * 3
    assert "ph" in notices(reply)["constant_column"]


def test_an_unseen_level_gets_no_number_and_rows_stay_aligned(client, case):
    response, wanted = case("unseen_level", name="woods")
    ok(response)
    body = {"model": "woods", "rows": [{"wood": wood} for wood in ("oak", "teak", "elm")]}
    oak, teak, elm = ok(client.post("/v1/predict", json=body))["results"]
    assert teak["value"] is None
    assert all(word in teak["reason"] for word in ("Row 2", "wood", "teak", "ash, elm, oak"))
    for index, result in ((0, oak), (2, elm)):
        assert result["value"] == approx(float(wanted["predictions"][index]))
        interval = [result["prediction_low"], result["prediction_high"]]
        assert interval == approx(floats(wanted["prediction_interval_95"][index]), rel=1e-12)
