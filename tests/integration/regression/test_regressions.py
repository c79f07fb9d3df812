import io
from concurrent.futures import ThreadPoolExecutor

import httpx
import numpy as np
import pytest
import statsmodels.formula.api as smf
from pytest import approx

from tests.support.calls import finish, ok, refusal, upload
from tests.support.regressions import column, mixed_table, notices

DATA = mixed_table(120)
ENDLESS = {"solver": "sgd", "descent": {"learning_rate": 1e-9, "steps": 10**6, "batch_size": 1}}


@pytest.fixture(scope="module")
def dataset(client):
    return upload(client, DATA.to_csv(index=False))


@pytest.fixture(scope="module")
def post(client, dataset):
    def post(route="regressions", headers=None, **body):
        source = {} if "rows" in body else {"dataset": dataset}
        return client.post(f"/v1/{route}", json=source | body, headers=headers)

    return post


@pytest.fixture
def predict(post):
    return lambda model, *rows, **more: ok(post("predict", model=model, rows=rows, **more))


def test_predictors_and_a_formula_name_the_same_model(post):
    predictors = [
        {"column": "x", "degree": 2},
        {"column": "kind", "categorical": True, "reference": 2},
        {"column": "w", "transform": "log", "standardize": True},
        "z",
        {"interaction": ["z", "h"]},
    ]
    listed = ok(post(response="y", predictors=predictors))
    assert [(row["term"], row["column"], row["level"]) for row in listed["coefficients"]] == [
        ("(Intercept)", None, None),
        ("x", "x", None),
        ("x^2", "x", None),
        ("kind[0]", "kind", "0"),
        ("kind[1]", "kind", "1"),
        ("scale(log(w))", "w", None),
        ("z", "z", None),
        ("z:h[on]", "z:h", "on"),
    ]
    assert ok(post(formula=listed["formula"]))["coefficients"] == listed["coefficients"]


def test_every_dropped_row_is_reported(post):
    rows = DATA[:12].assign(w=1).to_dict("records")
    rows[1]["x"], rows[2]["w"], rows[3]["h"], rows[4]["z"], rows[5]["g"] = None, 0, None, 99, "out"
    where = [{"column": "z", "op": "lt", "value": 50}]
    where.append({"column": "g", "op": "in", "value": ["a", "b", "c"]})
    fit = ok(post(rows=rows, formula="y ~ x", weights="w", where=where))
    assert [(d["reason"], d["column"], d["rows"]) for d in fit["dropped"]] == [
        ("where", "z", [5]),
        ("where", "g", [6]),
        ("missing", "x", [2]),
        ("zero_weight", "w", [3]),
    ]
    theirs = smf.ols("y ~ x", DATA[:12].drop([1, 2, 4, 5])).fit()
    assert fit["n"] == 8 and column(fit) == approx(theirs.params.values)


@pytest.mark.parametrize(
    ("body", "code", "words"),
    [
        ({"response": "y", "predictors": ["xx"]}, "unknown_column", "Did you mean `x`"),
        ({"response": "y"}, "missing_field", "`predictors`"),
        ({"formula": "y ~ x", "lambda": 1}, "unknown_field", "lambda"),
        ({"formula": "y ~ . - xx"}, "unknown_column", "Did you mean `x`"),
        ({"formula": "y ~ y + x"}, "response_as_predictor", "`y` is the response"),
        ({"formula": "g ~ x"}, "not_numeric", "multinomial"),
        ({"formula": "y ~ log(g)"}, "not_numeric", "`g`"),
        ({"formula": "y ~ x + (1|g)", "cluster": "g"}, "incompatible_options", "random effects"),
        ({"formula": "g ~ x", "family": "binomial"}, "too_many_classes", "3 classes"),
        ({"formula": "y ~ x", "family": "poisson"}, "outside_domain", "count"),
        ({"formula": "h ~ x", "family": "binomial", "event": "up"}, "unknown_level", "off, on"),
        ({"formula": "y ~ factor(x):factor(z)"}, "max_terms", "120 levels"),
        ({"formula": "y ~ x", "where": [{"column": "g", "value": "d"}]}, "no_rows", "120 fail"),
        ({"formula": "y ~ x", "where": [{"column": "x", "value": "d"}]}, "not_numeric", "`d`"),
        ({"formula": "y ~ x", "penalty": {"type": "firth"}}, "incompatible_options", "binomial"),
        ({"formula": "y ~ x", "descent": {"steps": 5}}, "incompatible_options", "gd or sgd"),
        (
            {"response": "y", "predictors": [{"column": "x", "degree": 10**6}]},
            "invalid_field",
            "degree",
        ),
        (
            {"formula": "h ~ x", "family": "binomial", "where": [{"column": "h", "value": "on"}]},
            "single_class",
            "(on)",
        ),
    ],
)
def test_bad_requests_name_their_cause(post, body, code, words):
    error = refusal(post(**body))
    assert error["code"] == code and words in error["message"], error


