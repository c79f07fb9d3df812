"""Reads and checks a classifier's training data: first in the API, then again in the worker."""

from dataclasses import dataclass
from typing import Literal, get_args

from pydantic import BaseModel

from headwater.classifiers.label_checks import check_targets, unknown_label_notices
from headwater.classifiers.row_reader import PAIR_COLUMN, RowReader, names_of, rows_named
from headwater.classifiers.safeguards import check_safeguards, inherit_safeguards, turned_off
from headwater.errors import InvalidError
from headwater.schemas.classifiers import ClassifierRequest
from headwater.settings import Settings
from headwater.storage.store import Storage
from headwater.tables.sources import open_dataset
from headwater.tables.table import Table, quoted
from headwater_models.card import read_card
from headwater_models.classifier.data import word_vectors
from headwater_models.classifier.data.examples import Examples
from headwater_models.classifier.data.splits import Role, split
from headwater_models.classifier.description import BaseVersion
from headwater_models.notices import Notice
from headwater_models.transformer.geometry import usable_context

# More rows than this always fill a split, so the check need not draw one.
_ROWS_TO_TRY_SPLIT = 10_000
_VECTOR_LINES_CHECKED = 1000
_ROLES: dict[str, Role] = {"train": "train", "training": "train", "test": "test"}
_ROLES |= dict.fromkeys(("dev", "val", "valid", "validation"), "dev")


class ClassifierSpec(BaseModel):
    """A queued job. Its request has the task and the pair column filled in."""

    format: Literal[1] = 1
    name: str
    request: ClassifierRequest
    base: BaseVersion | None
    notices: list[Notice]
    abstention_off: bool = False
    """Whether the request gave `abstain_precision: null`, rather than leaving it out."""
    safeguards_off: list[str] = []
    """Likewise for `off_topic_rate` and `target`."""


@dataclass(frozen=True)
class TrainingData:
    examples: Examples
    """The data set's rows, then those of `dev_dataset` and of `test_dataset`."""
    roles: list[Role]
    own_rows: int
    hashes: dict[str, str | None]
    notices: list[Notice]
    repeats: dict[Role, list[int]]
    """The positions of the user's dev and test rows that repeat a training text."""


def check_request(
    request: ClassifierRequest, storage: Storage, settings: Settings
) -> ClassifierSpec:
    """Refuse a request that is sure to fail, before it is queued."""
    storage.catalog.check_trainable(request.name, "classifier")
    table = open_dataset(storage.datasets, request.dataset)
    notices: list[Notice] = []
    if "text_pair_column" not in request.model_fields_set and PAIR_COLUMN in table.names:
        taken = PAIR_COLUMN in (request.text_column, *names_of(request.label_column))
        request = request.model_copy(update={"text_pair_column": None if taken else PAIR_COLUMN})
    table.column(request.text_column, "text_column")
    if request.task == "auto":
        task = RowReader(table, request, settings).infer_task()
        request = request.model_copy(update={"task": task})
        name = request.label_column
        if isinstance(name, str) and (
            task != "single_label" or table.column(name).type == "number"
        ):
            message = f"The labels were read as `task: {task}`. Set `task` if that is wrong."
            notices.append(Notice("task_inferred", message))
    _check_options(request, notices)
    safeguards_off, live = turned_off(request), storage.catalog.stored_live(request.name)
    request, kept = inherit_safeguards(request, safeguards_off, live)

    data = read_data(request, storage, settings)
    if request.off_topic_rate or request.target:
        repeats = {at for positions in data.repeats.values() for at in positions}
        parts = split(data.examples, data.roles, request).without(repeats)
        check_safeguards(request, data.examples, parts)
    elif data.roles.count("train") < _ROWS_TO_TRY_SPLIT:
        split(data.examples, data.roles, request)
    if request.word_vectors:
        lines = vector_lines(storage, request.word_vectors, _VECTOR_LINES_CHECKED)
        list(word_vectors.parse(lines))
    base = None if request.word_vectors else _base(request, storage)
    off = "abstain_precision" in request.model_fields_set and request.abstain_precision is None
    return ClassifierSpec(
        name=request.name,
        request=request,
        base=base,
        notices=notices + kept,
        abstention_off=off,
        safeguards_off=safeguards_off,
    )


