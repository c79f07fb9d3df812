"""Attention in fp32 while the rest of a step runs in bf16.

On a CPU, the backward pass of torch's fused attention has a large fixed cost for each head of each
text in bf16. On sentences that makes it four times as slow as in fp32, and a third of a step.
"""

from typing import Any

import torch
from torch import Tensor, nn

NAME = "sdpa_in_fp32"


def attend_in_fp32(model: Any) -> None:
    """Change a transformers model that uses torch's attention. Any other stays as it is."""
    from transformers import AttentionInterface, AttentionMaskInterface

    fused = AttentionInterface()["sdpa"]

    def attention(
        module: nn.Module, q: Tensor, k: Tensor, v: Tensor, *rest: Any, **options: Any
    ) -> Any:
        if not q.is_cpu:
            return fused(module, q, k, v, *rest, **options)
        with torch.autocast("cpu", enabled=False):
            return fused(module, q.float(), k.float(), v.float(), *rest, **options)

    AttentionInterface.register(NAME, attention)
    AttentionMaskInterface.register(NAME, AttentionMaskInterface()["sdpa"])
    if model.config._attn_implementation == "sdpa" and model.is_backend_compatible():
        model.set_attn_implementation(NAME)
