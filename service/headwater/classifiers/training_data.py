"""Reads and checks a classifier's training data: first in the API, then again in the worker."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, get_args

from pydantic import BaseModel

from headwater.classifiers.label_checks import (
    check_named_classes,
    check_targets,
    unknown_label_notices,
)
from headwater.classifiers.row_reader import RowReader, rows_named
from headwater.classifiers.stored_labels import (
    GivenLabel,
    as_examples,
    check_labels_fit,
    of_other_texts,
    relabelled,
)
from headwater.errors import InvalidError
from headwater.schemas.classifiers import ClassifierRequest
from headwater.settings import Settings
from headwater.storage.store import Storage
from headwater.tables.sources import open_dataset
from headwater.tables.table import Table, quoted
from headwater_models.classifier.data.examples import Examples
from headwater_models.classifier.data.splits import Role, Split, split
from headwater_models.classifier.description import BaseVersion
from headwater_models.notices import Notice

LABEL_COLUMN = "label"
_ROLES: dict[str, Role] = {"train": "train", "training": "train", "test": "test"}
_ROLES |= dict.fromkeys(("dev", "val", "valid", "validation"), "dev")


class Retraining(BaseModel):
    same_options: bool
    """Whether the options are the live version's, so that only the labels differ."""
    notices: list[Notice]


class BaseCandidate(BaseModel):
    """An encoder for `base: auto` to try."""

    name: str
    base: BaseVersion | None = None
    refusal: str | None = None
    """Why there is no `base`."""
    work: int | None = None
    """Its layers × width², relative to MiniLM's. None for one of the user's `base_candidates`."""


class ClassifierSpec(BaseModel):
    """A queued job. Its request has the task and the pair column filled in."""

    format: Literal[1] = 1
    name: str
    request: ClassifierRequest
    base: BaseVersion | None
    """None for a baseline with its own word vectors, and until `base: auto` has chosen."""
    base_candidates: list[BaseCandidate] = []
    notices: list[Notice]
    abstention_off: bool = False
    """Whether the request gave `abstain_precision: null`, rather than leaving it out."""
    safeguards_off: list[str] = []
    """Likewise for `off_topic_rate` and `target`."""
    sent: dict[str, Any] | None = None
    """The fields that the user gave. None in a job from 0.1.x."""
    retraining: Retraining | None = None
    """Only a retraining uses the stored labels."""
    tries_tuning: bool = True
    """Whether `method: auto` goes on from the head to fine-tuning."""

    @property
    def fine_tunes(self) -> bool:
        method = self.request.method
        return method == "finetune" or (method == "auto" and self.tries_tuning)

    @property
    def uses_stored_vectors(self) -> bool:
        if replay := self.request.replay:
            return replay.stored_vectors or bool(self.request.labels)
        return bool(self.request.labels or (self.retraining and not self.fine_tunes))


@dataclass(frozen=True)
class TrainingData:
    examples: Examples
    """The data set's rows and the stored labels, then `dev_dataset`, then `test_dataset`."""
    roles: list[Role]
    own_rows: int
    hashes: dict[str, str | None]
    notices: list[Notice]
    repeats: dict[Role, list[int]]
    """The positions of the user's dev and test rows that repeat a training text."""
    labels: tuple[str, ...]
    """Every class, if the request has `labels`. Stored labels may add to those."""
    pairs: bool
    stored_labels: int
    suggested: frozenset[int]
    """The positions of the examples that were suggested for being hard."""

    @property
    def training(self) -> Examples:
        return self.examples.take([at for at, role in enumerate(self.roles) if role == "train"])

    def split(
        self,
        request: ClassifierRequest,
        earlier: Mapping[int, Role] | None = None,
        scorable: Mapping[int, bool] | None = None,
    ) -> Split:
        named = bool(self.labels)
        return self.without_repeats(
            split(self.examples, self.roles, request, earlier, scorable, named=named)
        )

    def without_repeats(self, drawn: Split) -> Split:
        return drawn.without({at for positions in self.repeats.values() for at in positions})