def test_a_name_gets_versions_that_can_be_read_reported_and_rolled_back(client, post, predict):
    first = ok(post(formula="y ~ x", name="trend", report="markdown"))
    assert ok(post(formula="y ~ z", name="trend"))["version"] == 2
    assert ok(client.get("/v1/regressions/trend@1")) == first | {"report": None}
    assert "| Term | Estimate |" in first["report"]
    body = {"models": ["trend@1", "trend"], "format": "latex"}
    assert (
        "Term & trend@1 & trend" in ok(client.post("/v1/regressions/report", json=body))["report"]
    )
    assert predict("trend", {"z": 0})["version"] == 2
    ok(client.put("/v1/models/trend/live", json={"version": 1}))
    assert predict("trend", {"x": 0})["results"][0]["value"] == approx(column(first)[0])
    assert ok(client.get("/v1/models/trend"))["kind"] == "regression"
    assert refusal(post(formula="y ~ x", name="gpt2"), 409)["code"] == "name_taken"
    assert refusal(post("predict", model="gpt2", rows=[{"x": 1}]))["code"] == "wrong_model_kind"


BINOMIAL = {"formula": "h ~ x + g", "family": "binomial"}


@pytest.mark.parametrize("headers", [None, {"Prefer": "respond-async"}], ids=["route", "job"])
def test_a_fit_that_did_not_converge_stays_back_unless_told_otherwise(
    client, post, predict, headers
):
    name = "slow-job" if headers else "slow"

    def refit(**body):
        response = post(headers=headers, formula="y ~ x + z", name=name, **body)
        return finish(client, response)["result"] if headers else ok(response)

    ok(post(formula="y ~ x + z", name=name))
    short = {"solver": "gd", "descent": {"steps": 2}}
    second = refit(**short)
    assert (second["version"], second["promotion"]["promoted"]) == (2, False)
    assert "did not converge" in second["promotion"]["reason"] in notices(second)["not_promoted"]
    assert predict(name, {"x": 0, "z": 0})["version"] == 1
    assert refit(**short, promote="always")["promotion"]["promoted"]
    assert predict(name, {"x": 0, "z": 0})["version"] == 3
    assert refit(rows=mixed_table(60, seed=1).to_dict("records"))["promotion"]["against"] == 3
    assert predict(name, {"x": 0, "z": 0})["version"] == 4


@pytest.mark.parametrize(
    ("live", "change", "words"),
    [
        ({"formula": "y ~ x"}, BINOMIAL, "its response is h where the live version's is y"),
        ({"formula": "w ~ x"}, {"formula": "log(w) ~ x"}, "its response is log(w)"),
        ({"formula": "count ~ x"}, {"family": "poisson"}, "its family is poisson"),
        ({"formula": "count ~ x", "family": "poisson"}, {"exposure": "w"}, "its exposure is w"),
        (BINOMIAL, {"event": "off"}, "its event is off"),
        (
            BINOMIAL,
            {"where": [{"column": "g", "op": "ne", "value": "c"}]},
            "1 of the live version's levels of g",
        ),
        (
            {"formula": "kind ~ x", "family": "multinomial"},
            {"where": [{"column": "kind", "op": "lt", "value": 2}]},
            "classes 2",
        ),
        ({"formula": "kind ~ x", "family": "multinomial"}, {"reference": 2}, None),
        (BINOMIAL, {"formula": 'h ~ z + factor(g, ref="b")', "penalty": {"lambda": 1}}, None),
    ],
)
def test_a_fit_that_answers_another_question_stays_back(client, post, live, change, words):
    ok(post(name="question", promote="always", **live))
    fit = ok(post(name="question", **live | change))
    assert fit["promotion"]["promoted"] == (words is None)
    assert (words or "converged") in fit["promotion"]["reason"]
    assert ok(client.get("/v1/regressions/question"))["version"] == fit["version"] - bool(words)


