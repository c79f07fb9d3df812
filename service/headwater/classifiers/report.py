"""The report of a new version, and the files that it is kept in."""

from pathlib import Path

from pydantic import TypeAdapter

from headwater.classifiers.training_data import ClassifierSpec, TrainingData
from headwater.schemas.classifiers import SplitRows
from headwater.versions.reports import MISLABELED, REPORT, SPLITS
from headwater_models.classifier.evaluation.metrics import figures
from headwater_models.classifier.recipes.finishing import Finished
from headwater_models.classifier.report import DataAccount, Promotion, Report, Suspect, Trial
from headwater_models.notices import Notice


def make_report(
    spec: ClassifierSpec,
    data: TrainingData,
    finished: Finished,
    trials: list[Trial],
    promotion: Promotion,
    notices: list[Notice],
) -> Report:
    split, prints = finished.problem.split, data.examples.fingerprints
    description, candidate = finished.description, finished.candidate
    trained = {prints[at] for at in split.train}
    unseen = [place for place, at in enumerate(split.test) if prints[at] not in trained]
    overlaps = {
        "test": len(split.test) - len(unseen),
        "dev": sum(prints[at] in trained for at in split.dev),
    }
    notices = [*spec.notices, *data.notices, *notices, *finished.notices]
    for role, count in overlaps.items():
        if count:
            message = (
                f"{count:,} of {len(getattr(split, role)):,} {role} rows repeat a training text, "
                f"so the {role} figures flatter the model."
            )
            notices.append(Notice(f"{role}_overlap", message))
    dev = figures(finished.dev)
    test = figures(finished.test) if finished.test else None
    without = finished.test.take(unseen) if finished.test and overlaps["test"] and unseen else None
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
            dev_rows=len(split.dev),
            test_rows=len(split.test),
            folds=len(split.folds) or None,
            duplicate_rows=data.own_rows - len(set(prints[: data.own_rows])),
            test_overlap=overlaps["test"],
        ),
        options=spec.request.model_dump(mode="json") | candidate.chosen,
        measured_on="test" if test else finished.dev_kind,
        metrics=(test or dev).metrics,
        temperature=finished.temperature,
        abstain_below=description.abstain_below,
        label_threshold=description.label_threshold if description.task == "multi_label" else None,
        trials=trials,
        promotion=promotion,
        notices=notices,
        history=candidate.judged.history,
        penalty_path=list(candidate.judged.penalty_path),
        dev=dev,
        test=test,
        test_without_overlap=figures(without).metrics if without else None,
        fold_scores=finished.fold_scores(),
    )


def write_report(folder: Path, report: Report, data: TrainingData, finished: Finished) -> None:
    def numbered(positions: list[int]) -> list[int]:
        return [data.examples.rows[at] for at in positions if at < data.own_rows]

    split = finished.problem.split
    rows = SplitRows(
        train=numbered(split.train),
        dev=numbered(split.dev),
        test=numbered(split.test),
        folds=[numbered(fold) for fold in split.folds],
    )
    (folder / REPORT).write_text(report.model_dump_json(), encoding="utf-8")
    (folder / SPLITS).write_text(rows.model_dump_json())
    (folder / MISLABELED).write_bytes(TypeAdapter(list[Suspect]).dump_json(finished.suspects()))
