"""The CUDA code path, emulated on the CPU. tests/gpu runs it on a real GPU."""

from itertools import pairwise

import pytest
import torch
import torch.nn.functional as F
from torch.nn.attention import varlen

from headwater_models.transformer.attention import ragged_kernel_works
from headwater_models.transformer.model import load_transformer
from headwater_models.transformer.probe import Probe

CPU = torch.device("cpu")


def emulated_varlen_attn(q, k, v, query_starts, key_starts, most_queries, most_keys, *, enable_gqa):
    assert (query_starts.dtype, query_starts[-1], key_starts[-1]) == (torch.int32, len(q), len(k))
    assert (most_queries, most_keys) == (query_starts.diff().max(), key_starts.diff().max())
    parts = []
    for (a, b), (c, d) in zip(pairwise(query_starts), pairwise(key_starts), strict=True):
        heads_first = (x.transpose(0, 1) for x in (q[a:b], k[c:d], v[c:d]))
        parts.append(F.scaled_dot_product_attention(*heads_first).transpose(0, 1))
    return torch.cat(parts)


def test_the_variable_length_kernel_is_used_only_where_it_gives_the_right_answer(monkeypatch):
    works = ragged_kernel_works.__wrapped__
    assert not works(CPU, torch.float32, 8)
    monkeypatch.setattr(varlen, "varlen_attn", emulated_varlen_attn)
    assert works(CPU, torch.float32, 8)
    monkeypatch.setattr(varlen, "varlen_attn", lambda q, *_, **__: q)
    assert not works(CPU, torch.float32, 8)


@pytest.mark.parametrize("name", ["tiny-sentiment", "tiny-encoder", "tiny-gpt2", "tiny-llama"])
def test_fp16_on_the_cpu_agrees_with_fp32(tiny, name):
    exact = Probe().outputs(load_transformer(tiny[name]))
    assert Probe().compare(load_transformer(tiny[name], precision="fp16"), exact).passed
