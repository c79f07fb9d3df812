import numpy as np
import pytest
from huggingface_hub import InferenceClient
from huggingface_hub.errors import HfHubHTTPError
from numpy.testing import assert_allclose

from tests.support.calls import ok, refusal

TEXT = "a very good film"


@pytest.fixture
def hub(server):
    return lambda path: InferenceClient(model=f"{server.url}/hf/{path}", token="hf_private_token")


@pytest.fixture
def pipeline(tiny):
    import transformers

    return lambda task, model: transformers.pipeline(task, str(tiny[model]), device="cpu")


@pytest.mark.parametrize("function", [None, "sigmoid", "softmax", "none"])
@pytest.mark.parametrize("model", ["tiny-sentiment", "tiny-multilabel"])
def test_classification_gives_every_label_as_the_pipeline_does(hub, pipeline, model, function):
    found = hub(f"text-classification/{model}").text_classification(
        TEXT, function_to_apply=function
    )
    expected = pipeline("text-classification", model)(TEXT, top_k=None, function_to_apply=function)
    assert [one.label for one in found] == [one["label"] for one in expected]
    assert_allclose([one.score for one in found], [one["score"] for one in expected], atol=1e-4)


def test_classification_nests_a_list_for_each_text_and_names_the_model(client):
    body = {"inputs": [TEXT, "cat " * 90], "parameters": {"top_k": 1}, "options": {"use_cache": 0}}
    path = "/hf/text-classification/tiny-sentiment@1"
    assert refusal(client.post(path, json=body))["code"] == "context_length_exceeded"
    body["parameters"]["truncation"] = True
    response = client.post(path, json=body)
    assert [len(labels) for labels in ok(response)] == [1, 1]
    assert response.headers["x-headwater-model"] == "tiny-sentiment"
    assert response.headers["x-headwater-notices"] == "truncated"


@pytest.mark.parametrize("options", [{}, {"top_k": 2}, {"targets": ["dog", "cat", "film"]}])
def test_masks_are_filled_as_the_pipeline_fills_them(hub, pipeline, options):
    text = "the [MASK] sat"
    found = hub("fill-mask/tiny-bert").fill_mask(text, **options)
    expected = pipeline("fill-mask", "tiny-bert")(text, **options)
    assert [(one.token, one.token_str) for one in found] == [
        (one["token"], one["token_str"]) for one in expected
    ]
    assert_allclose([one.score for one in found], [one["score"] for one in expected], atol=1e-4)
    if "targets" in options:
        assert [one.sequence for one in found] == [one["sequence"] for one in expected]


def test_a_target_of_several_pieces_is_scored_on_all_of_them(hub):
    whole, first = (
        hub("fill-mask/tiny-bert").fill_mask("the [MASK] sat", targets=[target])[0]
        for target in ("oxen", "o")
    )
    assert (whole.token_str, whole.sequence) == ("oxen", "the oxen sat")
    assert whole.score < first.score / 100


def test_several_texts_and_several_masks_each_add_a_level(client):
    body = {"inputs": ["a [MASK]", "[MASK] [MASK]"], "parameters": {"top_k": 3}}
    one, two = ok(client.post("/hf/fill-mask/tiny-bert", json=body))
    assert (np.shape(one), np.shape(two)) == ((3,), (2, 3))


def test_features_are_the_embeddings_in_a_rectangular_array(hub, client):
    features = hub("feature-extraction/tiny-encoder").feature_extraction
    request = {"model": "tiny-encoder", "input": [TEXT, "a"]}
    expected = [row["embedding"] for row in ok(client.post("/v1/embeddings", json=request))["data"]]
    assert_allclose(features([TEXT, "a"]), expected, atol=1e-6)
    assert_allclose(features(TEXT), expected[0], atol=1e-6)
    assert np.linalg.norm(features(TEXT, normalize=False)) > 1.5
    assert features("cat " * 90, truncate=True).shape == (32,)
    with pytest.raises(HfHubHTTPError, match="92 tokens"):
        features("cat " * 90)
    with pytest.raises(HfHubHTTPError, match="truncation_direction"):
        features(TEXT, truncate=True, truncation_direction="left")


def test_a_language_model_prefers_the_label_that_the_text_makes_likelier(hub, client):
    found = hub("zero-shot-classification/tiny-gpt2").zero_shot_classification(
        TEXT, ["good", "bad"], hypothesis_template="it is {}"
    )
    request = {"model": "tiny-gpt2", "candidates": [" it is good", " it is bad"]}
    after, alone = (
        np.array([one["share"] for one in ok(client.post("/v1/rank", json=body))["results"]])
        for body in (request | {"context": TEXT}, request)
    )
    scores = {one.label: one.score for one in found}
    assert_allclose([scores["good"], scores["bad"]], after / alone / sum(after / alone), atol=1e-4)
    assert found[0].score >= found[1].score


@pytest.mark.parametrize(
    ("path", "parameters", "status", "said"),
    [
        ("translation/tiny-gpt2", {}, 404, "fill-mask"),
        ("fill-mask/google-bert/bert-base-uncased", {}, 404, "never a hub id"),
        ("fill-mask/tiny-gpt2", {}, 422, "masked"),
        ("zero-shot-classification/tiny-sentiment", {}, 422, "entailment"),
        ("zero-shot-classification/tiny-gpt2", {"multi_label": True}, 422, "multi_label"),
        ("zero-shot-classification/tiny-gpt2", {"hypothesis_template": "{0.title}"}, 422, "{}"),
    ],
)
def test_mistakes_are_explained(client, path, parameters, status, said):
    body = {"inputs": TEXT, "parameters": {"candidate_labels": ["a", "b"], **parameters}}
    assert said in refusal(client.post(f"/hf/{path}", json=body), status)["message"]


@pytest.mark.parametrize(
    ("path", "advice"),
    [
        ("text-classification/tiny-sentiment", "parameters.truncation"),
        ("zero-shot-classification/tiny-gpt2", "parameters.truncation"),
        ("feature-extraction/tiny-encoder", "set truncate"),
        ("fill-mask/tiny-bert", "/v1/fill-mask"),
    ],
)
def test_a_text_that_is_too_long_gets_advice_that_works(client, path, advice):
    body = {"inputs": "[MASK]" + " cat" * 90, "parameters": {"candidate_labels": ["a", "b"]}}
    error = refusal(client.post(f"/hf/{path}", json=body))
    assert advice in error["message"] and "set overflow" not in error["message"]
    assert error["param"].startswith("inputs")
    if not path.startswith("fill-mask"):
        body["parameters"]["truncation"] = True
        assert client.post(f"/hf/{path}", json=body).headers["x-headwater-notices"] == "truncated"


def test_max_length_truncates_as_in_the_pipeline(client, pipeline):
    parameters = {"truncation": True, "max_length": 4}
    body = {"inputs": TEXT, "parameters": parameters}
    [found] = ok(client.post("/hf/text-classification/tiny-sentiment", json=body))
    expected = pipeline("text-classification", "tiny-sentiment")(TEXT, top_k=None, **parameters)
    assert_allclose([one["score"] for one in found], [one["score"] for one in expected], atol=1e-5)


def test_the_users_hub_token_is_never_logged(hub, server):
    hub("text-classification/tiny-sentiment").text_classification(TEXT)
    assert "hf_private_token" not in server.log
