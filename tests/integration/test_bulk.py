import csv
import io
import math
import random
from itertools import product

import numpy as np
import polars as pl
import pytest
import torch
from numpy.testing import assert_allclose
from statsmodels.stats.proportion import proportion_confint

from headwater.version import __version__
from tests.support.calls import finish, ok, refusal, upload
from tests.support.server import until

TABLE = """id,code,price,label,text
1,007,1.10,x,a good film
2,010,2.50,y,
3,abc,NA,x,None
4,=1+1,4,y,"the dull, awful book"
"""
TEXTS = ["a good film", "None", "the dull, awful book"]
SENTENCES = [
    "the quick brown fox jumps over the lazy dog",
    "once upon a time there was a lovely zebra",
    "my cat sat on this question",
]


def run(client, operation, dataset, **options):
    job = finish(client, client.post(f"/v1/bulk/{operation}", json={"dataset": dataset, **options}))
    assert job["status"] == "succeeded", job["error"]
    return job["result"]


def download(client, result):
    response = client.get(f"/v1/datasets/{result['dataset']}/download?format=parquet")
    return pl.read_parquet(response.content)


def as_csv(header, rows):
    text = io.StringIO()
    csv.writer(text).writerows([header.split(","), *rows])
    return text.getvalue()


@pytest.fixture(scope="module")
def table(client):
    return upload(client, TABLE)


@pytest.fixture(scope="module")
def surprisals(tiny):
    """Each word's surprisal by transformers, whose tokens here each begin within one word."""
    from transformers import AutoModelForCausalLM, AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(tiny["tiny-gpt2"])
    model = AutoModelForCausalLM.from_pretrained(tiny["tiny-gpt2"]).requires_grad_(False)

    def of(regions):
        pieces = [tokenizer(" " * bool(at) + one)["input_ids"] for at, one in enumerate(regions)]
        ids = torch.tensor([0, *(id_ for piece in pieces for id_ in piece)])
        logprobs = model(ids[None]).logits[0, :-1].log_softmax(-1).gather(1, ids[1:, None])
        return [-part.sum().item() / math.log(2) for part in logprobs.split([*map(len, pieces)])]

    return of


def test_classifying_keeps_the_callers_columns_and_records_provenance(client, table):
    result = run(client, "classify", table, model="tiny-sentiment", name="labelled")
    source, made = (ok(client.get(f"/v1/datasets/{id_}")) for id_ in (table, result["dataset"]))
    assert made["columns"][:5] == source["columns"]
    frame = download(client, result)
    assert frame[:, :5].equals(download(client, {"dataset": table}))
    assert frame.columns[5:] == result["columns"]

    request = {"model": "tiny-sentiment", "inputs": TEXTS}
    expected = ok(client.post("/v1/classify", json=request))["results"]
    assert frame["prediction"].to_list() == [
        expected[0]["label"],
        None,
        *(e["label"] for e in expected[1:]),
    ]
    positive = [one["probs"]["POSITIVE"] for one in expected]
    assert_allclose(frame["prob_POSITIVE"].drop_nulls(), positive, atol=1e-5)
    assert [notice["code"] for notice in result["notices"]] == ["missing_text"]

    provenance = result["provenance"]
    assert (made["provenance"], made["name"]) == (provenance, "labelled")
    assert provenance["revision"] == ok(client.post("/v1/classify", json=request))["revision"]
    assert (provenance["dataset_sha256"], provenance["version"]) == (source["sha256"], 1)
    assert (provenance["headwater_version"], provenance["precision"]) == (__version__, "fp32")
    assert provenance["options"]["overflow"] == "error"


def test_pairs_and_several_labels(client, table):
    result = run(client, "classify", table, model="tiny-multilabel", text_pair_column="code")
    request = {"model": "tiny-multilabel", "inputs": {"text": TEXTS[0], "text_pair": "007"}}
    [expected] = ok(client.post("/v1/classify", json=request))["results"]
    row = download(client, result).row(0, named=True)
    assert (row["prediction"] or "") == "|".join(expected["labels"])
    assert row["prob_fear"] == pytest.approx(expected["probs"]["fear"], abs=1e-5)


