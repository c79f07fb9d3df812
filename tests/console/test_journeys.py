"""Whole pieces of work on a user's own files, each with a reload in the middle."""

import io
import json
import re
import zipfile

import numpy as np
import pytest
import xlsxwriter
from playwright.sync_api import expect

from tests.console.driver import MARKUP, in_both_browsers, shown_number
from tests.support.calls import ok, upload
from tests.support.classifiers import as_csv, labelled

pytestmark = pytest.mark.services


def named(client, collection, name):
    return [one for one in ok(client.get(f"/v1/{collection}"))["data"] if one["name"] == name]


@in_both_browsers
def test_from_a_spreadsheets_csv_to_a_prediction(console, client):
    name = f"console-prices-{console.name}"
    x = np.arange(20.0)
    y = 3 - 2 * x + np.sin(x)
    rows = [{"y": b, "año": a, MARKUP: "ab"[int(a) % 2]} for a, b in zip(x, y, strict=True)]
    console.open("regress?dataset=null")
    console.drop({f"{name}.csv": as_csv(rows).encode("cp1252")})
    console.type("windows-1252", "Encoding", console.message("encoding"))
    console.button("Read the file again").click()
    console.shows("(Intercept)")
    console.choose("Standard errors", "HC3")
    console.reload()
    console.shows("Standard errors are robust (HC3).")
    slope, intercept = np.polyfit(x, y, 1)
    shown = {term: shown_number(estimate) for term, estimate, *_ in console.rows("Coefficients")}
    assert shown == pytest.approx({"(Intercept)": intercept, "año": slope}, rel=1e-3)
    assert "The fit along año" in console.pictures()

    console.unfold("Keep this fit")
    console.type(name, "Name")
    console.lose_next_reply("regressions$")
    console.button("Store").dblclick()
    console.button("Try again").click()
    console.shows(f"Stored as {name}@1.")
    assert console.run_python()["fit"].standard_errors == "HC3"
    assert json.loads(console.run_curl())["n"] == 20
    console.field(MARKUP).check()
    console.settle()
    console.button("Store").click()
    console.shows(f"{name}@1 is live", "dialog")
    assert len(ok(client.get(f"/v1/models/{name}"))["versions"]) == 1
    console.answer("Add a version")
    console.shows(f"Stored as {name}@2")

    console.tab("Models")
    console.link(name).click()
    console.button("Roll back to version 1").click()
    console.answer("Make it live")
    console.shows("has since been replaced")
    console.type("10.5", "año")
    console.reload()
    predicted = console.text(".figures dd").partition("95%")[0]
    assert shown_number(predicted) == pytest.approx(intercept + 10.5 * slope, rel=1e-3)
    console.unfold("Compare two versions")
    console.shows("the same 20 rows")
    assert console.rows("Comparison")[0] == ["Rows", "20", "20"]


@in_both_browsers
def test_from_an_export_of_tickets_to_a_served_classifier(console, client):
    name = f"console-tickets-{console.name}"

    def export(count):
        rows = [
            {"id": f"T-{at}", "body": row["text"], "team": row["label"], "shop": "pq"[at % 4 < 2]}
            for at, row in enumerate(labelled(count, "xyz"))
        ]
        return as_csv([*rows, rows[0] | {"id": "T-last", "body": ""}]).encode()

    larger = upload(client, export(200))
    console.open("train?dataset=null&base=tiny-encoder&method=head")
    console.drop({f"{name}-1.csv": export(60)})
    console.choose("Labels", "team")
    console.type("a bad name", "Name")
    console.button("Train").click()
    console.type(name, "Name", console.message("Up to 64"))
    console.button("Train again").click()
    console.field("Skip bad rows", console.message("skip_bad_rows")).check()
    console.lose_next_reply("classifiers$")
    console.button("Train").dblclick()
    console.button("Try again").click()
    console.tab("Jobs")
    console.shows(f"Finished: {name}")
    console.tab("Train")
    console.shows(f"Report of {name}@1")
    console.field("Name").press("Enter")
    assert len(named(client, "jobs", name)) == 1

    console.drop({f"{name}-2.csv": export(150)})
    console.shows("151 rows")
    console.reload()
    for label, value in ("Texts", "body"), ("Labels", "team"), ("Name", name):
        assert console.field(label).input_value() == value
    console.choose("Go live", "never")
    console.button("Train").click()
    console.answer("Add a version")
    console.shows("It did not go live when it was made.")
    console.unfold("Compare two versions")
    console.choose("Rows from", larger)
    console.button("Compare").click()
    console.shows("that neither trained on")
    [_, first, second] = console.rows("Comparison")[0]
    assert 0 < int(first) == int(second) <= 50
    console.button("Promote version 2").click()
    console.answer("Make it live")
    console.shows("but was made live later")

    console.link("Try it on your own text").click()
    console.type("a x x x b c d e")
    console.shows("x", ".answer")
    console.shows(f"{name}@2")


def workbook(**sheets):
    file = io.BytesIO()
    with xlsxwriter.Workbook(file) as book:
        for name, values in sheets.items():
            book.add_worksheet(name).write_column(0, 0, [name, *values])
    return file.getvalue()


