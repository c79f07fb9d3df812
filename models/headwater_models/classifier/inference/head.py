"""The head of a stored classifier, kept as sentence-transformers modules.

Standardisation, batch norm, the temperature and a numeric target's scale are folded into its
linear layers, so that any library that can multiply matrices gives the served numbers.
"""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import torch
from safetensors.torch import load, save_file
from torch import Tensor, nn
from torch.nn import functional

ACTIVATIONS = {"logistic": nn.Sigmoid(), "tanh": nn.Tanh(), "relu": nn.ReLU(), None: nn.Identity()}
# sentence-transformers stores an activation as the path of its class.
_PATHS = {name: f"{one.__module__}.{type(one).__name__}" for name, one in ACTIVATIONS.items()}


@dataclass(frozen=True)
class Dense:
    weight: Tensor  # (outputs, inputs)
    bias: Tensor
    activation: str | None = None


@dataclass(frozen=True)
class Head:
    layers: tuple[Dense, ...]
    normalize: bool
    """Whether a text's vector is scaled to unit length first."""

    def __call__(self, vectors: Tensor) -> Tensor:
        """(texts, width) to calibrated logits or values, (texts, outputs), in fp32 on the CPU."""
        hidden = vectors.to("cpu", torch.float32)
        if self.normalize:
            hidden = functional.normalize(hidden, dim=-1)
        for layer in self.layers:
            hidden = functional.linear(hidden, layer.weight, layer.bias)
            hidden = ACTIVATIONS[layer.activation](hidden)
        return hidden

    @property
    def bytes(self) -> int:
        return sum(layer.weight.nbytes + layer.bias.nbytes for layer in self.layers)

    def rescaled(self, scale: float, shift: float | Tensor = 0.0) -> "Head":
        """The head whose outputs are `scale` times this one's, plus `shift`."""
        *first, last = self.layers
        last = Dense(last.weight * scale, last.bias * scale + shift)
        return replace(self, layers=(*first, last))

    def write(self, folder: Path, before: Sequence[tuple[str, str]] = ()) -> None:
        """Write `modules.json`: the (type, path) of the modules `before`, then this head's."""
        modules = list(before)
        if self.normalize:
            modules.append(("Normalize", f"{len(modules)}_Normalize"))
        for layer in self.layers:
            path = folder / f"{len(modules)}_Dense"
            path.mkdir()
            outputs, inputs = layer.weight.shape
            config = {
                "in_features": inputs,
                "out_features": outputs,
                "bias": True,
                "activation_function": _PATHS[layer.activation],
            }
            (path / "config.json").write_text(json.dumps(config))
            tensors = {"linear.weight": layer.weight.contiguous(), "linear.bias": layer.bias}
            save_file(tensors, path / "model.safetensors")
            modules.append(("Dense", path.name))
        listing = [
            {
                "idx": at,
                "name": str(at),
                "path": path,
                "type": f"sentence_transformers.models.{kind}",
            }
            for at, (kind, path) in enumerate(modules)
        ]
        (folder / "modules.json").write_text(json.dumps(listing, indent=1))

    @classmethod
    def read(cls, folder: Path) -> "Head":
        modules = json.loads((folder / "modules.json").read_bytes())
        layers = []
        for module in modules:
            if module["type"].endswith(".Dense"):
                path = folder / module["path"]
                # Not memory-mapped: the files may be deleted while the head is still served.
                tensors = load((path / "model.safetensors").read_bytes())
                stored = json.loads((path / "config.json").read_bytes())["activation_function"]
                [activation] = [name for name in _PATHS if _PATHS[name] == stored]
                layers.append(Dense(tensors["linear.weight"], tensors["linear.bias"], activation))
        normalize = any(module["type"].endswith(".Normalize") for module in modules)
        return cls(tuple(layers), normalize)


def pool_windows(vectors: Tensor, tokens: Sequence[int], windows: Sequence[int]) -> Tensor:
    """Each text's vector: the mean of its windows' vectors, weighted by their lengths.

    `vectors` and `tokens` have a row for each window; `windows` counts them for each text.
    """
    if len(windows) == len(tokens):
        return vectors
    device = vectors.device
    owner = torch.repeat_interleave(torch.tensor(windows, device=device))
    weights = torch.tensor(tokens, dtype=vectors.dtype, device=device)
    totals = weights.new_zeros(len(windows)).index_add(0, owner, weights)
    shares = (weights / totals[owner])[:, None]
    return vectors.new_zeros(len(windows), vectors.shape[1]).index_add(0, owner, vectors * shares)
