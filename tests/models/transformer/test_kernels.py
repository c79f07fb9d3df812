import pytest
import torch
import torch.nn.functional as F

from headwater_models.transformer import byte_weights, kernels, linear
from headwater_models.transformer.byte_weights import ByteWeights, byte_linear
from headwater_models.transformer.kernels import Kernels
from headwater_models.transformer.linear import ACTIVATIONS, Affine

USES = [*((name, "inner") for name in ACTIVATIONS), ("none", "residual"), ("none", "head")]
on_x86 = pytest.mark.skipif(not torch.cpu.get_capabilities().get("avx2"), reason="needs x86")


def normal(*shape, seed=0):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed))


def layer_of(activation="gelu", role="inner", outputs=300, inputs=256):
    return Affine("layer", normal(outputs, inputs) / 16, normal(outputs), activation, role=role)


def error(layer, affine, x):
    """Relative to the exact result, in fp64."""
    residual = normal(len(x), len(affine.weight), seed=3) if affine.role == "residual" else None
    product = F.linear(x.double(), affine.weight.double(), affine.bias.double())
    expected = ACTIVATIONS[affine.activation](product) + (0 if residual is None else residual)
    given = x.clone()
    found = layer(given, residual)
    assert found.is_contiguous() and given.equal(x)
    return float((found - expected).norm() / expected.norm())


def pretend_times(monkeypatch, seconds):
    def best_seconds(calls, tries):
        rows = len(next(iter(calls.values())).args[0])
        return {name: seconds(name, rows) for name in calls}

    monkeypatch.setattr(kernels, "best_seconds", best_seconds)


@on_x86
@pytest.mark.parametrize("fastest", ["oneDNN fused", "oneDNN", "torch"])
def test_whichever_kernel_is_fastest_is_chosen_and_is_right(monkeypatch, fastest):
    pretend_times(monkeypatch, lambda name, rows: 1 if name == fastest else 2)
    for activation, role in USES:
        chooser, affine = Kernels(timed=True), layer_of(activation, role)
        layer = chooser.linear(affine)
        assert all(error(layer, affine, normal(rows, 256, seed=1)) < 1e-5 for rows in (1, 130))
        if activation != "none" or role == "residual":
            assert {choice.kernel for choice in chooser.choices} == {fastest}
            assert "took 2.00×" in chooser.choices[0].reason


@on_x86
def test_only_a_narrow_layer_keeps_a_layout_for_few_rows_and_another_for_many(monkeypatch):
    pretend_times(monkeypatch, lambda name, rows: 1 if (name == "torch") == (rows > 100) else 2)
    chooser, narrow, wide = (
        Kernels(timed=True),
        layer_of("none"),
        layer_of("none", "inner", 600, 600),
    )
    assert chooser.linear(narrow).nbytes == 2 * narrow.weight.nbytes
    assert chooser.linear(wide).nbytes == wide.weight.nbytes
    assert [(choice.rows, choice.kernel) for choice in chooser.choices] == [
        ("up to 127", "oneDNN"),
        ("128 or more", "torch"),
        ("any", "oneDNN"),
    ]


def test_a_near_tie_keeps_the_default_and_training_times_nothing(monkeypatch):
    monkeypatch.setattr(kernels, "best_seconds", None)
    untimed, timed = Kernels(), Kernels(timed=True)
    untimed.linear(layer_of())
    pretend_times(monkeypatch, lambda name, rows: 1 - len(name) / 300)
    timed.linear(layer_of())
    assert [one.kernel for one in timed.choices] == [one.kernel for one in untimed.choices]


@pytest.mark.parametrize("timed", [False, True])
@pytest.mark.parametrize("fault", ["gave wrong results", "does not run"])
def test_a_faulty_kernel_is_left_out_and_named(monkeypatch, timed, fault):
    def call(self, x, residual=None):
        if fault == "does not run":
            raise RuntimeError
        return x.new_zeros(len(x), 300)

    monkeypatch.setattr(linear.PackedLinear, "__call__", call)
    chooser = Kernels(timed=timed)
    assert error(chooser.linear(layer_of()), layer_of(), normal(5, 256)) < 1e-5
    assert chooser.choices[0].kernel == "torch" and f"oneDNN {fault}" in chooser.choices[0].reason


def uneven_inputs(rows, seed):
    """As in a language model: some inputs have a large mean, and some a large spread."""
    x = normal(rows, 256, seed=seed)
    x[:, 3] += 60
    x[:, 7] *= 40
    return x


def byte_layer(chooser, affine):
    sample = uneven_inputs(200, seed=1)
    return byte_linear(chooser, affine, sample.mean(0), sample.std(0))


@pytest.mark.parametrize(("activation", "role"), [("gelu", "inner"), *USES[-2:]])
def test_int8_weights_cope_with_outliers_at_any_number_of_rows(activation, role):
    affine, chooser = layer_of(activation, role), Kernels()
    affine.weight[:, [3, 7]] /= 30
    affine.weight[::9, 11] *= 20
    affine.weight[5] = affine.weight[:, 20] = 0
    layer = byte_layer(chooser, affine)
    assert all(error(layer, affine, uneven_inputs(rows, 2)) < 0.008 for rows in (1, 2, 63, 64))
    assert layer.nbytes < 0.7 * affine.weight.nbytes
    assert [choice.rows for choice in chooser.choices] == ["1", "2 to 63", "64 or more"]


@on_x86
@pytest.mark.parametrize(("outputs", "inputs"), [(1, 7), (96, 8), (97, 64), (1000, 33)])
def test_the_int8_kernels_multiply_by_the_same_weights(monkeypatch, outputs, inputs):
    monkeypatch.setattr(byte_weights, "_DEQUANTIZED_AT_ONCE", 10_000)
    x, weight = normal(6, inputs, seed=1), normal(outputs, inputs)
    x[2] = 0
    weights = ByteWeights.of(weight, None, x.mean(0), x.std(0))
    expected = F.linear(x, weights.rounded, weights.bias)
    bag = byte_weights.BagLinear(weights, "none")
    for found in (
        torch.cat([bag(row) for row in x.split(1)]),
        byte_weights.SplitLinear(weights, "none")(x),
        byte_weights.DequantizedLinear(weights, "none")(x),
    ):
        assert (found - expected).norm() < 3e-4 * expected.norm()


def test_int8_weights_work_without_the_private_operators_and_say_so(monkeypatch):
    def missing(*_):
        raise RuntimeError

    for kernel in (byte_weights.BagLinear, byte_weights.SplitLinear):
        monkeypatch.setattr(kernel, "__call__", missing)
    chooser = Kernels(timed=True)
    assert error(byte_layer(chooser, layer_of()), layer_of(), uneven_inputs(1, 2)) < 0.01
    assert {choice.kernel for choice in chooser.choices} == {"dequantized"}
    assert all("fbgemm does not run" in choice.reason for choice in chooser.choices)
