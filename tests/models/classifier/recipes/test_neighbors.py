"""Reference vectors and the off-topic threshold, on made-up vectors and with no encoder."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from sklearn.neighbors import NearestNeighbors

from headwater_models.classifier.data.examples import Examples
from headwater_models.classifier.data.splits import Split
from headwater_models.classifier.inference.head import Dense, Head
from headwater_models.classifier.inference.model import load_classifier
from headwater_models.classifier.inference.reference import Reference, similarity, unit
from headwater_models.classifier.inference.verdicts import Verdicts
from headwater_models.classifier.options import Options
from headwater_models.classifier.recipes import neighbors
from headwater_models.classifier.recipes.calibration import calibrate
from headwater_models.classifier.recipes.problem import Candidate, Problem, Validation

CENTERS = 4 * torch.eye(16)  # the first three are the classes, and the last is off topic
HEAD = Head((Dense(CENTERS[:3], torch.zeros(3)),), normalize=True)


def around(classes, seed):
    noise = torch.randn(len(classes), 16, generator=torch.Generator().manual_seed(seed))
    return CENTERS[list(classes)] + noise / 2


def calibrated(classes, split, unlabelled=None, **options):
    vectors, rows = around(classes, 0), range(len(classes))
    texts, truths = [(f"text {at}", None) for at in rows], [("abc"[one],) for one in classes]
    examples = Examples("single_label", texts, truths, [at + 1 for at in rows])
    problem = Problem(examples, split, Options(**options), labels=("a", "b", "c"))
    held_out = Validation(split.folds or [split.dev], torch.empty(0), None)
    candidate = Candidate(
        method="head",
        description=problem.description,
        head=HEAD,
        held_out=replace(held_out, outputs=HEAD(vectors[held_out.rows])),
        test_outputs=HEAD(vectors[split.test]),
        chosen={},
        write_body=lambda folder: None,
        unlabelled=unlabelled,
        vectors=vectors.__getitem__,
    )
    return calibrate(problem, candidate, None)


def test_similarity_is_the_mean_cosine_to_the_three_nearest():
    reference, vectors = around([0, 1] * 50, 0), around([0, 2] * 200, 1)
    distances, _ = (
        NearestNeighbors(n_neighbors=3, metric="cosine").fit(reference).kneighbors(vectors)
    )
    assert similarity(vectors, unit(reference)) == pytest.approx(1 - distances.mean(1), abs=1e-5)


@pytest.mark.parametrize("held_out", ["dev", "folds", "unlabelled"])
def test_the_stored_model_turns_away_its_rate_of_new_texts(held_out, tmp_path):
    classes, rows = [0, 1, 2] * 600, list(range(1800))
    data = {
        "dev": (classes, Split(rows[:900], rows[900:], [], [])),
        "folds": (classes, Split(rows, [], [], [rows[at::5] for at in range(5)])),
        "unlabelled": ([], Split([], [], [], []), around(classes, 1)),
    }
    calibrated(*data[held_out], off_topic_rate=0.1).write(tmp_path)
    model = load_classifier(tmp_path)

    def turned_away(vectors):
        scores, near = model.head(vectors).softmax(1).numpy(), model.reference.similarity(vectors)
        return Verdicts.of(model.description, scores, near).off_topic.mean()

    assert turned_away(around(classes * 2, 2)) == pytest.approx(0.1, abs=0.03)
    assert turned_away(around([15] * 100, 3)) == 1


def test_the_reference_is_bounded_keeps_a_rare_class_and_is_not_loaded_unasked(
    monkeypatch, tmp_path
):
    monkeypatch.setattr(neighbors, "REFERENCE_TEXTS", 40)
    split = Split(list(range(903)), list(range(903, 1003)), [], [])
    calibrated([2] * 3 + [0, 1] * 500, split).write(tmp_path)
    reference = Reference.read(tmp_path)
    assert len(reference.vectors) == 40 and (reference.vectors.argmax(1) == 2).sum() == 3
    assert len(reference.held_out) == 100 and (np.diff(reference.held_out) >= 0).all()
    assert load_classifier(tmp_path).reference is None
