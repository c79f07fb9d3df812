"""Turns a retraining into a training request: the live version's, with the caller's changes."""

from typing import Any

import sqlalchemy as sa
from pydantic import ValidationError

from headwater.classifiers.bases import base_reference
from headwater.classifiers.safeguards import SAFEGUARDS
from headwater.classifiers.training_data import Retraining
from headwater.errors import ConflictError, InvalidError, NotFoundError
from headwater.schemas.classifiers import AUTO_BASE, ClassifierRequest, RetrainRequest
from headwater.storage.model_version import UPLOADED, ModelVersion
from headwater.storage.schema import jobs, versions
from headwater.storage.store import Storage
from headwater_models.classifier.description import BaseVersion
from headwater_models.classifier.options import BASELINES
from headwater_models.notices import Notice

Fields = dict[str, Any]

DATASETS = ("dataset", "dev_dataset", "test_dataset", "word_vectors")
# `promote` was a decision on one version. Any training takes the others from the live version.
_NOT_REPEATED = {"promote", "abstain_precision", *SAFEGUARDS}
_ALTERNATIVES = (("folds", "dev_fraction", "dev_dataset"), ("test_fraction", "test_dataset"))
_SCHEDULE = ("epochs", "learning_rate", "batch_size")


def retraining_request(
    name: str, changes: RetrainRequest, storage: Storage
) -> tuple[ClassifierRequest, Retraining]:
    live = _live_version(name, storage)
    changed = changes.model_dump(mode="json", exclude_unset=True)
    if changed.pop("name", None) not in (None, name):
        raise InvalidError("`name` differs from the name in the path. Leave it out.", param="name")
    earlier, notices = _sent_fields(live, storage)
    earlier = {key: value for key, value in earlier.items() if key not in _NOT_REPEATED}
    earlier |= {"name": name, "task": live.record["task"]}
    if earlier.get("base") == AUTO_BASE:
        earlier["base"] = base_reference(BaseVersion.model_validate(live.record["base"]))
        earlier |= {"base_candidates": None, "max_latency_ms": None}
    fields = _without_conflicts(earlier, changed) | changed
    for field in DATASETS:
        if field not in changed and fields.get(field):
            _check_present(storage, live, field, fields[field])
    if "labels" not in changed and fields.get("labels"):
        # The classes that stored labels added stay, even if those labels have been deleted.
        fields["labels"] = _with_classes(fields["labels"], live.record["labels"])
    try:
        request = ClassifierRequest.model_validate(fields)
    except ValidationError as error:
        cause = error.errors()[0]["msg"].removeprefix("Value error, ")
        message = f"With the other options of {live.key}, the request is invalid. {cause}"
        raise InvalidError(message, code="invalid_field") from None
    return request, Retraining(same_options=_same_options(earlier, request), notices=notices)


def _live_version(name: str, storage: Storage) -> ModelVersion:
    if "@" in name:
        raise InvalidError(
            "Retraining starts from the live version, so give the name without `@`. To start from "
            "another version, make that one live first.",
            param="name",
        )
    storage.catalog.refresh()
    live = storage.catalog.resolve(name, param="name")
    if live.kind != "classifier" or "options" not in live.record:
        raise ConflictError(
            f"{live.key} is not a classifier that was trained here, so there are no data and "
            "options to repeat. Train one with POST /v1/classifiers.",
            code="not_retrainable",
            param="name",
        )
    return live


def _sent_fields(live: ModelVersion, storage: Storage) -> tuple[Fields, list[Notice]]:
    """Release 0.1.x kept a request only in its job, with the defaults filled in."""
    if sent := live.record.get("sent"):
        return sent, []
    its_job = sa.select(versions.c.job_id).filter_by(name=live.name, version=live.version)
    query = sa.select(jobs.c.spec).where(jobs.c.id == its_job.scalar_subquery())
    request = next((spec.get("request") for (spec,) in storage.database.rows(query)), None)
    notices = []
    if not request:
        request = live.record["options"]
        if "penalty" not in request:  # which only a linear head, that takes no steps, has
            request = {key: value for key, value in request.items() if key not in _SCHEDULE}
            message = (
                f"The job that trained {live.key} is gone, so it is not known whether `epochs`, "
                "`learning_rate` and `batch_size` were set. They were chosen afresh."
            )
            notices.append(Notice("options_unknown", message))
    known = ClassifierRequest.model_fields
    return {
        key: value
        for key, value in request.items()
        if key in known and (value != known[key].default or key == "text_pair_column")
    }, notices


def _without_conflicts(earlier: Fields, changed: Fields) -> Fields:
    """The earlier fields, less those that the changed ones rule out."""
    dropped = {field for group in _ALTERNATIVES if any(map(changed.get, group)) for field in group}
    if method := changed.get("method"):
        dropped |= (
            {"max_length", "fast"} if method in BASELINES else {"word_vectors", "tune_vectors"}
        )
        dropped |= {"head"} if method == "mlp" and earlier.get("head") == "linear" else set()
    if changed.get("dataset", "") is None:
        dropped.add("split_column")
    return {key: value for key, value in earlier.items() if key not in dropped}


def _check_present(storage: Storage, live: ModelVersion, field: str, id: str) -> None:
    try:
        storage.datasets.get(id)
    except NotFoundError:
        fate = "is on another server" if UPLOADED in live.record else "has been deleted"
        raise ConflictError(
            f"The data set {id}, which was the `{field}` of {live.key}, {fate}. Upload "
            f"it again and send its id as `{field}`, or send null to train without it.",
            code="dataset_deleted",
            param=field,
        ) from None


def _with_classes(labels: list[str] | Fields, classes: list[str]) -> list[str] | Fields:
    if isinstance(labels, dict):
        return labels | {name: None for name in classes if name not in labels}
    return list(dict.fromkeys([*labels, *classes]))


def _same_options(earlier: Fields, request: ClassifierRequest) -> bool:
    """Whether it differs at most by new classes, a new pool and options that change no weight."""
    before, ignored = ClassifierRequest.model_validate(earlier), {"labels", *_NOT_REPEATED}
    if request.labels:  # the data set may be only a pool. Promotion checks that no row is lost.
        ignored |= {"dataset", "text_column"}
    same = before.model_dump(exclude=ignored) == request.model_dump(exclude=ignored)
    return same and before.descriptions.items() <= request.descriptions.items()
