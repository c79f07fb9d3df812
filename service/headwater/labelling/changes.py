"""Adds, undoes and deletes labels, and skips texts. Live accuracy follows each change."""

from collections.abc import Mapping

import sqlalchemy as sa

from headwater.errors import ConflictError
from headwater.labelling.classes import Labelled, check_classes, class_counts
from headwater.monitoring.feedback import (
    PastPrediction,
    find_predictions,
    record_feedback,
    withdraw_feedback,
)
from headwater.monitoring.prediction_ids import read_id
from headwater.monitoring.settings import lock_monitored
from headwater.schemas.labelling import AddedLabels, DeletedLabels, LabelRequest, SkipRequest, Skips
from headwater.schemas.text import TextPair, read_inputs
from headwater.settings import Settings
from headwater.storage.labels import NewLabel
from headwater.storage.store import Storage
from headwater_models.duplicates import copy_key
from headwater_models.notices import Notice


def add_labels(
    storage: Storage,
    settings: Settings,
    name: str,
    request: LabelRequest,
    idempotency_key: str | None,
) -> AddedLabels:
    model, items = Labelled.resolve(storage, name), request.items
    settings.enforce("max_inputs", len(items), param="items")
    longest = max(len(item.text or "") + len(item.text_pair or "") for item in items)
    settings.enforce("max_characters", longest, param="items")
    ids = [item.prediction_id for item in items if item.prediction_id]
    kept = {past.id: past.text for past in find_predictions(storage.database, model.name, ids)}

    new: list[NewLabel] = []
    for at, item in enumerate(items):
        text = (item.text, item.text_pair) if item.text else kept[str(item.prediction_id)]
        labels = (item.label,) if item.label else tuple(dict.fromkeys(item.labels or ()))
        model.check_item(at, text, labels)
        new.append(NewLabel(text, labels, item.prediction_id))
    known = class_counts(storage, model)
    notices = check_classes(model, [one.labels for one in new], known, request.new_labels)
    if textless := sum(one.text is None for one in new):
        message = (
            f"The text of {textless:,} of the predictions was not kept, so their labels count "
            "for live accuracy but not for training. To train on one, send its `text` as well."
        )
        notices.append(Notice("text_not_kept", message))

    added = storage.labels.add(
        model.name, new, request.labeller, idempotency_key=idempotency_key, feedback=_feed_back
    )
    return AddedLabels(
        added=len(new), total=added.total, replaced=added.replaced, ids=added.ids, notices=notices
    )


def undo_label(storage: Storage, name: str, id: str) -> DeletedLabels:
    name = Labelled.resolve(storage, name).name
    deleted = storage.labels.undo(name, id, _feed_back)
    return DeletedLabels(deleted=deleted, total=storage.labels.total(name))


def delete_label(storage: Storage, name: str, id: str) -> DeletedLabels:
    name = Labelled.resolve(storage, name).name
    deleted = storage.labels.delete(name, id, _feed_back)
    return DeletedLabels(deleted=deleted, total=storage.labels.total(name))


def delete_labels(storage: Storage, name: str, dataset: str | None, force: bool) -> DeletedLabels:
    name = Labelled.resolve(storage, name).name
    if not (dataset or force):
        raise ConflictError(
            f"This would delete all of the labels of {name!r}, and cannot be undone. Add "
            "`force=true` to do that, or `dataset` for the labels of one data set's texts.",
            code="force_needed",
            param="force",
        )
    deleted = storage.labels.delete_all(name, dataset, _feed_back)
    return DeletedLabels(deleted=deleted, total=storage.labels.total(name))


def skip_texts(storage: Storage, settings: Settings, name: str, request: SkipRequest) -> Skips:
    name = Labelled.resolve(storage, name).name
    items: list[str | TextPair] = [*request.items]
    keys = [copy_key(text) for text in read_inputs(items, settings, param="items")]
    return Skips(total=storage.suggestions.skip(name, keys, skipped=request.skipped))


def clear_skips(storage: Storage, name: str) -> Skips:
    storage.suggestions.clear_skips(Labelled.resolve(storage, name).name)
    return Skips(total=0)


def _feed_back(
    connection: sa.Connection, name: str, truths: Mapping[str, tuple[str, ...] | None]
) -> None:
    if (monitored := lock_monitored(connection, name)) is None:
        return
    withdraw_feedback(connection, name, [id for id, labels in truths.items() if labels is None])
    known = [
        (PastPrediction(id, content, None), labels)
        for id, labels in truths.items()
        if labels is not None and (content := read_id(monitored.secret, id))
    ]
    record_feedback(connection, name, known)
