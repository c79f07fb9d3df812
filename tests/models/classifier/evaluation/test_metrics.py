import tracemalloc

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats
from sklearn import metrics

from headwater_models.classifier.data.examples import Examples
from headwater_models.classifier.description import Description
from headwater_models.classifier.evaluation.metrics import Outcome, beats_chance, figures
from headwater_models.classifier.evaluation.thresholds import abstention_threshold, label_threshold
from headwater_models.classifier.objective import temperature

LABELS = ("a", "b", "c", "d")
seeds = st.integers(0, 10_000)


def calibrated(seed, rows):
    """Logits, and labels that are drawn from their very probabilities."""
    random = np.random.default_rng(seed)
    logits = 2 * random.normal(size=(rows, 4))
    return logits, (logits + random.gumbel(size=logits.shape)).argmax(1)


def outcome(task, scores, targets):
    labels = () if task == "numeric" else LABELS
    return Outcome(Description(task=task, labels=labels), list(labels), scores, targets)


def single(logits, truth):
    return outcome("single_label", special.softmax(logits, 1), np.eye(4)[truth])


@pytest.mark.parametrize("seed", range(3))
def test_single_label_figures_match_scikit_learn_and_scipy(seed):
    logits, truth = calibrated(seed, 80)
    probs, chosen = special.softmax(logits, 1), logits.argmax(1)
    found = figures(single(logits, truth))
    interval = stats.binomtest(int((chosen == truth).sum()), 80).proportion_ci(method="wilson")
    assert found.metrics.accuracy_interval == pytest.approx(tuple(interval))
    assert found.metrics.macro_f1 == pytest.approx(metrics.f1_score(truth, chosen, average="macro"))
    assert found.metrics.micro_auc == pytest.approx(
        metrics.roc_auc_score(truth, probs, multi_class="ovr", average="micro")
    )
    assert found.metrics.auc == pytest.approx(
        metrics.roc_auc_score(truth, probs, multi_class="ovr")
    )
    assert found.metrics.log_loss == pytest.approx(metrics.log_loss(truth, probs))
    assert found.metrics.majority_baseline == np.bincount(truth).max() / 80
    by_class = [[row.precision, row.recall, row.f1, row.support] for row in found.by_class]
    np.testing.assert_allclose(
        np.transpose(by_class), metrics.precision_recall_fscore_support(truth, chosen)
    )


def test_multi_label_figures_match_scikit_learn():
    random = np.random.default_rng(0)
    probs = random.random((80, 4))
    truth, chosen = random.random((80, 4)) < probs, probs >= 0.5
    found = figures(outcome("multi_label", probs, truth.astype(float))).metrics
    assert found.accuracy == metrics.accuracy_score(truth, chosen)
    assert found.micro_f1 == pytest.approx(metrics.f1_score(truth, chosen, average="micro"))
    assert found.macro_f1 == pytest.approx(metrics.f1_score(truth, chosen, average="macro"))
    assert found.auc == pytest.approx(metrics.roc_auc_score(truth, probs))


def test_numeric_figures_match_scipy():
    truth, noise = np.random.default_rng(0).normal(size=(2, 50)).round(1)
    found = figures(outcome("numeric", (truth + noise)[:, None], truth[:, None])).metrics
    pearson = stats.pearsonr(truth + noise, truth)
    assert found.pearson_r == pytest.approx(pearson.statistic)
    assert found.pearson_r_interval == pytest.approx(tuple(pearson.confidence_interval()))
    assert found.spearman_r == pytest.approx(stats.spearmanr(truth + noise, truth).statistic)


def test_calibration_error_is_the_mean_gap_over_bins():
    probs = np.array([[0.95, 0.05, 0, 0]] * 4 + [[0.55, 0.45, 0, 0]] * 4)
    found = figures(outcome("single_label", probs, np.eye(4)[[0, 0, 0, 1, 0, 0, 1, 1]])).metrics
    assert found.calibration_error == pytest.approx(((0.95 - 0.75) + (0.55 - 0.5)) / 2)


def test_a_label_that_the_model_lacks_counts_as_wrong():
    examples = Examples("single_label", [("t", None)] * 2, [("a",), ("new",)], [1, 2])
    description = Description(task="single_label", labels=("a", "b"))
    found = figures(Outcome.of(description, np.array([[0.9, 0.1]] * 2), examples))
    assert found.confusion.counts == [[1, 0, 0], [0, 0, 0], [1, 0, 0]]
    assert found.metrics.accuracy == 0.5 and np.isfinite(found.metrics.log_loss)


