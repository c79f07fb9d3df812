"""The CUDA code path, emulated on the CPU and the meta device. tests/gpu runs it on a real GPU."""

from itertools import pairwise

import pytest
import torch
import torch.nn.functional as F
from torch.nn.attention import varlen
from torch.utils._python_dispatch import TorchDispatchMode

from headwater_models.language.causal_inputs import CausalInput, run_causal
from headwater_models.language.decoder import Decoder
from headwater_models.language.logprobs import LogprobParams
from headwater_models.language.masked import MaskedInput, MaskedRunner
from headwater_models.transformer.model import load_transformer
from headwater_models.transformer.network import Segment
from headwater_models.transformer.probe import Probe
from headwater_models.transformer.ragged_attention import try_kernel
from tests.support.checkpoints import save_checkpoint

TEXTS = [[0, 9, 17, 2], [0, *range(10, 40), 2], [0, 2], [0, 33, 8, 2]]


@pytest.fixture
def kernel_calls(monkeypatch):
    """Puts FlashAttention's behaviour in the kernel's place: masks end at the last key."""
    calls = []

    def emulated(q, k, v, q_starts, k_starts, most_q, most_k, *, window_size, enable_gqa):
        assert (q_starts.dtype, q_starts[-1], k_starts[-1]) == (torch.int32, len(q), len(k))
        assert (most_q, most_k) == (q_starts.diff().max(), k_starts.diff().max())
        calls.append(window_size)
        left, right = (most_k if reach < 0 else reach for reach in window_size)
        parts = []
        for (a, b), (c, d) in zip(pairwise(q_starts), pairwise(k_starts), strict=True):
            ahead = torch.arange(c - d, 0) - torch.arange(a - b, 0)[:, None]
            heads_first = (x.transpose(0, 1) for x in (q[a:b], k[c:d], v[c:d]))
            seen = (-left <= ahead) & (ahead <= right)
            parts.append(F.scaled_dot_product_attention(*heads_first, seen, enable_gqa=enable_gqa))
        return torch.cat(parts, dim=1).transpose(0, 1)

    monkeypatch.setattr(varlen, "varlen_attn", emulated)
    return calls


def tried(causal=True, windowed=False):
    return try_kernel.__wrapped__(causal, windowed, torch.device("cpu"), torch.float32, 4, 2, 8)


def test_a_kernel_that_is_right_passes_its_trial(kernel_calls):
    assert [tried(), tried(False), tried(False, True)] == [None] * 3
    assert kernel_calls == [(-1, 0), (-1, -1), (2, 2)]


def test_a_kernel_that_fails_or_is_wrong_is_left_out_and_logged(monkeypatch, caplog):
    assert tried().startswith("it raised")
    monkeypatch.setattr(varlen, "varlen_attn", lambda q, *_, **__: q)
    assert tried() == "it gave wrong numbers on a sample"
    assert caplog.text.count("variable-length attention kernel is not used") == 2


@pytest.mark.parametrize("architecture", ["bert", "modernbert", "gpt2", "gpt_neox", "qwen3"])
def test_each_layer_makes_one_call_of_the_kernel(tmp_path, kernel_calls, architecture):
    oracle = save_checkpoint(tmp_path, architecture, "encoder")
    network = load_transformer(tmp_path).network
    network.ragged_failure = None
    expected = [oracle(torch.tensor([ids])).last_hidden_state[0] for ids in TEXTS]

    def check(segments, rows, calls):
        kernel_calls.clear()
        for found, whole in zip(network.hidden(segments), expected, strict=True):
            torch.testing.assert_close(found, whole[rows], atol=1e-4, rtol=0)
        assert len(kernel_calls) == calls

    check([Segment(ids) for ids in TEXTS], slice(None), 2)
    check([Segment(ids, rows=[-2, -1]) for ids in TEXTS], [-2, -1], 2)
    # A mask cannot be placed for a query that is not at the end.
    check([Segment(ids, rows=[0]) for ids in TEXTS], [0], 2 if architecture == "bert" else 1)
    if network.geometry.causal:
        caches = [network.new_cache() for _ in TEXTS]
        check([Segment(t[:1], cache=c) for t, c in zip(TEXTS, caches, strict=True)], [0], 2)
        rests = [Segment(t[1:], cache=c.fork()) for t, c in zip(TEXTS, caches, strict=True)]
        check(rests, slice(1, None), 2)


class HostCopies(TorchDispatchMode):
    """Counts the numbers that leave the meta device, and gives zeros for them.

    As CUDA does, it refuses to mix a device's tensors with the host's, except for indices.
    """

    numbers = 0

    def __torch_dispatch__(self, operator, types, arguments=(), keywords=None):
        keywords = keywords or {}
        if keywords.get("device") == torch.device("cpu") and operator.__name__.startswith("_to_"):
            self.numbers += arguments[0].numel()
            return torch.zeros(arguments[0].shape, dtype=arguments[0].dtype)
        assert len({one.device for one in arguments if torch.is_tensor(one) and one.dim()}) <= 1
        return operator(*arguments, **keywords)


@pytest.mark.parametrize("name", ["tiny-llama", "tiny-neox", "tiny-modernbert", "tiny-encoder"])
def test_only_results_are_copied_to_the_host(tiny, name):
    model = load_transformer(tiny[name], device="meta")
    size, network = model.network.geometry.vocabulary, model.network
    params = LogprobParams([5], rank_and_entropy=True, top=2, mass_on=torch.ones(size))
    with HostCopies() as copied:
        if model.kind == "encoder":
            assert model.pooler(model.tokenizer.encode_all(["a fine day", "no"])).is_cpu
            assert copied.numbers == 2 * network.geometry.width
            return
        if model.kind == "masked_lm":
            MaskedRunner(network)([MaskedInput(Segment(ids), 1, params) for ids in TEXTS])
        else:
            run_causal(Decoder.of(model), [CausalInput(ids, params) for ids in TEXTS])
            caches = [network.new_cache() for _ in TEXTS]
            for _ in range(2):  # the second goes through the pool of pages
                network.states([Segment([7], cache=cache) for cache in caches])
    # A log-probability, entropy, rank and mass, and two tokens with their log-probabilities.
    assert copied.numbers == len(TEXTS) * 8


@pytest.mark.parametrize("name", ["tiny-sentiment", "tiny-modernbert", "tiny-gpt2", "tiny-llama"])
def test_fp16_on_the_cpu_agrees_with_fp32(tiny, name):
    exact = Probe().outputs(load_transformer(tiny[name]))
    assert Probe().compare(load_transformer(tiny[name], precision="fp16"), exact).passed
