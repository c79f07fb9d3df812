"""A network's dimensions, from a transformers config."""

from typing import Any

from headwater_models.transformer.network import Geometry

# These count positions from just after the padding id, so 514 positions hold 512 tokens.
_OFFSET_POSITIONS = {
    "camembert",
    "data2vec-text",
    "ibert",
    "longformer",
    "luke",
    "mpnet",
    "roberta",
    "roberta-prelayernorm",
    "xlm-roberta",
    "xlm-roberta-xl",
    "xmod",
}
_DEFAULT_CONTEXT = 2048


def first_position(config: Any) -> int:
    return int(config.pad_token_id) + 1 if config.model_type in _OFFSET_POSITIONS else 0


def usable_context(config: Any) -> int:
    positions = getattr(config, "max_position_embeddings", None) or 0
    return positions - first_position(config) if positions > 0 else _DEFAULT_CONTEXT


def geometry_of(config: Any, *, causal: bool) -> Geometry:
    return Geometry(
        layers=config.num_hidden_layers,
        heads=getattr(config, "num_attention_heads", 0),
        width=config.hidden_size,
        vocabulary=config.vocab_size,
        context=usable_context(config),
        causal=causal,
    )
