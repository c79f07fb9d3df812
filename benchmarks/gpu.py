"""Real shapes with random weights on a GPU, in process, beside transformers. Downloads nothing.

python -m benchmarks.gpu [--device cuda] [--precision bf16] [--texts 2048] [--layers N] [MODEL ...]

transformers gets the same precision, its default attention, and sorted batches of the best size.
Run `make test-gpu` first.
"""

import argparse
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import torch
import transformers

from benchmarks.harness import alternate
from benchmarks.speed.results import Ratio, show
from headwater_models.batching import chunk_by_cost
from headwater_models.language.causal_inputs import CausalInput, run_causal
from headwater_models.language.decoder import Decoder
from headwater_models.language.logprobs import LogprobParams
from headwater_models.streams import plan_for
from headwater_models.transformer.model import load_transformer
from headwater_models.transformer.tokens import Tokens
from headwater_models.transformer.weights import HALF_DTYPES
from tests.support.checkpoints import word_tokenizer


def sizes(width, layers, heads, inner, **others):
    shape = {"hidden_size": width, "num_hidden_layers": layers, "num_attention_heads": heads}
    return shape | {"intermediate_size": inner} | others


ENCODERS = {
    "minilm": ("bert", sizes(384, 6, 12, 1536)),
    "bert-base": ("bert", {}),
    "mpnet-base": ("mpnet", {}),
    "modernbert-base": ("modernbert", {}),
}
DECODERS = {
    "gpt2": ("gpt2", {}),
    "pythia-160m": ("gpt_neox", sizes(768, 12, 12, 3072)),
    "qwen3-0.6b": ("qwen3", sizes(1024, 28, 16, 3072, num_key_value_heads=8)),
}


def ours(model, budget, texts):
    """Each text's mean state or, for a decoder, its tokens' mean log-probability."""
    chunks = chunk_by_cost(texts, len, budget)
    if model.kind == "encoder":
        batches = ([Tokens(ids, None, [], []) for ids in chunk] for chunk in chunks)
        return torch.cat([model.pooler(batch) for batch in batches])
    decoder = Decoder(model.network, None, model.network.geometry.context)
    batches = ([CausalInput(ids[:-1], LogprobParams(ids[1:])) for ids in chunk] for chunk in chunks)
    return torch.tensor([s.logprob.mean() for batch in batches for s in run_causal(decoder, batch)])


def theirs(model, size, texts):
    results = []
    for start in range(0, len(texts), size):
        rows = [torch.tensor(ids) for ids in texts[start : start + size]]
        ids = torch.nn.utils.rnn.pad_sequence(rows, batch_first=True).to(model.device)
        mask = ids > 0
        if model.can_generate():
            logits = model(ids[:, :-1], attention_mask=mask[:, :-1], use_cache=False).logits
            scores = logits.log_softmax(-1, dtype=torch.float32).gather(-1, ids[:, 1:, None])
            results.append((scores[..., 0] * mask[:, 1:]).sum(1) / mask[:, 1:].sum(1))
        else:
            states = model(ids, attention_mask=mask).last_hidden_state.float()
            results.append((states * mask[..., None]).sum(1) / mask.sum(1, keepdim=True))
    return torch.cat(results).cpu()  # the copy waits for the GPU


@torch.no_grad()
def measure(name, options, texts):
    family, shape = (ENCODERS | DECODERS)[name]
    shape = shape | ({"num_hidden_layers": options.layers} if options.layers else {})
    kind = transformers.AutoModel if name in ENCODERS else transformers.AutoModelForCausalLM
    peer = kind.from_config(transformers.AutoConfig.for_model(family, **shape)).eval()
    with tempfile.TemporaryDirectory() as folder:
        peer.save_pretrained(folder)
        word_tokenizer().save_pretrained(folder)
        model = load_transformer(Path(folder), precision=options.precision, device=options.device)
    peer.to(options.device, HALF_DTYPES.get(options.precision, torch.float32))
    budget = plan_for(torch.get_num_threads(), options.device).batch_tokens
    kernel = model.network.ragged_failure or "used"
    few = texts[:: max(1, len(texts) // 32)]
    for work, given, tokens, batch_sizes in (
        ("in bulk", texts, budget, (32, 128)),
        ("one at a time", few, 1, (1,)),
    ):
        sides = {size: partial(theirs, peer, size, given) for size in batch_sizes}
        sides["ours"] = partial(ours, model, tokens, given)
        gap = (sides["ours"]() - sides[batch_sizes[0]]()).abs().max()
        rates = {side: len(given) / s for side, s in alternate(sides, 3, pause=0).items()}
        note = f"within {gap:.1g}; variable-length kernel: {kernel}"
        own = rates.pop("ours")
        yield Ratio(f"{name} {work}", "transformers", own, max(rates.values()), "texts/s", note)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=[*ENCODERS, *DECODERS])
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--precision", default="bf16", choices=["fp32", *HALF_DTYPES])
    parser.add_argument("--texts", type=int, default=2048)
    parser.add_argument("--layers", type=int, help="fewer layers, for a quick trial")
    options = parser.parse_args()
    random = np.random.default_rng(0)
    lengths = np.sort(random.lognormal(3.3, 0.6, options.texts).clip(4, 256).astype(int))
    texts = [random.integers(5, 30_000, length).tolist() for length in lengths]
    if options.device != "cpu":
        print(torch.cuda.get_device_name(options.device))
    show([ratio for name in options.models for ratio in measure(name, options, texts)])


if __name__ == "__main__":
    main()
