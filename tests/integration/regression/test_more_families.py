import io
import json
import zipfile

import numpy as np
import polars as pl
import pytest
from pytest import approx

from tests.support.calls import finish, ok, refusal, upload
from tests.support.regressions import column, mixed_table, notices, predictions, regression

DATA = mixed_table(80).assign(
    rating=lambda d: np.digitize(d.y, [-0.5, 0.7]),
    spread=lambda d: d["count"] * (np.arange(80) % 4),
    n=lambda d: d["count"] + 2,
    cases=np.arange(80) % 3,
)
MODELS = {
    "ordinal": {"formula": "rating ~ ns(z, 2) + g", "family": "ordinal", "cluster": "count"},
    "trials": {
        "formula": "cbind(count, n - count) ~ I(z/w)",
        "family": "binomial",
        "link": "probit",
    },
    "negative": {"formula": "spread ~ z + offset(log(w/2))", "family": "negative_binomial"},
    "quasi": {"formula": "spread ~ z", "family": "quasi_poisson", "counts": "cases"},
    "lasso": {"formula": "y ~ x + z + g", "penalty": {"type": "elastic_net"}},
}


@pytest.fixture(scope="module")
def post(client):
    dataset = upload(client, DATA.to_csv(index=False))
    return lambda route, headers=None, **body: client.post(
        f"/v1/{route}", json={"dataset": dataset} | body, headers=headers
    )


def test_stored_fits_predict_as_they_did_when_fitted_and_share_a_table(client, post):
    for name, model in MODELS.items():
        reply = ok(post("regressions", name=f"more-{name}", **model))
        rows = DATA[list(reply["inputs"])][:3]
        body = {"model": f"more-{name}", "rows": rows.to_dict("records")}
        results = ok(client.post("/v1/predict", json=body))["results"]
        wanted = predictions(regression(DATA, **model).model, rows)
        for field in ("value", "ci_low", "ci_high"):
            assert [r[field] for r in results] == approx([getattr(r, field) for r in wanted])
        assert (results[0]["ci_low"] is None) == (name == "lasso")
    body = {"models": [f"more-{name}" for name in MODELS], "format": "latex"}
    table = ok(client.post("/v1/regressions/report", json=body))["report"]
    for words in (r"0\textbar{}1", r"$\theta$", "quasi-Poisson", "binomial, probit", "elastic net"):
        assert words in table

    archive = zipfile.ZipFile(io.BytesIO(client.get("/v1/models/more-quasi/download").content))
    card = next(name for name in archive.namelist() if name.endswith("headwater.json"))
    z, stored = DATA.z.repeat(DATA.cases), json.loads(archive.read(card))["description"]
    wanted = {"mean": z.mean(), "sd": z.std(), "low": z.min(), "high": z.max(), "two_valued": False}
    assert stored["numbers"]["z"] == approx(wanted)


def test_an_ordered_category_needs_no_order_and_another_order_stays_back(client, post):
    levels, file = np.array(["low", "mid", "high", "top"]), io.BytesIO()
    words = pl.Series(levels[DATA.rating].tolist(), dtype=pl.Enum(levels.tolist()))
    pl.DataFrame({"word": words, "z": DATA.z.to_numpy()}).write_parquet(file)
    dataset = upload(client, file.getvalue())
    body = {"dataset": dataset, "formula": "word ~ z", "family": "ordinal", "name": "more-words"}
    first = finish(client, post("regressions", {"Prefer": "respond-async"}, **body))["result"]
    assert [row["term"] for row in first["thresholds"]] == ["low|mid", "mid|high"]
    turned = ok(post("regressions", **body, order=["high", "mid", "low"]))
    assert column(turned) == approx(-column(first)) and "order" in notices(turned)["not_promoted"]


def test_the_covariance_follows_the_coefficients(post):
    body = {"formula": "kind ~ z + I(2 * z) + x", "family": "multinomial", "covariance": True}
    reply = ok(post("regressions", **body, standard_errors="HC1"))
    errors = np.sqrt(np.diag(np.array(reply["covariance"], float)))
    assert errors == approx(column(reply, "std_error"), nan_ok=True)
    assert reply["covariance"][2] == [None] * 8


def test_sweeps_and_pictures(post):
    body = MODELS["ordinal"] | {"cluster": None}
    lasso = {"formula": "y ~ x + z + w", "penalty": {"type": "lasso"}, "sweep": {"lambdas": "auto"}}
    path = ok(post("regressions/sweep", **lasso))["path"]
    assert all(path[0]) and not any(path[-1])
    swept = ok(post("regressions/sweep", formula="y ~ ns(z, 5)", sweep={"degrees": [1, 3]}))
    fitted = ok(post("regressions", formula="y ~ ns(z, 3)", validation={}))
    assert swept["points"][1]["held_out_loss"] == approx(fitted["validation"]["held_out_loss"])
    svg = {"Accept": "image/svg+xml"}
    for plot, model, words in [
        ("fit", MODELS["trials"], "share of trials"),
        ("residuals", MODELS["negative"], "Deviance residual"),
        ("shrinkage", body | {"penalty": {"type": "lasso", "lambda": 3}}, "ns(z, 2)[1]"),
    ]:
        assert words in post(f"regressions?plot={plot}", svg, **model).text
    assert refusal(post("regressions?plot=residuals", svg, **body))["code"] == "no_such_plot"
