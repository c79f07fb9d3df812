"""Checks a training request against its data, and makes the spec of its job."""

from dataclasses import dataclass

import polars as pl

from headwater.classifiers.bases import find_base, find_candidates
from headwater.classifiers.frozen_vectors import kept_vectors, same_encoder
from headwater.classifiers.label_checks import can_tune
from headwater.classifiers.replay import replayed_split
from headwater.classifiers.row_reader import PAIR_COLUMN, names_of
from headwater.classifiers.safeguards import check_safeguards, inherit_safeguards, turned_off
from headwater.classifiers.stored_labels import labels_to_train_on
from headwater.classifiers.training_data import (
    ClassifierSpec,
    Retraining,
    TrainingData,
    own_reader,
    read_data,
    vector_lines,
)
from headwater.errors import InvalidError
from headwater.schemas.classifiers import AUTO_BASE, ClassifierRequest
from headwater.settings import Settings
from headwater.storage.labels import text_key
from headwater.storage.model_version import ModelVersion
from headwater.storage.store import Storage
from headwater.tables.sources import open_dataset
from headwater.tables.table import Table, quoted
from headwater_models.classifier.data import word_vectors
from headwater_models.classifier.options import BASELINES
from headwater_models.notices import Notice

# More rows than this always fill a split, so the check need not draw one.
_ROWS_TO_TRY_SPLIT = 10_000
_VECTOR_LINES_CHECKED = 1000
ROWS_TO_TUNE = 2000  # labelled texts from which `auto` fine-tunes, with `labels` or in retraining
# A short job embeds no more than this, and fits a head on no more rows × labels.
_SHORT_CHARACTERS = 200_000
_SHORT_CELLS = 2_000_000


@dataclass(frozen=True)
class CheckedRequest:
    spec: ClassifierSpec
    short: bool
    """Whether the job should take only seconds."""


@dataclass(frozen=True)
class _PoolSize:
    unlabelled: int = 0
    """Distinct texts."""
    characters: int = 0


def check_request(
    request: ClassifierRequest,
    storage: Storage,
    settings: Settings,
    retraining: Retraining | None = None,
) -> CheckedRequest:
    """Refuse a request that is sure to fail, before it is queued."""
    if not (request.dataset or request.labels or retraining or request.replay):
        message = "`dataset` is required, unless `labels` names the classes."
        raise InvalidError(message, code="missing_field", param="dataset")
    storage.catalog.check_trainable(request.name, "classifier")
    sent = request.model_dump(mode="json", exclude_unset=True, exclude={"replay"})
    live = storage.catalog.stored_live(request.name)
    table = open_dataset(storage.datasets, request.dataset) if request.dataset else None
    notices = list(retraining.notices) if retraining else []
    if table:
        request = _with_columns(request, table, settings, notices)
    elif request.task == "auto":
        request = request.model_copy(update={"task": "single_label"})
    if retraining and live and not table and "text_pair_column" not in request.model_fields_set:
        pair_column = live.record["options"]["text_pair_column"]
        request = request.model_copy(update={"text_pair_column": pair_column})
    _check_options(request)
    safeguards_off = turned_off(request)
    request, kept = inherit_safeguards(request, safeguards_off, live)

    if request.replay and (owner := request.replay.labels_of):
        storage.catalog.check_owner(owner, "replay.labels_of")
    stored = labels_to_train_on(storage, request, bool(retraining))
    data = read_data(request, storage, settings, stored)
    replayed = replayed_split(request, data)[0] if request.replay else None
    if request.fast:
        _check_fast(request, data)
    tries_tuning = _tries_tuning(request, data, live if retraining else None)
    head_only = request.method == "head" or (request.method == "auto" and not tries_tuning)
    if request.shard and head_only:
        message = (
            "Some of the `labels` have too few rows to tune the encoder, and a head alone cannot "
            "be sharded. Label more rows, or set `shard` to false."
        )
        raise InvalidError(message, code="incompatible_options", param="shard")
    notices += _unused_option_notices(request) if head_only else []
    pool = _pool_size(request, table, data) if table and request.labels else _PoolSize()
    if request.word_vectors:
        lines = vector_lines(storage, request.word_vectors, _VECTOR_LINES_CHECKED)
        list(word_vectors.parse(lines))
    base, candidates = None, []
    if request.base == AUTO_BASE:
        candidates = find_candidates(request, data, storage.catalog, settings)
    elif not request.word_vectors:
        base = find_base(request.base, request.max_length, storage.catalog, settings)
    spec = ClassifierSpec(
        name=request.name,
        request=request,
        base=base,
        base_candidates=candidates,
        notices=notices + kept,
        abstention_off="abstain_precision" in sent and request.abstain_precision is None,
        safeguards_off=safeguards_off,
        sent=sent,
        retraining=retraining,
        tries_tuning=tries_tuning,
    )
    if request.off_topic_rate or request.target:
        unlabelled = 0 if spec.fine_tunes else pool.unlabelled
        parts = replayed or data.split(request)
        check_safeguards(request, data.examples, parts, data.labels, unlabelled)
    elif not replayed and data.roles.count("train") < _ROWS_TO_TRY_SPLIT:
        data.split(request)
    return CheckedRequest(spec, _is_short(spec, data, pool, storage, live))


