"""The families that the packed forward pass runs: their weights' names, and how they differ."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Literal

from headwater_models.transformer.linear import Activation

_ACTIVATIONS: dict[str, Activation] = {
    "gelu": "gelu",
    "gelu_new": "gelu_tanh",
    "gelu_pytorch_tanh": "gelu_tanh",
    "relu": "relu",
    "silu": "silu",
    "swish": "silu",
}
# Options that transformers applies to any architecture, in its shared mask, cache and loading code.
_UNIMPLEMENTED = (
    *("add_cross_attention", "attention_chunk_size", "is_heterogeneous"),
    *("pruned_heads", "quantization_config"),
)


class UntunedError(Exception):
    """The packed forward pass cannot run this config. The message names what it lacks."""


@dataclass(frozen=True)
class Dense:
    """A linear layer of a head."""

    name: str
    activation: Activation = "none"
    biased: bool = True


Head = tuple[Dense | str, ...]  # a string names a norm


@dataclass(frozen=True, kw_only=True)
class Architecture:
    """A string is a module's name in a checkpoint; from `qkv` to `head_norms`, within a block."""

    prefix: str
    words: str
    positions: str | None = None
    types: str | None = None
    embedding_norm: str | None = None
    distance_bias: str | None = None
    block: str
    qkv: tuple[str, ...]
    attention_out: str
    attention_norm: str
    gate: str | None = None
    """If it is also `up`, that module holds the gate's rows and then its own."""
    up: str
    down: str
    mlp_norm: str
    head_norms: tuple[str, ...] = ()
    """The norms of each head's query and key."""
    final_norm: str | None = None
    class_head: Head = (Dense("score", biased=False),)
    token_head: Head = (Dense("classifier"),)
    transform: Head = ()
    """A masked model's layers before its vocabulary head."""
    vocabulary_head: str = "lm_head"
    vocabulary_bias: tuple[str, ...] = ()
    """The names that the head's bias may be stored under."""

    activation: Activation
    epsilon: float
    causal: bool = False
    residual: Literal["post_norm", "pre_norm", "parallel"] = "pre_norm"
    rms_norm: bool = False
    first_block_normed: bool = True
    rotary: bool = False
    partial_rotary: bool = False
    window: int | None = None
    """How many tokens to each side a `sliding_attention` layer sees."""
    key_heads: int | None = None
    head_dim: int | None = None
    qkv_layout: Literal["stacked", "by_head"] = "stacked"
    transposed: bool = False
    qkv_bias: bool = True
    out_bias: bool = True
    mlp_bias: bool = True
    norm_bias: bool = True
    mean_pooled: bool = False
    """Whether `class_head` reads the mean of the tokens, in place of one token."""


def _bert(config: Any) -> Architecture:
    activation, head = _activation(config.hidden_act), "cls.predictions"
    return Architecture(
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
        class_head=(Dense("pooler.dense", "tanh"), Dense("classifier")),
        transform=(Dense(f"{head}.transform.dense", activation), f"{head}.transform.LayerNorm"),
        vocabulary_head=f"{head}.decoder",
        vocabulary_bias=(f"{head}.decoder.bias", f"{head}.bias"),
        activation=activation,
        epsilon=config.layer_norm_eps,
        residual="post_norm",
    )


def _roberta(config: Any) -> Architecture:
    return replace(
        _bert(config),
        prefix="roberta",
        class_head=(Dense("classifier.dense", "tanh"), Dense("classifier.out_proj")),
        transform=(Dense("lm_head.dense", "gelu"), "lm_head.layer_norm"),
        vocabulary_head="lm_head.decoder",
        vocabulary_bias=("lm_head.decoder.bias", "lm_head.bias"),
    )


def _mpnet(config: Any) -> Architecture:
    _require(config, pad_token_id=1, relative_attention_num_buckets=32)
    return replace(
        _roberta(config),
        prefix="mpnet",
        types=None,
        distance_bias="encoder.relative_attention_bias",
        qkv=("attention.attn.q", "attention.attn.k", "attention.attn.v"),
        attention_out="attention.attn.o",
        attention_norm="attention.LayerNorm",
    )


def _distilbert(config: Any) -> Architecture:
    activation = _activation(config.activation)
    return Architecture(
        prefix="distilbert",
        words="embeddings.word_embeddings",
        positions="embeddings.position_embeddings",
        embedding_norm="embeddings.LayerNorm",
        block="transformer.layer",
        qkv=("attention.q_lin", "attention.k_lin", "attention.v_lin"),
        attention_out="attention.out_lin",
        attention_norm="sa_layer_norm",
        up="ffn.lin1",
        down="ffn.lin2",
        mlp_norm="output_layer_norm",
        class_head=(Dense("pre_classifier", "relu"), Dense("classifier")),
        transform=(Dense("vocab_transform", activation), "vocab_layer_norm"),
        vocabulary_head="vocab_projector",
        vocabulary_bias=("vocab_projector.bias",),
        activation=activation,
        epsilon=1e-12,
        residual="post_norm",
    )


