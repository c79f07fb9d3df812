"""A transformers folder, loaded for inference."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import torch
from torch import Tensor

from headwater_models.errors import InputError
from headwater_models.transformer.architectures import blueprint_of
from headwater_models.transformer.checkpoint import Checkpoint
from headwater_models.transformer.fallback import TransformersNetwork
from headwater_models.transformer.kinds import Kind, kind_of
from headwater_models.transformer.network import Network
from headwater_models.transformer.packed import PackedNetwork
from headwater_models.transformer.pooling import Pooler, Pooling, read_pooling
from headwater_models.transformer.tokenizer import Tokenizer
from headwater_models.transformer.tokens import Tokens
from headwater_models.transformer.weights import WeightReader

Task = Literal["single_label", "multi_label", "numeric"]

# What a vocabulary entry costs in the tokenizer's own maps, roughly.
_BYTES_PER_TOKEN = 600


@dataclass(frozen=True, eq=False)
class Transformer:
    kind: Kind
    network: Network
    tokenizer: Tokenizer
    pooling: Pooling
    config: Any
    """transformers' config."""
    labels: tuple[str, ...] = ()
    """A classifier's labels, in the order of its logits."""
    task: Task = "single_label"

    @property
    def precision(self) -> str:
        return self.network.precision

    @property
    def nbytes(self) -> int:
        return self.network.nbytes + self.tokenizer.size * _BYTES_PER_TOKEN

    @property
    def pooler(self) -> Pooler:
        return Pooler(self.network, self.pooling)

    def class_logits(self, sequences: Sequence[Tokens]) -> Tensor:
        return self.network.class_logits([tokens.segment() for tokens in sequences])


def load_transformer(
    folder: Path,
    *,
    precision: str = "fp32",
    device: str = "cpu",
    kind: Kind | None = None,
    pooling: Pooling | None = None,
) -> Transformer:
    """Load at just this precision, unchecked. `kind="encoder"` leaves any head unread."""
    from transformers import AutoConfig

    kind = kind or kind_of(folder)
    config = AutoConfig.from_pretrained(folder, local_files_only=True, trust_remote_code=False)
    network = _network(folder, config, kind, precision, torch.device(device))
    classifies = kind == "classifier"
    return Transformer(
        kind,
        network,
        Tokenizer.load(folder, context=network.geometry.context),
        pooling or read_pooling(folder, causal=network.geometry.causal),
        config,
        labels=_labels(config) if classifies else (),
        task=_task(config),
    )


def _network(
    folder: Path, config: Any, kind: Kind, precision: str, device: torch.device
) -> Network:
    # transformers 5 drops this option and would add absolute positions in silence.
    if config.model_type in ("bert", "roberta", "xlm-roberta", "camembert") and getattr(
        config, "position_embedding_type", "absolute"
    ) not in ("absolute", None):
        raise InputError(
            f"position_embedding_type {config.position_embedding_type!r} is not supported. "
            "Choose a model with absolute positions.",
            code="unsupported_model",
            param="model",
        )
    blueprint = blueprint_of(config)
    if blueprint is None or (kind == "causal_lm" and not blueprint.causal):
        return TransformersNetwork(folder, kind, device)
    checkpoint = Checkpoint(folder, blueprint.names.prefix)
    weights = WeightReader(checkpoint, blueprint, precision, device).read(config, kind)
    return PackedNetwork(config, blueprint, weights, precision)


def _labels(config: Any) -> tuple[str, ...]:
    return tuple(str(config.id2label[index]) for index in range(config.num_labels))


def _task(config: Any) -> Task:
    if config.problem_type == "multi_label_classification":
        return "multi_label"
    if config.problem_type == "regression" or config.num_labels == 1:
        return "numeric"
    return "single_label"
