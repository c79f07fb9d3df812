"""The neural language models as trainable modules that return logits at chosen positions."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from torch import Tensor, nn
from torch.nn.functional import dropout

from headwater_models.language.recipes.lstm import LstmNetwork
from headwater_models.language.recipes.vocabulary import END_ID, START_ID
from headwater_models.training.attention import attend_in_fp32
from headwater_models.training.pretrained import load_pretrained

HEAD_WIDTH = 32


@dataclass(frozen=True)
class ScratchConfig:
    """The sizes of a network that is trained from scratch."""

    is_lstm: bool
    vocabulary_size: int
    width: int
    layers: int
    context: int
    dropout: float

    @property
    def weights(self) -> int:
        """An approximate parameter count, for estimating time and memory."""
        per_layer = (8 if self.is_lstm else 13) * self.width**2
        return self.vocabulary_size * self.width + self.layers * per_layer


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


def make_network(source: ScratchConfig | Pretrained) -> LstmNetwork | TransformerNetwork:
    if isinstance(source, ScratchConfig) and source.is_lstm:
        return LstmNetwork(source.vocabulary_size, source.width, source.layers, source.dropout)
    import transformers

    transformers.logging.disable_progress_bar()  # it would break up the worker's log
    return TransformerNetwork(
        _small_llama(source) if isinstance(source, ScratchConfig) else _pretrained(source)
    )


def _pretrained(source: Pretrained) -> Any:
    from transformers import AutoModelForCausalLM, AutoModelForMaskedLM

    loader = AutoModelForMaskedLM if source.masked else AutoModelForCausalLM
    return load_pretrained(loader, source.folder)


def _small_llama(sizes: ScratchConfig) -> Any:
    """Llama's rotary positions have no weights to learn, which helps in a short run."""
    from transformers import LlamaConfig, LlamaForCausalLM

    config: dict[str, Any] = {
        "vocab_size": sizes.vocabulary_size,
        "hidden_size": sizes.width,
        "intermediate_size": 3 * sizes.width,
        "num_hidden_layers": sizes.layers,
        "num_attention_heads": sizes.width // HEAD_WIDTH,
        "max_position_embeddings": sizes.context,
        "initializer_range": 0.7 * sizes.width**-0.5,  # the usual 0.02 is for wide models
        "tie_word_embeddings": True,
        "bos_token_id": START_ID,
        "eos_token_id": END_ID,
    }
    model = LlamaForCausalLM(LlamaConfig(**config))
    # Llama has no dropout on its residual stream, and a small corpus is seen many times.
    writers = [part for layer in model.model.layers for part in (layer.self_attn.o_proj, layer.mlp)]
    for writer in (model.model.embed_tokens, *writers):
        writer.register_forward_hook(
            lambda module, _, output: dropout(output, sizes.dropout, module.training)
        )
    return model
