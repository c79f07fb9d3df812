"""A head while it is being trained, before it is folded into plain linear layers."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from headwater_models.classifier.inference.head import ACTIVATIONS, Dense, Head
from headwater_models.classifier.options import MlpHead


@dataclass(frozen=True)
class Shape:
    inputs: int
    outputs: int
    mlp: MlpHead | None
    normalize: bool
    input_dropout: float = 0.0


class TrainableHead(nn.Module):
    center: Tensor
    scale: Tensor

    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.shape = shape
        self.register_buffer("center", torch.zeros(shape.inputs))
        self.register_buffer("scale", torch.ones(shape.inputs))
        self.hidden = nn.Sequential(nn.Dropout(shape.input_dropout))
        width = shape.inputs
        if mlp := shape.mlp:
            for size in mlp.hidden:
                self.hidden.append(nn.Linear(width, size))
                if mlp.batch_norm:
                    self.hidden.append(_BatchNorm(size))
                self.hidden.extend([type(ACTIVATIONS[mlp.activation])(), nn.Dropout(mlp.dropout)])
                width = size
        self.last = nn.Linear(width, shape.outputs)

    def standardize(self, vectors: Tensor) -> None:
        """Centre the inputs and give them a common scale, from the training rows' vectors.

        Only the dimensions that vary more than most get a scale of their own: decoders have a few
        with a huge variance, and MiniLM a few that are rounding noise.
        """
        vectors = self._unit(vectors)
        spread = vectors.std(0, correction=0)
        self.center = vectors.mean(0)
        self.scale = spread.clamp(min=max(float(spread.median()), 1e-6))

    def inputs(self, vectors: Tensor) -> Tensor:
        return (self._unit(vectors) - self.center) / self.scale

    def forward(self, vectors: Tensor) -> Tensor:
        # Centring loses too much precision in bf16.
        with torch.autocast(vectors.device.type, enabled=False):
            outputs: Tensor = self.last(self.hidden(self.inputs(vectors.float())))
        return outputs

    def _unit(self, vectors: Tensor) -> Tensor:
        return functional.normalize(vectors, dim=-1) if self.shape.normalize else vectors

    @torch.no_grad()
    def fold(self) -> Head:
        """The same function in eval mode, as linear layers and activations only."""
        layers: list[tuple[Tensor, Tensor]] = []
        for module in [*self.hidden, self.last]:
            if isinstance(module, nn.Linear):
                weight, bias = module.weight.double(), module.bias.double()
                if not layers:
                    weight = weight / self.scale
                    bias = bias - weight @ self.center.double()
                layers.append((weight, bias))
            elif isinstance(module, _BatchNorm):
                assert module.running_var is not None and module.running_mean is not None
                weight, bias = layers.pop()
                gain = module.weight / (module.running_var + module.eps).sqrt()
                bias = (bias - module.running_mean) * gain + module.bias
                layers.append((weight * gain[:, None], bias))
        *hidden, last = [(weight.float().cpu(), bias.float().cpu()) for weight, bias in layers]
        activation = self.shape.mlp.activation if self.shape.mlp else None
        dense = (*(Dense(*layer, activation) for layer in hidden), Dense(*last))
        return Head(dense, self.shape.normalize)


class _BatchNorm(nn.BatchNorm1d):
    def forward(self, input: Tensor) -> Tensor:
        """A long text can fill a batch alone, and one row has no variance."""
        if len(input) > 1:
            return super().forward(input)
        return functional.batch_norm(
            input, self.running_mean, self.running_var, self.weight, self.bias, eps=self.eps
        )
