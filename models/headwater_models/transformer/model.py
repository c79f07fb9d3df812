"""A transformers folder, loaded for inference."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from headwater_models.transformer.architectures import UntunedError, architecture_of
from headwater_models.transformer.checkpoint import Checkpoint
from headwater_models.transformer.fallback import TransformersNetwork
from headwater_models.transformer.files import unsupported
from headwater_models.transformer.forward import PackedNetwork
from headwater_models.transformer.geometry import usable_context
from headwater_models.transformer.kernel_choice import KernelChoice
from headwater_models.transformer.kernels import Kernels
from headwater_models.transformer.kinds import Kind, Task, kind_of
from headwater_models.transformer.linear import Affine, Linear
from headwater_models.transformer.network import Network
from headwater_models.transformer.pooling import Pooler, Pooling
from headwater_models.transformer.quantization import Quantizer
from headwater_models.transformer.sample_texts import CALIBRATION
from headwater_models.transformer.sentence_modules import read_pooling
from headwater_models.transformer.tokenizer import Text, Tokenizer
from headwater_models.transformer.tokens import Tokens
from headwater_models.transformer.weights import HALF_DTYPES, WeightReader

# Approximate memory for each vocabulary entry in the tokenizer.
_BYTES_PER_TOKEN = 600
_CALIBRATION_TOKENS = 192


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
    untuned: str | None = None
    """For a model that runs in transformers, what the packed forward pass lacks."""
    kernels: tuple[KernelChoice, ...] = ()

    @property
    def precision(self) -> str:
        return self.network.precision

    @property
    def nbytes(self) -> int:
        return self.network.nbytes + self.tokenizer.size * _BYTES_PER_TOKEN

    @property
    def pooler(self) -> Pooler:
        return Pooler(self.network, self.pooling)

    @cached_property
    def sentence_tokenizer(self) -> Tokenizer:
        """The tokenizer with the casing and length limit that sentence embeddings use."""
        limit = self.pooling.max_length or self.tokenizer.context
        limit = min(limit, self.network.geometry.context)
        return self.tokenizer.variant(context=limit, lowercase=self.pooling.lowercase)

    @property
    def embedding_width(self) -> int:
        """The length of a sentence embedding, by default."""
        full = self.pooling.output_width(self.network.geometry.width)
        return min(full, self.pooling.dimensions or full)

    def class_logits(self, sequences: Sequence[Tokens]) -> Tensor:
        return self.network.class_logits([tokens.segment() for tokens in sequences])


def load_transformer(
    folder: Path,
    *,
    precision: str = "fp32",
    device: str = "cpu",
    kind: Kind | None = None,
    pooling: Pooling | None = None,
    tokenizer: Tokenizer | None = None,
    calibration: Sequence[Text] = CALIBRATION,
    kernels: Kernels | None = None,
) -> Transformer:
    """Load at this precision, without comparing it to fp32. `kind="encoder"` skips any head.

    `pooling` and `tokenizer` override the folder's own. Only int8 uses `calibration`.
    """
    from transformers import AutoConfig

    kind = kind or kind_of(folder)
    config = AutoConfig.from_pretrained(folder, local_files_only=True, trust_remote_code=False)
    _check_supported(folder, config)
    tokenizer = tokenizer or Tokenizer.load(folder, context=usable_context(config))
    network: Network
    kernels, untuned = kernels or Kernels(), None
    try:
        network = _load_packed(
            folder, config, kind, precision, device, tokenizer, calibration, kernels
        )
    except UntunedError as error:
        untuned = str(error)
        network = TransformersNetwork(folder, config, kind, torch.device(device))
    default = Pooling(("lasttoken",) if network.geometry.causal else ("mean",))
    return Transformer(
        kind,
        network,
        tokenizer,
        pooling or read_pooling(folder, config, default),
        config,
        labels=class_labels(config) if kind in ("classifier", "tagger") else (),
        task=task_of(config),
        untuned=untuned,
        kernels=() if untuned else kernels.choices,
    )


def _load_packed(
    folder: Path,
    config: Any,
    kind: Kind,
    precision: str,
    device: str,
    tokenizer: Tokenizer,
    calibration: Sequence[Text],
    kernels: Kernels,
) -> PackedNetwork:
    architecture = architecture_of(config)
    if kind == "causal_lm" and not architecture.causal:
        raise UntunedError("a next-token head on an encoder")
    checkpoint = Checkpoint(folder, architecture.prefix)
    dtype = HALF_DTYPES.get(precision, torch.float32)

    def build(kind: Kind, make: Callable[[Affine], Linear]) -> PackedNetwork:
        reader = WeightReader(checkpoint, architecture, dtype, torch.device(device), make)
        return PackedNetwork(config, architecture, reader.read(config, kind), precision)

    if precision != "int8":
        return build(kind, kernels.linear)
    quantizer = Quantizer(kernels, weights_only=kind == "causal_lm")
    texts = tokenizer.encode_windows(calibration, "truncate", limit=_CALIBRATION_TOKENS)
    observed = build(kind, quantizer.observed)
    states = observed.hidden([text.windows[0].segment() for text in texts])
    if kind == "causal_lm":
        observed.logits(torch.cat(states))
    del observed
    return build(kind, quantizer.quantized)


def _check_supported(folder: Path, config: Any) -> None:
    """Refuse what transformers would ignore here, giving other numbers than the model's own."""
    import transformers

    positions = getattr(config, "position_embedding_type", None) or "absolute"
    packed = config.model_type in ("bert", "roberta", "xlm-roberta", "camembert")
    special = positions != "absolute" if packed else positions.startswith("relative_key")
    if special and not hasattr(type(config), "position_embedding_type"):
        raise unsupported(
            f"position_embedding_type {positions!r} is not supported. Choose a model with "
            "absolute positions."
        )
    declared = (config.architectures or [""])[0]
    if declared and getattr(config, "auto_map", None) and not hasattr(transformers, declared):
        raise unsupported(
            f"{declared[:80]} is defined by the model's own code (`auto_map`), which is never run. "
            "Choose a model whose class is part of transformers."
        )
    if (folder / "adapter_config.json").exists():
        raise unsupported(
            "This model has a PEFT adapter, which would be left out. Merge it with "
            "merge_and_unload(), and save the result in a folder without adapter_config.json."
        )


def class_labels(config: Any) -> tuple[str, ...]:
    labels = [str(config.id2label[index]) for index in range(config.num_labels)]
    # Labels are keys in the reply, so duplicates get their index appended.
    counts = Counter(labels)
    return tuple(f"{name} ({at})" if counts[name] > 1 else name for at, name in enumerate(labels))


def task_of(config: Any) -> Task:
    if config.problem_type == "multi_label_classification":
        return "multi_label"
    if config.problem_type == "regression" or config.num_labels == 1:
        return "numeric"
    return "single_label"
