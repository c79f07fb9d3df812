import subprocess
import sys
from html.parser import HTMLParser

import httpx
import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.formula.api as smf

import headwater
from headwater import APIError, Client, JobFailedError, UnreachableError
from tests.support.calls import finish, ok
from tests.support.journey import HOUSES, REVIEWS
from tests.support.services import free_ports


def test_the_public_names_load_no_torch():
    code = "from headwater import *; import sys; print(*{'torch', 'fastapi'} & {*sys.modules})"
    assert subprocess.check_output([sys.executable, "-c", code]).strip() == b""
    assert all(
        issubclass(e, headwater.HeadwaterError)
        for e in (APIError, JobFailedError, UnreachableError)
    )


@pytest.mark.parametrize("read", [lambda path: path, str, pd.read_csv, pl.read_csv])
def test_paths_and_frames_fit_as_statsmodels_does(api, read):
    expected = smf.ols("price ~ area + age", pd.read_csv(HOUSES)).fit()
    table = api.fit(read(HOUSES), "price ~ area + age").to_pandas()
    np.testing.assert_allclose(table["estimate"], expected.params, rtol=1e-10)
    np.testing.assert_allclose(table["std_error"], expected.bse, rtol=1e-10)


def test_a_pandas_frame_arrives_as_it_was(api):
    frame = pd.DataFrame(
        {
            "code": ["007", "None", None],
            "x": [0.1 + 0.2, np.nan, 1e-300],
            "n": pd.array([1, None, 3], "Int64"),
            "level": pd.Categorical(["a", "b", "a"]),
        },
        index=pd.Index([7, 8, 9], name="id"),
    )
    assert api.frame(api.upload(frame)).to_dict(as_series=False) == {
        "id": [7, 8, 9],
        "code": ["007", "None", None],
        "x": [0.1 + 0.2, None, 1e-300],
        "n": [1, None, 3],
        "level": ["a", "b", "a"],
    }


def test_a_stored_fit_predicts_frames_and_drawing_it_stores_nothing(api, tmp_path):
    houses = pd.read_csv(HOUSES)
    fit = api.fit(houses, "price ~ area", name="client-houses")
    predicted = api.predict("client-houses", houses).to_polars()["value"]
    np.testing.assert_allclose(predicted, smf.ols("price ~ area", houses).fit().fittedvalues)
    fit.save_picture(tmp_path / "fit.png", plot="residuals")
    assert (tmp_path / "fit.png").read_bytes().startswith(b"\x89PNG")
    assert len(api.model("client-houses").versions) == 1
    assert "area" in api.regression_table("client-houses", format="markdown")
    assert api.compare(houses, ["price ~ area", "price ~ area + age"]).to_polars().height == 2
    assert api.sweep(houses, "price ~ area", sweep={"degrees": [1, 2]}).to_polars().height == 2
    [pair] = api.correlations(houses, columns=["price", "area"]).to_polars().to_dicts()
    assert pair["r"] == pytest.approx(houses["price"].corr(houses["area"]))


def test_more_inputs_than_a_request_takes_are_split_and_keep_their_order(api, client):
    texts = pd.Series(["a good film", "so dull", "the cat sat"] * 3000)
    body = {"model": "tiny-sentiment", "inputs": texts[:3].tolist()}
    expected = [
        one["probs"]["POSITIVE"] for one in ok(client.post("/v1/classify", json=body))["results"]
    ]
    frame = api.classify("tiny-sentiment", texts).to_polars()
    np.testing.assert_allclose(frame["probs.POSITIVE"], expected * 3000, atol=1e-5)


def test_parts_shrink_to_the_servers_limit_and_stay_on_one_version():
    asked = []

    def small_server(request):
        body = httpx.Response(200, content=request.content).json()
        if len(body["inputs"]) > 2:
            error = {"code": "max_inputs", "message": "", "type": ""}
            return httpx.Response(422, json={"error": error})
        asked.append(body["model"])
        found = [{"label": text} for text in body["inputs"]]
        answered = {"model": "m", "version": 4, "precision": "fp32", "notices": []}
        return httpx.Response(200, json=answered | {"results": found})

    reply = Client(transport=httpx.MockTransport(small_server)).classify("m", list("abcde"))
    assert [one.label for one in reply.results] == list("abcde")
    assert asked == ["m", "m@4", "m@4"]


def test_listing_jobs_follows_the_pages(api, client, monkeypatch):
    body = {"rows": [{"x": x, "y": x % 3} for x in range(9)], "formula": "y ~ x"}
    for _ in range(3):
        finish(
            client, client.post("/v1/regressions", json=body, headers={"Prefer": "respond-async"})
        )
    expected = [job["id"] for job in ok(client.get("/v1/jobs?limit=3"))["data"]]
    monkeypatch.setattr("headwater.client.connection.PAGE_ITEMS", 2)
    assert [job.id for job in api.jobs(limit=3)] == expected


