"""The report of a new version, and the files that store it."""

from pathlib import Path

from pydantic import TypeAdapter

from headwater.classifiers.training_data import ClassifierSpec, TrainingData
from headwater.schemas.classifiers import SplitRows
from headwater.versions.reports import MISLABELED, REPORT, SPLITS
from headwater_models.classifier.evaluation.metrics import figures
from headwater_models.classifier.recipes.calibration import Calibrated
from headwater_models.classifier.report import DataAccount, Promotion, Report, Suspect, Trial
from headwater_models.notices import Notice


def make_report(
    spec: ClassifierSpec,
    data: TrainingData,
    calibrated: Calibrated,
    trials: list[Trial],
    promotion: Promotion,
    notices: list[Notice],
) -> Report:
    split, keys = calibrated.problem.split, data.examples.keys
    description, candidate = calibrated.description, calibrated.candidate
    dev = figures(calibrated.dev)
    test = figures(calibrated.test) if calibrated.test else None
    repeats = {role: len(positions) for role, positions in data.repeats.items()}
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
        ),
        options=spec.request.model_dump(mode="json") | candidate.chosen,
        measured_on="test" if test else calibrated.dev_kind,
        metrics=(test or dev).metrics,
        temperature=calibrated.temperature,
        abstain_below=description.abstain_below,
        label_threshold=description.label_threshold if description.task == "multi_label" else None,
        off_topic=calibrated.off_topic,
        target=calibrated.target,
        trials=trials,
        promotion=promotion,
        notices=[*spec.notices, *data.notices, *notices, *calibrated.notices],
        history=candidate.held_out.history,
        penalty_path=list(candidate.held_out.penalty_path),
        dev=dev,
        test=test,
        test_without_overlap=test.metrics if test and repeats["test"] else None,
        fold_scores=calibrated.fold_scores(),
    )


def write_report(folder: Path, report: Report, data: TrainingData, calibrated: Calibrated) -> None:
    def numbered(positions: list[int]) -> list[int]:
        return [data.examples.rows[at] for at in sorted(positions) if at < data.own_rows]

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
