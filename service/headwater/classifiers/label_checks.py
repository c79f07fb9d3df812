"""Refusals and notices about the labels of a classifier's data."""

from collections import Counter
from collections.abc import Collection

from headwater.classifiers.row_reader import names_of, rows_named
from headwater.errors import InvalidError
from headwater.schemas.classifiers import ClassifierRequest
from headwater.tables.table import quoted
from headwater_models.classifier.data.examples import NO_ROW, Examples, labels_of
from headwater_models.classifier.data.splits import LEAST_TO_MEASURE
from headwater_models.classifier.objective import SKEWED
from headwater_models.notices import Notice

MAX_LABELS = 1000
_FIRST_ROWS = 5000


def unknown_label_notices(examples: Examples, known: tuple[str, ...], param: str) -> list[Notice]:
    unknown = sorted(set(examples.labels) - set(known))
    if unknown and len(unknown) == len(examples.labels):
        raise InvalidError(
            f"None of these rows' labels ({quoted(unknown)}) is one of the model's "
            f"({quoted(known)}). Spell them the same way.",
            code="unknown_label",
            param=param,
        )
    if len(unknown) > MAX_LABELS:
        raise _too_many_labels(len(unknown))
    message = (
        f"{len(unknown):,} labels to be scored are not the model's. Their rows count as wrong."
    )
    return [Notice("unknown_labels", message)] if unknown else []


def check_targets(training: Examples, request: ClassifierRequest) -> None:
    column = quoted(names_of(request.label_column))
    if len(set(training.truths)) == 1:
        raise InvalidError(
            f"Column {column} has a single class: the same value in every training row. A "
            "classifier needs at least two.",
            code="single_class",
            param="label_column",
        )
    if len(training.labels) > MAX_LABELS:
        raise _too_many_labels(len(training.labels))
    # Keys are slow to compute, and if the first rows have enough distinct texts then all rows do.
    first = training.take(range(min(len(training), _FIRST_ROWS)))
    if _too_few_texts(first, training, column) and (
        error := _too_few_texts(training, training, column)
    ):
        raise error


def can_tune(training: Examples, labels: Collection[str]) -> bool:
    """Whether named classes have the examples that fine-tuning needs: it forgets their names."""
    return len(set(training.keys)) >= LEAST_TO_MEASURE and set(labels) <= set(training.labels)


def check_named_classes(
    training: Examples, labels: Collection[str], request: ClassifierRequest
) -> None:
    if len(labels) > MAX_LABELS:
        raise InvalidError(
            f"With the stored labels there are {len(labels):,} classes, and the limit is "
            f"{MAX_LABELS:,}. Delete or correct some.",
            code="too_many_labels",
            param="labels",
        )
    if request.method == "finetune" and not can_tune(training, labels):
        raise InvalidError(
            f"Fine-tuning needs at least {LEAST_TO_MEASURE} labelled texts, with an example of "
            "every class. Label more, or leave out `method`.",
            code="too_few_rows",
            param="method",
        )


def _too_few_texts(examples: Examples, whole: Examples, column: str) -> InvalidError | None:
    distinct = set(zip(examples.keys, examples.truths, strict=True))
    single, texts, labels = whole.task == "single_label", len(distinct), len(whole.labels)
    if single and texts >= 20 and labels > 0.75 * texts:
        return InvalidError(
            f"Column {column} has {labels:,} labels for {texts:,} texts, so it does not hold "
            "classes. Name another, or set `task: numeric`.",
            code="too_many_labels",
            param="label_column",
        )
    repeated = sum(count > 1 for count in Counter(truth for _, truth in distinct).values())
    if len(set(examples.keys)) < 4 or (single and repeated < 2):
        return InvalidError(
            "There is too little to learn from: at least four distinct training texts are needed, "
            "with two for each of two classes. About ten a class work well.",
            code="too_few_rows",
            param="dataset",
        )
    return None


def _too_many_labels(count: int) -> InvalidError:
    return InvalidError(
        f"The label column has {count:,} different labels, and the limit is {MAX_LABELS:,}. Check "
        "that it is the right column.",
        code="too_many_labels",
        param="label_column",
    )


def label_notices(training: Examples, request: ClassifierRequest) -> list[Notice]:
    notices = []
    counts = Counter(label for truth in training.truths for label in labels_of(truth))
    rare = sorted(label for label, count in counts.items() if count < 5)
    if unused := sorted(set(request.descriptions) - set(counts)) if counts else None:
        message = f"These labels have no example yet, and rest on their names: {quoted(unused)}."
        notices.append(Notice("labels_without_examples", message))
    if rare and not request.labels:
        message = f"Labels with fewer than five rows will seldom be right: {quoted(rare)}."
        notices.append(Notice("rare_labels", message))
    skewed = counts and max(counts.values()) >= SKEWED * min(counts.values())
    if training.task == "single_label" and skewed:
        weighted = (
            " Smaller classes were given more weight, which raises their probabilities; "
            "`class_weight: none` turns that off."
        )
        message = (
            f"The largest class has {max(counts.values()):,} rows and the smallest "
            f"{min(counts.values()):,}, so look at macro-F1 as well as accuracy."
        )
        notices.append(
            Notice("skewed_classes", message + weighted * (request.class_weight != "none"))
        )
    texts = training.fingerprints
    labellings = Counter(text for text, _ in set(zip(texts, training.truths, strict=True)))
    rows = zip(training.rows, texts, strict=True)
    conflicts = [row for row, text in rows if labellings[text] > 1 and row != NO_ROW]
    if conflicts and training.task != "numeric":
        message = f"Some texts are repeated with different labels, in {rows_named(conflicts)}."
        notices.append(Notice("conflicting_labels", message))
    return notices