def test_429_is_retried_after_the_time_asked_and_then_raised(monkeypatch):
    pauses, bodies = [], []
    monkeypatch.setattr("time.sleep", pauses.append)

    def busy(request):
        bodies.append(request.read())
        error = {"code": "overloaded", "message": "Busy.", "type": "rate_limit_error"}
        return httpx.Response(429, json={"error": error}, headers={"Retry-After": "3"})

    with pytest.raises(APIError, match="Busy") as raised:
        Client(retries=2, transport=httpx.MockTransport(busy)).upload(HOUSES)
    assert (raised.value.status, raised.value.code) == (429, "overloaded")
    assert bodies == [HOUSES.read_bytes()] * 3
    assert len(pauses) == 2
    assert min(pauses) >= 3


def test_no_server_is_its_own_error():
    with pytest.raises(UnreachableError, match="headwater serve"):
        Client(f"127.0.0.1:{free_ports(1)[0]}").models()


def test_training_waits_with_a_bar_and_a_cancelled_job_raises(server, capsys, tmp_path):
    with Client(server.url, progress=True) as api:
        job = api.train_classifier("client-reviews", REVIEWS, base="tiny-encoder", method="head")
        assert "client-reviews" in capsys.readouterr().err
        report = api.report("client-reviews")
        assert report.metrics.accuracy == job.result["metrics"]["accuracy"]
        assert report.to_polars()["label"].to_list() == ["negative", "positive"]
        assert b"<svg" in report.picture(plot="confusion")
        api.download_model("client-reviews", tmp_path / "model.zip")
        assert (tmp_path / "model.zip").read_bytes().startswith(b"PK")
        endless = {"base": "tiny-encoder", "method": "finetune", "epochs": 10_000, "wait": False}
        job = api.train_classifier("client-reviews", REVIEWS, **endless)
        with pytest.raises(JobFailedError, match="cancelled"):
            api.wait(api.cancel(job))


def test_a_pair_column_can_be_turned_off_and_is_never_silently_dropped(api):
    frame = pl.read_csv(REVIEWS).with_columns(text_pair=pl.lit("a day"))
    options = {"base": "tiny-encoder", "method": "head", "text_pair_column": None}
    api.train_classifier("unpaired", frame, **options)
    report = api.report("unpaired")
    assert report.options["text_pair_column"] is None
    assert report.headwater_version == headwater.__version__
    with pytest.raises(ValueError, match="Pairs"):
        api.embed(frame, model="tiny-encoder")


def test_arrays_hold_the_numbers_of_the_json_replies(api, client):
    def json(path, **body):
        return ok(client.post(path, json=body))

    whole = json("/v1/next-token", model="tiny-gpt2", prompt="the", full=True)["logprobs"]
    np.testing.assert_allclose(
        api.next_token("the", model="tiny-gpt2", full=True).logprobs, whole, atol=1e-5
    )
    data = json("/v1/embeddings", model="tiny-encoder", input=["a", "the cat"])["data"]
    embedded = api.embed(["a", "the cat"], model="tiny-encoder")
    np.testing.assert_allclose(embedded.vectors, [row["embedding"] for row in data], atol=1e-6)
    assert (embedded.version, embedded.precision) == (1, "fp32")
    assert api.token_embeddings("the cat", model="tiny-bert").vectors.shape == (2, 32)

    maps = json("/v1/attention", model="tiny-bert", text="a cat", text_pair="it sat")["attention"]
    view = api.attention("a cat", "it sat", model="tiny-bert").to_bertviz()
    assert [tuple(layer.shape) for layer in view["attention"]] == [(1, 4, 7, 7)] * 2
    np.testing.assert_allclose(np.concatenate(view["attention"]), maps, atol=1e-6)
    assert view["tokens"][view["sentence_b_start"]] == "it"


def test_language_calls_return_typed_rows(api):
    scores = api.score([" cat", " dog sat"], context=["the", "a"], model="tiny-gpt2")
    assert scores.to_polars()["word"].to_list() == ["cat", "dog", "sat"]
    ranked = api.rank([" cat", " dog"], context="the", model="tiny-gpt2")
    assert ranked.results[0].logprob == pytest.approx(scores.results[0].logprob, abs=1e-4)
    assert api.fill_mask("a [MASK]", model="tiny-bert", top_k=3).to_polars().height == 3
    assert api.neighbors("cat", model="tiny-bert", top_k=2).to_polars().height == 2
    [token] = api.tokenize(" cat", model="tiny-gpt2").results[0].tokens
    assert api.vocabulary("tiny-gpt2").tokens[token.id] == " cat"
    options = {"model": "tiny-gpt2", "seed": 3, "max_tokens": 12}
    streamed = "".join(event.choices[0].text for event in api.stream("the", **options))
    assert streamed == api.complete("the", **options).choices[0].text


def test_a_notebook_shows_a_picture_and_a_table_in_which_markup_stays_text(api):
    class Tags(HTMLParser):
        seen = frozenset()

        def handle_starttag(self, tag, _):
            self.seen |= {tag}

    rows = [{"y": y, "<script>x</script>": x} for x, y in enumerate([1, 3, 2, 5])]
    fit = api.fit(rows=rows, response="y", predictors=["<script>x</script>"])
    html, tags = fit._repr_mimebundle_()["text/html"], Tags()
    tags.feed(html)
    assert tags.seen - {"p"} == {"img", "div", "table", "tr", "th", "td"}
    assert "&lt;script&gt;x" in html
