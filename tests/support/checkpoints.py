"""Tiny checkpoints of any architecture, each with the transformers model that is its oracle."""

import tokenizers
import torch
import transformers

WORDS = ["<s>", "<pad>", "</s>", "<unk>", *(f"w{index}" for index in range(92))]
CONTEXT = 48

_COMMON = {"vocab_size": len(WORDS), "pad_token_id": 1, "bos_token_id": 0, "eos_token_id": 2}
_USUAL = {
    "hidden_size": 32,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "intermediate_size": 48,
    "max_position_embeddings": CONTEXT,
}
_OFFSET = _USUAL | {"max_position_embeddings": CONTEXT + 2}
SIZES = {
    "bert": _USUAL,
    "roberta": _OFFSET | {"type_vocab_size": 1},
    "xlm-roberta": _OFFSET | {"type_vocab_size": 1},
    "camembert": _OFFSET | {"type_vocab_size": 1},
    "distilbert": {
        "dim": 32,
        "n_layers": 2,
        "n_heads": 4,
        "hidden_dim": 48,
        "max_position_embeddings": CONTEXT,
    },
    "gpt2": {"n_embd": 32, "n_layer": 2, "n_head": 4, "n_positions": CONTEXT},
    "llama": _USUAL | {"num_key_value_heads": 2, "head_dim": 12},
    "modernbert": _USUAL | {"local_attention": 8, "cls_token_id": 0, "sep_token_id": 2},
    "mpnet": _OFFSET,
    "gpt_neox": _USUAL,
    "qwen2": _USUAL | {"num_key_value_heads": 2},
    "qwen3": _USUAL | {"num_key_value_heads": 1, "head_dim": 12},
    "opt": _USUAL | {"ffn_dim": 48, "word_embed_proj_dim": 32},
    "bart": {
        "d_model": 32,
        "max_position_embeddings": CONTEXT,
        **{f"{side}_layers": 2 for side in ("encoder", "decoder")},
        **{f"{side}_attention_heads": 4 for side in ("encoder", "decoder")},
        **{f"{side}_ffn_dim": 48 for side in ("encoder", "decoder")},
    },
}
_AUTO = {
    "classifier": "AutoModelForSequenceClassification",
    "causal_lm": "AutoModelForCausalLM",
    "masked_lm": "AutoModelForMaskedLM",
    "tagger": "AutoModelForTokenClassification",
    "encoder": "AutoModel",
}


def save_checkpoint(folder, architecture, kind, **options):
    """Every weight is random, norms and biases too, so that leaving any out changes the answer."""
    config = transformers.AutoConfig.for_model(
        architecture, **_COMMON | SIZES[architecture] | options
    )
    model = getattr(transformers, _AUTO[kind]).from_config(config, attn_implementation="eager")
    generator = torch.Generator().manual_seed(0)
    for name, weight in model.eval().requires_grad_(False).named_parameters():
        is_gain = weight.dim() == 1 and name.endswith("weight")
        weight.copy_(torch.randn(weight.shape, generator=generator) * 0.2 + is_gain)
    model.save_pretrained(folder)
    word_tokenizer().save_pretrained(folder)
    return model


def word_tokenizer():
    vocabulary = {word: index for index, word in enumerate(WORDS)}
    backend = tokenizers.Tokenizer(tokenizers.models.WordLevel(vocabulary, "<unk>"))
    backend.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
    backend.post_processor = tokenizers.processors.TemplateProcessing(
        single="<s> $A </s>",
        pair="<s> $A </s> $B:1 </s>:1",
        special_tokens=[("<s>", 0), ("</s>", 2)],
    )
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=backend,
        bos_token="<s>",
        eos_token="</s>",
        pad_token="<pad>",
        unk_token="<unk>",
    )
