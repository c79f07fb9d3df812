import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import LogisticRegression, Ridge

from headwater_models.classifier.data import word_vectors
from headwater_models.classifier.inference import explain
from headwater_models.classifier.inference.head import Head, pool_windows
from headwater_models.classifier.inference.static import StaticEncoder
from headwater_models.classifier.objective import Goal
from headwater_models.classifier.options import MlpHead
from headwater_models.classifier.recipes.dropout import SlicedDropout
from headwater_models.classifier.recipes.linear import LinearFit
from headwater_models.classifier.recipes.trainable_head import Shape, TrainableHead
from headwater_models.errors import InputError

ROWS = list(range(300))


@pytest.fixture
def vectors():
    torch.manual_seed(0)
    return torch.randn(300, 12) @ torch.randn(12, 12) + 3


def test_a_linear_head_is_scikit_learns_weighted_logistic_regression(vectors):
    truth = (vectors[:, :3] - torch.tensor([0, 2, 7]) + torch.randn(300, 3)).argmax(1)
    goal = Goal.of("single_label", torch.eye(3)[truth], ROWS, "balanced")
    head = LinearFit(Shape(12, 3, None, normalize=False), vectors, goal, ROWS).solve(penalty=0.3)
    inputs = head.inputs(vectors).double().numpy()
    oracle = LogisticRegression(C=1 / (0.3 * 12), class_weight="balanced", tol=1e-10, max_iter=1000)
    expected = oracle.fit(inputs, truth.numpy()).predict_proba(inputs)
    np.testing.assert_allclose(head(vectors).softmax(1), expected, atol=0.01)


def test_a_numeric_head_is_ridge_regression(vectors):
    goal = Goal.of("numeric", vectors[:, :1] + torch.randn(300, 1), ROWS, "auto")
    head = LinearFit(Shape(12, 1, None, normalize=False), vectors, goal, ROWS).solve(penalty=3)
    inputs = head.inputs(vectors).numpy()
    expected = Ridge(alpha=3 * 12).fit(inputs, goal.targets[:, 0].numpy()).predict(inputs)
    np.testing.assert_allclose(head(vectors)[:, 0], expected, atol=1e-3)


def test_weighting_finds_more_of_a_rare_class(vectors):
    rare = vectors[:, 0] + 3 * torch.randn(300) > 10

    def recall(class_weight):
        goal = Goal.of("single_label", torch.eye(2)[rare.long()], ROWS, class_weight)
        head = LinearFit(Shape(12, 2, None, normalize=False), vectors, goal, ROWS).solve(1)
        return head(vectors[rare]).argmax(1).sum()

    assert recall("none") < recall("auto") < recall("balanced")


@pytest.mark.parametrize("activation", ["logistic", "tanh", "relu"])
@pytest.mark.parametrize("batch_norm", [False, True])
def test_a_folded_and_stored_head_is_the_same_function(vectors, tmp_path, activation, batch_norm):
    mlp = MlpHead(hidden=[8, 5], activation=activation, batch_norm=batch_norm)
    head = TrainableHead(Shape(12, 3, mlp, normalize=True))
    head.standardize(vectors)
    optimizer = torch.optim.Adam(head.parameters(), 0.1)
    for batch in (vectors, vectors[:1], vectors[:7]):
        head(batch).square().sum().backward()
        optimizer.step()
    head.fold().rescaled(0.5, 2).write(tmp_path)
    expected = head.eval()(vectors) * 0.5 + 2
    torch.testing.assert_close(Head.read(tmp_path)(vectors), expected, atol=1e-5, rtol=1e-5)


def test_windows_are_weighted_by_their_lengths():
    pooled = pool_windows(torch.tensor([[1.0], [5.0], [7.0]]), tokens=[3, 1, 9], windows=[2, 1])
    assert pooled.tolist() == [[2.0], [7.0]]


@given(st.lists(st.lists(st.integers(0, 9), max_size=9), min_size=1, max_size=5), st.booleans())
def test_a_baseline_gives_a_text_the_same_vector_in_any_batch(texts, convolve):
    torch.manual_seed(0)
    encoder, rows = StaticEncoder(torch.randn(10, 6), convolve=convolve), [(ids,) for ids in texts]
    alone = torch.cat([encoder.vectors([row]) for row in rows])
    torch.testing.assert_close(encoder.vectors(rows), alone)


def test_sliced_dropout_drops_its_share_afresh_and_keeps_the_mean():
    torch.manual_seed(0)
    dropout, ones = SlicedDropout(0.1), torch.ones(100, 1000)
    first, second = dropout(ones), dropout(ones)
    assert first.mean() == pytest.approx(1, abs=0.01)
    assert ((first == 0) & (second == 0)).float().mean() == pytest.approx(0.01, abs=0.003)
    assert dropout.eval()(ones).equal(ones)


@given(st.text("ab \n\u00a0上😀", max_size=20), st.none() | st.text("ab ", max_size=8))
def test_occlusion_recovers_each_words_weight_in_an_additive_model(text, pair):
    def logits(text, pair):
        return [0.0, 1.0 + sum(map(len, f"{text} {pair or ''}".split()))]

    occluded = torch.tensor([logits(*variant) for variant in explain.occlusions(text, pair)])
    whole = torch.tensor(logits(text, pair))
    found = explain.contributions(text, pair, "single_label", whole, occluded)
    assert [word.word for word in found] == f"{text} {pair or ''}".split()
    for word in found:
        assert {"text": text, "text_pair": pair}[word.field][word.start : word.end] == word.word
        assert word.contribution == len(word.word)


def test_word_vectors_may_have_a_header_and_words_with_spaces():
    tokenizer, table = word_vectors.read(["3 2", "the 1 2", ". . . 3 4", None, "cat 5 6 "], [])
    assert table[tokenizer.encode("The cat, eh").ids].tolist() == [[1, 2], [5, 6], [0, 0], [0, 0]]


@pytest.mark.parametrize("line", ["b 1", "b 1 x", "b 1 nan", "b 1 1e99"])
def test_a_bad_line_of_word_vectors_is_named(line):
    with pytest.raises(InputError, match="Row 2"):
        word_vectors.read(["a 1 2", line], [])