def _modernbert(config: Any) -> Architecture:
    dense = Dense("head.dense", _activation(config.classifier_activation), config.classifier_bias)
    return Architecture(
        prefix="model",
        words="embeddings.tok_embeddings",
        embedding_norm="embeddings.norm",
        block="layers",
        qkv=("attn.Wqkv",),
        attention_out="attn.Wo",
        attention_norm="attn_norm",
        gate="mlp.Wi",
        up="mlp.Wi",
        down="mlp.Wo",
        mlp_norm="mlp_norm",
        final_norm="final_norm",
        class_head=(dense, "head.norm", Dense("classifier")),
        token_head=(dense, "head.norm", Dense("classifier")),
        transform=(dense, "head.norm"),
        vocabulary_head="decoder",
        vocabulary_bias=("decoder.bias",) if config.decoder_bias else (),
        activation=_activation(config.hidden_activation),
        epsilon=config.norm_eps,
        first_block_normed=False,
        rotary=True,
        window=config.sliding_window,
        qkv_bias=config.attention_bias,
        out_bias=config.attention_bias,
        mlp_bias=config.mlp_bias,
        norm_bias=config.norm_bias,
        mean_pooled=config.classifier_pooling == "mean",
    )


def _gpt2(config: Any) -> Architecture:
    _require(config, scale_attn_weights=True, scale_attn_by_inverse_layer_idx=False)
    return Architecture(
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
        activation=_activation(config.activation_function),
        epsilon=config.layer_norm_epsilon,
        causal=True,
        transposed=True,
    )


def _gpt_neox(config: Any) -> Architecture:
    return Architecture(
        prefix="gpt_neox",
        words="embed_in",
        block="layers",
        qkv=("attention.query_key_value",),
        attention_out="attention.dense",
        attention_norm="input_layernorm",
        up="mlp.dense_h_to_4h",
        down="mlp.dense_4h_to_h",
        mlp_norm="post_attention_layernorm",
        final_norm="final_layer_norm",
        activation=_activation(config.hidden_act),
        epsilon=config.layer_norm_eps,
        causal=True,
        residual="parallel" if config.use_parallel_residual else "pre_norm",
        rotary=True,
        partial_rotary=True,
        qkv_layout="by_head",
        qkv_bias=config.attention_bias,
        out_bias=config.attention_bias,
    )


def _qwen2(config: Any) -> Architecture:
    return Architecture(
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
        token_head=(Dense("score", biased=getattr(config, "token_classification_bias", True)),),
        activation=_activation(config.hidden_act),
        epsilon=config.rms_norm_eps,
        causal=True,
        rms_norm=True,
        rotary=True,
        key_heads=config.num_key_value_heads,
        head_dim=getattr(config, "head_dim", None),
        out_bias=False,
        mlp_bias=False,
    )


def _qwen3(config: Any) -> Architecture:
    biased, norms = config.attention_bias, ("self_attn.q_norm", "self_attn.k_norm")
    return replace(_qwen2(config), head_norms=norms, qkv_bias=biased, out_bias=biased)


def _llama(config: Any) -> Architecture:
    return replace(_qwen3(config), head_norms=(), mlp_bias=config.mlp_bias)


FAMILIES: dict[str, Callable[[Any], Architecture]] = {
    "bert": _bert,
    "camembert": _roberta,
    "distilbert": _distilbert,
    "gpt2": _gpt2,
    "gpt_neox": _gpt_neox,
    "llama": _llama,
    "modernbert": _modernbert,
    "mpnet": _mpnet,
    "qwen2": _qwen2,
    "qwen3": _qwen3,
    "roberta": _roberta,
    "xlm-roberta": _roberta,
}


def architecture_of(config: Any) -> Architecture:
    if config.model_type not in FAMILIES:
        raise UntunedError(f"the {config.model_type} family")
    architecture = FAMILIES[config.model_type](config)
    _require(config, is_causal=architecture.causal)
    lacking = [*_UNIMPLEMENTED, *["is_decoder"] * (not architecture.causal)]
    if architecture.window is None:
        layer_types = getattr(config, "layer_types", None) or ()
        lacking += ["sliding_window", *["layer_types"] * bool({*layer_types} - {"full_attention"})]
    if option := next((name for name in lacking if getattr(config, name, None)), None):
        raise UntunedError(f"the option `{option}`")
    return architecture


def _require(config: Any, **values: object) -> None:
    """Each option must have the given value, or be absent."""
    for name, value in values.items():
        if getattr(config, name, value) != value:
            raise UntunedError(f"a value of `{name}` other than {str(value).lower()}")


def _activation(name: str) -> Activation:
    if name not in _ACTIVATIONS:
        raise UntunedError(f"the activation `{name[:40]}`")
    return _ACTIVATIONS[name]