def test_embedding_adds_a_column_for_each_dimension_in_the_rows_order(client):
    texts = [None, *(f"{index} cat" if index % 7 else None for index in range(1200)), "cat " * 60]
    dataset = upload(client, as_csv("row,text", enumerate(texts)))
    options = {"model": "tiny-encoder", "overflow": "truncate"}
    result = run(client, "embed", dataset, **options)
    request = {"input": [text for text in texts if text], **options}
    expected = [row["embedding"] for row in ok(client.post("/v1/embeddings", json=request))["data"]]
    frame = download(client, result)
    assert frame["embedding_0"].is_null().to_list() == [text is None for text in texts]
    assert_allclose(frame.select("^embedding_.*$").drop_nulls(), expected, atol=1e-5)
    assert frame["truncated"].arg_true().to_list() == [len(texts) - 1]
    assert [notice["code"] for notice in result["notices"]] == ["missing_text", "truncated"]


def test_scoring_after_a_context_and_a_name_that_is_taken(client, surprisals):
    dataset = upload(client, 'before,text,logprob\nthe cat," sat on",1\n,a dog,2\n')
    result = run(client, "score", dataset, model="tiny-gpt2", context_column="before")
    frame = download(client, result)
    expected = [surprisals(["the cat", "sat on"])[1], surprisals(["a dog"])[0]]
    assert_allclose(frame["surprisal_bits"], expected, atol=1e-3)
    assert frame["logprob"].to_list() == [1, 2]
    assert (result["columns"][0], result["notices"][0]["code"]) == ("logprob_2", "renamed_columns")
    assert result["provenance"]["options"]["stride"] == 32


def test_reading_time_is_regressed_on_surprisal_without_a_download(client, surprisals):
    rows = []
    for item, sentence in enumerate(SENTENCES):
        words, bits = sentence.split(), surprisals(sentence.split())
        for at, word in enumerate(words):
            time = 200 + 4 * bits[at] + 6 * len(word) + (2 * bits[at - 1] if at else 0)
            rows += [(who, item, at + 5, word, time + slow) for who, slow in [("a", 9), ("b", -9)]]
    random.Random(0).shuffle(rows)
    dataset = upload(client, as_csv("reader,item,position,word,rt", rows))
    options = {"text_column": "word", "group_by": "item", "order_by": "position", "lags": 1}
    result = run(client, "score", dataset, model="tiny-gpt2", **options)

    predictors = ["surprisal_bits", "length", "surprisal_lag1_bits", "length_lag1"]
    request = {"dataset": result["dataset"], "response": "rt", "predictors": predictors}
    fit = ok(client.post("/v1/regressions", json=request))
    assert fit["n"] == len(rows) - 2 * len(SENTENCES)  # a first word has no lag
    estimates = [term["estimate"] for term in fit["coefficients"]]
    assert estimates == pytest.approx([200, 4, 6, 2, 0], abs=1e-3)


READ = as_csv("item,word", [(1, "“The"), (1, "cat’s"), (1, "—"), (2, "the null"), (2, "zebra.")])
BY_WORD = {"model": "tiny-gpt2", "text_column": "word", "group_by": "item", "lags": 1}


@pytest.mark.parametrize(
    "counts",
    [
        "Word,FREQcount,Lg10WF\nthe,2,0.3\nThe,1,0\ncat's,1,0\nnull,2,0.3\n.,9,1\n",
        "The cat's null--the\nnull/the .\n",
    ],
    ids=["counts", "corpus"],
)
def test_words_get_their_position_and_zipf_frequency(client, counts):
    frequencies = upload(client, counts)
    result = run(client, "score", upload(client, READ), frequency_dataset=frequencies, **BY_WORD)
    found = download(client, result)
    the, cats, null, zebra = (math.log10((count + 1) / (6 + 3) * 1e9) for count in (3, 1, 2, 0))
    assert found["word_position"].to_list() == [1, 2, 3, 1, 2]
    region = (the + null) / 2
    assert found["log_frequency"].to_list() == pytest.approx([the, cats, None, region, zebra])
    assert found["log_frequency_lag1"].to_list() == pytest.approx([None, the, cats, None, region])
    assert [notice["code"] for notice in result["notices"]] == ["uncounted_words"]