def _with_columns(
    request: ClassifierRequest,
    table: Table,
    settings: Settings,
    notices: list[Notice],
) -> ClassifierRequest:
    """The request with its pair column and its task filled in."""
    if "text_pair_column" not in request.model_fields_set and PAIR_COLUMN in table.names:
        taken = PAIR_COLUMN in (request.text_column, *names_of(request.label_column))
        request = request.model_copy(update={"text_pair_column": None if taken else PAIR_COLUMN})
    table.column(request.text_column, "text_column")
    reader = own_reader(request, table, settings)
    name = reader.columns.label_column
    if request.label_column and not name and len(table.names) > 1:
        message = (
            "The data set has no column `label`, so every row was taken as unlabelled. Set "
            "`label_column` if another column holds labels."
        )
        notices.append(Notice("no_label_column", message))
    if request.task == "auto":
        task = reader.infer_task(request.descriptions)
        request = request.model_copy(update={"task": task})
        if isinstance(name, str) and (
            task != "single_label" or (table.column(name).type == "number" and not request.labels)
        ):
            message = f"The labels were read as `task: {task}`. Set `task` if that is wrong."
            notices.append(Notice("task_inferred", message))
    return request


def _pool_size(request: ClassifierRequest, table: Table, data: TrainingData) -> _PoolSize:
    columns = {"text_column": request.text_column, "text_pair_column": request.text_pair_column}
    sides = {param: table.texts(name, param) for param, name in columns.items() if name}
    texts = pl.DataFrame(sides).filter(pl.all_horizontal(pl.all().str.contains(r"\S")))
    if texts.is_empty():
        raise InvalidError(
            f"Column {quoted([request.text_column])} of the data set has no text. Name another "
            "`text_column`, or leave out `dataset`.",
            code="too_few_rows",
            param="dataset",
        )
    characters = sum(side.str.len_chars().cast(pl.Int64).sum() for side in texts)
    labelled = pl.Series([text for text, _ in data.examples.texts], dtype=pl.String)
    unlabelled = texts.filter(~pl.col("text_column").is_in(labelled.implode()))
    return _PoolSize(unlabelled.hash_rows().n_unique(), int(characters))


def _tries_tuning(
    request: ClassifierRequest, data: TrainingData, retrained: ModelVersion | None
) -> bool:
    """Labelling needs each new version in seconds, so `auto` fits only a head on few labels."""
    if request.replay or not (request.labels or retrained):
        return True
    training = data.training
    if request.labels and not can_tune(training, data.labels):
        return False
    was_tuned = retrained and retrained.record["method"] == "finetune"
    return bool(was_tuned or _sets_steps(request) or len(training) >= ROWS_TO_TUNE)


def _is_short(
    spec: ClassifierSpec,
    data: TrainingData,
    pool: _PoolSize,
    storage: Storage,
    live: ModelVersion | None,
) -> bool:
    request, examples = spec.request, data.examples
    quick = spec.uses_stored_vectors and spec.base and request.method not in BASELINES
    if not quick or spec.fine_tunes or len(examples) * len(examples.labels) > _SHORT_CELLS:
        return False
    known = kept_vectors(spec, storage.catalog, live)
    new = (text for text in examples.texts if text_key(text) not in known)
    characters = sum(len(text) + len(pair or "") for text, pair in new)
    if not (live and same_encoder(spec, live) and _same_pool(request, live)):
        characters = max(characters, pool.characters)
    return characters <= _SHORT_CHARACTERS


def _same_pool(request: ClassifierRequest, live: ModelVersion) -> bool:
    """Whether the live version has stored the vectors of this request's unlabelled texts."""
    options, fields = live.record["options"], ("dataset", "text_column", "text_pair_column")
    same = all(options[field] == getattr(request, field) for field in fields)
    return same and bool(live.record["data"].get("unlabelled_rows"))


def _check_options(request: ClassifierRequest) -> None:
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


def _check_fast(request: ClassifierRequest, data: TrainingData) -> None:
    if request.task != "single_label":
        cause = f"gives one class to a text, and the task is `{request.task}`"
    elif data.pairs:
        cause = "reads single texts, and cannot compare the two of a pair"
    elif missing := sorted(set(data.labels) - set(data.training.labels)):
        cause = f"learns only from labelled rows, and {quoted(missing)} have none yet"
    else:
        return
    message = f"A fast stage {cause}. Set `fast` to false."
    raise InvalidError(message, code="incompatible_options", param="fast")


def _sets_steps(request: ClassifierRequest) -> bool:
    schedule = (request.epochs, request.learning_rate, request.batch_size)
    return any(schedule) or request.processes > 1 or request.shard


def _unused_option_notices(request: ClassifierRequest) -> list[Notice]:
    """For a request that trains only a head."""
    message = (
        "A linear head on a frozen encoder takes no gradient steps, so `epochs`, "
        "`learning_rate`, `batch_size` and `processes` have no effect."
    )
    return [Notice("options_unused", message)] if _sets_steps(request) and not request.mlp else []