@pytest.mark.parametrize("overconfidence", [0.3, 1, 4])
def test_the_temperature_undoes_a_known_scaling(overconfidence):
    logits, truth = calibrated(0, 5000)
    found = temperature("single_label", torch.tensor(logits * overconfidence), torch.eye(4)[truth])
    assert found == pytest.approx(overconfidence, rel=0.05)


def test_a_few_rows_without_an_error_do_not_make_a_model_certain():
    logits = torch.eye(2).repeat(5, 1)
    scaled = logits / temperature("single_label", logits, logits)
    assert scaled.softmax(1).max() == pytest.approx(10.5 / 11, abs=1e-3)


@given(seeds, st.sampled_from([0.7, 0.8, 0.9]))
def test_an_abstention_threshold_reaches_its_precision(seed, wanted):
    dev = single(*calibrated(seed, 300))
    threshold, reached = abstention_threshold(dev, wanted)
    assert not reached or dev.right[dev.scores.max(1) >= threshold].mean() >= wanted


def test_an_abstention_threshold_mostly_holds_on_new_rows():
    new = single(*calibrated(999, 50_000))
    thresholds = [
        abstention_threshold(single(*calibrated(seed, 500)), 0.85)[0] for seed in range(30)
    ]
    assert np.mean([new.right[new.scores.max(1) >= at].mean() >= 0.85 for at in thresholds]) > 0.7


def test_the_label_threshold_is_as_good_as_any_on_a_grid():
    random = np.random.default_rng(0)
    probs = random.random((3000, 4)) ** 4
    truth = random.random(probs.shape) < probs
    found = label_threshold(outcome("multi_label", probs, truth.astype(float)))
    f1 = [
        metrics.f1_score(truth, probs >= at, average="micro") for at in (found, 0.2, 0.3, 0.4, 0.5)
    ]
    assert f1[0] > max(f1) - 0.005


def test_a_signal_is_told_from_chance():
    logits, truth = calibrated(0, 200)
    assert beats_chance(single(logits, truth))
    shuffles = (np.random.default_rng(seed).permutation(truth) for seed in range(100))
    assert sum(beats_chance(single(logits, shuffled)) for shuffled in shuffles) < 8


@given(seeds)
def test_for_two_classes_a_signal_is_a_mann_whitney_statistic_above_two(seed):
    random = np.random.default_rng(seed)
    truth = np.arange(100) < 3
    probs = special.expit(random.normal(size=100) + 1.5 * truth).round(2)
    test = stats.mannwhitneyu(
        probs[truth], probs[~truth], False, alternative="greater", method="asymptotic"
    )
    found = outcome("single_label", np.c_[1 - probs, probs], np.c_[~truth, truth])
    assert beats_chance(found) == (test.pvalue < stats.norm.sf(2))


def test_the_micro_auc_is_exact_with_ties_and_across_slices(monkeypatch):
    monkeypatch.setattr("headwater_models.classifier.evaluation.metrics.CELLS_AT_ONCE", 28)
    random = np.random.default_rng(0)
    probs = random.random((80, 4)).round(1)
    truth = random.random((80, 4)) < probs
    found = figures(outcome("multi_label", probs, truth)).metrics
    assert found.micro_auc == pytest.approx(metrics.roc_auc_score(truth, probs, average="micro"))


def test_the_figures_of_many_labels_take_less_memory_than_the_scores(monkeypatch):
    monkeypatch.setattr("headwater_models.classifier.evaluation.metrics.CELLS_AT_ONCE", 2**14)
    task = "single_label"
    labels = tuple(map(str, range(100)))
    random = np.random.default_rng(0)
    scores = special.softmax(3 * random.normal(size=(8000, 100)), 1)
    truths = [(labels[at],) for at in random.integers(100, size=len(scores))]
    examples = Examples(task, [("", None)] * len(scores), truths, [])
    figures(single(*calibrated(0, 20)))  # imports are not counted
    tracemalloc.start()
    figures(Outcome.of(Description(task=task, labels=labels), scores, examples))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < scores.nbytes
