"""Which device to use, and which precisions it runs fast."""

from functools import cache

import torch

from headwater_models.errors import InputError


def choose_device(wanted: str) -> str:
    if wanted == "auto":
        return "cuda" if torch.cuda.is_available() else "cpu"
    if wanted != "cpu" and (torch.device(wanted).index or 0) >= torch.cuda.device_count():
        raise InputError(f"torch finds no device {wanted}. Set HEADWATER_DEVICE to auto or cpu.")
    return wanted


def choose_precision(wanted: str, kind: str, device: str) -> str:
    """The precision to try first. `auto` lowers it only for classifiers and encoders."""
    if wanted != "auto":
        return wanted
    if kind not in ("classifier", "encoder"):
        return "fp32"
    if device != "cpu":
        return "fp16"
    return "bf16" if has_bf16() else "fp32"


@cache
def has_bf16() -> bool:
    features = torch.cpu.get_capabilities()
    return any(features.get(name) for name in ("avx512_bf16", "amx_bf16", "bf16"))
