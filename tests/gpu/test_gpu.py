"""The code that runs only on an NVIDIA GPU, against transformers on the CPU: `make test-gpu`."""

from dataclasses import replace

import pytest
import torch

from headwater_models.language.causal_inputs import CausalInput, run_causal
from headwater_models.language.decoder import Decoder
from headwater_models.language.logprobs import LogprobParams
from headwater_models.supervision import Unsupervised
from headwater_models.training.cluster import Cluster
from headwater_models.training.plan import Plan
from headwater_models.training.train import train
from headwater_models.transformer.hardware import choose_device, training_precision
from headwater_models.transformer.model import load_transformer
from headwater_models.transformer.network import Segment
from headwater_models.transformer.probe import Probe, load_checked
from tests.support import sharded, training
from tests.support.checkpoints import save_checkpoint

pytestmark = pytest.mark.gpu

SEQUENCES = [[0, 9, 17, 2], [0, *range(10, 40), 2], [0, 2], [0, 33, 8, 2]]
DECODERS = ["gpt2", "llama", "gpt_neox", "qwen2", "qwen3", "opt"]
KINDS = dict.fromkeys(["bert", "roberta", "mpnet", "modernbert"], "masked_lm")
KINDS |= dict.fromkeys(DECODERS, "causal_lm")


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


@pytest.mark.parametrize("architecture", DECODERS)
def test_greedy_generation_with_a_cache_matches_transformers(tmp_path, device, architecture):
    oracle = save_checkpoint(tmp_path, architecture, "causal_lm")
    network = load_transformer(tmp_path, device=device).network
    cache, ids = network.new_cache(), [0, 9, 17]
    for _ in range(12):
        [state] = network.hidden([Segment(ids[cache.length :], rows=[-1], cache=cache)])
        expected = oracle(torch.tensor([ids])).logits[0, -1:]
        torch.testing.assert_close(network.logits(state), expected, atol=1e-3, rtol=0)
        ids.append(int(expected.argmax()))


@pytest.mark.parametrize("architecture", DECODERS)
def test_streams_that_are_scored_together_match_transformers(tmp_path, device, architecture):
    oracle = save_checkpoint(tmp_path, architecture, "causal_lm")
    decoder = Decoder.of(load_transformer(tmp_path, device=device))
    streams = [(list(ids), decoder.new_past()) for ids in SEQUENCES]
    for token in range(10, 16):
        params = LogprobParams([token], rank_and_entropy=True, top=3)
        inputs = [CausalInput(ids[past.length :], params, past) for ids, past in streams]
        for (ids, _), scores in zip(streams, run_causal(decoder, inputs), strict=True):
            expected = oracle(torch.tensor([ids])).logits[0, -1].log_softmax(-1)
            assert scores.logprob[0] == pytest.approx(float(expected[token]), abs=1e-3)
            ids.append(token)


@pytest.mark.parametrize("architecture", ["bert", "modernbert", "gpt2", "llama", "gpt_neox"])
def test_the_variable_length_kernel_is_used_and_right(tmp_path, device, architecture):
    if torch.cuda.get_device_capability()[0] < 8:
        pytest.skip("the kernel needs Ampere or newer")
    sizes = {"head_dim": 16} if architecture == "llama" else {}
    oracle = save_checkpoint(tmp_path, architecture, "encoder", **sizes)
    network = load_transformer(tmp_path, precision="fp16", device=device).network
    assert network.ragged_failure is None
    for ids, states in zip(SEQUENCES, network.hidden(list(map(Segment, SEQUENCES))), strict=True):
        expected = oracle(torch.tensor([ids])).last_hidden_state[0]
        torch.testing.assert_close(states, expected, atol=0.05, rtol=0)


def test_a_short_training_run_lowers_the_dev_loss(tmp_path, device):
    plan = Plan(epochs=30, batch_size=8, patience=None, evaluate_first=True, device=device)
    task, history = train(training.Parity, plan, training.Keeper(tmp_path))
    assert task.device.type == device
    assert history.precision == training_precision(device)
    assert min(point.dev_loss for point in history.curve) < 0.8 * history.curve[0].dev_loss


@pytest.mark.parametrize(("name", "bf16"), [("gpt2", False), ("lstm", False), ("classifier", True)])
def test_a_sharded_run_resumes_on_one_gpu_with_the_curve_of_one_process(
    tmp_path, tiny, device, name, bf16
):
    """With a single GPU this still runs FSDP and NCCL, in a group of one."""
    factory = sharded.factories(tiny)[name]
    plan = replace(sharded.PLAN, epochs=20, patience=None, device=device, bf16=bf16)
    split = replace(plan, shard=True, processes=min(2, torch.cuda.device_count()))
    with pytest.raises(training.Interrupted):
        train(factory, split, training.Keeper(tmp_path, save_at=1))
    with Cluster(max_processes=1).in_use() as cluster:
        _, history = train(factory, split, training.Keeper(tmp_path))
    assert 0 < cluster.peak_memory[0] < 2**30
    _, expected = train(factory, plan, Unsupervised())
    losses = [[point.dev_loss for point in one.curve] for one in (history, expected)]
    assert losses[0] == pytest.approx(losses[1], rel=0.1 if bf16 else 0.01)
