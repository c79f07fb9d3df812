"""Thresholds chosen on a sample hold for the distribution that it was drawn from."""

import numpy as np
import pytest
from scipy.special import expit, logit
from scipy.stats import binom, binomtest, norm

from headwater_models.classifier.data.safeguard_rows import rows_for_rate, rows_for_target
from headwater_models.classifier.description import Description, OffTopicRule, TargetRule
from headwater_models.classifier.evaluation.metrics import Outcome, figures
from headwater_models.classifier.evaluation.rates import rate
from headwater_models.classifier.evaluation.thresholds import off_topic_threshold, target_threshold
from headwater_models.classifier.inference.verdicts import Verdicts
from headwater_models.classifier.options import Target

BINARY = Description(task="single_label", labels=("ham", "spam"))
SHIFT, SPAM = 1.5, 0.3  # a text's logit is normal around ±SHIFT, and this share is spam


def outcome(probs, spam):
    scores, targets = np.column_stack([1 - probs, probs]), np.column_stack([~spam, spam])
    return Outcome(BINARY, list(BINARY.labels), scores, targets)


def drawn(generator, rows):
    spam = generator.random(rows) < SPAM
    return outcome(expit(generator.normal(np.where(spam, SHIFT, -SHIFT))), spam)


def true_rates(threshold):
    recall, false = norm.sf(logit(threshold), [SHIFT, -SHIFT])
    precision = SPAM * recall / (SPAM * recall + (1 - SPAM) * false)
    return {"recall": recall, "false_positive_rate": false, "precision": precision}


@pytest.mark.parametrize(
    ("measure", "value"), [("false_positive_rate", 0.02), ("recall", 0.97), ("precision", 0.9)]
)
def test_a_target_holds_in_95_of_100_samples_without_waste(measure, value):
    generator, target = np.random.default_rng(0), Target(label="spam", **{measure: value})
    found = [target_threshold(drawn(generator, 800), target) for _ in range(200)]
    assert all(met for _, met in found)
    true = np.array([true_rates(threshold)[measure] for threshold, _ in found])
    spare = value - true if measure == "false_positive_rate" else true - value
    assert (spare < 0).sum() <= binom.ppf(0.99, len(found), 0.05)
    # 95% confidence takes a margin of about 1.64 standard errors.
    rows = 800 * (1 - SPAM if measure == "false_positive_rate" else SPAM)
    assert np.median(spare) < 2 * np.sqrt(value * (1 - value) / rows)


@pytest.mark.parametrize(
    ("measure", "value", "needed"), [("recall", 0.95, 59), ("precision", 0.99, 299)]
)
def test_the_rows_needed_are_the_fewest_that_can_show_a_target(measure, value, needed):
    target = Target(label="spam", **{measure: value})
    assert rows_for_target(target) == needed  # the sample sizes of Wilks (1941)
    for rows in (needed - 1, needed):
        spam = np.arange(2 * rows) < rows
        threshold, met = target_threshold(outcome(np.where(spam, 0.999, 0.1), spam), target)
        assert met == (rows == needed)
        assert threshold == (0.5 if met or measure == "recall" else value)


def test_a_certain_false_positive_is_still_kept_out():
    spam = np.arange(40) < 10
    sure = outcome(np.where(np.arange(40) < 11, 1.0, 0.0), spam)
    threshold, met = target_threshold(sure, Target(label="spam", false_positive_rate=0.1))
    assert met and threshold > 1


def test_a_recall_counts_the_texts_that_are_turned_away():
    spam = np.arange(200) < 100
    guarded = BINARY.model_copy(update={"off_topic": OffTopicRule(threshold=0.5, prob_weight=0)})
    plain, target = outcome(np.where(spam, 0.9, 0.1), spam), Target(label="spam", recall=0.9)
    similarity = np.where(np.arange(200) < 10, 0.0, 1.0)
    assert target_threshold(plain, target)[1]
    away = Outcome(guarded, plain.labels, plain.scores, plain.targets, similarity)
    assert not target_threshold(away, target)[1]
    assert away.rates("spam").recall.value == 0.9


@pytest.mark.parametrize("rows", [rows_for_rate(0.02), 130, 1000])
def test_the_off_topic_rate_holds_on_average_and_its_interval_covers_it(rows):
    # For uniform scores, the share of new texts below a threshold is the threshold.
    samples = np.random.default_rng(0).random((1000, rows))
    found = [off_topic_threshold(scores, 0.02) for scores in samples]
    shares, (lower, upper) = np.array([share for share, _ in found]), found[0][1]
    least = 0.02 - np.sqrt(0.02 * 0.98 / rows) - 1 / (rows + 1)
    assert least < shares.mean() < 0.02 + 3 * shares.std() / np.sqrt(len(shares))
    assert (shares <= 0.02).mean() > (0.8 if rows > 100 else 0.6)
    assert ((lower < shares) & (shares < upper)).mean() == pytest.approx(0.9, abs=0.03)


@pytest.mark.parametrize("count", [0, 3, 40])
def test_a_rates_interval_is_scipys_exact_one(count):
    expected = binomtest(count, 40).proportion_ci(0.9)
    assert rate(np.arange(40) < count).interval == pytest.approx(tuple(expected))


def test_a_target_decides_its_label_and_leaves_the_others_to_the_usual_rule():
    scores = np.array([[0.6, 0.3, 0.1], [0.25, 0.7, 0.05], [0.1, 0.4, 0.5], [0.1, 0.1, 0.8]])

    def answers(threshold, **fields):
        rule = TargetRule(label="a", threshold=threshold)
        description = Description(task="single_label", labels=("a", "b", "c"), target=rule)
        verdicts = Verdicts.of(description.model_copy(update=fields), scores)
        labels = ["".join(np.array([*"abc"])[row]) for row in verdicts.chosen]
        return [why or label for why, label in zip(verdicts.reasons, labels, strict=True)]

    assert answers(0.2) == ["a", "a", "c", "c"]
    assert answers(0.9) == ["unsure", "b", "c", "c"]
    assert answers(0.2, abstain_below=0.75) == ["a", "a", "unsure", "c"]
    assert answers(0.2, task="multi_label") == ["a", "ab", "c", "c"]
    assert answers(0.9, task="multi_label") == ["", "b", "c", "c"]


def test_each_point_of_a_curve_follows_from_its_threshold():
    found = drawn(np.random.default_rng(0), 500)
    report = figures(found)
    cases = [(report.micro_roc, found.scores, found.targets)]
    cases.append((report.by_class[1].roc, found.scores[:, 1], found.targets[:, 1]))
    for roc, scores, true in cases:
        assert roc.thresholds[0] is None
        for rates, part in [(roc.true_positive_rate, true), (roc.false_positive_rate, ~true)]:
            expected = [(scores[part] >= threshold).mean() for threshold in roc.thresholds[1:]]
            assert rates == pytest.approx([0, *expected], abs=1e-5)
