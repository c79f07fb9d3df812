import math
from collections import Counter
from itertools import product

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

from headwater_models.language import logprobs
from headwater_models.language.causal_inputs import CausalInput
from headwater_models.language.generation import Detokenizer
from headwater_models.language.logprobs import LogprobParams, TokenScores, score_tokens
from headwater_models.language.sampling import LogitsWarper, Sampler, SamplingParams, best_ids
from headwater_models.language.windows import centered, sliding
from headwater_models.language.words import group_tokens, word_spans


def logs(*probs):
    with np.errstate(divide="ignore"):
        return np.log(np.array(probs, np.float32))


@given(st.data(), st.integers(2, 12), st.integers(2, 60), st.booleans())
def test_windows_predict_each_position_once_and_fit(data, size, length, predict_next):
    stride, first = data.draw(st.integers(1, size)), data.draw(st.integers(1, length - 1))
    windows = list(sliding(first, length, size, stride, predict_next=predict_next))
    predicted = [at for window in windows for at in range(window.first, window.stop + 1)]
    assert predicted == list(range(first, length + predict_next))
    assert all(w.start < w.first <= w.stop <= w.start + size for w in windows)
    start = centered(first, length, size, stride)
    assert 0 <= start <= first < start + size


@given(st.text("ab😀 \n", min_size=1), st.data())
def test_every_token_but_trailing_whitespace_belongs_to_one_word(text, data):
    starts = sorted({0, *data.draw(st.lists(st.integers(0, len(text) - 1)))})
    grouping = group_tokens(text, starts, word_spans(text))
    owned = [at for a, b in zip(grouping.first, grouping.stop, strict=True) for at in range(a, b)]
    assert owned == [index for index, start in enumerate(starts) if text[start:].strip()]
    sums = grouping.sums(np.ones(len(starts), np.float32))
    assert np.nansum(sums) == len(owned) and len(sums) == len(text.split())


@given(st.text("ab“😀", max_size=20), st.text("ab😀", min_size=1, max_size=3), st.integers(1, 3))
def test_the_detokenizer_holds_back_partial_characters_and_stop_strings(text, stop, size):
    detokenizer, encoded, parts = Detokenizer([stop]), text.encode(), []
    for start in range(0, len(encoded), size):
        parts.append(
            detokenizer.add(encoded[start : start + size], final=start + size >= len(encoded))
        )
        if detokenizer.stopped:
            break
    assert ("".join(parts), detokenizer.stopped) == (text.partition(stop)[0], stop in text)


def test_samples_follow_the_warped_distribution():
    sampler = Sampler(SamplingParams(LogitsWarper(temperature=0.5, top_p=0.9)), seed=0)
    counts = Counter(sampler.draw(logs(0.1, 0.5, 0, 0.3, 0.1)) for _ in range(2000))
    assert set(counts) == {1, 3} and counts[1] / 2000 == approx(25 / 34, abs=0.03)


def sorted_distribution(logprobs, warper):
    """The definition, with a whole sort in float64."""
    order = np.argsort(-logprobs, kind="stable")[: warper.top_k]
    weights = np.exp((logprobs[order].astype(float) - logprobs.max()) / warper.temperature)
    before = np.cumsum(weights) - weights
    probs = np.zeros(len(logprobs))
    probs[order] = weights * ((before < warper.top_p * weights.sum()) | (warper.top_p == 1))
    return probs / probs.sum()


@pytest.mark.parametrize("spread", [0, 0.01, 1, 5])
@pytest.mark.parametrize("size", [3, 513, 20_011])
def test_sampling_agrees_with_a_sort_of_the_vocabulary(size, spread):
    random = np.random.default_rng(size)
    scores = (random.normal(size=size).round(2) * spread).astype(np.float32)  # with many ties
    scores[::7] = -np.inf
    for options in product([0.3, 1, 40], [None, 2, 700], [0.0103, 0.9001, 0.9993, 1]):
        warper = LogitsWarper(*options)
        expected = sorted_distribution(scores, warper)
        if warper != LogitsWarper():
            np.testing.assert_allclose(np.exp(warper(scores)), expected, rtol=1e-4, atol=1e-12)
        for uniform in random.random(5):
            assert warper.sample(scores, uniform) == expected.cumsum().searchsorted(
                uniform, "right"
            )
        assert expected[warper.sample(scores, 0)] and expected[warper.sample(scores, 1 - 2**-53)]


def test_ties_go_to_the_lowest_ids_and_impossible_tokens_are_never_listed():
    flat = logs(0.25, 0, 0.25, 0.25, 0.25)
    assert np.exp(LogitsWarper(top_p=0.4)(flat)) == approx([0.5, 0, 0.5, 0, 0])
    assert np.exp(LogitsWarper(temperature=1e-320)(logs(0.4, 0.6))) == approx([0, 1])
    assert best_ids(flat, 9).tolist() == [0, 2, 3, 4]


@given(st.lists(st.tuples(st.integers(0, 40), st.booleans()), min_size=1, max_size=4))
def test_scoring_in_slices_changes_no_number(shapes):
    all_params = [
        LogprobParams([row % 7 for row in range(n)], last, rank_and_entropy=True)
        for n, last in shapes
    ]
    generator = torch.Generator().manual_seed(0)
    logits = torch.randn(sum(params.rows for params in all_params), 7, generator=generator)
    logits[:, 3] = -math.inf
    width = (
        logprobs.SLICE_LOGITS // 80
    )  # as if the vocabulary were large: blocks of 2, slices of 80
    results = score_tokens(logits, torch.clone, width, all_params)
    parts = logits.split([params.rows for params in all_params])
    for params, scores, part in zip(all_params, results, parts, strict=True):
        count, rows = len(params.targets), part.log_softmax(1)
        assert scores.logprob == approx(rows[range(count), params.targets].numpy())
        entropy = torch.special.entr(rows[:count].exp()).sum(1) / math.log(2)
        assert scores.entropy_bits == approx(entropy.numpy(), abs=1e-5)
        assert scores.last == approx(rows[count:].flatten().numpy())


@given(st.integers(1, 30), st.integers(1, 9), st.booleans(), st.data())
def test_chunks_score_each_position_once(length, size, last, data):
    targets = list(range(data.draw(st.integers(0, length - last))))
    chunks = list(
        CausalInput(list(range(length)), LogprobParams(targets, last)).chunks(size, past=None)
    )
    assert [id_ for chunk in chunks for id_ in chunk.ids] == list(range(length))
    asked = [id_ for c in chunks for id_ in c.ids[len(c.ids) - c.params.rows :]]
    assert asked == list(range(length - len(targets) - last, length))
    assert [target for chunk in chunks for target in chunk.params.targets] == targets
    assert [chunk.params.last for chunk in chunks] == [False] * (len(chunks) - 1) + [last]
    joined = TokenScores.concat([TokenScores.empty(len(chunk.params.targets)) for chunk in chunks])
    assert len(joined.logprob) == len(targets)
