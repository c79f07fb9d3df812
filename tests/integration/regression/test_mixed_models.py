"""Mixed models over HTTP: storing, predicting, comparing, drawing and jobs."""

import pytest
from pytest import approx

from tests.support.calls import finish, ok, refusal, upload
from tests.support.lme4 import LME4, READING
from tests.support.regressions import column, notices

MARK = "qzgroup"
CROSSED = "y ~ x + (1 + x | subject) + (1 | item)"
ASYNC = {"Prefer": "respond-async"}


@pytest.fixture(scope="module")
def dataset(client):
    return upload(client, READING.assign(item=MARK + READING["item"]).to_csv(index=False))


@pytest.fixture(scope="module")
def post(client, dataset):
    def post(route="", headers=None, **body):
        path = f"/v1/regressions{route}"
        return client.post(path, json={"dataset": dataset} | body, headers=headers)

    return post


@pytest.fixture(scope="module")
def stored(post):
    return ok(post(formula=CROSSED, name="mixed-reading", covariance=True, report="text"))


def test_a_stored_fit_is_read_back_whole(client, stored):
    assert [(row["group"], row["term"]) for row in stored["random_effects"]] == [
        ("subject", "(Intercept)"),
        ("subject", "x"),
        ("item", "(Intercept)"),
    ]
    assert stored["group_counts"] == {"subject": 24, "item": 20}
    assert stored["group_effects"][0]["levels"] == [str(number) for number in range(1, 25)]
    assert stored["inputs"] == {"x": "number", "subject": "category", "item": "category"}
    assert stored["covariance"][1][1] == approx(column(stored, "std_error")[1] ** 2)
    assert ok(client.get("/v1/regressions/mixed-reading")) == stored | {"report": None}


def test_predictions_add_the_effects_of_known_groups(client, stored):
    def predict(rows, **options):
        return client.post("/v1/predict", json={"model": "mixed-reading", "rows": rows} | options)

    item = stored["group_effects"][2]["levels"][0]
    groups = [(3, item), ("3.0", "other"), (99, None)]
    reply = ok(predict([{"x": 2, "subject": s, "item": i} for s, i in groups]))
    intercepts, slopes, items = (effects["estimates"] for effects in stored["group_effects"])
    average, own = column(stored) @ [1, 2], intercepts[2] + 2 * slopes[2]
    results = reply["results"]
    assert [r["value"] for r in results] == approx(
        [average + own + items[0], average + own, average]
    )
    assert [r["new_groups"] for r in results] == [[], ["item"], ["subject", "item"]]
    widths = [r["prediction_high"] - r["value"] for r in results]
    assert widths == sorted(widths) and "new_groups" in notices(reply)

    assert "`random_effects`" in refusal(predict([{"x": 2}]))["message"]
    for reply in (
        predict([{"x": 2}], random_effects=False),
        predict([{"x": 2, "subject": None, "item": None}]),
    ):
        assert ok(reply)["results"][0]["prediction_high"] == approx(results[2]["prediction_high"])
    intercept = ok(predict([{"x": 0}], random_effects=False))["results"][0]
    assert intercept["ci_low"] == approx(stored["coefficients"][0]["ci_low"])
    assert (
        "x is missing"
        in ok(predict([{"x": None, "subject": 3, "item": item}]))["results"][0]["reason"]
    )


def test_routes_for_the_inference_key_name_no_group(client, stored):
    rows = [{"x": 1, "subject": 1, "item": "other"}]
    replies = [client.post("/v1/predict", json={"model": "mixed-reading", "rows": rows})]
    paths = ("", "/mixed-reading", "/mixed-reading/report")
    replies += [client.get(f"/v1/models{path}") for path in paths]
    assert MARK in str(stored)
    assert not any(MARK in str(ok(reply)) for reply in replies)


def test_a_comparison_refits_by_maximum_likelihood(post):
    expected = LME4["comparison"]
    formulas = ["y ~ x", *expected["formulas"], "y ~ x + f + (x + f | item)"]
    reply = ok(post("/compare", models=[{"formula": formula} for formula in formulas]))
    plain, *models, other = reply["models"]
    assert [m["log_likelihood"] for m in models] == approx(expected["log_likelihoods"], abs=1e-4)
    assert [m["aic"] for m in models] == approx(expected["aics"], abs=1e-3)
    tests = [model["likelihood_ratio"] for model in models]
    assert [test["df"] for test in tests] == [1, 2, 2]
    assert [test["p_value"] for test in tests[1:]] == approx(expected["p_values"], rel=1e-3)
    assert not any(model["f_test"] for model in models)
    assert plain["held_out"]["log_likelihood"] < models[0]["held_out"]["log_likelihood"]
    assert other["likelihood_ratio"] is None
    assert {"not_tested", "conservative_test"} <= set(notices(reply))


def test_a_job_validates_a_binomial_fit_and_bad_groups_are_refused_first(client, post):
    expected = LME4["fits"]["trials"]
    body = {"formula": expected["formula"], "family": "binomial", "validation": {"folds": 2}}
    job = finish(client, post(headers=ASYNC, **body))
    assert job["status"] == "succeeded", job["error"]
    assert column(job["result"]) == approx(expected["estimates"], abs=1e-3)
    assert -3 < job["result"]["validation"]["held_out"]["log_likelihood"] / len(READING) < -1
    error = refusal(post(headers=ASYNC, formula="y ~ x + (team | subject)"))
    assert (error["code"], error["param"]) == ("invalid_grouping", "formula")


def test_a_sweep_holds_out_rows_of_a_mixed_fit(post):
    body = {"formula": "y ~ x + (1 | subject)", "validation": {"method": "split"}}
    assert len(ok(post("/sweep", sweep={"degrees": [1, 2]}, **body))["points"]) == 2
    assert refusal(post("/sweep", sweep={"lambdas": "auto"}, **body))["param"] == "sweep"


@pytest.mark.parametrize(("plot", "words"), [("groups", f"{MARK}i11"), ("fit", "average group")])
def test_a_mixed_fit_is_drawn(post, plot, words):
    picture = post(f"?plot={plot}", {"Accept": "image/svg+xml"}, formula=CROSSED)
    assert picture.status_code == 200 and words in picture.text


def test_pictures_that_do_not_apply_are_refused(post):
    for plot, formula in (("groups", "y ~ x"), ("shrinkage", CROSSED)):
        error = refusal(post(f"?plot={plot}", {"Accept": "image/png"}, formula=formula))
        assert error["code"] == "no_such_plot"