def test_a_refit_in_another_unit_stays_back(post):
    def refit(x_unit, y_unit):
        rows = [{"x": f"{x} {x_unit}", "y": f"{x * x} {y_unit}"} for x in range(1, 7)]
        return ok(post(rows=rows, formula="y ~ x", name="units"))["promotion"]

    refit("kg", "cm")
    assert "because x does not have the unit" in refit("lb", "cm")["reason"]
    assert "because y does not have the unit" in refit("kg", "mm")["reason"]
    assert refit("kg", "cm")["promoted"]


def test_a_fit_without_estimates_is_not_stored(client, post):
    rows = [{"x": x, "y": x > 3} for x in range(8)]
    error = refusal(post(rows=rows, formula="y ~ x", family="binomial", name="separated"))
    assert error["code"] == "separation" and "firth" in error["message"]
    refusal(client.get("/v1/models/separated"), 404)


def test_a_job_gives_the_same_fit_and_stores_it(client, post, predict):
    later = {"Prefer": "respond-async"}
    body = {"formula": "y ~ x + g", "penalty": {"lambda": 2}, "name": "later"}
    result = finish(client, post(headers=later, **body))["result"]
    assert (result["model"], result["version"], result["metrics"]["n"]) == ("later", 1, 120)
    assert column(result) == approx(column(ok(post(**body | {"name": None}))))
    assert predict("later", {"x": 0, "g": "a"})["results"][0]["value"] == approx(column(result)[0])
    assert refusal(post(headers=later, formula="y ~ nothing"))["code"] == "unknown_column"
    failed = finish(client, post(headers=later, formula="y ~ factor(x) + z"))
    assert (failed["status"], failed["error"]["code"]) == ("failed", "too_few_rows")


def test_linear_predictions_match_statsmodels(post, predict):
    ok(post(formula="y ~ g * z + poly(x, 2) + log(w)", weights="w", name="linear"))
    new = mixed_table(5, seed=1)
    results = predict("linear", *new.to_dict("records"), confidence=0.9)["results"]
    theirs = smf.wls("y ~ g * z + x + I(x**2) + np.log(w)", DATA, weights=DATA.w).fit()
    wanted = theirs.get_prediction(new, weights=new.w).summary_frame(alpha=0.1).values
    names = ["value", "std_error", "ci_low", "ci_high", "prediction_low", "prediction_high"]
    assert np.array([[result[name] for name in names] for result in results]) == approx(wanted)


def test_class_probabilities_match_statsmodels(post, predict):
    new = mixed_table(5, seed=1)
    ok(post(formula="event ~ x + g", family="binomial", name="logit"))
    results = predict("logit", *new.to_dict("records"))["results"]
    theirs = smf.logit("event ~ x + g", DATA).fit(disp=False).get_prediction(new).summary_frame()
    ours = [[r["probs"]["1"], r["std_error"], r["ci_low"], r["ci_high"]] for r in results]
    assert np.array(ours) == approx(theirs.values)
    ok(post(formula="kind ~ x + z", family="multinomial", name="kinds"))
    results = predict("kinds", *new.to_dict("records"))["results"]
    theirs = smf.mnlogit("kind ~ x + z", DATA).fit(disp=False).predict(new).values
    assert np.array([list(result["probs"].values()) for result in results]) == approx(theirs)
    assert [result["label"] for result in results] == list(map(str, theirs.argmax(axis=1)))


def test_rows_that_cannot_be_scored_keep_their_place(post, predict):
    gap = DATA[(DATA.kind != 2) | (DATA.h != "on")].to_dict("records")
    ok(post(rows=gap, formula="y ~ factor(kind) * h + log(w)", name="gaps"))
    good = {"kind": 1, "h": "on", "w": 1}
    changes = [{"kind": 1.0}, {"kind": "1"}, {"kind": 7}, {"kind": 2}, {"w": None}, {"w": -1}]
    reply = predict("gaps", *(good | change for change in [*changes, {"h": None}, {"w": 50}]))
    values, reasons = ([result[key] for result in reply["results"]] for key in ("value", "reason"))
    assert values[0] == values[1] is not None and values[2:7] == [None] * 5
    wanted = ["level 7", "combination", "w is missing", "log(w) does not exist", "h is missing"]
    assert all(words in reason for words, reason in zip(wanted, reasons[2:], strict=False))
    assert "w" in notices(reply)["extrapolation"]
    assert "`h`" in refusal(post("predict", model="gaps", rows=[{"kind": 1, "w": 1}]))["message"]


