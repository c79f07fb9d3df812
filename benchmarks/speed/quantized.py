"""Generating with 8-bit weights, against llama.cpp's Q8_0. Both are servers, called over HTTP."""

import shutil
from functools import partial

import torch

from benchmarks.harness import alternate, serve
from benchmarks.peers.llama import Llama
from benchmarks.peers.processes import folder_of
from benchmarks.speed.results import Ratio
from benchmarks.speed.work import Caller, sentences
from headwater.storage import hub
from headwater_models.transformer.model import load_transformer
from headwater_models.transformer.network import Segment

PEER, NEW_TOKENS = "llama.cpp Q8_0", 64
FOLDERS = {
    "GPT-2": partial(folder_of, "gpt2"),
    "SmolLM2": partial(
        hub.fetch,
        "HuggingFaceTB/SmolLM2-135M",
        "93efa2f097d58c2a74874c7e644dbc9b0cee75a2",
        offline=False,
    ),
}


def generating(name, rounds):
    work, folder = f"{name} generating, int8", FOLDERS[name]()
    if not shutil.which("llama-server"):
        return [Ratio(work, PEER, note="not measured: see benchmarks/peers/llama.py")]
    peer = Llama(name, folder)
    flags = ["--no-worker", "--precision=int8", f"--model=quantized={folder}"]
    with serve(*flags, env={"HEADWATER_DEVICE": "cpu"}) as server, peer.server() as theirs:
        end = str(_end_token(folder))
        sides = {
            "ours": _completer(server, model="quantized", logit_bias={end: -100}),
            "peer": _completer(theirs, ignore_eos=True),
        }
        seconds = alternate(sides, rounds)
        precision = Caller(server).post("/v1/next-token", model="quantized", prompt="A")[
            "precision"
        ]
        assert precision == "int8", f"the model stepped up to {precision}"
    bare = peer.bare_rate()
    ours, theirs = _total_variations(folder, peer)
    note = (
        f"total variation from fp32: ours {ours:.3f}, theirs {theirs:.3f}; "
        f"llama-bench, with no server, prompt or sampling, did {bare:.3g}"
    )
    return [Ratio(work, PEER, *(NEW_TOKENS / seconds[side] for side in sides), "tokens/s", note)]


def _completer(server, **options):
    """Completes a new prompt at each call, so that none is answered from a cache."""
    prompts = (" ".join(text.split()[:8]) for text in sentences())
    post = partial(Caller(server).post, "/v1/completions", max_tokens=NEW_TOKENS, temperature=0)

    def complete():
        assert post(prompt=next(prompts), **options)["usage"]["completion_tokens"] == NEW_TOKENS

    return complete


def _end_token(folder):
    from transformers import AutoConfig

    return AutoConfig.from_pretrained(folder).eos_token_id


@torch.inference_mode()
def _total_variations(folder, peer):
    """Ours and theirs from transformers in fp32: the mean over the positions of one passage."""
    from transformers import AutoModelForCausalLM, AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(folder)
    # With GPT-2's odd vocabulary, llama-results fails unless the length is a multiple of four.
    passage = tokenizer(" ".join(sentences()[100:110])).input_ids[:160]
    ids, theirs = peer.logits(tokenizer.decode(passage, clean_up_tokenization_spaces=False))
    reference = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    exact = reference(torch.tensor([ids])).logits[0].softmax(-1)
    network = load_transformer(folder, precision="int8").network
    cache = network.new_cache()  # one token at a time, as in generating
    ours = torch.cat([network.logits(*network.hidden([Segment([i], cache=cache)])) for i in ids])
    return [
        float((logits.softmax(-1) - exact).abs().sum(-1).mean() / 2)
        for logits in (ours, torch.from_numpy(theirs))
    ]
