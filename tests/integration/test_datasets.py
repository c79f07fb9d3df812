import csv
import io
import statistics

import polars as pl
import pytest

from tests.support.calls import ok, refusal, upload
from tests.support.server import until

FILE = """\
day,price,town,code
2024-01-01,1.10,Ulm,007
2024-01-02,2.5,Hof,7
2024-01-04,NA,Ulm,8
2024-01-05,-4,Ulm,9
"""


@pytest.fixture(scope="module")
def path(client):
    return f"/v1/datasets/{upload(client, FILE)}"


@pytest.mark.parametrize(
    "content_type",
    ["text/csv", "application/json", "application/x-www-form-urlencoded", "multipart/form-data"],
)
def test_a_raw_body_is_read_whatever_its_content_type(client, content_type):
    reply = client.post("/v1/datasets", content=FILE, headers={"Content-Type": content_type})
    dataset = ok(reply, 201)
    assert dataset["rows"] == 4
    assert [column["type"] for column in dataset["columns"]] == ["text", "number", "text", "text"]
    assert [notice["code"] for notice in dataset["notices"]] == ["read_as_missing"]


def test_a_multipart_file_is_the_same_table_and_its_name_only_a_label(client, path):
    for name in ("../<b>é.csv", None):
        dataset = ok(client.post("/v1/datasets", files={"file": (name, FILE.encode())}), 201)
        assert (dataset["name"], dataset["sha256"]) == (name, ok(client.get(path))["sha256"])


def test_a_faulty_form_is_refused(client):
    reply = client.post("/v1/datasets", files={"upload": FILE.encode()})
    assert "`file`" in refusal(reply)["message"]
    cut = f'--b\r\nContent-Disposition: form-data; name="file"\r\n\r\n{FILE}'
    for body in (cut, "no parts"):
        headers = {"Content-Type": "multipart/form-data; boundary=b"}
        reply = client.post("/v1/datasets", content=body, headers=headers)
        assert refusal(reply)["code"] == "invalid_multipart"


def test_options_go_in_the_query_string(client):
    body = "town,n\nTölz,1\nNA,2\n".encode("latin-1")
    assert refusal(client.post("/v1/datasets", content=body))["param"] == "encoding"
    assert refusal(client.post("/v1/datasets?encodng=x", content=body))["code"] == "unknown_field"
    assert refusal(client.post("/v1/datasets?name=%00", content=FILE))["param"] == "name"
    id = upload(client, body, encoding="latin-1", missing=["NA"])
    rows = ok(client.get(f"/v1/datasets/{id}/rows"))["rows"]
    assert rows == [{"town": "Tölz", "n": 1}, {"town": None, "n": 2}]


def test_inspecting_gives_summaries_and_first_rows(client, path):
    dataset = ok(client.get(path))
    _, price, town, _ = dataset["columns"]
    values = [1.1, 2.5, -4]
    quartiles = statistics.quantiles(values, method="inclusive")
    assert (price["missing"], price["min"], price["max"]) == (1, -4, 2.5)
    assert [price[name] for name in ("mean", "sd", "q1", "median", "q3")] == pytest.approx(
        [statistics.mean(values), statistics.stdev(values), *quartiles]
    )
    assert town["levels"] == [{"value": "Ulm", "count": 3}, {"value": "Hof", "count": 1}]
    assert dataset["head"][0] == {"day": "2024-01-01", "price": 1.1, "town": "Ulm", "code": "007"}


def test_rows_come_in_pages(client, path):
    page = ok(client.get(f"{path}/rows?offset=2&limit=5"))
    assert (page["total"], [row["price"] for row in page["rows"]]) == (4, [None, -4])
    assert ok(client.get(f"{path}/rows?offset={2**40}"))["rows"] == []


def test_a_csv_download_keeps_formulas_as_text_and_numbers_as_numbers(client):
    id = upload(client, "=a;n\n=1+1;-1,5\n@SUM(A1);2\n-3;-3\n+x;=2+2\n")

    def cells(query=""):
        return list(csv.reader(io.StringIO(client.get(f"/v1/datasets/{id}/download{query}").text)))

    assert cells() == [
        ["'=a", "n"],
        ["'=1+1", "-1.5"],
        ["'@SUM(A1)", "2"],
        ["-3", "-3"],
        ["'+x", "'=2+2"],
    ]
    assert cells("?spreadsheet=false")[:2] == [["=a", "n"], ["=1+1", "-1.5"]]


def test_downloads_hold_what_was_uploaded(client, path):
    assert client.get(f"{path}/download").text == FILE
    file = client.get(f"{path}/download?format=parquet").content
    rows = ok(client.get(f"{path}/rows"))["rows"]
    assert pl.read_parquet(file).to_dicts() == rows
    assert ok(client.get(f"/v1/datasets/{upload(client, file)}/rows"))["rows"] == rows


