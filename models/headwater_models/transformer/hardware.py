"""Chooses the device, and the precision for serving and for training."""

from functools import cache

import torch

from headwater_models.errors import InputError
from headwater_models.transformer.linear import largest_int8_weight, onednn_has_bf16


def choose_device(wanted: str) -> str:
    if wanted == "auto":
        return "cuda" if torch.cuda.is_available() else "cpu"
    if wanted != "cpu" and (torch.device(wanted).index or 0) >= torch.cuda.device_count():
        raise InputError(f"torch finds no device {wanted}. Set HEADWATER_DEVICE to auto or cpu.")
    return wanted


def choose_precision(wanted: str, device: str) -> str:
    """The serving precision to try first."""
    if wanted != "auto":
        return wanted
    if device != "cpu":
        return "fp16"
    return "bf16" if has_bf16() else "fp32"


def training_precision(device: str, *, allow_bf16: bool = True) -> str:
    return "bf16" if allow_bf16 and has_bf16(device) else "fp32"


def precisions_to_try(precision: str, device: str) -> list[str]:
    """This precision and the higher ones, without those that are slower than fp32 here."""
    if precision == "fp32":
        return ["fp32"]
    if device != "cpu":
        bf16 = precision == "bf16" and has_bf16(device)
        return ["bf16", "fp16", "fp32"] if bf16 else ["fp16", "fp32"]
    int8 = precision == "int8" and largest_int8_weight() > 0
    return ["int8"] * int8 + ["bf16"] * has_bf16() + ["fp32"]


@cache
def has_bf16(device: str = "cpu") -> bool:
    """Whether bf16 is faster than fp32. Not measured, so that a resumed job gets the same answer.

    oneDNN emulates bf16 slowly on any AVX-512 CPU. Intel's AVX-512 bf16 instruction is also slower
    than fp32, which matters in virtual machines that hide AMX.
    """
    if device != "cpu":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    features = torch.cpu.get_capabilities()
    vector = features.get("avx512_bf16") and "Intel" not in features.get("cpu_name", "")
    return bool(vector or features.get("amx_bf16") or features.get("bf16")) and onednn_has_bf16()
