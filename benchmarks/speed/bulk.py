"""Many texts in one call: ours over HTTP, and the peer in its own process with no HTTP."""

from functools import cache, partial

import numpy as np
import torch

from benchmarks.harness import alternate, serve
from benchmarks.peers.processes import Runtime, folder_of
from benchmarks.speed.limit import distilbert_flop, matrix_limit
from benchmarks.speed.results import KEPT, NO_BF16, Ratio
from benchmarks.speed.work import Caller, long_texts, sentences
from headwater_models.transformer.hardware import precisions_to_try

WORK = "SST-2 dev in bulk"


@cache
def exact():
    """transformers' own fp32 probabilities for the dev sentences, worked out once and kept."""
    file = KEPT.with_name(f"sst2-{folder_of('sentiment').name}.npy")
    if not file.exists():
        order = np.argsort([len(text) for text in sentences()])
        probs = _through_pipeline(_pipeline(), [sentences()[at] for at in order])
        file.parent.mkdir(parents=True, exist_ok=True)
        np.save(file, probs[np.argsort(order)])
    return np.load(file)


def agreement(probs, reference):
    same = (probs.argmax(1) == reference.argmax(1)).mean()
    return f"{same:.1%} of labels, largest change {np.abs(probs - reference).max():.2g}"


def pipeline(rounds):
    """The transformers pipeline, in batches of 32, against fp32 and against the default."""
    texts, peer = sentences(), _pipeline()
    has_bf16 = "bf16" in precisions_to_try("bf16", "cpu")
    with _server("fp32") as plain, _server("auto") as default:
        sides = {"peer": partial(_through_pipeline, peer), "fp32": Caller(plain).classify}
        if has_bf16:
            sides["default"] = Caller(default).classify
        for side in sides.values():
            side(sentences("train")[:96])
        rates, outputs = _race(sides, texts, max(rounds // 3, 1), warm_ups=0)
    return [
        Ratio(f"{WORK}, {side}", "transformers pipeline", note=NO_BF16)
        if side not in sides
        else Ratio(
            *(f"{WORK}, {side}", "transformers pipeline", rates[side], rates["peer"]),
            *("texts/s", agreement(outputs[side], outputs["peer"])),
        )
        for side in ("fp32", "default")
    ]


def against(precision, engine, rounds):
    texts, work = sentences(), f"{WORK}, {precision}"
    if precision not in precisions_to_try(precision, "cpu"):
        note = NO_BF16.replace("bf16", precision)
        return [Ratio(work, f"{Runtime.NAMES[engine]} {precision}", note=note)]
    with _server(precision) as server, Runtime(engine, precision, "sentiment") as peer:
        caller = Caller(server)
        sides = {"ours": caller.classify, "peer": peer.tune(sentences("train")[:160])}
        rates, outputs = _race(sides, texts, rounds)
        assert caller.precision == precision, f"the model stepped up to {caller.precision}"
    limit = matrix_limit(precision)
    share = distilbert_flop(texts) * rates["ours"] / len(texts) / limit
    ours, theirs = (agreement(outputs[side], exact()) for side in sides)
    note = f"ours {ours}; theirs {theirs}; {share:.0%} of the limit of {limit / 1e9:.0f} GFLOP/s"
    return [Ratio(work, peer.name, rates["ours"], rates["peer"], "texts/s", note)]


def long(engine, rounds):
    texts, work = long_texts(24), "Texts of 256 to 512 tokens, fp32"
    with _server("fp32") as server, Runtime(engine, "fp32", "sentiment") as peer:
        sides = {"ours": Caller(server).classify, "peer": peer.tune(texts[::6], (512, 1024))}
        rates, outputs = _race(sides, texts, rounds)
    note = agreement(outputs["ours"], outputs["peer"])
    return [Ratio(work, peer.name, rates["ours"], rates["peer"], "texts/s", note)]


def embeddings(engine, rounds):
    """MiniLM vectors for the dev sentences."""
    with _server("fp32") as server, Runtime(engine, "fp32", "minilm") as peer:
        sides = {"ours": Caller(server).embed, "peer": peer.tune(sentences("train")[:400])}
        rates, outputs = _race(sides, sentences(), rounds)
    note = f"largest difference {np.abs(outputs['ours'] - outputs['peer']).max():.1g}"
    work = "MiniLM embeddings, fp32"
    return [Ratio(work, peer.name, rates["ours"], rates["peer"], "texts/s", note)]


def _race(sides, texts, rounds, warm_ups=1):
    """Each side's texts a second, and its outputs."""
    outputs = {}

    def run(name):
        outputs[name] = sides[name](texts)

    seconds = alternate({name: partial(run, name) for name in sides}, rounds, warm_ups)
    return {name: len(texts) / seconds[name] for name in sides}, outputs


def _server(precision):
    return serve("--no-worker", f"--precision={precision}", env={"HEADWATER_DEVICE": "cpu"})


def _pipeline():
    import transformers

    transformers.logging.disable_progress_bar()
    folder = str(folder_of("sentiment"))
    return transformers.pipeline("text-classification", folder, device="cpu", dtype=torch.float32)


def _through_pipeline(peer, texts):
    rows = peer(texts, batch_size=32, top_k=None)
    return np.array([[one["score"] for one in sorted(r, key=lambda o: o["label"])] for r in rows])
