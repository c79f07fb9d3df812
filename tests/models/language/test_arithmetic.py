import math
from collections import Counter

import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

from headwater_models.language import measures
from headwater_models.language.generation import Transcript
from headwater_models.language.measures import Measures, Question, measure
from headwater_models.language.queries import Query
from headwater_models.language.sampling import Sampler, Sampling, Shaping, best_ids
from headwater_models.language.windows import centered, sliding
from headwater_models.language.words import group_tokens, word_spans


def logs(*probs):
    with np.errstate(divide="ignore"):
        return np.log(np.array(probs, np.float32))


@given(st.data(), st.integers(2, 12), st.integers(2, 60), st.booleans())
def test_windows_predict_each_position_once_and_fit(data, size, length, beyond):
    stride, first = data.draw(st.integers(1, size)), data.draw(st.integers(1, length - 1))
    windows = list(sliding(first, length, size, stride, beyond=beyond))
    predicted = [at for window in windows for at in range(window.first, window.stop + 1)]
    assert predicted == list(range(first, length + beyond))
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
def test_a_transcript_never_lets_out_part_of_a_character_or_of_a_stop(text, stop, size):
    transcript, encoded, parts = Transcript([stop]), text.encode(), []
    for start in range(0, len(encoded), size):
        parts.append(
            transcript.add(encoded[start : start + size], final=start + size >= len(encoded))
        )
        if transcript.stopped:
            break
    assert ("".join(parts), transcript.stopped) == (text.partition(stop)[0], stop in text)


def test_draws_follow_the_shaped_distribution():
    sampler = Sampler(Sampling(Shaping(temperature=0.5, top_p=0.9)), seed=0)
    counts = Counter(sampler.draw(logs(0.1, 0.5, 0, 0.3, 0.1)) for _ in range(2000))
    assert set(counts) == {1, 3} and counts[1] / 2000 == approx(25 / 34, abs=0.03)


def test_ties_go_to_the_lowest_ids_and_impossible_tokens_are_never_listed():
    flat = logs(0.25, 0, 0.25, 0.25, 0.25)
    assert np.exp(Shaping(top_p=0.4)(flat)) == approx([0.5, 0, 0.5, 0, 0])
    assert np.exp(Shaping(temperature=1e-320)(logs(0.4, 0.6))) == approx([0, 1])
    assert best_ids(flat, 9).tolist() == [0, 2, 3, 4]


@given(st.lists(st.tuples(st.integers(0, 40), st.booleans()), min_size=1, max_size=4))
def test_measuring_in_slices_changes_no_number(shapes):
    questions = [Question([row % 7 for row in range(n)], last, spread=True) for n, last in shapes]
    generator = torch.Generator().manual_seed(0)
    logits = torch.randn(sum(question.rows for question in questions), 7, generator=generator)
    logits[:, 3] = -math.inf
    width = (
        measures.SLICE_NUMBERS // 80
    )  # as if the vocabulary were large: blocks of 2, slices of 80
    answers = measure(logits, torch.clone, width, questions)
    parts = logits.split([question.rows for question in questions])
    for question, answer, part in zip(questions, answers, parts, strict=True):
        count, rows = len(question.targets), part.log_softmax(1)
        assert answer.logprob == approx(rows[range(count), question.targets].numpy())
        entropy = torch.special.entr(rows[:count].exp()).sum(1) / math.log(2)
        assert answer.entropy_bits == approx(entropy.numpy(), abs=1e-5)
        assert answer.last == approx(rows[count:].flatten().numpy())


@given(st.integers(1, 30), st.integers(1, 9), st.booleans(), st.data())
def test_chunks_ask_each_question_once(length, size, last, data):
    targets = list(range(data.draw(st.integers(0, length - last))))
    chunks = list(Query(list(range(length)), Question(targets, last)).chunks(size, past=None))
    assert [id_ for chunk in chunks for id_ in chunk.ids] == list(range(length))
    asked = [id_ for c in chunks for id_ in c.ids[len(c.ids) - c.question.rows :]]
    assert asked == list(range(length - len(targets) - last, length))
    assert [target for chunk in chunks for target in chunk.question.targets] == targets
    assert [chunk.question.last for chunk in chunks] == [False] * (len(chunks) - 1) + [last]
    joined = Measures.join([Measures.blank(len(chunk.question.targets)) for chunk in chunks])
    assert len(joined.logprob) == len(targets)
