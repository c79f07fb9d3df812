"""Regression's results as a notebook's user meets them."""

import json
import subprocess
import sys

import pytest
import statsmodels.formula.api as smf

from tests.support.effects import ROWS


def test_the_client_loads_no_scipy():
    code = "from headwater import Client; import sys; print('scipy' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code]).strip() == b"False"


def test_a_fit_prints_the_figures_of_statsmodels(api):
    theirs, fit = smf.ols("y ~ z", ROWS).fit(), api.fit(ROWS, "y ~ z")
    text = str(fit)
    assert text == fit.summary() == repr(fit.summary())
    assert f"Residual standard error: {theirs.scale**0.5:#.4g} on 158 degrees of freedom" in text
    [row] = [line.split() for line in text.splitlines() if line.startswith("z ")]
    assert row[1:4] == [
        f"{values['z']:#.4g}" for values in (theirs.params, theirs.bse, theirs.tvalues)
    ]


@pytest.mark.parametrize(
    ("formula", "options", "words"),
    [
        ("rating ~ x", {"family": "ordinal"}, "Thresholds:"),
        ("kind ~ x", {"family": "multinomial"}, "q: x"),
        ("count ~ x", {"family": "quasi_poisson"}, "Dispersion parameter"),
        ("count ~ x", {"family": "negative_binomial"}, "Theta"),
        ("event ~ x", {"family": "binomial", "penalty": {"lambda": 1}}, "Penalty: ridge"),
        ("time ~ x + (1 + x | site)", {}, "Number of obs: 158, groups: site, 25"),
        ("hits ~ z + (1 | site)", {"family": "binomial", "trials": "n"}, "Laplace"),
    ],
)
def test_every_family_has_a_summary(api, formula, options, words):
    assert words in api.fit(ROWS, formula, **options).summary()


def test_each_result_is_a_table_a_picture_and_a_frame(api):
    fit = api.fit(ROWS, "time ~ x + g + (1 | site)", name="notebook-mixed")
    results = {
        3: api.effects(fit, "contrasts", "g"),
        2: api.compare(ROWS, ["y ~ x", "y ~ x + g"]),
        5: api.predict("notebook-mixed", ROWS.head(5)),
        4: api.regression("notebook-mixed"),
    }
    for rows, result in results.items():
        html = result._repr_mimebundle_()["text/html"]
        assert html.startswith("<img") and "<table>" in html
        assert len(result.to_pandas()) == result.to_polars().height == rows
    assert fit.to_polars("group_effects").height == 25
    table = api.regression_table(
        {"A": api.fit(ROWS, "y ~ x"), "B": "notebook-mixed"}, rename={"x": "Dose"}
    )
    assert table.split()[:3] == ["Term", "A", "B"] and "\nDose " in table


def test_commands_print_effects_and_tables(api, headwater, tmp_path):
    api.fit(ROWS, "y ~ z * g", name="notebook-command")
    command = ["effects", "notebook-command", "means", "z", "--at=z=2", "--at=z=4", "--by=g"]
    assert "Estimated marginal means" in headwater(*command, "--plot", tmp_path / "a.pdf").stdout
    assert (tmp_path / "a.pdf").read_bytes().startswith(b"%PDF")
    results = json.loads(headwater(*command, "--json").stdout)["results"]
    assert [row["at"] for row in results[:2]] == [{"z": 2, "g": "a"}, {"z": 4, "g": "a"}]
    assert "Depth × g[b]" in headwater("table", "notebook-command", "--rename=z=Depth").stdout
