"""From a spreadsheet to a table for a paper, and from a table of words to a mixed model."""

import re

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from playwright.sync_api import expect

from tests.console.driver import MARKUP, shown_number
from tests.support.calls import upload
from tests.support.journey import ROOT

pytestmark = pytest.mark.services


def column(console, table, at):
    return [shown_number(row[at]) for row in console.rows(table)]


def test_from_counts_to_effects_a_comparison_and_a_table(console, client):
    generator = np.random.default_rng(0)
    rows = pd.DataFrame({"dose": generator.uniform(0, 4, 90), "the arm": ["a", "b", MARKUP] * 30})
    rows["days"] = generator.integers(1, 5, 90)
    slope = np.where(rows["the arm"] == "a", 0.4, 0.1)
    rows["visits"] = generator.poisson(rows.days * np.exp(slope * rows.dose))
    oracle = smf.poisson("visits ~ dose * Q('the arm')", rows, exposure=rows.days).fit(disp=0)
    dataset = upload(client, rows.to_csv(index=False))
    page = console.open(
        f'regress/{dataset}?response=visits&predictors=["dose","the arm"]&show=effects'
    )
    console.button("Add an interaction").click()
    console.choose("Family", "poisson")
    console.choose("Exposure", "days")
    console.type("console-visits", "Name")
    console.button("Store").click()
    console.shows("Average slopes of")

    console.choose("Estimate", "contrasts")
    console.unfold("Hold predictors")
    console.type("0", "dose at")
    console.shows("adjusted (Tukey)")
    a, b = (oracle.params[f"Q('the arm')[T.{level}]"] for level in "ab")
    assert column(console, "Effects", 1) == pytest.approx([-a, -b, a - b], rel=1e-3)
    console.unfold("Title and axis labels")
    console.type("Log rate ratio", "Horizontal axis")
    assert b"Log rate ratio" in console.saved(console.button("SVG"))
    assert console.saved(console.button("PDF")).startswith(b"%PDF")
    console.check_access()

    console.button("Compare models").click()
    console.shows("Against the baseline")
    assert column(console, "Models compared", 2)[1] == pytest.approx(oracle.aic, abs=0.06)
    assert console.run_python()["comparison"].models[1].aic == pytest.approx(oracle.aic)

    # The stored fit's effects are not shown as those of another fit.
    console.button("Remove", console.field("Interaction 1")).click()
    console.button("Effects").click()
    console.shows("Effects are of a stored fit")
    console.button("Store").click()
    console.answer("Add a version")
    console.shows("Stored as console-visits@2")
    console.button("Table for a paper").click()
    console.choose("Add a stored fit", "console-visits@2")
    console.choose("Version", "console-visits@1", console.field("Fit 2"))
    console.type("Full", "Heading", console.field("Fit 2"))
    console.unfold("Rename terms")
    console.type("Dose & more", "dose", page.get_by_role("group", name="New names"))
    console.choose("Format", "latex")
    console.reload()
    table = console.saved(console.link("Download the table")).decode()
    assert r"Dose \& more" in table and "Full" in table
    assert console.run_python()["table"] == table


def test_from_a_table_of_words_to_a_mixed_model_fitted_as_a_job(console):
    page = console.open("surprisal?dataset=null&model=tiny-gpt2")
    console.drop({"console-reading.csv": (ROOT / "examples/reading.csv").read_bytes()})
    with page.expect_file_chooser() as choosing:
        console.button("Upload counts or a corpus").click()
    counts = b"word,count\nthe,900\nold,40\nman,70\na,500\n"
    choosing.value.set_files({"name": "counts.csv", "mimeType": "text/csv", "buffer": counts})
    expect(console.field("Its counts")).to_be_visible()
    console.button("Score").dblclick()
    expect(page).to_have_url(re.compile("job="))
    console.reload()
    console.shows("Scored: 192 rows")

    link = console.link("Fit a regression to it")
    page.goto(f"{console.url}/{link.get_attribute('href')}&as_job=true")
    console.field("length", console.field("Grouping 1")).check()
    console.field("Uncorrelated").check()
    console.button("Fit").click()
    console.shows("Conditional R²")
    fit = console.run_python()["fit"]
    assert [(one.group, one.term) for one in fit.random_effects] == [
        ("reader", "(Intercept)"),
        ("reader", "length"),
        ("item", "(Intercept)"),
    ]
    assert len(fit.coefficients) == 5
    expected = [one.estimate for one in fit.coefficients]
    assert column(console, "Coefficients", 1) == pytest.approx(expected, rel=1e-3)
    expected = [one.sd for one in fit.random_effects]
    assert column(console, "Random effects", 3) == pytest.approx(expected, rel=1e-2, abs=1e-3)
    console.unfold("Draw: The groups' effects")
    expect(page.get_by_role("img", name="The groups' effects")).to_be_visible()
    console.check_access()
    console.field("Fit by REML").uncheck()
    console.shows("had other choices")
    expect(console.field("Coefficients")).to_have_count(0)
