"""The architectures that the packed forward pass runs: their weight names and differences."""

from dataclasses import dataclass, replace
from typing import Any

from headwater_models.transformer.linear import Activation

_ACTIVATIONS: dict[str, Activation] = {
    "gelu": "gelu",
    "gelu_new": "gelu_tanh",
    "gelu_pytorch_tanh": "gelu_tanh",
    "relu": "relu",
    "silu": "silu",
    "swish": "silu",
}
_ACTIVATION_FIELDS = {"distilbert": "activation", "gpt2": "activation_function"}
# Options that transformers applies to any architecture, in its shared mask, cache and loading code.
_UNIMPLEMENTED = (
    "add_cross_attention",
    "attention_chunk_size",
    "is_heterogeneous",
    "layer_types",
    "pruned_heads",
    "quantization_config",
    "sliding_window",
)


@dataclass(frozen=True)
class ModuleNames:
    """Module names in a checkpoint. Those from `qkv` to `mlp_norm` are relative to a block."""

    prefix: str
    words: str
    block: str
    qkv: tuple[str, ...]
    attention_out: str
    attention_norm: str
    up: str
    down: str
    mlp_norm: str
    class_head: tuple[tuple[str, Activation], ...]
    vocabulary_head: str
    gate: str | None = None
    positions: str | None = None
    types: str | None = None
    embedding_norm: str | None = None
    final_norm: str | None = None
    transform: tuple[str, str] | None = None
    """A masked model's dense layer and norm before its vocabulary head."""
    vocabulary_bias: tuple[str, ...] = ()
    transposed: bool = False


@dataclass(frozen=True)
class Architecture:
    names: ModuleNames
    activation: Activation
    epsilon: float
    causal: bool = False
    """Causal networks are pre-norm, and the others post-norm."""
    rms_norm: bool = False
    rope_theta: float | None = None
    key_heads: int | None = None
    attention_bias: bool = True
    mlp_bias: bool = True
    transform_activation: Activation | None = None


_BERT = ModuleNames(
    prefix="bert",
    words="embeddings.word_embeddings",
    positions="embeddings.position_embeddings",
    types="embeddings.token_type_embeddings",
    embedding_norm="embeddings.LayerNorm",
    block="encoder.layer",
    qkv=("attention.self.query", "attention.self.key", "attention.self.value"),
    attention_out="attention.output.dense",
    attention_norm="attention.output.LayerNorm",
    up="intermediate.dense",
    down="output.dense",
    mlp_norm="output.LayerNorm",
    class_head=(("pooler.dense", "tanh"), ("classifier", "none")),
    transform=("cls.predictions.transform.dense", "cls.predictions.transform.LayerNorm"),
    vocabulary_head="cls.predictions.decoder",
    vocabulary_bias=("cls.predictions.decoder.bias", "cls.predictions.bias"),
)
_ROBERTA = replace(
    _BERT,
    prefix="roberta",
    class_head=(("classifier.dense", "tanh"), ("classifier.out_proj", "none")),
    transform=("lm_head.dense", "lm_head.layer_norm"),
    vocabulary_head="lm_head.decoder",
    vocabulary_bias=("lm_head.decoder.bias", "lm_head.bias"),
)
_DISTILBERT = replace(
    _BERT,
    prefix="distilbert",
    types=None,
    block="transformer.layer",
    qkv=("attention.q_lin", "attention.k_lin", "attention.v_lin"),
    attention_out="attention.out_lin",
    attention_norm="sa_layer_norm",
    up="ffn.lin1",
    down="ffn.lin2",
    mlp_norm="output_layer_norm",
    class_head=(("pre_classifier", "relu"), ("classifier", "none")),
    transform=("vocab_transform", "vocab_layer_norm"),
    vocabulary_head="vocab_projector",
    vocabulary_bias=("vocab_projector.bias",),
)
_GPT2 = ModuleNames(
    prefix="transformer",
    words="wte",
    positions="wpe",
    block="h",
    qkv=("attn.c_attn",),
    attention_out="attn.c_proj",
    attention_norm="ln_1",
    up="mlp.c_fc",
    down="mlp.c_proj",
    mlp_norm="ln_2",
    final_norm="ln_f",
    class_head=(("score", "none"),),
    vocabulary_head="lm_head",
    transposed=True,
)
_LLAMA = ModuleNames(
    prefix="model",
    words="embed_tokens",
    block="layers",
    qkv=("self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj"),
    attention_out="self_attn.o_proj",
    attention_norm="input_layernorm",
    gate="mlp.gate_proj",
    up="mlp.up_proj",
    down="mlp.down_proj",
    mlp_norm="post_attention_layernorm",
    final_norm="norm",
    class_head=(("score", "none"),),
    vocabulary_head="lm_head",
)


def architecture_of(config: Any) -> Architecture | None:
    """None if the packed forward pass cannot run this config."""

    def is_set(*options: str) -> bool:
        return any(getattr(config, option, None) for option in options)

    field = _ACTIVATION_FIELDS.get(config.model_type, "hidden_act")
    activation = _ACTIVATIONS.get(str(getattr(config, field, None)))
    if activation is None or is_set(*_UNIMPLEMENTED):
        return None
    causal = config.model_type in ("gpt2", "llama")
    if getattr(config, "is_causal", causal) != causal or (not causal and is_set("is_decoder")):
        return None

    rope = getattr(config, "rope_parameters", {})
    match config.model_type:
        case "bert":
            return Architecture(_BERT, activation, config.layer_norm_eps)
        case "roberta" | "xlm-roberta" | "camembert":
            return Architecture(
                _ROBERTA, activation, config.layer_norm_eps, transform_activation="gelu"
            )
        case "distilbert":
            return Architecture(_DISTILBERT, activation, 1e-12)
        case "gpt2" if config.scale_attn_weights and not config.scale_attn_by_inverse_layer_idx:
            return Architecture(_GPT2, activation, config.layer_norm_epsilon, causal=True)
        case "llama" if (rope["rope_type"], rope.get("partial_rotary_factor", 1)) == ("default", 1):
            return Architecture(
                _LLAMA,
                activation,
                config.rms_norm_eps,
                causal=True,
                rms_norm=True,
                rope_theta=rope["rope_theta"],
                key_heads=config.num_key_value_heads,
                attention_bias=config.attention_bias,
                mlp_bias=config.mlp_bias,
            )
    return None
