"""GPT-2 in fp32: ours over HTTP, and transformers in process.

Every round has new prompts, so that none is answered from the server's cache of prefixes.
"""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import torch

from benchmarks.harness import alternate, serve
from benchmarks.peers.processes import folder_of
from benchmarks.speed.limit import read_limit
from benchmarks.speed.results import Ratio
from benchmarks.speed.work import Caller, sentences

PROMPTS, SCORED, NEW_TOKENS, STREAMS = 16, 64, 48, 8


class Transformers:
    """At its best: only the logits that are needed, and batches of like length."""

    def __init__(self):
        import transformers

        transformers.logging.disable_progress_bar()
        self.tokenizer = transformers.AutoTokenizer.from_pretrained(folder_of("gpt2"))
        self.tokenizer.pad_token = self.start = self.tokenizer.eos_token
        self.model = transformers.AutoModelForCausalLM.from_pretrained(folder_of("gpt2")).eval()

    def encode(self, texts):
        return self.tokenizer([self.start + t for t in texts], padding=True, return_tensors="pt")

    @torch.inference_mode()
    def next_token(self, prompts):
        best = []
        for prompt in prompts:
            logits = self.model(**self.encode([prompt]), logits_to_keep=1, use_cache=False).logits
            best.append(float(logits[0, -1].log_softmax(-1).topk(10).values[0]))
        return best

    @torch.inference_mode()
    def score(self, texts):
        order, totals = np.argsort([len(text) for text in texts]), []
        for start in range(0, len(texts), 8):
            batch = self.encode([texts[at] for at in order[start : start + 8]])
            ids, mask = batch["input_ids"], batch["attention_mask"]
            logits = self.model(ids[:, :-1], attention_mask=mask[:, :-1], use_cache=False).logits
            own = logits.log_softmax(-1).gather(-1, ids[:, 1:, None])[..., 0]
            totals += (own * mask[:, 1:]).sum(1).tolist()
        return np.array(totals)[np.argsort(order)]

    def generate(self, prompts):
        batch, end = self.encode(prompts), self.tokenizer.eos_token_id
        options = {"max_new_tokens": NEW_TOKENS, "suppress_tokens": [end], "pad_token_id": end}
        ids = self.model.generate(**batch, do_sample=False, **options)
        return self.tokenizer.batch_decode(ids[:, -NEW_TOKENS:])


class Headwater:
    def __init__(self, server):
        self.server = server

    def next_token(self, prompts):
        post = partial(Caller(self.server).post, "/v1/next-token")
        return [post(prompt=prompt)["top"][0]["logprob"] for prompt in prompts]

    def score(self, texts):
        return [
            r["logprob"] for r in Caller(self.server).post("/v1/score", inputs=texts)["results"]
        ]

    def generate(self, prompts):
        """Each prompt from a client of its own."""
        options = {"max_tokens": NEW_TOKENS, "temperature": 0, "logit_bias": {"50256": -100}}

        def complete(prompt):
            reply = Caller(self.server).post("/v1/completions", prompt=prompt, bos=True, **options)
            assert reply["usage"]["completion_tokens"] == NEW_TOKENS
            return reply["choices"][0]["text"]

        with ThreadPoolExecutor(len(prompts)) as threads:
            return list(threads.map(complete, prompts))


def gpt2(rounds):
    """Next token, scoring, generating, and eight generations at once."""
    peer, short = Transformers(), [" ".join(text.split()[:8]) for text in sentences()]

    def race(sides, texts):
        """Seconds and last outputs. A side is a function and how many texts it takes a round."""
        outputs = {name: [] for name in sides}

        def run(name):
            function, count = sides[name]
            start = len(outputs[name]) * count
            outputs[name].append(function(texts[start : start + count]))

        seconds = alternate({name: partial(run, name) for name in sides}, rounds)
        return seconds, {name: results[-1] for name, results in outputs.items()}

    def pair(method, count, texts):
        sides = {"ours": (getattr(ours, method), count), "peer": (getattr(peer, method), count)}
        seconds, outputs = race(sides, texts)
        gap = np.abs(np.subtract(outputs["ours"], outputs["peer"])).max()
        return seconds["ours"] / count, seconds["peer"] / count, f"logprobs within {gap:.1g}"

    with serve("--no-worker", "--precision=fp32", env={"HEADWATER_DEVICE": "cpu"}) as server:
        ours = Headwater(server)
        next_ours, next_peer, next_note = pair("next_token", PROMPTS, sentences())
        score_ours, score_peer, score_note = pair("score", SCORED, sentences("train"))
        seconds, texts = race(
            {
                "ours": (ours.generate, 1),
                "peer": (peer.generate, 1),
                "many": (lambda prompts: ours.generate([p.title() for p in prompts]), STREAMS),
            },
            short[400:],
        )
    single, theirs, many = (NEW_TOKENS / seconds[name] for name in ("ours", "peer", "many"))
    same = "the same text" if texts["ours"] == texts["peer"] else "different texts"
    # Each token reads every weight once, so memory sets a ceiling for one stream.
    ceiling = read_limit() / sum(weight.nbytes for weight in peer.model.parameters())
    same += f"; memory allows {ceiling:.0f} tokens/s"
    return [
        Ratio(
            "GPT-2 next token",
            "transformers",
            next_ours * 1e3,
            next_peer * 1e3,
            "ms",
            next_note,
        ),
        Ratio(
            "GPT-2 scoring",
            "transformers",
            1 / score_ours,
            1 / score_peer,
            "texts/s",
            score_note,
        ),
        Ratio("GPT-2 generating", "transformers", single, theirs, "tokens/s", same),
        Ratio("Eight generations at once", "our single stream", many * STREAMS, single, "tokens/s"),
    ]