def read_data(request: ClassifierRequest, storage: Storage, settings: Settings) -> TrainingData:
    assert request.task != "auto"
    table = open_dataset(storage.datasets, request.dataset)
    examples, notices = RowReader(table, request, settings).read(request.task)
    roles, own_rows = _roles(request, table, examples), len(examples)
    hashes = {"sha256": table.sha256}
    others: dict[Role, str | None] = {"dev": request.dev_dataset, "test": request.test_dataset}
    for role, dataset in others.items():
        if dataset:
            other = open_dataset(storage.datasets, dataset)
            reader = RowReader(other, request, settings, f"{role}_dataset")
            more, added = reader.read(request.task, examples.labels)
            examples, roles = examples + more, roles + [role] * len(more)
            notices += [notice for notice in added if notice not in notices]
            hashes[f"{role}_sha256"] = other.sha256
    parts = {role: [at for at, its in enumerate(roles) if its == role] for role in get_args(Role)}
    training, dev, test = (examples.take(parts[role]) for role in ("train", "dev", "test"))
    check_targets(training, request)
    if unknown := sorted(set(dev.labels) - set(training.labels)):
        raise InvalidError(
            f"The dev rows have labels that no training row has: {quoted(unknown)}. Add training "
            "rows for them, or remove them from dev.",
            code="unknown_label",
            param="dev_dataset" if request.dev_dataset else "split_column",
        )
    if test:
        notices += unknown_label_notices(test, training.labels, "test_dataset")
    trained = set(training.keys if dev or test else ())
    repeats: dict[Role, list[int]] = {}
    for (role, dataset), held_out in zip(others.items(), (dev, test), strict=True):
        keys = zip(parts[role], held_out.keys, strict=True)
        repeats[role] = [at for at, key in keys if key in trained]
        param = f"{role}_dataset" if dataset else "split_column"
        notices += _repeat_notices(role, len(repeats[role]), len(held_out), param)
    return TrainingData(examples, roles, own_rows, hashes, notices, repeats)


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


def _check_options(request: ClassifierRequest, notices: list[Notice]) -> None:
    if {request.text_column, request.text_pair_column} & set(names_of(request.label_column)):
        raise InvalidError(
            "The text and the label are the same column. Name two.", param="label_column"
        )
    if request.task != "single_label":
        for param in ("abstain_precision", "class_weight"):
            if getattr(request, param) not in (None, "auto", "none"):
                raise InvalidError(
                    f"`{param}` needs one class a row, and the task is {request.task}. Remove it.",
                    param=param,
                )
    stepped = request.epochs or request.learning_rate or request.batch_size or request.processes > 1
    if request.method == "head" and not request.mlp and stepped:
        message = (
            "A linear head on a frozen encoder takes no gradient steps, so `epochs`, "
            "`learning_rate`, `batch_size` and `processes` have no effect."
        )
        notices.append(Notice("options_unused", message))


def _base(request: ClassifierRequest, storage: Storage) -> BaseVersion:
    version = storage.catalog.describe(storage.catalog.resolve(request.base, param="base"))
    # A built-in is a transformer, and is not downloaded just to be checked.
    is_local = version.artifact or request.max_length or version.kind == "regression"
    is_local = is_local or version.source.startswith("/")
    folder = storage.catalog.folder(version) if is_local else None
    card = read_card(folder) if folder else None
    if card and card["architecture"] != "transformer":
        raise InvalidError(
            f"{version.key} is not a pretrained transformer (it is a {card['architecture']} model "
            "made here), so it cannot be a base. Choose an encoder or a decoder, such as `minilm`, "
            "`bert` or `gpt2`.",
            code="wrong_model_kind",
            param="base",
        )
    if folder and request.max_length:
        from transformers import AutoConfig

        context = usable_context(AutoConfig.from_pretrained(folder, trust_remote_code=False))
        if request.max_length > context:
            raise InvalidError(
                f"{version.key} reads at most {context:,} tokens at once. Lower `max_length`; "
                "longer texts are pooled over windows.",
                code="context_length_exceeded",
                param="max_length",
            )
    return BaseVersion.model_validate(version)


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
