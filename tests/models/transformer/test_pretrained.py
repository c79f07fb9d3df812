"""Real checkpoints, from text to probabilities, against transformers."""

import pytest
import torch
import transformers

from headwater.storage import hub
from headwater_models.errors import InputError
from headwater_models.transformer.forward import PackedNetwork
from headwater_models.transformer.model import load_transformer

pytestmark = [pytest.mark.pretrained, pytest.mark.slow]

TEXTS = [
    "This is",
    "A far longer prompt, with “curly quotes”, 上海 and an emoji 😀 in it.",
    "Pears",
]
AUTO = {
    "classifier": "AutoModelForSequenceClassification",
    "causal_lm": "AutoModelForCausalLM",
    "masked_lm": "AutoModelForMaskedLM",
    "encoder": "AutoModel",
}
SOURCES = {name: (model.source, model.revision) for name, model in hub.BUILT_INS.items()} | {
    "roberta": ("FacebookAI/roberta-base", "e2da8e2f811d1448a5b465c236feacd80ffbac7b"),
    "smollm2": ("HuggingFaceTB/SmolLM2-135M", "93efa2f097d58c2a74874c7e644dbc9b0cee75a2"),
    "modernbert": ("answerdotai/ModernBERT-base", "8949b909ec900327062f0ebf497f51aef5e6f0c8"),
    "mpnet": (
        "sentence-transformers/all-mpnet-base-v2",
        "e8c3b32edf5434bc2275fc9bab85f82640a19130",
    ),
    "pythia": ("EleutherAI/pythia-70m", "a39f36b100fe8a5377810d56c3f4789b9c53ac42"),
}


@pytest.mark.parametrize("name", SOURCES)
@torch.no_grad()
def test_a_mixed_batch_matches_transformers_on_each_text_alone(name):
    folder = hub.fetch(*SOURCES[name], offline=False)
    model = load_transformer(folder)
    network = model.network
    assert isinstance(network, PackedNetwork)
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    oracle = getattr(transformers, AUTO[model.kind]).from_pretrained(
        folder, dtype=torch.float32, attn_implementation="eager"
    )
    logprob_error, attention_error = 1e-3, 1e-4
    if name == "pythia":
        # Its scores are so large that transformers' own fp32 misses those bounds. So the oracle
        # runs in float64, and we may be up to twice as far from it as transformers' fp32 is.
        ids, passes = tokenizer(TEXTS[1], return_tensors="pt").input_ids, []
        for dtype in (torch.float32, torch.float64):
            output = oracle.to(dtype)(ids, output_attentions=True)
            passes.append((output.logits.log_softmax(-1), torch.stack(output.attentions)))
        logprob_error, attention_error = (
            2 * (a - b).abs().max() for a, b in zip(*passes, strict=True)
        )
    segments = [tokens.segment() for tokens in model.tokenizer.encode_all(TEXTS)]
    if model.kind == "classifier":
        batch = network.class_logits(segments).softmax(-1)
    else:
        batch = network.hidden(segments)

    for text, segment, found in zip(TEXTS, segments, batch, strict=True):
        output = oracle(**tokenizer(text, return_tensors="pt"), output_attentions=True)
        if model.kind == "classifier":
            assert (found - output.logits[0].softmax(-1)).abs().max() < 1e-4
        elif model.kind == "encoder":
            assert (found - output.last_hidden_state[0]).abs().max() < 1e-4
        else:
            gap = network.logits(found).log_softmax(-1) - output.logits[0].log_softmax(-1)
            assert gap.abs().max() < logprob_error
        for traced, maps in zip(network.trace(segment), output.attentions, strict=True):
            assert (traced.attention() - maps[0]).abs().max() < attention_error

    if name == "roberta":
        with pytest.raises(InputError, match=r"513 tokens long.* at most 512"):
            model.tokenizer.encode_windows([" the" * 511])
