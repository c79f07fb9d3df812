import random
from unittest.mock import Mock

import pytest
import torch

from headwater_models.classifier.data.examples import Examples
from headwater_models.classifier.data.splits import split
from headwater_models.classifier.inference.encoder import Encoder
from headwater_models.classifier.options import Options
from headwater_models.classifier.recipes import tasks, tuned
from headwater_models.classifier.recipes.problem import Problem
from headwater_models.classifier.recipes.rounds import Schedule
from headwater_models.classifier.recipes.trainable_head import Shape, TrainableHead
from headwater_models.classifier.recipes.tuned import fit_transformer
from headwater_models.supervision import Unsupervised
from tests.support.classifiers import labelled, sentence
from tests.support.training import Interrupted, Keeper

TEXTS = [("a b", None), ("the quick brown fox " * 12, None), ("hello world " * 9, None)]


def tuning_task(encoder):
    shape = Shape(encoder.width, 2, None, normalize=True)
    goal = {"targets": torch.eye(2)[[0, 1, 0]], "weights": torch.ones(3)}
    setup = tasks.TaskSetup("single_label", shape, [0, 1, 2], [], 1e-3)
    head = TrainableHead(shape).state_dict()
    return tasks.TuningTask(setup, goal, encoder.windows(TEXTS), encoder.folder, "mean", head)


@pytest.mark.parametrize("base", ["tiny-bert", "tiny-roberta", "tiny-gpt2", "tiny-llama"])
def test_training_and_serving_pool_the_same_windows(tiny, base):
    encoder = Encoder.load(tiny[base], max_tokens=16)
    windows = encoder.windows(TEXTS)
    assert len(windows[1]) > 2
    trained = tuning_task(encoder).eval().vectors([0, 1, 2])
    torch.testing.assert_close(trained, encoder.vectors(windows), atol=1e-4, rtol=0)


def test_recomputing_a_long_texts_windows_changes_no_gradient(tiny, monkeypatch):
    task = tuning_task(Encoder.load(tiny["tiny-bert"], max_tokens=16)).train()
    monkeypatch.setattr(tasks, "PASS_TOKENS", 16)

    def gradient():
        torch.manual_seed(0)
        return torch.autograd.grad(task([0, 1, 2]), task.model.embeddings.LayerNorm.weight)[0]

    recomputed = gradient()
    monkeypatch.setattr(tasks, "checkpoint", lambda function, part, **_: function(part))
    torch.testing.assert_close(recomputed, gradient())


def problem_of(options, paired=False):
    chance, rows = random.Random(0), labelled(60)
    texts = [(row["text"], sentence(chance) if paired else None) for row in rows]
    truths = [(row["label"],) for row in rows]
    examples = Examples("single_label", texts, truths, list(range(60)))
    return Problem(examples, split(examples, ["train"] * 60, options), options)


def test_auto_keeps_the_head_if_its_own_rate_diverges(tiny, monkeypatch):
    monkeypatch.setattr(tuned, "usual_schedule", lambda *_: Schedule(1, 1e3, 16))
    encoder = Encoder.load(tiny["tiny-encoder"])
    kept, trials = fit_transformer(problem_of(Options()), encoder, Unsupervised(), id)
    assert (kept.method, trials) == ("head", [])


@pytest.mark.parametrize(("lead", "method", "folds"), [(2, "finetune", 5), (0, "head", 1)])
def test_a_lead_on_one_small_fold_must_hold_on_the_others(tiny, monkeypatch, lead, method, folds):
    monkeypatch.setattr(tuned, "lead", lambda *_: lead)
    runs, run = [], tuned.Rounds._run
    monkeypatch.setattr(tuned.Rounds, "_run", lambda *given: runs.append(given[1]) or run(*given))
    encoder = Encoder.load(tiny["tiny-encoder"])
    kept, _ = fit_transformer(problem_of(Options(epochs=1)), encoder, Unsupervised(), id)
    assert (kept.method, len(kept.held_out.rows)) == (method, 60)
    assert [at for at in runs if at >= 0] == list(range(folds))


@pytest.mark.parametrize(
    ("base", "paired", "asked"),
    [("tiny-encoder", True, True), ("tiny-encoder", False, False), ("tiny-gpt2", True, False)],
)
def test_only_an_encoder_of_pairs_learns_their_overlap(tiny, base, paired, asked):
    assert tuned.learns_overlap(problem_of(Options(), paired), Encoder.load(tiny[base])) == asked


@pytest.mark.parametrize(
    ("paired", "saved_with", "first_step"),
    [
        (False, {}, 4),
        (True, {}, 4),
        (True, {"learns_overlap": False}, 1),
        (False, {"usual_schedule": Schedule(3, 1e-3, batch_size=32)}, 1),
    ],
)
def test_interrupted_tuning_ends_as_an_unbroken_run_does(
    tiny, tmp_path, monkeypatch, paired, saved_with, first_step
):
    """A checkpoint of 0.1.0 may lack the overlap head or have larger batches, and is not used."""
    encoder = Encoder.load(tiny["tiny-encoder"])
    problem = problem_of(
        Options(method="finetune", epochs=2, dev_fraction=0.2, early_stopping=False), paired
    )

    def outputs(supervisor):
        return fit_transformer(problem, encoder, supervisor, print)[0].held_out.outputs

    with monkeypatch.context() as earlier:
        for name, answer in saved_with.items():
            earlier.setattr(tuned, name, Mock(return_value=answer))
        for save_at in (None, 3):  # once the frozen vectors are saved, and then in the loop
            with pytest.raises(Interrupted):
                outputs(Keeper(tmp_path, save_at=save_at))
    resumed = Keeper(tmp_path)
    assert outputs(resumed).equal(outputs(Unsupervised()))
    assert min(step for _, step, _ in resumed.reports if step) == first_step
