"""Raw logits, the logit lens and ablation, against transformers with hooks."""

from contextlib import ExitStack

import pytest
import torch

from tests.support.calls import ok, refusal
from tests.support.oracles import approx, causal

PROMPT = "The quick brown fox jumps over"
SVG = {"Accept": "image/svg+xml"}
# The blocks, a block's attention projection, and the final norm.
MODULES = {
    "tiny-gpt2": ("h", "attn.c_proj", "ln_f"),
    "tiny-llama": ("layers", "self_attn.o_proj", "norm"),
    "tiny-qwen": ("layers", "self_attn.o_proj", "norm"),
    "tiny-neox": ("layers", "attention.dense", "final_layer_norm"),
}


@pytest.fixture
def ask(client):
    return lambda model="tiny-gpt2", headers=None, **options: client.post(
        "/v1/next-token", json={"model": model, "prompt": PROMPT, **options}, headers=headers
    )


@torch.no_grad()
def hooked_logits(oracle, name, ids, off):
    """(layers, tokens, vocabulary), with these (layer, head) zeroed."""
    blocks, projection, norm = MODULES[name]
    body, outputs = oracle.model.base_model, []
    with ExitStack() as hooks:
        for layer, block in enumerate(getattr(body, blocks)):
            kept = torch.tensor([(layer, head) not in off for head in range(4)])
            hook = block.get_submodule(projection).register_forward_pre_hook(
                lambda _, inputs, kept=kept: inputs[0] * kept.repeat_interleave(8)
            )
            hooks.enter_context(hook)
            hooks.enter_context(block.register_forward_hook(lambda _, __, x: outputs.append(x)))
        body(torch.tensor([ids]))
    return oracle.model.get_output_embeddings()(getattr(body, norm)(torch.cat(outputs)))


def assert_lists(top, logits, temperature=1):
    best = logits.topk(len(top))
    assert [one["id"] for one in top] == best.indices.tolist()
    assert [one["logit"] for one in top] == approx(best.values, abs=1e-4)
    probs = (logits / temperature).softmax(-1)[best.indices]
    assert [one["prob"] for one in top] == approx(probs, abs=1e-4)


@pytest.mark.parametrize("model", MODULES)
def test_the_lens_and_ablation_match_and_leave_later_answers_alone(ask, tiny, model):
    oracle = causal(tiny[model])
    ids, more = oracle.start + oracle.ids(PROMPT), oracle.ids(" the lazy dog")
    # Each request follows one that could have left other keys and values in the prefix cache.
    for off in ([(0, 1), (1, 3), (0, 2)], [], [(0, 0)], []):
        heads = [{"layer": layer - 2, "head": head} for layer, head in off]
        options = {"lens": True, "temperature": 0.7, "candidates": [" the lazy dog"]}
        reply = ok(ask(model, ablate=heads, **options))
        logits = hooked_logits(oracle, model, ids + more[:-1], off)[:, len(ids) - 1 :]
        assert_lists(reply["top"], logits[-1, 0], 0.7)
        assert [layer["layer"] for layer in reply["layers"]] == [0, 1]
        for layer, expected in zip(reply["layers"], logits[:, 0], strict=True):
            assert_lists(layer["top"], expected, 0.7)
        total = (logits[-1] / 0.7).log_softmax(-1)[range(len(more)), more].sum()
        assert reply["candidates"][0]["logprob"] == approx(total, abs=1e-3)
        assert [(one["layer"], one["head"]) for one in reply["ablated"]] == sorted(off)
    first = ok(ask(model, prompt="", lens=True))["layers"][0]
    assert_lists(first["top"], hooked_logits(oracle, model, oracle.start, [])[0, 0])


def test_appended_ids_are_read_as_given_and_any_model_has_logits(ask, tiny):
    oracle, more = causal(tiny["tiny-opt"]), [200, 7, 7]
    reply = ok(ask("tiny-opt", append_ids=more, top_words=2))
    ids = torch.tensor([oracle.start + oracle.ids(PROMPT) + more])
    assert_lists(reply["top"], oracle.model(ids).logits[0, -1].detach())
    assert [(one["id"], one["start"]) for one in reply["tokens"][-3:]] == [
        (id_, len(PROMPT)) for id_ in more
    ]
    cut = ok(ask(append_ids=[7] * 61, overflow="truncate"))
    assert cut["truncated"] and [one["id"] for one in cut["tokens"][2:]] == [7] * 61


@pytest.mark.parametrize(
    ("options", "code", "param"),
    [
        ({"ablate": [{"layer": 2, "head": 0}]}, "out_of_range", "ablate"),
        ({"ablate": [{"layer": 0, "head": -5}]}, "out_of_range", "ablate"),
        ({"model": "tiny-opt", "ablate": [{"layer": 0, "head": 0}]}, "unsupported_model", "ablate"),
        ({"model": "tiny-opt", "lens": True}, "unsupported_model", "lens"),
        ({"append_ids": [10**6]}, "unknown_token", "append_ids"),
        ({"append_ids": [7] * 64, "overflow": "truncate"}, "context_length_exceeded", "prompt"),
    ],
)
def test_what_cannot_be_done_is_refused(ask, options, code, param):
    error = refusal(ask(**options))
    assert (error["code"], error["param"]) == (code, param)


def test_pictures_state_their_temperature(ask):
    assert "Probability at temperature 1<" in ask(headers=SVG).text
    options = {"temperature": 0.5, "top_p": 0.2, "ablate": [{"layer": 1, "head": 2}]}
    picture = ask(headers=SVG, lens=True, **options).text
    assert "Logit lens at temperature 0.5, top_p 0.2, without head 1.2." in picture


def test_a_model_says_how_it_runs_and_why(ask, client):
    def execution(model):
        ok(ask(model))
        return ok(client.get(f"/v1/models/{model}"))["execution"]

    tuned, other = execution("tiny-neox"), execution("tiny-opt")
    assert (tuned["path"], other["path"]) == ("tuned", "transformers")
    assert tuned["precision_reason"] == "The server's precision is fp32."
    assert "it needs a GPU" in tuned["attention"]
    assert {kernel["kernel"] for kernel in tuned["kernels"]} == {"torch"} and not other["kernels"]
    assert other["path_reason"] == "The tuned path does not implement the opt family."