def test_levels_stay_as_typed(client, post, predict):
    text = "y,code\n" + "".join(f"{y},{code}\n" for y, code in enumerate(["007", "7", "None"] * 3))
    ok(post(dataset=upload(client, text), formula="y ~ code", name="codes"))
    results = predict("codes", *({"code": code} for code in ("007", "7", "None", "07")))["results"]
    assert [result["value"] for result in results] == approx([3, 4, 5, None])


def test_nested_models_are_compared_on_the_same_rows(post):
    data = DATA.assign(z=DATA.z.where(DATA.index > 9))
    rows = data.astype(object).where(data.notna(), None).to_dict("records")
    formulas = ["y ~ kind", "y ~ factor(kind) + z", "y ~ x"]
    reply = ok(post("regressions/compare", rows=rows, models=[{"formula": f} for f in formulas]))
    small, large = (smf.ols(f, data.dropna()).fit() for f in ("y ~ kind", "y ~ C(kind) + z"))
    first, second, third = reply["models"]
    assert reply["n"] == 110 and first["log_likelihood"] == approx(small.llf)
    for key, theirs in (
        ("likelihood_ratio", large.compare_lr_test),
        ("f_test", large.compare_f_test),
    ):
        ours = [second[key][name] for name in ("statistic", "p_value", "df")]
        assert ours == approx(theirs(small), rel=1e-8, abs=0)
    assert second["held_out"]["log_likelihood"] > first["held_out"]["log_likelihood"]
    assert third["likelihood_ratio"] is None and "Models 2 and 3" in notices(reply)["not_tested"]


def test_a_sweep_shows_overfitting(post):
    rows = DATA[:30].to_dict("records")
    reply = ok(post("regressions/sweep", rows=rows, formula="y ~ z", sweep={"degrees": [1, 5, 9]}))
    train, held_out = ([p[key] for p in reply["points"]] for key in ("train_loss", "held_out_loss"))
    assert train == sorted(train, reverse=True) and held_out[0] < held_out[2]
    reply = ok(post("regressions/sweep", formula="y ~ z + x", sweep={"lambdas": [1e-9, 10, 1e9]}))
    assert reply["path"][0] == approx(column(ok(post(formula="y ~ z + x")), "standardized")[1:])
    assert reply["path"][2] == approx([0, 0], abs=1e-6)


def test_a_text_predicts_through_its_embedding(client, post, predict):
    from sklearn.linear_model import Ridge

    data = DATA[:60].assign(note=lambda d: [f"a {'good' if e else 'bad'} film" for e in d.event])
    data = data.assign(y=data.y + 9 * data.event)
    body = {"rows": data.to_dict("records"), "formula": "y ~ text(note) + z"}
    body |= {"encoder": "tiny-encoder", "name": "note-fit"}
    assert refusal(post(**body))["param"] == "validation.group_copies"  # two distinct texts
    body |= {"validation": {"group_copies": False}}
    fit = ok(post(**body))
    assert fit["validation"]["held_out"]["r"] > 0.9 and fit["encoder"] == "tiny-encoder@1"
    texts = {"model": "tiny-encoder", "input": list(data.note)}
    vectors = [row["embedding"] for row in ok(client.post("/v1/embeddings", json=texts))["data"]]
    x = np.column_stack([vectors, data.z])
    theirs = Ridge(fit["penalty"]["lambda"]).fit(x / x.std(axis=0), data.y)
    results = predict("note-fit", *body["rows"][:3], {"note": "", "z": 0})["results"]
    values = [*theirs.predict(x[:3] / x.std(axis=0)), None]
    assert [result["value"] for result in results] == approx(values, abs=1e-2)
    job = finish(client, post(headers={"Prefer": "respond-async"}, **body))
    assert job["result"]["r_squared"] == approx(fit["r_squared"], rel=1e-3)


