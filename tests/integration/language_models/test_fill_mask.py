import pytest

from tests.support.calls import ok, refusal
from tests.support.oracles import MASKED, approx, masked


def fill(client, model, inputs, **options):
    body = {"model": model, "inputs": inputs, **options}
    return ok(client.post("/v1/fill-mask", json=body))["results"]


def places(oracle, ids):
    return [at for at, id_ in enumerate(ids) if id_ == oracle.tokenizer.mask_token_id]


@pytest.mark.parametrize("model", MASKED)
def test_several_masks_have_transformers_probabilities(client, tiny, model):
    oracle = masked(tiny[model])
    mask = oracle.tokenizer.mask_token
    texts = [f"😀 the {mask} sat on the {mask}.", f"{mask} is"]
    for text, result in zip(texts, fill(client, model, texts, top_k=3), strict=True):
        ids = oracle.tokenizer(text).input_ids
        rows = oracle.logprobs(ids)[places(oracle, ids)]
        for row, found in zip(rows, result["masks"], strict=True):
            assert text[found["start"] : found["end"]] == mask
            assert [one["id"] for one in found["top"]] == row.topk(3).indices.tolist()
            assert [one["prob"] for one in found["top"]] == approx(
                row.topk(3).values.exp(), abs=1e-5
            )


@pytest.mark.parametrize("model", ["tiny-bert", "tiny-modernbert"])
def test_every_piece_of_a_target_is_scored(client, tiny, model):
    oracle = masked(tiny[model])
    marks, targets = oracle.tokenizer, ["cat", "zebra", "zebras", "lazy dog"]
    [result] = fill(client, model, f"we saw a {marks.mask_token} there", targets=targets)
    for target, found in zip(targets, result["masks"][0]["targets"], strict=True):
        sentence = f"we saw a {target} there"
        whole, first = marks(sentence).input_ids, 1 + len(oracle.ids("we saw a"))
        stop = first + len(oracle.ids(f" {target}"))
        expected = sum(
            oracle.logprobs(whole[:at] + [marks.mask_token_id] * (stop - at) + whole[stop:])[
                at, whole[at]
            ]
            for at in range(first, stop)
        )
        assert (found["ids"], found["sequence"]) == (whole[first:stop], sentence)
        assert found["logprob"] == approx(expected, abs=1e-3)
        assert (found["id"] is None) == (stop - first > 1)


def test_a_piece_can_be_named_as_the_vocabulary_spells_it(client):
    [result] = fill(client, "tiny-bert", "The Cat [MASK]!", targets=["##ing"])
    [target] = result["masks"][0]["targets"]
    assert (len(target["ids"]), target["sequence"]) == (1, "The Cating!")


def test_a_mask_may_be_in_the_second_of_a_pair(client, tiny):
    oracle = masked(tiny["tiny-bert"])
    inputs = oracle.tokenizer("a cat", "it [MASK]", return_tensors="pt")
    best = oracle.model(**inputs).logits[0, -2].softmax(-1).max().item()
    [result] = fill(client, "tiny-bert", [{"text": "a cat", "text_pair": "it [MASK]"}])
    [mask] = result["masks"]
    assert (mask["segment"], mask["start"], mask["top"][0]["prob"]) == (
        1,
        3,
        approx(best, abs=1e-5),
    )


def test_a_long_text_is_refused_cut_or_read_around_its_mask(client):
    late = {"model": "tiny-bert", "inputs": "dog " * 50 + "the " * 61 + "[MASK]"}
    for overflow in ("error", "truncate"):
        error = refusal(client.post("/v1/fill-mask", json=late | {"overflow": overflow}))
        assert error["code"] == "context_length_exceeded"
    for long, short, overflow, flag in (
        (late["inputs"], "the " * 61 + "[MASK]", "window", "windowed"),
        ("[MASK]" + " the" * 90, "[MASK]" + " the" * 61, "truncate", "truncated"),
    ):
        fitted, alone = fill(client, "tiny-bert", [long, short], overflow=overflow)
        assert fitted[flag] and not alone[flag]
        probs = [[one["prob"] for one in r["masks"][0]["top"]] for r in (fitted, alone)]
        assert probs[0] == approx(probs[1], abs=1e-5)


@pytest.mark.parametrize(
    ("body", "code", "said"),
    [
        ({"model": "tiny-roberta"}, "no_mask", "<mask>"),
        ({"model": "tiny-gpt2"}, "wrong_model_kind", "masked"),
        ({"targets": ["上"]}, "unknown_token", "上"),
        ({"targets": [" "]}, "unknown_token", "target"),
        ({"targets": ["z" * 70]}, "context_length_exceeded", "64"),
    ],
)
def test_bad_requests_say_what_to_change(client, body, code, said):
    body = {"model": "tiny-bert", "inputs": "a [MASK]"} | body
    error = refusal(client.post("/v1/fill-mask", json=body))
    assert error["code"] == code and said in error["message"]
