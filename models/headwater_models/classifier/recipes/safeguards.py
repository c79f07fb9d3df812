"""Chooses the thresholds of `off_topic_rate` and `target`, and says what they cost."""

import numpy as np

from headwater_models.classifier.data.safeguard_rows import needs
from headwater_models.classifier.description import OffTopicRule, TargetRule
from headwater_models.classifier.evaluation.metrics import Outcome
from headwater_models.classifier.evaluation.thresholds import off_topic_threshold, target_threshold
from headwater_models.classifier.inference.verdicts import topic_scores
from headwater_models.classifier.options import Target
from headwater_models.classifier.recipes.neighbors import Neighbors, typical_rows
from headwater_models.classifier.recipes.problem import Problem
from headwater_models.classifier.report import OffTopicReport, Rate, TargetReport
from headwater_models.notices import Notice

# In standard deviations of the similarity, whose scale differs greatly between encoders.
PROB_WEIGHT = 2


def choose_off_topic(
    problem: Problem, rate: float, neighbors: Neighbors
) -> tuple[OffTopicRule, OffTopicReport]:
    # An on-topic text may have none of a multi-label model's labels.
    single = problem.goal.task == "single_label"
    weight = PROB_WEIGHT * float(neighbors.typical.std()) if single else 0.0
    scores = topic_scores(neighbors.typical_scores, neighbors.typical, weight)
    threshold, interval = off_topic_threshold(scores, rate)
    report = OffTopicReport(
        rate=rate,
        interval=interval,
        threshold=threshold,
        rows=len(scores),
        reference_texts=len(neighbors.vectors),
    )
    return OffTopicRule(threshold=threshold, prob_weight=weight), report


def choose_target(
    problem: Problem, target: Target, dev: Outcome, rows: list[int]
) -> tuple[TargetRule, TargetReport]:
    """`dev` is the outcome of the held-out `rows`, under any off-topic threshold."""
    places = typical_rows(problem, rows, enough=0)
    ordinary = problem.examples.take([rows[place] for place in places])
    if any(need.found < need.ample for need in needs(problem.options, ordinary)):
        places = typical_rows(problem, rows, enough=len(rows) + 1)
    before = dev.take(places)
    threshold, met = target_threshold(before, target)
    rule = TargetRule(label=target.label, threshold=threshold)
    report = TargetReport(
        label=target.label,
        measure=target.measure,
        value=target.value,
        threshold=threshold,
        met=met,
        with_threshold=before.under(target=rule).rates(target.label),
        without_threshold=before.rates(target.label),
    )
    return rule, report


def target_notice(report: TargetReport) -> Notice:
    other = "precision" if report.measure == "recall" else "recall"

    def figure(name: str) -> str:
        after: Rate = getattr(report.with_threshold, name)
        before: Rate = getattr(report.without_threshold, name)
        interval = " to ".join(f"{end:.3g}" for end in after.interval or (0, 1))
        return f"`{name}` is {_shown(after)} ({interval}), against {_shown(before)} without it"

    threshold = np.format_float_positional(report.threshold, 4, fractional=False, trim="-")
    message = (
        f"`{report.label}` is given from a probability of {threshold}. On held-out rows, with that "
        f"threshold its {figure(report.measure)}, and its {figure(other)}."
    )
    if report.met:
        return Notice("target_threshold", message)
    missed = f"No threshold shows a `{report.measure}` of {report.value:g}."
    return Notice("target_not_reached", f"{missed} {message} Check the labels, or add rows.")


def _shown(rate: Rate) -> str:
    return "undefined" if rate.value is None else f"{rate.value:.3g}"
