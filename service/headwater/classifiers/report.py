"""The report of a new version, and the files that store it."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from headwater.classifiers.training_data import ClassifierSpec, TrainingData
from headwater.schemas.classifiers import SplitRows
from headwater.versions.reports import MISLABELED, REPORT, SPLITS
from headwater_models.classifier.data.examples import NO_ROW
from headwater_models.classifier.data.splits import LEAST_TO_MEASURE
from headwater_models.classifier.evaluation.metrics import figures, metrics
from headwater_models.classifier.recipes.calibration import Calibrated
from headwater_models.classifier.report import (
    BaseChoice,
    DataAccount,
    Figures,
    Metrics,
    Promotion,
    Report,
    ScoredRows,
    Suspect,
    Trial,
)
from headwater_models.notices import Notice

ORDINARY_TO_SCORE = 20


@dataclass(frozen=True)
class _Score:
    metrics: Metrics
    rows: ScoredRows
    notices: list[Notice]


def make_report(
    spec: ClassifierSpec,
    data: TrainingData,
    calibrated: Calibrated,
    trials: list[Trial],
    promotion: Promotion,
    notices: list[Notice],
    request: dict[str, Any],
    base_choice: BaseChoice | None,
) -> Report:
    split, keys = calibrated.problem.split, data.examples.keys
    description, candidate = calibrated.description, calibrated.candidate
    dev = figures(calibrated.dev) if calibrated.dev else None
    test = figures(calibrated.test) if calibrated.test else None
    repeats = {role: len(positions) for role, positions in data.repeats.items()}
    score = _score(calibrated, test or dev)
    return Report(
        task=description.task,
        labels=list(description.labels),
        method=candidate.method,
        base=spec.base,
        encoder=description.encoder,
        data=DataAccount(
            dataset=spec.request.dataset,
            **data.hashes,
            train_rows=len(split.train),
            dev_rows=len(split.dev) + repeats["dev"],
            test_rows=len(split.test) + repeats["test"],
            folds=len(split.folds) or None,
            duplicate_rows=data.own_rows - len(set(keys[: data.own_rows])),
            test_overlap=repeats["test"],
            stored_labels=data.stored_labels,
            unlabelled_rows=0 if candidate.unlabelled is None else len(candidate.unlabelled),
        ),
        options=spec.request.model_dump(mode="json", exclude={"replay"}) | candidate.chosen,
        sent=spec.sent,
        request=request,
        measured_on="test" if test else calibrated.dev_kind if dev else None,
        scored_rows=score.rows,
        metrics=score.metrics,
        temperature=calibrated.temperature,
        abstain_below=description.abstain_below,
        label_threshold=description.label_threshold if description.task == "multi_label" else None,
        off_topic=calibrated.off_topic,
        target=calibrated.target,
        fast=calibrated.fast,
        base_choice=base_choice,
        trials=trials,
        promotion=promotion,
        notices=[*spec.notices, *data.notices, *notices, *calibrated.notices, *score.notices],
        history=candidate.held_out.history,
        penalty_path=list(candidate.held_out.penalty_path),
        dev=dev,
        test=test,
        test_without_overlap=test.metrics if test and repeats["test"] else None,
        fold_scores=calibrated.fold_scores(),
    )


def _score(calibrated: Calibrated, found: Figures | None) -> _Score:
    """Rows that were suggested for being hard would understate it, and rows that chose the base
    would overstate it. So it is of the others."""
    outcome, problem = calibrated.test or calibrated.dev, calibrated.problem
    if not (outcome and found):
        message = (
            "This version has not been measured, and its probabilities are rough guesses. Label at "
            f"least {LEAST_TO_MEASURE} texts and retrain it, or evaluate it on labelled rows."
        )
        return _Score(Metrics(rows=0), "all", [Notice("not_measured", message)])
    rows = problem.split.test or calibrated.candidate.held_out.rows
    whole = _Score(found.metrics, "all", [])
    outside = [place for place, at in enumerate(rows) if at not in problem.base_sample]
    if 0 < len(outside) < len(rows):
        message = (
            f"`metrics` is of the {len(outside):,} held-out rows that had no part in choosing the "
            f"base. The report's other figures include the {len(rows) - len(outside):,} that did."
        )
        outcome, rows = outcome.take(outside), [rows[place] for place in outside]
        notice = Notice("scored_outside_base_sample", message)
        whole = _Score(metrics(outcome), "outside_base_sample", [notice])
    ordinary = [place for place, at in enumerate(rows) if at not in problem.suggested]
    if not (hard := len(rows) - len(ordinary)):
        return whole
    if len(ordinary) < ORDINARY_TO_SCORE:
        message = (
            f"Of the {len(rows):,} rows that were scored, {hard:,} were suggested for being hard, "
            f"so this is no estimate for new texts. From {ORDINARY_TO_SCORE} ordinary rows, such "
            "as the random ones among the suggestions, the score is of those alone."
        )
        return _Score(
            whole.metrics, "suggested", [*whole.notices, Notice("scored_on_suggested", message)]
        )
    message = (
        f"`metrics` is of the {len(ordinary):,} held-out rows that were not suggested for being "
        f"hard. The report's other figures include the {hard:,} that were."
    )
    notices = [*whole.notices, Notice("scored_on_ordinary", message)]
    return _Score(metrics(outcome.take(ordinary)), "ordinary", notices)


def write_report(folder: Path, report: Report, data: TrainingData, calibrated: Calibrated) -> None:
    def numbered(positions: list[int]) -> list[int]:
        rows = (data.examples.rows[at] for at in sorted(positions) if at < data.own_rows)
        return [row for row in rows if row != NO_ROW]

    split = calibrated.problem.split
    rows = SplitRows(
        train=numbered(split.train),
        dev=numbered(split.dev + data.repeats["dev"]),
        test=numbered(split.test + data.repeats["test"]),
        folds=[numbered(fold) for fold in split.folds],
    )
    (folder / REPORT).write_text(report.model_dump_json(), encoding="utf-8")
    (folder / SPLITS).write_text(rows.model_dump_json())
    (folder / MISLABELED).write_bytes(TypeAdapter(list[Suspect]).dump_json(calibrated.suspects()))