def read_data(
    request: ClassifierRequest,
    storage: Storage,
    settings: Settings,
    stored: Sequence[GivenLabel] = (),
) -> TrainingData:
    """A `stored` label replaces that of any row with its text, or else is one more training row."""
    assert request.task != "auto"
    task, named = request.task, tuple(request.descriptions)
    own, notices = Examples(task, [], [], []), list[Notice]()
    hashes: dict[str, str | None] = {"sha256": None}
    roles: list[Role] = []
    if request.dataset:
        table = open_dataset(storage.datasets, request.dataset)
        own, notices = _read_own_rows(request, table, settings)
        roles, hashes["sha256"] = _roles(request, table, own), table.sha256
    pairs = bool(request.text_pair_column)
    check_labels_fit(stored, request.name, task, pairs)
    known = tuple(sorted({*named, *own.labels, *as_examples(stored, task).labels}))
    others: dict[Role, str | None] = {"dev": request.dev_dataset, "test": request.test_dataset}
    held: dict[Role, Examples] = {}
    for role, dataset in others.items():
        if dataset:
            other = open_dataset(storage.datasets, dataset)
            held[role], added = RowReader(other, request, settings, f"{role}_dataset").read(
                task, known
            )
            notices += [notice for notice in added if notice not in notices]
            hashes[f"{role}_sha256"] = other.sha256
    new = of_other_texts(stored, [own, *held.values()])
    examples, roles = relabelled(own, stored) + as_examples(new, task), roles + ["train"] * len(new)
    own_rows = len(examples)
    for role, more in held.items():
        examples, roles = examples + relabelled(more, stored), roles + [role] * len(more)

    parts = {role: [at for at, its in enumerate(roles) if its == role] for role in get_args(Role)}
    training, dev, test = (examples.take(parts[role]) for role in ("train", "dev", "test"))
    labels = known if named else training.labels
    if named:
        check_named_classes(training, labels, request)
    else:
        check_targets(training, request)
    if unknown := sorted(set(dev.labels) - set(labels)):
        raise InvalidError(
            f"The dev rows have labels that no training row has: {quoted(unknown)}. Add training "
            "rows for them, or remove them from dev.",
            code="unknown_label",
            param="dev_dataset" if request.dev_dataset else "split_column",
        )
    if test:
        notices += unknown_label_notices(test, labels, "test_dataset")
    trained = set(training.keys if dev or test else ())
    repeats: dict[Role, list[int]] = {}
    for (role, dataset), held_out in zip(others.items(), (dev, test), strict=True):
        keys = zip(parts[role], held_out.keys, strict=True)
        repeats[role] = [at for at, key in keys if key in trained]
        param = f"{role}_dataset" if dataset else "split_column"
        notices += _repeat_notices(role, len(repeats[role]), len(held_out), param)
    return TrainingData(
        examples,
        roles,
        own_rows,
        hashes,
        notices,
        repeats,
        labels=labels if named else (),
        pairs=pairs,
        stored_labels=len(stored),
        suggested=frozenset(at for at, label in enumerate(new, len(own)) if label.suggested),
    )


def own_reader(request: ClassifierRequest, table: Table, settings: Settings) -> RowReader:
    """With `labels`, the data set may lack some labels, or the whole default column."""
    if request.labels and request.label_column == LABEL_COLUMN and LABEL_COLUMN not in table.names:
        request = request.model_copy(update={"label_column": None})
    return RowReader(table, request, settings, partial=bool(request.labels))


def _read_own_rows(
    request: ClassifierRequest, table: Table, settings: Settings
) -> tuple[Examples, list[Notice]]:
    assert request.task != "auto"
    examples, notices = own_reader(request, table, settings).read(
        request.task, request.descriptions
    )
    if request.labels and (unknown := sorted(set(examples.labels) - set(request.labels))):
        raise InvalidError(
            f"The data set has labels that `labels` lacks: {quoted(unknown)}. Add them to "
            "`labels`, or set `label_column` to null to ignore the data set's labels.",
            code="unknown_label",
            param="labels",
        )
    if request.labels and request.task == "multi_label" and 0 < len(examples) < table.rows:
        message = (
            f"{table.rows - len(examples):,} rows with an empty label cell were taken as "
            "unlabelled. Write `[]` for a row to which no label applies."
        )
        notices.append(Notice("empty_is_unlabelled", message))
    return examples, notices


def _repeat_notices(role: Role, repeats: int, rows: int, param: str) -> list[Notice]:
    if repeats and repeats == rows:
        raise InvalidError(
            f"All {rows:,} {role} rows repeat a training text, so none can be scored as unseen. "
            f"Give other rows, or leave out `{param}` to have rows held out for you.",
            code="no_unseen_rows",
            param=param,
        )
    message = f"{repeats:,} of {rows:,} {role} rows repeat a training text, and were not scored."
    return [Notice(f"{role}_overlap", message)] if repeats else []


def vector_lines(storage: Storage, dataset: str, limit: int | None = None) -> list[str | None]:
    table = open_dataset(storage.datasets, dataset)
    if table.format != "text":
        raise InvalidError(
            "`word_vectors` was read as a table. Upload the file again with `?format=text`.",
            code="bad_word_vectors",
            param="word_vectors",
        )
    return table.slice(0, limit or table.rows).texts("text").to_list()


def _roles(request: ClassifierRequest, table: Table, examples: Examples) -> list[Role]:
    if not request.split_column:
        return ["train"] * len(examples)
    column = table.unchecked().labels(request.split_column, "split_column")
    cells = column.str.to_lowercase().to_list()
    if invalid := [row for row in examples.rows if cells[row - 1] not in _ROLES]:
        raise InvalidError(
            f"Column {quoted([request.split_column])} says neither `train`, `dev` nor `test` in "
            f"{rows_named(invalid)}. Fix the file.",
            code="bad_split",
            param="split_column",
        )
    roles = [_ROLES[cells[row - 1]] for row in examples.rows]
    conflicting = {
        "dev": ("dev_dataset", "dev_fraction", "folds"),
        "test": ("test_dataset", "test_fraction"),
    }
    for role, params in conflicting.items():
        for param in params:
            if role in roles and getattr(request, param):
                raise InvalidError(
                    f"`split_column` already gives {role} rows. Leave out `{param}`.", param=param
                )
    return roles
