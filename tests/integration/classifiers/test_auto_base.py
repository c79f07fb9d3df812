"""`base: auto` with tiny candidates."""

import pytest

from tests.support.calls import finish, refusal
from tests.support.classifiers import labelled, report, submit, train

AUTO = {"base": "auto", "base_candidates": ["tiny-encoder", "tiny-bert", "tiny-roberta"]}


def test_the_chosen_base_is_scored_on_other_rows_and_kept_in_retraining(client):
    result = train(client, "auto-based", labelled(100), **AUTO)
    trials = result["base_choice"]["trials"]
    assert [trial["base"] for trial in trials] == AUTO["base_candidates"]
    [chosen] = [trial for trial in trials if trial["status"] == "chosen"]
    assert chosen["score"] >= max(trial["score"] for trial in trials) - 0.1
    first = report(client, "auto-based")
    assert first["request"]["base"] == f"{chosen['base']}@1" == f"{first['encoder']['name']}@1"
    assert result["scored_rows"] == "outside_base_sample"
    assert result["metrics"]["rows"] + result["base_choice"]["rows"] == 100

    again = finish(client, client.post("/v1/models/auto-based/retrain", json={}))["result"]
    assert again["base_choice"] is None and again["metrics"]["rows"] == result["metrics"]["rows"]
    assert report(client, "auto-based@2")["base"] == first["base"]


def test_a_budget_that_no_candidate_meets_is_named(client):
    job = finish(client, submit(client, "auto-slow", labelled(50), **AUTO, max_latency_ms=1e-6))
    assert job["error"]["param"] == "max_latency_ms"


@pytest.mark.parametrize(
    ("count", "options", "status", "phrase"),
    [
        (20, AUTO, 422, "at least 40"),
        (50, AUTO | {"base_candidates": ["absent"]}, 404, "absent"),
        (50, AUTO | {"method": "mlp"}, 422, "`base: auto`"),
        (50, {"max_latency_ms": 5}, 422, "`base: auto`"),
    ],
)
def test_a_choice_that_cannot_be_made_is_refused(client, count, options, status, phrase):
    assert (
        phrase in refusal(submit(client, "auto-no", labelled(count), **options), status)["message"]
    )
