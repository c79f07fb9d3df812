"""The trainable form of each neural language model: ids and a mask in, chosen logits out."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import torch
from torch import Tensor, nn
from torch.nn.functional import dropout

from headwater_models.language.recipes.lstm import LstmNetwork
from headwater_models.language.recipes.vocabulary import END_ID, START_ID
from headwater_models.training.attention import attend_in_fp32

HEAD_WIDTH = 32


@dataclass(frozen=True)
class Shape:
    """A network that starts from nothing."""

    architecture: Literal["lstm", "scratch"]
    vocabulary_size: int
    width: int
    layers: int
    context: int
    dropout: float

    @property
    def weights(self) -> int:
        """Near enough for the cost of a token."""
        in_a_layer = (8 if self.architecture == "lstm" else 13) * self.width**2
        return self.vocabulary_size * self.width + self.layers * in_a_layer


@dataclass(frozen=True)
class Pretrained:
    folder: Path
    masked: bool


class TransformerNetwork(nn.Module):
    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model
        attend_in_fp32(model)

    def forward(self, ids: Tensor, wanted: Tensor, real: Tensor | None = None) -> Tensor:
        """(wanted positions, vocabulary). A decoder needs no `real`: its padding comes last."""
        # The head is much of the cost, so only the wanted rows go through it.
        head = self.model.get_output_embeddings()
        with head.register_forward_pre_hook(lambda _, inputs: inputs[0][wanted]):
            extra = {"use_cache": False} if real is None else {"attention_mask": real}
            logits: Tensor = self.model(input_ids=ids, **extra).logits
        return logits


def make_network(source: Shape | Pretrained) -> LstmNetwork | TransformerNetwork:
    if isinstance(source, Shape) and source.architecture == "lstm":
        return LstmNetwork(source.vocabulary_size, source.width, source.layers, source.dropout)
    import transformers

    transformers.logging.disable_progress_bar()  # it would break up the worker's log
    return TransformerNetwork(
        _small_llama(source) if isinstance(source, Shape) else _pretrained(source)
    )


def _pretrained(source: Pretrained) -> Any:
    from transformers import AutoModelForCausalLM, AutoModelForMaskedLM

    loader = AutoModelForMaskedLM if source.masked else AutoModelForCausalLM
    return loader.from_pretrained(
        source.folder,
        dtype=torch.float32,
        use_safetensors=True,
        local_files_only=True,
        trust_remote_code=False,
    )


def _small_llama(shape: Shape) -> Any:
    """Rotary positions need no learning, which matters when there are few steps to learn in."""
    from transformers import LlamaConfig, LlamaForCausalLM

    config: dict[str, Any] = {
        "vocab_size": shape.vocabulary_size,
        "hidden_size": shape.width,
        "intermediate_size": 3 * shape.width,
        "num_hidden_layers": shape.layers,
        "num_attention_heads": shape.width // HEAD_WIDTH,
        "max_position_embeddings": shape.context,
        "initializer_range": 0.7 * shape.width**-0.5,  # the usual 0.02 is for wide models
        "tie_word_embeddings": True,
        "bos_token_id": START_ID,
        "eos_token_id": END_ID,
    }
    model = LlamaForCausalLM(LlamaConfig(**config))
    # Llama has no dropout on its residual stream, and a small corpus is seen many times.
    writers = [part for layer in model.model.layers for part in (layer.self_attn.o_proj, layer.mlp)]
    for writer in (model.model.embed_tokens, *writers):
        writer.register_forward_hook(
            lambda module, _, output: dropout(output, shape.dropout, module.training)
        )
    return model
