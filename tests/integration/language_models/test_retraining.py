"""A score is of unseen text, and retraining does not make a name worse."""

from itertools import count

import pytest

from tests.support.calls import finish, refusal, upload
from tests.support.training import prose

NUMBERS = count()


def text(client, lines):
    return upload(client, "".join(lines), format="text")


def submit(client, name, dataset, **options):
    body = {"name": name, "dataset": dataset, "method": "ngram"} | options
    return client.post("/v1/language-models", json=body)


@pytest.fixture
def train(client):
    """Trains versions of one new name."""
    name = f"retrained-{next(NUMBERS)}"

    def train(dataset, **options):
        job = finish(client, submit(client, name, dataset, **options))
        assert job["status"] == "succeeded", job["error"]
        return job["result"]

    return train


def test_repeated_lines_do_not_lower_the_perplexity(client, train):
    lines, options = prose(600), {"tokens": "word", "promote": "never"}
    once = train(text(client, lines), **options)
    twice = train(text(client, lines * 2), **options)
    assert twice["metrics"]["perplexity"] > 0.9 * once["metrics"]["perplexity"]
    assert "test_overlap" in {notice["code"] for notice in twice["notices"]}

    dataset, new = text(client, lines), prose(30, seed=1)
    mixed = train(dataset, test_dataset=text(client, lines[:100] + new), **options)
    assert mixed["metrics"]["bytes"] == len("".join(new))
    assert refusal(submit(client, "x", dataset, test_dataset=dataset))["code"] == "test_overlap"
    job = finish(client, submit(client, "x", dataset, test_dataset=text(client, lines[:50])))
    assert (job["error"]["code"], job["error"]["param"]) == ("test_overlap", "test_dataset")


def test_a_version_of_an_unrelated_text_stays_back_and_one_of_more_text_goes_live(client, train):
    first, unrelated = text(client, prose(400)), text(client, prose(1500, language=1))
    train(first)
    assert "the live version's test text" in train(unrelated)["promotion"]["reason"]
    assert train(first)["promotion"]["promoted"]  # a tie

    client.delete(f"/v1/datasets/{first}").raise_for_status()
    promotion = train(unrelated)["promotion"]
    assert not promotion["promoted"] and promotion["new_score"] < promotion["live_score"]
    assert train(text(client, prose(1500, seed=1)))["promotion"]["promoted"]


def test_unknown_words_and_too_little_test_text_keep_a_version_back(client, train):
    dataset = text(client, prose(400))
    live = train(dataset)
    tiny = train(dataset, tokens="word", vocabulary_size=4)
    assert tiny["metrics"]["perplexity"] < live["metrics"]["perplexity"]
    assert not tiny["promotion"]["promoted"]
    short = text(client, prose(1, seed=2))
    promotion = train(text(client, prose(2000)), test_dataset=short)["promotion"]
    assert not promotion["promoted"] and "too few" in promotion["reason"]


def test_a_version_that_loses_an_ability_stays_back(client, train):
    dataset, small = text(client, prose(200)), {"width": 32, "layers": 1, "epochs": 0.1}
    train(dataset, order=1)
    assert "no probability" in train(dataset, smoothing="none")["promotion"]["reason"]
    train(dataset, method="scratch", context=32, promote="always", **small)
    assert "context" in train(dataset, method="scratch", context=16, **small)["promotion"]["reason"]
    promotion = train(dataset)["promotion"]
    assert not promotion["promoted"] and "attention" in promotion["reason"]


def test_a_corpus_whose_ngrams_may_not_fit_in_memory_is_refused_before_queueing(client):
    dataset = upload(client, ("x" * 999 + "\n") * 20_000, format="text")
    error = refusal(submit(client, "huge", dataset, tokens="byte", order=12), 413)
    assert error["code"] == "ngram_too_large" and "order" in error["message"]
    client.delete(f"/v1/datasets/{dataset}")
