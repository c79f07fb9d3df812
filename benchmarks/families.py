"""ModernBERT, MPNet and Pythia in fp32: ours over HTTP, and transformers in process.

python -m benchmarks.families [modernbert] [mpnet] [pythia] [long]
"""

import sys
from functools import partial
from itertools import count

import numpy as np
import torch
import transformers

from benchmarks.harness import alternate, serve
from benchmarks.speed import language
from benchmarks.speed.results import Ratio, show
from benchmarks.speed.work import Caller, sentences
from headwater.storage import hub
from tests.models.transformer.test_pretrained import SOURCES

ROUNDS = 2


class Encoder:
    """At its best: fused attention where it has it, and batches of like length."""

    def __init__(self, folder):
        self.tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
        self.model = transformers.AutoModel.from_pretrained(folder, dtype=torch.float32).eval()

    @torch.inference_mode()
    def embed(self, texts):
        order, means = np.argsort([len(ids) for ids in self.tokenizer(texts).input_ids]), []
        for start in range(0, len(texts), 16):
            chosen = [texts[at] for at in order[start : start + 16]]
            batch = self.tokenizer(chosen, padding=True, return_tensors="pt")
            states = self.model(**batch).last_hidden_state
            means.append((states * batch["attention_mask"][..., None]).sum(1))
        return torch.nn.functional.normalize(torch.cat(means)).numpy()[np.argsort(order)]


class Decoder(language.Transformers):
    def __init__(self, folder):
        self.tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
        self.tokenizer.pad_token = self.start = self.tokenizer.eos_token
        self.model = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)


def race(work, ours, theirs, texts, size):
    """Each round has new texts, so that none is answered from a cache."""
    outputs = {}

    def run(function, starts):
        start = next(starts)
        outputs[function] = function(texts[start : start + size])

    seconds = alternate({f: partial(run, f, count(0, size)) for f in (ours, theirs)}, ROUNDS)
    note = f"within {np.abs(np.subtract(outputs[ours], outputs[theirs])).max():.1g}"
    return Ratio(
        work, "transformers", size / seconds[ours], size / seconds[theirs], "texts/s", note
    )


def singly(function):
    return lambda texts: [function([text]) for text in texts]


def encoder_ratios(name, folder, post):
    def embed(texts):
        return [
            row["embedding"] for row in post("/v1/embeddings", input=texts, normalize=True)["data"]
        ]

    peer = Encoder(folder).embed
    if name == "long":
        long = [" ".join(sentences("train")[at : at + 90]) for at in range(0, 900, 90)]
        yield race("modernbert: a text of about 2,000 tokens", embed, peer, long, 1)
        return
    yield race(f"{name}: sentences in bulk", embed, peer, sentences(), 32)
    yield race(f"{name}: one sentence at a time", singly(embed), singly(peer), sentences(), 4)


def decoder_ratios(name, folder, post):
    def next_token(prompts):
        return [post("/v1/next-token", prompt=prompt)["top"][0]["logprob"] for prompt in prompts]

    def score(texts):
        return [one["logprob"] for one in post("/v1/score", inputs=texts)["results"]]

    peer = Decoder(folder)
    yield race(f"{name}: next token", next_token, peer.next_token, sentences(), 16)
    yield race(f"{name}: scoring", score, peer.score, sentences("train"), 32)


def main(names):
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    sources = SOURCES | {"long": SOURCES["modernbert"]}
    folders = {name: hub.fetch(*sources[name], offline=False) for name in names}
    flags = [f"--model={name}={folder}" for name, folder in folders.items()]
    with serve(
        "--no-worker", "--precision=fp32", *flags, env={"HEADWATER_DEVICE": "cpu"}
    ) as server:
        for name, folder in folders.items():
            measure = decoder_ratios if name == "pythia" else encoder_ratios
            show(list(measure(name, folder, partial(Caller(server).post, model=name))))


if __name__ == "__main__":
    main(sys.argv[1:] or ["modernbert", "mpnet", "pythia", "long"])
