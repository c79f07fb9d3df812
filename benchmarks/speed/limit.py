"""This machine's peak matrix-multiply rate, and the operations that a pass needs."""

import time
from functools import partial

import torch

from benchmarks.harness import alternate, table
from benchmarks.speed.work import word_pieces
from headwater_models.transformer.hardware import precisions_to_try
from headwater_models.transformer.kernels import Kernels
from headwater_models.transformer.linear import Affine, IntegerProduct, PackedLinear, PlainLinear
from headwater_models.transformer.memory import keep_working_memory

WIDTH, INNER, LAYERS = 768, 3072, 6
DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16}


def tuned(weight, bias):
    return Kernels(timed=True).linear(Affine("layer", weight, bias))


def matrix_limit(precision, rows=1024, makers=(PlainLinear, tuned)):
    """FLOP/s of one 768 × 3072 layer with nothing else to do: the best of a second's tries."""
    keep_working_memory()
    weight, x = torch.randn(INNER, WIDTH), torch.randn(rows, WIDTH)
    if precision == "int8":
        layer = IntegerProduct((weight * 9).to(torch.int8), torch.ones(INNER), 128, None, "none")
        calls = [partial(layer, (x * 9 + 128).to(torch.uint8))]
    else:
        weight, x = weight.to(DTYPES[precision]), x.to(DTYPES[precision])
        calls = [partial(make(weight, None), x) for make in makers]
    times = []
    while sum(times) < 1:
        began = time.perf_counter()
        calls[len(times) % len(calls)]()
        times.append(time.perf_counter() - began)
    return 2 * rows * WIDTH * INNER / min(times)


def read_limit():
    """Bytes a second at which one row is multiplied by a matrix too large for any cache."""
    weights = [torch.ones(INNER, WIDTH) for _ in range(52)]  # about as much as GPT-2 has
    row, best = torch.ones(1, WIDTH), 0

    def read(layers):
        return [layer(row) for layer in layers]

    for make in (PlainLinear, PackedLinear):
        layers = [make(weight, None) for weight in weights]
        seconds = alternate({"read": partial(read, layers)}, pause=0)["read"]
        best = max(best, sum(weight.nbytes for weight in weights) / seconds)
    return best


def distilbert_flop(texts):
    """The linear layers' work. In the last layer only keys and values are made for every token."""
    tokens = sum(len(encoding) for encoding in word_pieces().encode_batch(texts))
    layer, keys_and_values = 4 * WIDTH**2 + 2 * WIDTH * INNER, 2 * WIDTH**2
    last = tokens * keys_and_values + len(texts) * (layer - keys_and_values)
    return 2 * (tokens * (LAYERS - 1) * layer + last)


def limit(_rounds):
    """GFLOP/s of one linear layer at each precision, plain and tuned."""

    def rates(precision, make):
        return " / ".join(f"{matrix_limit(precision, n, [make]) / 1e9:.0f}" for n in (24, 1024))

    rows = [
        [name, "" if name == "int8" else rates(name, PlainLinear), rates(name, tuned)]
        if name in precisions_to_try(name, "cpu")
        else [name, "", "not measurable here"]
        for name in ("fp32", "bf16", "int8")
    ]
    table(["Precision", "`F.linear`", "Tuned"], rows, "768 × 3072, GFLOP/s at 24 / 1,024 rows")
    return []
