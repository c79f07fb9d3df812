"""The code that runs only on an NVIDIA GPU, against transformers on the CPU: `make test-gpu`."""

import pytest
import torch

from headwater_models.training.plan import Plan
from headwater_models.training.train import train
from headwater_models.transformer.hardware import choose_device, training_precision
from headwater_models.transformer.model import load_transformer
from headwater_models.transformer.network import Segment
from headwater_models.transformer.probe import Probe, load_checked
from tests.support import training
from tests.support.checkpoints import save_checkpoint

pytestmark = pytest.mark.gpu

SEQUENCES = [[0, 9, 17, 2], [0, *range(10, 40), 2], [0, 2], [0, 33, 8, 2]]
KINDS = {"bert": "masked_lm", "roberta": "masked_lm", "mpnet": "masked_lm"} | dict.fromkeys(
    ["gpt2", "llama", "gpt_neox"], "causal_lm"
)


@pytest.fixture(scope="module")
def device():
    return choose_device("cuda")


@pytest.mark.parametrize("architecture", KINDS)
def test_log_probabilities_and_attention_match_transformers(tmp_path, device, architecture):
    oracle = save_checkpoint(tmp_path, architecture, KINDS[architecture])
    network = load_transformer(tmp_path, device=device).network
    batch = network.hidden([Segment(ids) for ids in SEQUENCES])
    for ids, states in zip(SEQUENCES, batch, strict=True):
        expected = oracle(torch.tensor([ids]), output_attentions=True)
        found = network.logits(states).log_softmax(-1)
        torch.testing.assert_close(found, expected.logits[0].log_softmax(-1), atol=1e-3, rtol=0)
        for traced, maps in zip(network.trace(Segment(ids)), expected.attentions, strict=True):
            torch.testing.assert_close(traced.attention(), maps[0], atol=1e-4, rtol=0)


@pytest.mark.parametrize("name", ["tiny-sentiment", "tiny-encoder", "tiny-gpt2", "tiny-llama"])
def test_fp16_agrees_with_fp32_on_the_cpu(tiny, device, name):
    exact = Probe().outputs(load_transformer(tiny[name]))
    half = load_transformer(tiny[name], precision="fp16", device=device)
    assert Probe().compare(half, exact).passed


def test_a_classifier_is_served_in_half_precision(tiny, device):
    checked = load_checked(tiny["tiny-sentiment"], "bf16", device, Probe())
    assert checked.model.precision in ("bf16", "fp16")
    assert checked.comparisons[-1].passed


@pytest.mark.parametrize("architecture", ["gpt2", "llama", "gpt_neox"])
def test_greedy_generation_with_a_cache_matches_transformers(tmp_path, device, architecture):
    oracle = save_checkpoint(tmp_path, architecture, "causal_lm")
    network = load_transformer(tmp_path, device=device).network
    cache, ids = network.new_cache(), [0, 9, 17]
    for _ in range(12):
        [state] = network.hidden([Segment(ids[cache.length :], rows=[-1], cache=cache)])
        expected = oracle(torch.tensor([ids])).logits[0, -1:]
        torch.testing.assert_close(network.logits(state), expected, atol=1e-3, rtol=0)
        ids.append(int(expected.argmax()))


def test_a_short_training_run_lowers_the_dev_loss(tmp_path, device):
    plan = Plan(epochs=30, batch_size=8, patience=None, evaluate_first=True, device=device)
    task, history = train(training.Parity, plan, training.Keeper(tmp_path))
    assert task.device.type == device
    assert history.precision == training_precision(device)
    assert min(point.dev_loss for point in history.curve) < 0.8 * history.curve[0].dev_loss