@pytest.mark.parametrize(
    ("counts", "cause"),
    [
        ("word,frequency\nthe,0.5\ncat,0.25\n", "not rates"),
        ("word,tally\nthe,5\ncat,2\n", "list of words"),
        ("text\nthe 5\ncat 2\n", "list of words"),
        ("word,count\nder,5\nKatze,2\n", "None of the words"),
    ],
)
def test_frequencies_that_would_be_misread_are_refused(client, counts, cause):
    request = {"dataset": upload(client, READ), "frequency_dataset": upload(client, counts)}
    assert cause in refusal(client.post("/v1/bulk/score", json=request | BY_WORD))["message"]


def test_minimal_pairs_are_judged_by_total_probability_and_a_tie_is_wrong(client, surprisals):
    rows = [(a, b, "xy"[at % 2]) for at, (a, b) in enumerate(product(SENTENCES, repeat=2))][:7]
    padded = [(f"{good} ", bad, kind) for good, bad, kind in rows]
    request = {"model": "tiny-gpt2", "dataset": upload(client, as_csv("good,bad,kind", padded))}
    request |= {"good_column": "good", "bad_column": "bad", "by": "kind"}
    result = finish(client, client.post("/v1/evaluations", json=request))["result"]
    bits = {sentence: sum(surprisals(sentence.split())) for sentence in SENTENCES}
    margins = np.array([bits[bad] - bits[good] for good, bad, _ in rows])
    low, high = proportion_confint((margins > 0).sum(), len(rows), method="wilson")
    expected = {"accuracy": (margins > 0).mean(), "ci_low": low, "ci_high": high, "rows": 7}
    expected |= {"ties": 2, "mean_difference_bits": margins.mean()}
    assert result["metrics"] == pytest.approx(expected, abs=1e-3)
    by_kind = {group["value"]: group["metrics"]["accuracy"] for group in result["groups"]}
    assert by_kind == {"x": (margins[::2] > 0).mean(), "y": (margins[1::2] > 0).mean()}

    request["dataset"] = upload(client, "good,bad,kind\na cat,cat a,x\na dog,,y\n")
    assert "row 2" in refusal(client.post("/v1/evaluations", json=request))["message"]


def test_regions_in_the_files_order_with_the_space_correction(client):
    regions = ["The cat", "sat on", "the mat."]
    rows = [("x", regions[0]), ("y", "hello"), ("x", regions[1]), ("x", ""), ("x", regions[2])]
    dataset = upload(client, as_csv("item,text", rows))
    options = {"model": "tiny-gpt2", "space_correction": True}
    frame = download(
        client, run(client, "score", dataset, group_by=["item"], prefix="lm_", **options)
    )
    [whole] = ok(client.post("/v1/score", json={"inputs": " ".join(regions), **options}))["results"]
    expected = np.reshape([word["surprisal_bits"] for word in whole["words"]], (3, 2)).sum(1)
    assert_allclose(frame["lm_surprisal_bits"][[0, 2, 4]], expected, atol=1e-3)
    assert frame["lm_length"].to_list() == [7, 5, 6, None, 8]
    assert frame["lm_length_lag2"].to_list() == [None, None, None, None, 7]


def test_texts_with_missing_words_are_scored_only_if_allowed(client):
    dataset = upload(client, as_csv("zone,text", [(1, "the"), (2, "cat"), (4, "on")]))
    options = {"model": "tiny-gpt2", "order_by": "zone"}
    error = refusal(client.post("/v1/bulk/score", json={"dataset": dataset, **options}))
    assert (error["code"], error["param"]) == ("gaps_in_order", "allow_gaps")
    result = run(client, "score", dataset, allow_gaps=True, **options)
    assert [notice["code"] for notice in result["notices"]] == ["gaps_in_order"]


