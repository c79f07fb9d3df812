"""The labels that people have given a model's texts, as training examples."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from pydantic import TypeAdapter

from headwater.errors import ConflictError
from headwater.jobs.context import JobContext
from headwater.schemas.classifiers import ClassifierRequest
from headwater.storage.labels import StoredLabel, text_key
from headwater.storage.store import Storage
from headwater_models.classifier.data.examples import NO_ROW, Examples, Pair, Truth
from headwater_models.transformer.kinds import Task


@dataclass(frozen=True)
class GivenLabel:
    text: Pair
    labels: tuple[str, ...]
    suggested: bool
    """Whether the text was suggested for being hard, rather than drawn at random or sent."""
    sequence: int = 0


_LIST = TypeAdapter(list[GivenLabel])


def current_labels(storage: Storage, name: str) -> list[GivenLabel]:
    return _given(storage.labels.current(name))


def labels_to_train_on(
    storage: Storage, request: ClassifierRequest, retraining: bool
) -> list[GivenLabel]:
    """A retraining has its model's labels as they are, and a replay another's as they were."""
    if not (replay := request.replay):
        return current_labels(storage, request.name) if retraining else []
    if not replay.labels_of:
        return []
    before = None if replay.labels_until is None else replay.labels_until + 1
    entries = [*storage.labels.newest_first(replay.labels_of, before=before, replaced=True)][::-1]
    return _given({text_key(entry.text): entry for entry in entries if entry.text}.values())


def _given(labels: Iterable[StoredLabel]) -> list[GivenLabel]:
    return [
        GivenLabel(one.text, one.labels, bool(one.reason) and not one.is_random, one.sequence)
        for one in labels
        if one.text
    ]


def label_snapshot(
    job: JobContext, request: ClassifierRequest, retraining: bool
) -> list[GivenLabel]:
    """The labels as they were when the job began, so that they match its other checkpoints."""
    if not (retraining or request.replay):
        return []
    if saved := job.load("labels"):
        return _LIST.validate_json((saved / "labels.json").read_bytes())
    labels = labels_to_train_on(job.storage, request, retraining)

    def write(folder: Path) -> None:
        (folder / "labels.json").write_bytes(_LIST.dump_json(labels))

    job.save("labels", write)
    return labels


def check_labels_fit(labels: Sequence[GivenLabel], name: str, task: Task, pairs: bool) -> None:
    """Labels outlive versions, so they may have been given for another kind of task."""
    if labels and task == "numeric":
        cause = "are classes, and the task is `numeric`"
    elif any((label.text[1] is not None) != pairs for label in labels):
        cause = "lack a `text_pair`" if pairs else "are of pairs, and the data are not"
    elif task == "single_label" and any(len(label.labels) != 1 for label in labels):
        cause = "have several labels or none, and the task is `single_label`"
    else:
        return
    raise ConflictError(
        f"Some of the stored labels of {name!r} {cause}. Correct or delete them "
        f"(/v1/models/{name}/labels), or train without them through POST /v1/classifiers.",
        code="labels_do_not_fit",
    )


def as_examples(labels: Sequence[GivenLabel], task: Task) -> Examples:
    truths: list[Truth] = [label.labels for label in labels]
    return Examples(task, [label.text for label in labels], truths, [NO_ROW] * len(labels))


def relabelled(examples: Examples, labels: Sequence[GivenLabel]) -> Examples:
    """The examples, with a stored label in place of their own wherever there is one."""
    if not labels:
        return examples
    given = {text_key(label.text): label.labels for label in labels}
    rows = zip(examples.texts, examples.truths, strict=True)
    return replace(examples, truths=[given.get(text_key(text), truth) for text, truth in rows])


def of_other_texts(labels: Sequence[GivenLabel], parts: Sequence[Examples]) -> list[GivenLabel]:
    """The labels of the texts that none of the `parts` has."""
    present = {text_key(text) for part in parts for text in part.texts} if labels else set()
    return [label for label in labels if text_key(label.text) not in present]