def test_a_deleted_data_set_is_gone(client):
    id = upload(client, FILE, name="brief")
    assert ok(client.get("/v1/datasets"))["data"][0]["name"] == "brief"
    assert client.delete(f"/v1/datasets/{id}").status_code == 204
    assert refusal(client.get(f"/v1/datasets/{id}"), 404)["code"] == "dataset_not_found"
    assert id not in client.get("/v1/datasets").text


@pytest.mark.parametrize(
    ("query", "title"),
    [
        ("column=price", "Distribution of price"),
        ("column=town", "Rows by town"),
        ("column=price&plot=box&by=town", "Ulm (n = 2)"),
        ("column=price&plot=violin&by=town", "price by town"),
        ("column=price&plot=bar&by=town", "-1.45"),
        ("column=price&plot=line&x=day", "price over day"),
        ("column=price&x=price&by=town", "price against price"),
    ],
)
def test_columns_are_drawn(client, path, query, title):
    reply = client.get(f"{path}/plot?{query}")
    assert reply.headers["content-type"] == "image/svg+xml", reply.text
    assert f">{title}<" in reply.text


def test_a_plot_comes_as_png_on_request_and_refuses_the_wrong_column(client, path):
    reply = client.get(f"{path}/plot?column=price", headers={"Accept": "image/png"})
    assert reply.content.startswith(b"\x89PNG")
    assert refusal(client.get(f"{path}/plot?column=town&plot=box"))["code"] == "not_numeric"
    assert refusal(client.get(f"{path}/plot?column=price&plot=line&x=town"))["param"] == "x"
    assert "Did you mean `price`" in refusal(client.get(f"{path}/plot?column=Price"))["message"]


@pytest.mark.slow
def test_an_upload_past_the_limit_is_refused_with_or_without_a_length(start_server):
    server = start_server("--no-worker", env={"HEADWATER_MAX_UPLOAD_BYTES": "50"})
    with server.client() as client:
        for body in (FILE, iter([FILE.encode()])):
            reply = client.post("/v1/datasets", content=body)
            assert refusal(reply, 413)["code"] == "max_upload_bytes"
        assert ok(client.get("/v1/datasets"))["data"] == []


def test_an_upload_is_spooled_in_the_data_folder_and_then_removed(server, client):
    scratch = server.data_dir / "scratch"

    def body():
        yield FILE.encode()
        until(lambda: list(scratch.glob("*/upload")), 10)

    assert ok(client.post("/v1/datasets", content=body()), 201)["rows"] == 4
    assert not list(scratch.iterdir())


def test_a_doubt_refuses_only_the_requests_that_use_its_cells(client):
    file = "x;z;y\n1;2;750\n2;1;990\n3;5;1.250\n4;3;1.500\n5;9;1.760\n"
    id = upload(client, file)

    def post(route, dataset=id, **body):
        return client.post(f"/v1/{route}", json={"dataset": dataset, **body})

    for reply in (
        post("regressions", formula="y ~ x"),
        post("correlations"),
        client.get(f"/v1/datasets/{id}/plot?column=y"),
    ):
        assert (refusal(reply)["code"], refusal(reply)["param"]) == ("ambiguous_number", "decimal")
    assert ok(post("regressions", formula="z ~ x"))["n"] == 5
    assert ok(client.get(f"/v1/datasets/{id}"))["notices"][0]["code"] == "ambiguous_number"
    fit = ok(post("regressions", upload(client, file, decimal="comma"), formula="y ~ x"))
    assert fit["coefficients"][1]["estimate"] == pytest.approx(253)


def test_a_fit_keeps_its_unit_and_its_decimal_mark(client):
    id = upload(client, "x;y\n1 kg;2\n2,5 kg;5\n3 kg;6\n4 kg;8\n")
    ok(client.post("/v1/regressions", json={"dataset": id, "formula": "y ~ x", "name": "weighed"}))

    def predict(*cells):
        rows = [{"x": cell} for cell in cells]
        return client.post("/v1/predict", json={"model": "weighed", "rows": rows})

    results = ok(predict("3 kg", 1.125, "1,5 kg", "unknown", 5.625))["results"]
    assert [result["value"] for result in results] == pytest.approx([6, 2.25, 3, None, 11.25])
    error = refusal(predict(2, "3 lb"))
    assert error["code"] == "wrong_unit" and "`3 lb` in row 2" in error["message"]
    assert "kg" not in error["message"]
    assert refusal(predict("1,250"))["code"] == "ambiguous_number"
