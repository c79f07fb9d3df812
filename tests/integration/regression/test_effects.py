"""Effects, tables for papers and labelled pictures, over HTTP."""

import pytest
from pytest import approx

from tests.support.calls import ok, refusal, upload
from tests.support.effects import EMMEANS, ROWS, field
from tests.support.regressions import column

SVG = {"Accept": "image/svg+xml"}
FILTER = [{"column": "z", "op": "gt", "value": 2}]


@pytest.fixture(scope="module")
def fit(client):
    dataset = upload(client, ROWS.to_csv(index=False))

    def fit(formula, headers=None, params=None, **body):
        body = {"dataset": dataset, "formula": formula} | body
        return client.post("/v1/regressions", json=body, headers=headers, params=params)

    ok(fit("y ~ g * x", name="effects-lines", standard_errors="HC3"))
    ok(fit("time ~ g * x + h + (1 + x | site)", name="effects-mixed"))
    ok(fit("rating ~ g * x + h", name="effects-ordinal", family="ordinal"))
    return fit


@pytest.fixture(scope="module")
def ask(client, fit):
    def ask(model, kind, variable=None, headers=None, params=None, **body):
        body = {"model": f"effects-{model}", "kind": kind, "variable": variable} | body
        return client.post("/v1/regressions/effects", json=body, headers=headers, params=params)

    return ask


@pytest.mark.parametrize(("model", "case"), [("lines", "robust"), ("mixed", "mixed")])
def test_a_stored_fit_gives_the_contrasts_of_emmeans(ask, model, case):
    reply = ok(ask(model, "contrasts", "g", report="latex"))
    for name, expected in EMMEANS["cases"][f"{case} contrasts tukey"]["expected"].items():
        assert field(reply, name) == approx(expected, rel=5e-3, abs=1e-3), name
    assert [row["level"] for row in reply["results"]] == ["a - b", "a - c", "b - c"]
    assert "adjusted by Tukey's method" in reply["report"] and "`" not in reply["report"]


def test_slopes_need_the_fits_own_rows_and_means_do_not(client, ask):
    table = ROWS.assign(note="for deletion").to_csv(index=False)
    dataset = upload(client, table)
    body = {"dataset": dataset, "formula": "event ~ z + h", "family": "binomial", "where": FILTER}
    ok(client.post("/v1/regressions", json=body | {"name": "effects-gone", "cluster": "g"}))
    slopes, means = ok(ask("gone", "slopes")), ok(ask("gone", "means", "h"))
    assert client.delete(f"/v1/datasets/{dataset}").is_success
    assert ok(ask("gone", "means", "h"))["results"] == means["results"]
    error = refusal(ask("gone", "slopes"), 409)
    assert (error["code"], error["param"]) == ("dataset_deleted", "dataset")
    again = upload(client, table)
    error = refusal(ask("gone", "slopes", dataset=again))
    assert (error["code"], error["param"]) == ("different_rows", "where")
    assert ok(ask("gone", "slopes", dataset=again, where=FILTER))["results"] == slopes["results"]


def test_slopes_of_inline_rows_need_them_again(client, ask):
    rows = ROWS[["y", "z", "w"]].to_dict("records")
    body = {"rows": rows, "formula": "y ~ z + w", "selection": {"criterion": "rss", "steps": 1}}
    fitted = ok(client.post("/v1/regressions", json=body | {"name": "effects-inline"}))
    assert "`rows`" in refusal(ask("inline", "slopes"))["message"]
    assert field(ok(ask("inline", "slopes", rows=rows))) == approx(column(fitted)[1:])
    other = [row | {"z": row["z"] + 1, "w": row["w"] + 1} for row in rows]
    assert refusal(ask("inline", "slopes", rows=other))["code"] == "different_rows"


@pytest.mark.parametrize(
    ("model", "kind", "variable", "body", "words"),
    [
        ("lines", "means", "x", {"by": "g"}, [">a<", ">c<", "Bands", "robust (HC3)"]),
        ("mixed", "means", "g", {"by": "x"}, ["Bars", "Averaged over the levels of h"]),
        ("ordinal", "means", "x", {"by": "g", "scale": "response"}, [">Class 10<", "P(rating)"]),
        ("lines", "slopes", "x", {"by": "g"}, ["x | g = b"]),
    ],
)
def test_effects_are_drawn(ask, model, kind, variable, body, words):
    picture = ask(model, kind, variable, SVG, **body)
    assert picture.status_code == 200 and all(word in picture.text for word in words)


def test_the_fit_picture_has_a_line_for_each_level(fit):
    picture = fit("y ~ x * g", SVG, {"plot": "fit"}, cluster="site").text
    assert ">a<" in picture and ">c<" in picture and "(clustered)" in picture
    assert ">s<" in fit("y ~ x + h", SVG, {"x": "h", "by": "x"}).text
    assert refusal(fit("y ~ x", SVG, {"by": "nope"}))["code"] == "no_such_plot"


def test_a_picture_takes_labels_and_comes_as_pdf_with_its_fonts(client, fit):
    labels = {"x_label": "Dose <$x$>", "y_label": "Effect", "title": "Figure 1"}
    picture = fit("y ~ x", SVG, labels).text
    assert all(word in picture for word in ("Dose &lt;$x$&gt;", ">Effect<", ">Figure 1<"))
    assert "y against x" not in picture
    body = {"model": "effects-lines", "kind": "means", "variable": "x"}
    plain, noted, bare = (
        client.post("/v1/regressions/effects", json=body, headers=SVG, params=query).text
        for query in ({}, {"note": "Simulated."}, {"note": ""})
    )
    assert ["confidence intervals" in one for one in (plain, noted, bare)] == [True, False, False]
    assert ">Simulated.<" in noted and bare.rstrip().endswith("</svg>")
    dataset = upload(client, "year\n1945\n1946\n1947\n")
    path = f"/v1/datasets/{dataset}/plot"
    pdf = client.get(path, params={"column": "year", "format": "pdf"} | labels)
    assert pdf.headers["content-type"] == "application/pdf" and pdf.content.startswith(b"%PDF")
    assert b"/FontFile2" in pdf.content and b"/Type3" not in pdf.content


@pytest.mark.parametrize("style", ["text", "markdown", "latex"])
def test_a_table_takes_new_names(client, fit, style):
    body = {
        "models": ["effects-lines", "effects-mixed", "effects-ordinal"],
        "format": style,
        "titles": ["OLS", "Mixed", "Ordinal"],
        "rename": {"x": "Dose & more", "g[b]": "Drug", "site": "Clinic"},
    }
    table = ok(client.post("/v1/regressions/report", json=body))["report"]
    dose = "Dose & more" if style == "text" else r"Dose \& more"
    assert f"Clinic: SD of {dose}" in table and "Groups, Clinic" in table and "REML" in table
    assert (r"Drug $\times$ " if style == "latex" else "Drug × ") + dose in table
    for wrong in ({"nope": "x"}, {"g[b]": "x"}):
        error = refusal(client.post("/v1/regressions/report", json=body | {"rename": wrong}))
        assert error["param"] == "rename"
