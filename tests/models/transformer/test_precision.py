import json
import os
import subprocess
import sys

import pytest
import torch
import torch.nn.functional as F

from headwater_models.transformer import hardware, linear, probe
from headwater_models.transformer.comparison import TOLERANCES
from headwater_models.transformer.model import load_transformer
from headwater_models.transformer.probe import Probe, load_checked, precision_notices
from headwater_models.transformer.quantization import Quantizer
from headwater_models.transformer.sample_texts import PROBE

needs_int8 = pytest.mark.skipif(not linear.largest_int8_weight(), reason="no int8 kernel here")


def normal(*shape, seed=0):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed))


def test_a_missing_int8_kernel_is_left_out(monkeypatch):
    def missing(*_):
        raise AttributeError

    monkeypatch.setattr(linear.IntegerProduct, "__init__", missing)
    assert linear.largest_int8_weight.__wrapped__() == 0


def test_few_row_counts_reach_the_kernels_and_little_is_wasted():
    assert len({linear.padded_rows(rows) for rows in range(1, 1025)}) <= 112
    assert all(rows <= linear.padded_rows(rows) <= rows * 1.0625 for rows in range(1, 9000))


@needs_int8
@pytest.mark.parametrize("follows", [None, "gelu", "relu", "silu", "none"])
def test_an_int8_layer_copes_with_outlier_channels(follows):
    def inputs(seed):
        x = normal(200, 64, seed=seed)
        x[:, 7] = x[:, 7] * 30 + 40
        return linear.ACTIVATIONS[follows or "none"](x)

    weight, bias = normal(48, 64), normal(48)
    weight[:, 7] /= 30
    affine, quantizer = linear.Affine("layer", weight, bias, follows=follows), Quantizer()
    quantizer.observed(affine)(inputs(1))
    expected = F.linear(inputs(2), weight, bias) + 1
    found = quantizer.quantized(affine)(inputs(2), torch.ones(200, 48))
    assert (found - expected).norm() < 0.035 * expected.norm()


@pytest.mark.parametrize("precision", [pytest.param("int8", marks=needs_int8), "bf16"])
@pytest.mark.parametrize("name", ["tiny-sentiment", "tiny-encoder", "tiny-gpt2", "tiny-llama"])
def test_a_lower_precision_is_near_fp32_and_not_equal(tiny, name, precision):
    exact = Probe().outputs(load_transformer(tiny[name]))
    comparison = Probe().compare(load_transformer(tiny[name], precision=precision), exact)
    assert comparison.precision == precision
    assert 0 < comparison.mean < 2 * comparison.tolerance


@needs_int8
def test_an_int8_answer_does_not_depend_on_the_batch(tiny):
    model = load_transformer(tiny["tiny-sentiment"], precision="int8")
    texts = [text.windows[0] for text in model.tokenizer.encode_windows(PROBE, "truncate")]
    alone = torch.cat([model.class_logits([text]) for text in texts])
    assert (model.class_logits(texts) - alone).abs().median() < 1e-5


@needs_int8
def test_a_model_that_differs_from_fp32_steps_up_one_precision_at_a_time(tiny, monkeypatch):
    monkeypatch.setattr(hardware, "has_bf16", lambda: True)
    checked = load_checked(tiny["tiny-sentiment"], "int8", "cpu", Probe())
    assert (checked.model.precision, len(checked.comparisons)) == ("int8", 1)

    monkeypatch.setattr(probe, "TOLERANCES", dict.fromkeys(TOLERANCES, 1e-9))
    checked = load_checked(tiny["tiny-sentiment"], "int8", "cpu", Probe())
    assert checked.model.precision == "fp32"
    assert [(c.precision, c.passed) for c in checked.comparisons] == [("int8", 0), ("bf16", 0)]
    [notice] = precision_notices("int8", "fp32", checked.comparisons)
    assert "runs in fp32, not int8: in int8 it differed" in notice.message


@pytest.mark.parametrize("native", [True, False])
def test_auto_lowers_precision_only_on_native_bf16(monkeypatch, native):
    monkeypatch.setattr(hardware, "has_bf16", lambda: native)
    assert hardware.choose_precision("auto", "cpu") == ("bf16" if native else "fp32")
    assert hardware.precisions_to_try("bf16", "cpu") == ["bf16"] * native + ["fp32"]


ON_AVX2 = """
import sys, torch
from pathlib import Path
from headwater_models.transformer import hardware, linear, model, probe
folder = Path(sys.argv[1])
checked = probe.load_checked(folder, "int8", "cpu", probe.Probe())
assert not hardware.has_bf16() and linear.largest_int8_weight() < 127
assert checked.model.precision == "fp32" or checked.comparisons[-1].passed
print(probe.Probe().outputs(model.load_transformer(folder)).tolist())
"""


@pytest.mark.slow
@pytest.mark.skipif(not torch.cpu.get_capabilities().get("avx2"), reason="needs x86")
def test_a_cpu_without_vnni_or_bf16_gets_a_correct_path(tiny):
    command = [sys.executable, "-c", ON_AVX2, tiny["tiny-sentiment"]]
    printed = subprocess.check_output(command, env=os.environ | {"ONEDNN_MAX_CPU_ISA": "AVX2"})
    expected = Probe().outputs(load_transformer(tiny["tiny-sentiment"]))
    torch.testing.assert_close(torch.tensor(json.loads(printed)), expected, atol=1e-4, rtol=0)


@pytest.mark.parametrize(
    ("cpu", "features", "fast"),
    [
        ("Intel Xeon", ["avx512_f"], False),
        ("Intel Xeon", ["avx512_f", "avx512_bf16"], False),
        ("Intel Xeon", ["avx512_f", "avx512_bf16", "amx_bf16"], True),
        ("AMD EPYC", ["avx2"], False),
        ("AMD EPYC", ["avx512_f", "avx512_bf16"], True),
        ("Neoverse", ["neon", "bf16"], True),
    ],
)
def test_bf16_counts_only_where_it_is_faster(monkeypatch, cpu, features, fast):
    capabilities = {"cpu_name": cpu} | dict.fromkeys(features, True)
    monkeypatch.setattr("torch.cpu.get_capabilities", lambda: capabilities)
    monkeypatch.setattr(hardware, "onednn_has_bf16", lambda: True)
    assert hardware.has_bf16.__wrapped__() is fast
