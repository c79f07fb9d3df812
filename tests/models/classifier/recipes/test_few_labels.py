"""Heads from class names, on clusters of made-up vectors."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch
from scipy.optimize import minimize
from scipy.special import log_softmax
from torch.nn import functional

from headwater_models.classifier.data.examples import Examples
from headwater_models.classifier.data.splits import split
from headwater_models.classifier.objective import Goal
from headwater_models.classifier.options import Options
from headwater_models.classifier.recipes.class_vectors import ClassVectors, class_text
from headwater_models.classifier.recipes.few_labels import fit_named_head
from headwater_models.classifier.recipes.linear import BIAS_PENALTY, LinearFit
from headwater_models.classifier.recipes.problem import Problem
from headwater_models.supervision import Unsupervised

WIDTH = 32
ENCODER = SimpleNamespace(
    width=WIDTH, max_tokens=8, pooling="mean", lowercase=False, write_pooling=None
)


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def near(classes, noise):
    """Class k is around axis k."""
    centers = torch.eye(WIDTH)[classes]
    return functional.normalize(centers + noise * torch.randn(centers.shape))


def head_of(names, classes, pool):
    labels = tuple(f"{at:02}" for at in range(len(names)))
    texts, rows = [(str(at), None) for at in range(len(classes))], [*range(1, len(classes) + 1)]
    examples = Examples("single_label", texts, [(labels[at],) for at in classes], rows)
    parts = split(examples, ["train"] * len(classes), Options(), named=True)
    problem = Problem(examples, parts, Options(), labels=labels)
    vectors, unlabelled = near(classes, 0.15), near(pool, 0.15)
    return fit_named_head(problem, ENCODER, names, vectors, unlabelled, Unsupervised())[0].head


def accuracy(head, classes):
    return float((head(near(classes, 0.15)).argmax(1) == torch.tensor(classes)).float().mean())


@pytest.mark.parametrize(
    ("name", "description", "text"),
    [
        ("card_arrival", None, "card arrival"),
        ("CardArrival", " ", "Card Arrival"),
        ("billing", "refunds", "billing: refunds"),
        ("12", "refunds", "refunds"),
        ("--", None, "--"),
    ],
)
def test_a_name_is_read_as_words(name, description, text):
    assert class_text(name, description) == text


def test_without_texts_the_nearest_name_wins():
    names, texts = near([*range(5)], 0.3), near([*range(5)] * 40, 0.3)
    assert head_of(names, [], [])(texts).argmax(1).equal((texts @ names.T).argmax(1))


def test_unlabelled_texts_improve_vague_names_even_if_classes_are_unequal():
    names, classes = near([*range(6)], 0.25), [0] * 700 + [*range(1, 6)] * 60
    alone, pooled = (accuracy(head_of(names, [], pool), classes) for pool in ([], classes))
    assert alone < 0.95 < pooled


@pytest.mark.parametrize("pool", [[], [*range(4)] * 100])
def test_a_class_without_an_example_is_still_given(pool):
    head = head_of(near([*range(4)], 0.1), [0, 1, 2] * 60, pool)
    assert accuracy(head, [3] * 100) > 0.8 and accuracy(head, [0, 1, 2] * 50) > 0.95


def test_a_few_labels_overrule_names_that_mislead():
    classes = [*range(12)]
    head = head_of(near(classes[1:] + classes[:1], 0.1), classes * 4, classes * 30)
    assert accuracy(head, classes * 20) > 0.95


def test_a_fit_is_drawn_towards_its_prior():
    classes, penalty = [0, 1] * 10, 0.3
    vectors, targets = near(classes, 0.5), torch.eye(3)[classes]
    known = ClassVectors("single_label", near([0, 1, 2], 0.3), vectors[:0], vectors)
    prior = known.head(vectors, targets, "names")
    goal = Goal("single_label", targets, torch.ones(20))
    head = LinearFit(prior.shape, vectors, goal, [*range(20)], prior).solve(penalty)

    inputs, start = prior.inputs(vectors).double().numpy(), prior(vectors).double().numpy()

    def logits(change):
        return start + inputs @ change[3:].reshape(WIDTH, 3) + change[:3]

    def loss(change):
        ridge = penalty * WIDTH * change[3:] @ change[3:] + BIAS_PENALTY * change[:3] @ change[:3]
        return ridge / 2 - log_softmax(logits(change), 1)[range(20), classes].sum()

    expected = logits(minimize(loss, np.zeros(3 * (WIDTH + 1))).x)
    np.testing.assert_allclose(head(vectors), expected, atol=0.05)
