"""GPT-2 in process: what sampling adds to a token, and a step of many streams."""

from functools import partial

import numpy as np
import torch

from benchmarks.harness import alternate, table
from benchmarks.peers.processes import folder_of
from benchmarks.speed.work import sentences
from headwater_models.language.causal_inputs import CausalInput, run_causal
from headwater_models.language.decoder import Decoder
from headwater_models.language.generation import Detokenizer, Generation, advance
from headwater_models.language.logprobs import LogprobParams
from headwater_models.language.sampling import LogitsWarper, Sampler, SamplingParams
from headwater_models.language.token_table import TokenTable
from headwater_models.transformer.memory import keep_working_memory
from headwater_models.transformer.model import load_transformer
from tests.models.transformer.test_streams import Operations

WARPERS = {
    "greedy": LogitsWarper(0),
    "temperature 1": LogitsWarper(),
    "top_p 0.9": LogitsWarper(top_p=0.9),
    "top_p 0.9, top_k 50, temperature 0.8": LogitsWarper(0.8, 50, 0.9),
}


def sampling(real):
    flat = np.random.default_rng(0).normal(-10.8, 0.01, np.shape(real)).astype(np.float32)
    rows = []
    for name, warper in WARPERS.items():
        draw = Sampler(SamplingParams(warper), 0).draw
        kinds = {"real": real, "flat": flat, "equal": np.full_like(flat, -10.8)}
        sides = {kind: partial(lambda f, r: [*map(f, r)], draw, r) for kind, r in kinds.items()}
        rows.append([name, *(1e3 * s / len(real) for s in alternate(sides, pause=0).values())])
    table(["Sampling", "GPT-2's", "Nearly flat", "Flat"], rows, "Milliseconds to draw a token")


@torch.no_grad()
def main():
    keep_working_memory()
    model = load_transformer(folder_of("gpt2"))
    decoder, tokens = Decoder.of(model), TokenTable(model.tokenizer, model.tokenizer.size)
    prompts = [
        CausalInput(one.ids, LogprobParams(last=True), decoder.new_past())
        for one in model.tokenizer.encode_all(sentences()[:32])
    ]
    firsts = [scores.last for scores in run_causal(decoder, prompts)]
    sampling(firsts)
    rows = []
    for count in (1, 8, 32):
        streams = []
        for prompt, first in zip(prompts[:count], firsts, strict=False):
            sampler = Sampler(SamplingParams(WARPERS["greedy"]), 0)
            streams.append(Generation(prompt.past, tokens, sampler, Detokenizer(), frozenset(), 99))
            streams[-1].draw(first)
        seconds = alternate({"step": partial(advance, decoder, streams)}, 9, pause=0)["step"]
        with Operations() as counted:
            advance(decoder, streams)
        rows.append([count, counted.count, 1e3 * seconds, count / seconds])
    table(["Streams", "Operations", "Milliseconds", "Tokens/s"], rows, "One step, in fp32")


if __name__ == "__main__":
    main()