def test_a_failed_job_names_a_passage_by_its_row_and_quotes_no_cell(client):
    rows = [("a", "cat"), ("a", "sat"), *[("b", "secret")] * 70, ("c", "dog")]
    dataset = upload(client, as_csv("item,text", rows))
    request = {"dataset": dataset, "model": "tiny-gpt2", "group_by": "item", "overflow": "error"}
    message = finish(client, client.post("/v1/bulk/score", json=request))["error"]["message"]
    assert message.startswith("The text that begins in row 3 ") and "secret" not in message


def test_a_story_longer_than_the_context_is_scored_to_its_end(client):
    words = " ".join(SENTENCES * 4).split()
    dataset = upload(client, as_csv("zone,text", enumerate(words)))
    frame = download(client, run(client, "score", dataset, model="tiny-gpt2", order_by="zone"))
    request = {"model": "tiny-gpt2", "inputs": " ".join(words)}
    [whole] = ok(client.post("/v1/score", json=request))["results"]
    assert_allclose(
        frame["surprisal_bits"], [w["surprisal_bits"] for w in whole["words"]], atol=1e-3
    )
    assert frame["windowed"].all()


@pytest.mark.parametrize(
    ("operation", "options", "status", "param"),
    [
        ("classify", {"model": "tiny-gpt2"}, 422, "model"),
        ("classify", {"model": "nobody"}, 404, "model"),
        ("classify", {"model": "tiny-sentiment", "text_column": "txt"}, 422, "text_column"),
        ("classify", {"model": "tiny-sentiment", "dataset": "ds_none"}, 404, "dataset"),
        ("embed", {"model": "tiny-encoder", "dimensions": 99}, 422, "dimensions"),
        ("score", {"model": "tiny-gpt2", "stride": 99}, 422, "stride"),
        ("score", {"model": "tiny-gpt2", "order_by": "label"}, 422, "order_by"),
        ("score", {"model": "tiny-gpt2", "order_by": "price"}, 422, "order_by"),
        ("score", {"model": "tiny-gpt2", "group_by": "group"}, 422, "group_by"),
    ],
)
def test_an_invalid_request_is_refused_before_queueing(
    client, table, operation, options, status, param
):
    response = client.post(f"/v1/bulk/{operation}", json={"dataset": table, **options})
    assert refusal(response, status)["param"] == param


def test_a_text_that_is_too_long_is_named_by_its_row(client):
    def submit(*texts):
        dataset = upload(client, as_csv("id,text", enumerate(texts)))
        return client.post(
            "/v1/bulk/classify", json={"dataset": dataset, "model": "tiny-sentiment"}
        )

    assert refusal(submit("a", "cat " * 70, "b"))["message"].startswith("The text in row 2 is 72")
    assert refusal(submit("", ""))["code"] == "missing_value"
    # The text with the most characters fits, so the trial passes.
    job = finish(client, submit("question " * 40, "", "x" * 70))
    assert job["status"] == "failed"
    assert job["error"]["message"].startswith("The text in row 3 is 72")


def test_a_running_job_shows_progress_and_leaves_nothing_when_cancelled(client):
    dataset = upload(client, as_csv("id,text", enumerate([SENTENCES[0] * 3] * 50_000)))
    job = ok(client.post("/v1/bulk/score", json={"dataset": dataset, "model": "tiny-gpt2"}), 202)
    path = f"/v1/jobs/{job['id']}"
    until(lambda: 0 < (ok(client.get(path))["progress"] or {"fraction": 0})["fraction"] < 0.9)
    assert ok(client.post(f"{path}/cancel"))["status"] == "cancelled"
    run(
        client, "embed", upload(client, "id,text\n1,a\n"), model="tiny-encoder"
    )  # the worker is free
    made_by = [
        (one["provenance"] or {}).get("job") for one in ok(client.get("/v1/datasets"))["data"]
    ]
    assert job["id"] not in made_by
