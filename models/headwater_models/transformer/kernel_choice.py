"""Which kernel a linear layer runs on, and why. Does not import torch."""

from dataclasses import dataclass


@dataclass(frozen=True)
class KernelChoice:
    layer: str
    """The layers that it is for: outputs × inputs, precision, and any activation or role."""
    rows: str
    """The batches that it is for, by their number of tokens."""
    kernel: str
    reason: str
