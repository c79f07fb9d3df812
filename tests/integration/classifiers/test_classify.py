import math
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from transformers import AutoModelForSequenceClassification, AutoTokenizer

from tests.support.calls import ok, refusal
from tests.support.checkpoints import save_checkpoint

TEXTS = ["this is", "a lovely film", "", "it was so dull , and the book is awful too", "上海 a😀b"]


def classify(client, inputs, model="tiny-sentiment", **options):
    return client.post("/v1/classify", json={"model": model, "inputs": inputs, **options})


def oracle(folder):
    tokenizer = AutoTokenizer.from_pretrained(folder)
    model = AutoModelForSequenceClassification.from_pretrained(folder).requires_grad_(False)
    return lambda *text, **options: model(
        **tokenizer(*text, return_tensors="pt", **options)
    ).logits[0]


def near(probs):
    return pytest.approx(probs.tolist(), abs=1e-4)


def test_probabilities_match_transformers_alone_and_in_a_batch(client, tiny):
    logits = oracle(tiny["tiny-sentiment"])
    reply = ok(classify(client, TEXTS))
    assert (reply["model"], reply["version"], reply["precision"]) == ("tiny-sentiment", 1, "fp32")
    for text, result in zip(TEXTS, reply["results"], strict=True):
        [alone] = ok(classify(client, text))["results"]
        for found in (result, alone):
            assert list(found["probs"].values()) == near(logits(text).softmax(-1))
            assert found["probs"][found["label"]] == found["prob"] == max(found["probs"].values())


def test_a_multi_label_model_reads_pairs_and_gives_each_label_its_own_probability(client, tiny):
    expected = oracle(tiny["tiny-multilabel"])("a good day", "i hate it").sigmoid()
    pair = {"text": "a good day", "text_pair": "i hate it"}
    [result, _] = ok(classify(client, [pair, "no pair"], "tiny-multilabel"))["results"]
    assert list(result["probs"].values()) == near(expected)
    assert set(result["labels"]) == {label for label, p in result["probs"].items() if p >= 0.5}
    [top] = ok(classify(client, pair, "tiny-multilabel", top_k=1))["results"]
    assert list(top["probs"].values()) == near(expected.max()[None])


def test_long_texts_that_differ_only_at_the_end_are_refused_or_flagged(client, tiny):
    texts = ["the film " * 50 + ending for ending in ("is great", "is awful")]
    error = refusal(classify(client, ["short", *texts]))
    assert (error["code"], error["param"]) == ("context_length_exceeded", "inputs[1]")
    assert "104" in error["message"] and "64" in error["message"]

    logits = oracle(tiny["tiny-sentiment"])
    reply = ok(classify(client, ["short", *texts], overflow="truncate"))
    assert [result["truncated"] for result in reply["results"]] == [False, True, True]
    assert [notice["code"] for notice in reply["notices"]] == ["truncated"]
    expected = logits(texts[0], truncation=True).softmax(-1)
    assert list(reply["results"][1]["probs"].values()) == near(expected)

    for text, result in zip(
        texts, ok(classify(client, texts, overflow="window"))["results"], strict=True
    ):
        ends = [" ".join(words) for words in (text.split()[:62], text.split()[-62:])]
        assert (result["windows"], result["windowed"], result["truncated"]) == (2, True, False)
        assert list(result["probs"].values()) == near((sum(map(logits, ends)) / 2).softmax(-1))


def test_one_bad_request_among_truncating_and_plain_ones_fails_alone(client):
    requests = [("good " * 200, "truncate"), ("good", "error")] * 4
    requests[3] = ("good " * 200, "error")
    with ThreadPoolExecutor(8) as threads:
        replies = threads.map(lambda r: classify(client, r[0], overflow=r[1]), requests)
        assert [reply.status_code for reply in replies] == [200] * 3 + [422] + [200] * 4


def test_a_thousand_inputs_come_back_in_order(client):
    texts = ["good " * (at % 40) + "film" for at in range(1024)]
    results = ok(classify(client, texts))["results"]
    assert len(results) == 1024
    for at in (0, 39, 517, 1023):
        [alone] = ok(classify(client, texts[at]))["results"]
        assert results[at]["probs"] == pytest.approx(alone["probs"], abs=1e-5)


def test_an_explanation_is_the_fall_in_log_odds_without_each_word(client, tiny):
    logits = oracle(tiny["tiny-sentiment"])
    [result, empty] = ok(classify(client, ["a dull film", ""], explain=True))["results"]
    sign = 1 if result["label"] == "POSITIVE" else -1
    whole, *without = (
        float(logits(text).diff()) * sign
        for text in ("a dull film", "dull film", "a film", "a dull")
    )
    assert [(word["word"], word["contribution"]) for word in result["explanation"]] == [
        (word, pytest.approx(whole - odds, abs=1e-4))
        for word, odds in zip(["a", "dull", "film"], without, strict=True)
    ]
    assert empty["explanation"] == []


@pytest.mark.parametrize(
    ("body", "status", "code"),
    [
        ({"model": "tiny-gpt2"}, 422, "wrong_model_kind"),
        ({"model": "nothing"}, 404, "model_not_found"),
        ({"inputs": ["a"] * 8193}, 422, "max_inputs"),
        ({"inputs": "a" * 2_000_001}, 422, "max_characters"),
        ({"inputs": "a " * 2000, "explain": True}, 422, "too_many_words"),
        ({"inputs": []}, 422, None),
        ({"inputs": [1]}, 422, None),
        ({"inputs": [["a", "b"]]}, 422, None),
        ({"inputs": None}, 422, None),
        ({"colour": "red"}, 422, None),
    ],
)
def test_bad_requests_are_refused(client, body, status, code):
    sent = {"model": "tiny-sentiment", "inputs": "a"} | body
    error = refusal(client.post("/v1/classify", json=sent), status)
    assert code in (None, error["code"])


@pytest.mark.slow
def test_fixed_logits_become_the_answers_of_their_task(start_server, tmp_path):
    tasks = {
        "multi": ([3.0, 3.0], "multi_label_classification"),
        "score": ([2.5], None),
        "scores": ([1.5, -4.0], "regression"),
    }
    for name, (logits, problem) in tasks.items():
        options = {"num_labels": len(logits), "problem_type": problem}
        model = save_checkpoint(tmp_path / name, "bert", "classifier", **options)
        model.classifier.weight.zero_()
        model.classifier.bias.copy_(torch.tensor(logits))
        model.save_pretrained(tmp_path / name)
    flags = [f"--model={name}={tmp_path / name}" for name in tasks]
    with start_server("--no-worker", "--precision=int8", *flags).client() as client:
        multi, score, scores = (ok(classify(client, "w1 w2", name))["results"][0] for name in tasks)
        record = ok(client.get("/v1/models/multi"))
    assert list(multi["probs"].values()) == pytest.approx([1 / (1 + math.exp(-3))] * 2)
    assert multi["labels"] == ["LABEL_0", "LABEL_1"]
    assert (score["value"], scores["values"]) == (2.5, {"LABEL_0": 1.5, "LABEL_1": -4.0})
    assert record["precision"] == "fp32" or record["probes"][-1]["passed"]