def test_each_file_keeps_its_own_reading_options(console, client, tmp_path, monkeypatch):
    name = "it's $HOME console.xlsx"
    files = {name: workbook(old=[1, 2], year=[1945, 1950]), "console-b.csv": b"b\n1.125\n2.5\n"}
    page = console.open("data?dataset=null")
    console.drop(files)
    expect(page.get_by_role("link", name="Stored")).to_have_count(2)
    console.reload()
    assert console.rows("First rows") == [["1.125"], ["2.5"]]

    console.choose("Data set", named(client, "datasets", name)[0]["id"])
    console.type("year", "Sheet", console.message("sheet"))
    console.button("Read the file again").click()
    console.answer("Replace")
    console.shows("1945")
    [stored] = named(client, "datasets", name)
    console.reload()
    assert stored["id"] in page.url
    monkeypatch.chdir(tmp_path)
    (tmp_path / name).write_bytes(files[name])
    assert console.run_python()["dataset"].sha256 == stored["sha256"]
    assert json.loads(console.run_curl())["sha256"] == stored["sha256"]
    assert console.saved(console.button("PNG")).startswith(b"\x89PNG")

    console.lose_next_reply("datasets")
    console.drop({"console-c.csv": b"c\n1\n2\n"})
    console.button("Try again").click()
    expect(page.get_by_role("heading", name="console-c.csv")).to_be_visible()
    assert len(named(client, "datasets", "console-c.csv")) == 1
    console.unfold("Rename")
    console.type(MARKUP, "Name")
    expect(page.get_by_role("heading", name=MARKUP)).to_be_visible()
    console.check_access()
    console.button("Delete").dblclick()
    console.answer("Delete the data set")
    console.shows("Drop a file, or choose a data set.")
    assert named(client, "datasets", MARKUP) == []


def test_a_hundred_thousand_rows_go_from_data_to_regress(console):
    generator = np.random.default_rng(0)
    x = generator.integers(0, 100, 100_000)
    y = 2 * x + generator.integers(0, 9, 100_000)
    content = "y,x\n" + "".join(f"{b},{a}\n" for a, b in zip(x, y, strict=True))
    page = console.open("data?dataset=null")
    with page.expect_file_chooser() as choosing:
        page.get_by_role("button", name="Drop files").press("Enter")
    choosing.value.set_files(
        {"name": "big.csv", "mimeType": "text/csv", "buffer": content.encode()}
    )
    console.shows("100,000 rows · 2 columns")
    console.tab("Regress")
    console.shows("(Intercept)")
    slope = shown_number(console.rows("Coefficients")[1][1])
    assert slope == pytest.approx(np.polyfit(x, y, 1)[0], rel=1e-3)
    assert len(console.pictures()) == 3
    console.choose("Shape of x", '{"column":"x","transform":"log"}')
    expect(console.button("Add to Where", console.message("where"))).to_be_visible()
    console.check_access()
    page.go_back()
    expect(console.field("Shape of x")).to_have_value("x")


def test_two_jobs_outlive_the_page_and_are_cancelled(console, client):
    endless = "base=tiny-encoder&method=finetune&epochs=10000&early_stopping=false"
    names = ["console-endless-1", "console-endless-2"]
    page = console.open(f"train/{upload(client, as_csv(labelled(40)))}?{endless}")
    try:
        for name in names:
            console.type(name, "Name")
            console.button("Train").click()
            console.shows(f": {name}")
        console.reload()
        expect(page.get_by_role("img", name="Training loss")).to_be_visible()
        for name in reversed(names):
            console.button("Cancel", page.locator(".card").filter(has_text=name)).click()
            console.answer("Stop the job")
            console.shows(f"Cancelled: {name}")
            console.tab("Jobs")
        console.check_access()
    finally:
        for job in (job for name in names for job in named(client, "jobs", name)):
            client.post(f"/v1/jobs/{job['id']}/cancel")


def test_a_version_is_reported_exported_and_deleted(console, client):
    name = "console-kept"
    dataset = upload(client, as_csv(labelled(60, "xyz")))
    page = console.open(f"train/{dataset}?name={name}&base=tiny-encoder&method=head")
    console.button("Train").click()
    console.shows(f"Report of {name}@1")
    assert "The confusion matrix" in console.pictures()
    console.drop({"console-two.csv": as_csv(labelled(40, seed=5)).encode()})
    console.shows("40 rows")
    assert console.run_python()["job"].result["version"] == 2
    console.reload()
    console.shows("Labels removed: z")
    console.check_access()

    console.open(f"models/{name}")
    console.unfold("Options, labels and export")
    archive = console.saved(console.button("Export as a zip"))
    assert any(
        one.endswith("headwater.json") for one in zipfile.ZipFile(io.BytesIO(archive)).namelist()
    )
    console.check_access()
    console.button("Delete version 2").click()
    console.answer("Delete the version")
    expect(console.field(f"{name}@2")).to_have_count(0)
    console.button("Delete this model").click()
    console.answer("Delete the model")
    expect(page).to_have_url(re.compile("#models$"))
    assert client.get(f"/v1/models/{name}").status_code == 404
