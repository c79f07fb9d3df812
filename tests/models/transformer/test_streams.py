"""Many sequences that are generated together, from the pages of one pool."""

import random
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from headwater_models.language.decoder import Decoder
from headwater_models.language.generation import Detokenizer, Generation, advance
from headwater_models.language.sampling import Sampler, SamplingParams
from headwater_models.language.token_table import TokenTable
from headwater_models.transformer.model import load_transformer
from headwater_models.transformer.network import Segment
from headwater_models.transformer.pages import PAGE
from tests.support.checkpoints import WORDS, save_checkpoint

LONG = {"max_position_embeddings": 400}


class Stream:
    def __init__(self, network, length, seed):
        self.draw = random.Random(seed)
        self.ids = self.draw.choices(range(4, len(WORDS)), k=length)
        self.cache, self.states = network.new_cache(), []
        network.hidden([Segment(self.ids, rows=[], cache=self.cache)])

    def check(self, oracle, tolerance=1e-4):
        expected = oracle.base_model(torch.tensor([self.ids])).last_hidden_state[0]
        found = torch.cat(self.states)
        torch.testing.assert_close(found, expected[-len(found) :], atol=tolerance, rtol=0)


def step(network, streams):
    for stream in streams:
        stream.ids.append(stream.draw.randrange(4, len(WORDS)))
    segments = [Segment(one.ids[-1:], rows=[-1], cache=one.cache) for one in streams]
    for stream, state in zip(streams, network.hidden(segments), strict=True):
        stream.states.append(state)


@pytest.mark.parametrize("architecture", ["gpt2", "gpt_neox", "qwen3"])
def test_streams_that_join_wait_fork_and_leave_match_transformers(tmp_path, architecture):
    oracle = save_checkpoint(tmp_path, architecture, "causal_lm", **LONG)
    network, draw = load_transformer(tmp_path).network, random.Random(0)
    running, forks = [], []
    for turn, size in enumerate([2, 3, 35, 33, 9, 1, 2, 12, 3, 1]):
        while len(running) > size:
            left = running.pop(draw.randrange(len(running)))
            left.check(oracle)
            left.cache = left.cache.fork()  # its pages go to others, and the fork must not change
            forks.append(left)
        while len(running) < size:
            length = draw.choice([1, PAGE - 1, PAGE, 7, 150])
            running.append(Stream(network, length, 100 * turn + len(running)))
        step(network, running)
        for _ in range(7):
            step(network, draw.sample(running, max(1, size - draw.randrange(3))))
    step(network, forks[:5] + running)
    for stream in forks[:5] + running:
        stream.check(oracle)


def test_threads_may_advance_different_streams_of_one_pool(tmp_path):
    oracle = save_checkpoint(tmp_path, "llama", "causal_lm", **LONG)
    network = load_transformer(tmp_path).network
    streams = [Stream(network, 20 + seed, seed) for seed in range(9)]
    with ThreadPoolExecutor(3) as threads:
        for turn in range(20):
            random.Random(turn).shuffle(streams)
            list(threads.map(lambda at: step(network, streams[at::3]), range(3)))
    for stream in streams:
        stream.check(oracle)


def test_streams_in_half_precision_stay_near_transformers(tmp_path):
    oracle = save_checkpoint(tmp_path, "qwen3", "causal_lm")
    network = load_transformer(tmp_path, precision="fp16").network
    streams = [Stream(network, 3 + seed, seed) for seed in range(3)]
    for count in (3, 3, 1, 2):
        step(network, streams[:count])
    for stream in streams:
        stream.check(oracle, 0.03)


def test_a_long_stream_does_not_pad_short_ones_and_memory_is_given_back(tmp_path):
    save_checkpoint(tmp_path, "gpt2", "causal_lm", **LONG)
    network = load_transformer(tmp_path).network
    streams = [Stream(network, length, length) for length in [390, *range(1, 31)]]

    def room():
        step(network, streams)
        [pool] = {stream.cache.pages.pool for stream in streams}
        return len(pool.taken) * PAGE

    assert room() < 1.7 * (400 + 30 * PAGE)
    del streams[:-2]
    assert room() <= 12 * PAGE


class Operations(TorchDispatchMode):
    """Counts torch's operators, except those that only make a view."""

    count = 0

    def __torch_dispatch__(self, operator, types, arguments=(), keywords=None):
        self.count += not operator.is_view
        return operator(*arguments, **keywords or {})


def test_a_step_of_32_streams_of_twelve_layers_takes_under_250_operations(tmp_path):
    save_checkpoint(tmp_path, "gpt2", "causal_lm", n_layer=12, n_positions=128)
    model = load_transformer(tmp_path)
    decoder, table = Decoder.of(model), TokenTable(model.tokenizer, len(WORDS))

    generations = []
    for seed in range(32):
        past, sampler = (
            Stream(model.network, 3 + 3 * seed, seed).cache,
            Sampler(SamplingParams(), 0),
        )
        generations.append(Generation(past, table, sampler, Detokenizer(), frozenset(), 9))
        generations[-1].draw(np.zeros(len(WORDS), np.float32))
    advance(decoder, generations[:1])
    advance(decoder, generations)  # this one also copies each prompt into the pool
    with Operations() as counted:
        advance(decoder, generations)
    assert counted.count < 250