def test_copies_of_texts_with_a_random_response_do_not_score(post):
    generator = np.random.default_rng(0)
    words = ["a", "good", "bad", "film", "the", "movie", "was", "very", "and", "not"]
    texts = {" ".join(generator.choice(words, 3)) for _ in range(20)}
    rows = [{"text": text, "y": generator.normal()} for text in sorted(texts)]
    rows += [row | {"text": row["text"].upper()} for row in rows] * 3
    body = {"rows": rows, "formula": "y ~ text(text)", "encoder": "tiny-encoder"}
    fit, leaky = ok(post(**body)), ok(post(**body, validation={"group_copies": False}))
    assert (
        fit["validation"]["held_out"]["r_squared"]
        < 0.1
        < 0.8
        < leaky["validation"]["held_out"]["r"]
    )
    assert f"{3 * len(texts)} rows" in notices(fit)["copies_grouped"]
    sweep = ok(post("regressions/sweep", **body, sweep={"lambdas": [0.01]}))
    assert sweep["points"][0]["held_out_loss"] > 0.9 * np.var([row["y"] for row in rows])


@pytest.mark.parametrize(
    ("route", "body", "title"),
    [
        ("regressions", {"formula": "y ~ poly(z, 2)"}, "y against z"),
        ("regressions?x=z", {"formula": "event ~ g + z", "family": "binomial"}, "P(event = 1)"),
        ("regressions", {"formula": "kind ~ x + z", "family": "multinomial"}, "Decision boundary"),
        ("regressions", {"formula": "y ~ g + z"}, "Coefficients"),
        ("regressions", {"formula": "y ~ z", "solver": "gd"}, "Learning curve"),
        ("regressions?plot=residuals", {"formula": "count ~ z", "family": "poisson"}, "Deviance"),
        ("regressions?plot=shrinkage", {"formula": "y ~ g + z"}, "growing penalty"),
        ("regressions?plot=error", {"formula": "y ~ z", "penalty": {}}, "held-out error"),
        (
            "regressions?plot=roc",
            {"formula": "kind ~ z", "family": "multinomial", "validation": {}},
            "Micro-average",
        ),
        ("regressions/sweep", {"formula": "y ~ z", "sweep": {"degrees": [1, 2]}}, "Degree"),
        ("correlations", {"method": "spearman"}, "Spearman correlations"),
    ],
)
def test_pictures_are_drawn_for_an_image_accept(post, route, body, title):
    response = post(route, {"Accept": "image/svg+xml"}, **body)
    assert response.headers["content-type"].startswith("image/svg+xml"), response.text
    assert title in response.text


def test_a_picture_comes_as_png_or_is_refused_with_what_it_needs(post):
    from PIL import Image

    png = {"Accept": "image/png"}
    assert Image.open(io.BytesIO(post(headers=png, formula="y ~ z").content)).format == "PNG"
    assert "gd or sgd" in refusal(post("regressions?plot=loss", png, formula="y ~ z"))["message"]


def test_short_requests_are_answered_while_a_long_fit_runs(server, client, post, dataset):
    with server.client() as other, ThreadPoolExecutor(1) as pool:
        body = {"dataset": dataset, "formula": "y ~ x", **ENDLESS}
        long = pool.submit(other.post, "/v1/regressions", json=body, timeout=2)
        answered = 0
        while not long.done():
            answered += ok(post(formula="y ~ x"))["n"] == 120 and not long.done()
        assert answered and isinstance(long.exception(), httpx.TimeoutException)


@pytest.mark.slow
def test_a_damaged_regression_is_refused_by_name_and_the_others_answer(start_server):
    rows = DATA[:10].to_dict("records")
    server = start_server("--no-worker")
    with server.client() as client:
        ok(client.post("/v1/regressions", json={"rows": rows, "formula": "y ~ x", "name": "hurt"}))
        [weights] = server.data_dir.rglob("regression.safetensors")
        ok(client.post("/v1/regressions", json={"rows": rows, "formula": "y ~ x", "name": "well"}))
    server.stop()
    weights.write_bytes(weights.read_bytes()[:-8] + bytes(8))
    with start_server("--no-worker").client() as client:
        error = refusal(client.post("/v1/predict", json={"model": "hurt", "rows": rows}), 424)
        assert error["code"] == "model_damaged" and "hurt@1" in error["message"]
        assert (
            len(ok(client.post("/v1/predict", json={"model": "well", "rows": rows}))["results"])
            == 10
        )
