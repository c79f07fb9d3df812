import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from nltk.lm import MLE, KneserNeyInterpolated, Lidstone
from nltk.lm.preprocessing import padded_everygram_pipeline

from headwater_models.language.recipes import ngram_counts
from headwater_models.language.recipes.ngram import (
    NO_TOKEN,
    Estimator,
    NgramModel,
    load_ngram,
)

WORDS = ["<s>", "</s>", "<UNK>", *"abcd"]
ESTIMATORS = [
    Estimator("none"),
    Estimator("add_k", k=0.3),
    Estimator("kneser_ney"),
    Estimator("kneser_ney", discount=1.0, smooth_unigrams=False),
]

texts = st.lists(st.integers(3, 6), min_size=1, max_size=12)
corpora = st.lists(texts, min_size=1, max_size=6).map(lambda rest: [[3, 4, 5, 6], *rest])


def model_of(corpus, order, estimator):
    documents = [np.array([*text, 1]) for text in corpus]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(ngram_counts, "CHUNK_TOKENS", 5)  # so that counts are merged across chunks
        levels = ngram_counts.count_levels(documents, order, len(WORDS), estimator.smoothing)
    return NgramModel(levels, len(WORDS), estimator)


def after(model, ids):
    """The distribution after each token, in float64."""
    return model.probabilities(model.forward([ids], [None], [len(ids)]).numpy())


def fitted(oracle, corpus):
    """NLTK's model of the n-grams that end in a word or in the one end token."""
    order = oracle.order
    padded = [["<s>"] * (order - 1) + [WORDS[id_] for id_ in text] + ["</s>"] for text in corpus]
    grams = [
        [tuple(text[at - n : at + 1]) for at in range(order - 1, len(text)) for n in range(order)]
        for text in padded
    ]
    oracle.fit(grams, [word for word in WORDS if word != "<UNK>"])
    return oracle


def assert_agrees(model, oracle, text, *, seen_contexts_only=False):
    history = ["<s>"] * (oracle.order - 1) + [WORDS[id_] for id_ in text]
    for at, row in enumerate(after(model, [0, *text])):
        expected = [oracle.score(word, history[at : at + oracle.order - 1]) for word in WORDS]
        if sum(expected) or not seen_contexts_only:
            np.testing.assert_allclose(row, expected, rtol=1e-12, atol=1e-15)


@given(corpora, texts, st.integers(1, 4))
def test_plain_counts_agree_with_nltk(corpus, text, order):
    model = model_of(corpus, order, Estimator("none"))
    assert_agrees(model, fitted(MLE(order), corpus), text, seen_contexts_only=True)


@given(corpora, texts, st.integers(1, 4), st.sampled_from([0.01, 1.0]))
def test_add_k_agrees_with_nltk(corpus, text, order, k):
    model = model_of(corpus, order, Estimator("add_k", k=k))
    assert_agrees(model, fitted(Lidstone(k, order), corpus), text)


@given(corpora, texts, st.integers(2, 5), st.sampled_from([0.1, 0.75]))
def test_kneser_ney_agrees_with_nltk(corpus, text, order, discount):
    model = model_of(corpus, order, Estimator("kneser_ney", 0, discount, smooth_unigrams=False))
    assert_agrees(model, fitted(KneserNeyInterpolated(order, discount), corpus), text)


@given(corpora, texts)
def test_bigrams_agree_with_nltk_as_its_own_pipeline_pads_them(corpus, text):
    oracle = KneserNeyInterpolated(2, 0.5)
    oracle.fit(*padded_everygram_pipeline(2, [[WORDS[id_] for id_ in one] for one in corpus]))
    assert_agrees(model_of(corpus, 2, Estimator("kneser_ney", 0, 0.5, False)), oracle, text)


@pytest.mark.parametrize("estimator", ESTIMATORS)
@given(corpora, st.lists(st.integers(0, 6), min_size=1, max_size=12), st.integers(1, 5))
def test_probabilities_sum_to_one_after_any_history(estimator, corpus, ids, order):
    rows = after(model_of(corpus, order, estimator), ids)
    assert (rows >= 0).all()
    np.testing.assert_allclose(rows.sum(1), 1, rtol=1e-12)


def test_smoothed_unigrams_are_interpolated_with_the_uniform_distribution():
    # "a b a": a follows two tokens, and b and the end one each. 3 discounts go to 7 tokens.
    model = model_of([[3, 4, 3]], 2, Estimator("kneser_ney", discount=0.5))
    [row] = model.probabilities(np.array([[NO_TOKEN]]))
    np.testing.assert_allclose(row, (np.array([0, 0.5, 0, 1.5, 0.5, 0, 0]) + 1.5 / 7) / 4)


def test_plain_counts_fall_back_on_the_longest_context_that_they_saw():
    model = model_of([[3, 4, 5], [6, 4, 6]], 3, Estimator("none"))
    assert after(model, [0, 5, 4])[-1].tolist() == [0, 0, 0, 0, 0, 0.5, 0.5]
    assert model.logits(model.forward([[0, 3, 4]], [None], [1]))[0, 6] == -torch.inf


@given(corpora, texts, texts, st.integers(1, 5))
def test_reading_in_parts_or_from_a_fork_changes_nothing(corpus, first, second, order):
    model = model_of(corpus, order, Estimator("kneser_ney"))
    past = model.new_past()
    model.forward([first], [past], [0])
    model.forward([[6, 6, 6]], [past.fork()], [1])
    parts = model.forward([[5], second], [None, past], [0, len(second)])
    assert torch.equal(parts, model.forward([first + second], [None], [len(second)]))


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_a_stored_model_gives_the_same_probabilities(tmp_path, estimator):
    model = model_of([[3, 4, 5, 3, 4, 6], [4, 4]], 3, estimator)
    model.save(tmp_path)
    assert np.array_equal(after(load_ngram(tmp_path), [0, 3, 4, 2]), after(model, [0, 3, 4, 2]))
