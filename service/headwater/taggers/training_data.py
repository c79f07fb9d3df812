"""Checks a request to train a tagger, and reads and splits its data."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from headwater.errors import ConflictError, InvalidError, ModelUnavailableError
from headwater.schemas.taggers import TaggerReplay, TaggerRequest
from headwater.settings import Settings
from headwater.storage.catalog import Catalog
from headwater.storage.hub import BUILT_INS
from headwater.storage.store import Storage
from headwater.tables.sources import open_dataset
from headwater.tables.spellings import similar_groups
from headwater.tables.table import quoted
from headwater.taggers.row_reader import Rows, read_rows, with_model_labels
from headwater_models.card import read_card
from headwater_models.classifier.description import BaseVersion
from headwater_models.notices import Notice
from headwater_models.tagger.spans import TaggedText, labels_in
from headwater_models.tagger.splits import SeenKeys, Split, dev_positions
from headwater_models.transformer.geometry import usable_context

MAX_LABELS = 500


class TaggerSpec(BaseModel):
    """A queued job. Every later release must be able to read it."""

    format: Literal[1] = 1
    name: str
    request: TaggerRequest
    base: BaseVersion


@dataclass(frozen=True)
class TrainingData:
    split: Split
    sha256: str | None
    notices: list[Notice]


def check_request(request: TaggerRequest, storage: Storage, settings: Settings) -> TaggerSpec:
    """Refuse a request that is sure to fail, before it is queued."""
    catalog = storage.catalog
    catalog.check_trainable(request.name, "tagger")
    base = catalog.describe(catalog.resolve(request.base, param="base"))
    seen = SeenKeys()
    # A built-in can be a base, and is not downloaded just to be checked.
    if request.max_length or base != BUILT_INS.get(base.name):
        _check_base(base.key, folder := catalog.folder(base), request.max_length)
        seen = SeenKeys.read(folder)
    read_data(request, storage, settings, live_keys(catalog, request.name), seen)
    return TaggerSpec(name=request.name, request=request, base=BaseVersion.model_validate(base))


def live_keys(catalog: Catalog, name: str) -> SeenKeys:
    with suppress(ModelUnavailableError):
        if live := catalog.stored_live(name):
            return SeenKeys.read(catalog.folder(live))
    return SeenKeys()


def read_data(
    request: TaggerRequest, storage: Storage, settings: Settings, live: SeenKeys, base: SeenKeys
) -> TrainingData:
    table = open_dataset(storage.datasets, request.dataset)
    own = read_rows(table, request, settings, "dataset")
    _check_labels(labels_in(own.examples))
    if request.replay:
        held = _replayed_positions(request.replay, own.examples, table.sha256, base)
    else:
        held = set() if request.dev_dataset else dev_positions(own.examples, request, live, base)
    train = [example for at, example in enumerate(own.examples) if at not in held]
    trained, notices = base.trained.union(example.key for example in train), list(own.notices)

    def unseen(id: str | None, param: str) -> list[TaggedText]:
        if id is None:
            return []
        rows = read_rows(open_dataset(storage.datasets, id), request, settings, param)
        rows = _without_trained(with_model_labels(rows, labels_in(train), param), trained, param)
        notices.extend(rows.notices)
        return rows.examples

    dev = unseen(request.dev_dataset, "dev_dataset") or [own.examples[at] for at in sorted(held)]
    split = Split(train, dev, unseen(request.test_dataset, "test_dataset"))
    return TrainingData(split, table.sha256, notices)


def _replayed_positions(
    replay: TaggerReplay, examples: list[TaggedText], sha256: str | None, base: SeenKeys
) -> set[int]:
    rows = set(replay.held_out)
    held = {at for at, example in enumerate(examples) if example.row in rows}
    trained = base.trained.union(example.key for example in examples if example.row not in rows)
    unseen = trained.isdisjoint(examples[at].key for at in held)
    if replay.sha256 != sha256 or not (unseen and len(rows) == len(held) < len(examples)):
        raise ConflictError(
            "`replay` was made for other data or another base. Leave it out to train on the data "
            "as they are.",
            code="replay_mismatch",
            param="replay",
        )
    return held


def _without_trained(rows: Rows, trained: frozenset[int], param: str) -> Rows:
    kept = [example for example in rows.examples if example.key not in trained]
    if not any(example.spans for example in kept):
        raise InvalidError(
            f"Every row of `{param}` that has a span repeats a training text, so nothing unseen "
            "is left to score. Give other rows, or leave it out.",
            code="no_unseen_rows",
            param=param,
        )
    repeats = len(rows.examples) - len(kept)
    message = f"{repeats:,} rows of `{param}` repeat a training text, and were not scored."
    return Rows(kept, rows.notices + [Notice("training_overlap", message)] * bool(repeats))


def _check_labels(labels: list[str]) -> None:
    if len(labels) > MAX_LABELS:
        raise InvalidError(
            f"The spans have {len(labels):,} different labels, and the limit is {MAX_LABELS}. A "
            "label is a span's kind, such as `PER`, and not its text.",
            code="too_many_labels",
            param="dataset",
        )
    for same in similar_groups(labels):
        raise InvalidError(
            f"The labels {quoted(same)} look alike. Merge or rename them in `label_map`.",
            code="similar_values",
            param="label_map",
        )


def _check_base(key: str, folder: Path, max_length: int | None) -> None:
    from transformers import AutoConfig
    from transformers.models.auto.modeling_auto import MODEL_FOR_TOKEN_CLASSIFICATION_MAPPING_NAMES

    card, config = read_card(folder), None
    if not card or card["architecture"] in ("transformer", "tagger"):
        config = AutoConfig.from_pretrained(folder, trust_remote_code=False)
    if config is None or config.model_type not in MODEL_FOR_TOKEN_CLASSIFICATION_MAPPING_NAMES:
        raise InvalidError(
            f"{key} is not a transformer that can take a tagging head, so it cannot be a base. "
            "Choose an encoder, such as `minilm`, `bert` or `multilingual`.",
            code="wrong_model_kind",
            param="base",
        )
    if max_length and max_length > (context := usable_context(config)):
        raise InvalidError(
            f"{key} reads at most {context:,} tokens at once. Lower `max_length`; longer texts "
            "are read in windows.",
            code="context_length_exceeded",
            param="max_length",
        )
