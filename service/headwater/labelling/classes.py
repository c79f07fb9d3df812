"""What a classifier's labels must look like, and the check of new ones against that."""

import difflib
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from headwater.errors import InvalidError
from headwater.schemas.text import Pair
from headwater.storage.model_version import ModelVersion
from headwater.storage.store import Storage
from headwater.tables.table import quoted
from headwater_models.classifier.inference.predictor import Predictor
from headwater_models.notices import Notice

MAX_CLASSES = 1000


@dataclass(frozen=True)
class Labelled:
    """A classifier that can be given labels."""

    version: ModelVersion
    multi_label: bool
    classes: tuple[str, ...]
    pairs: bool | None
    """None for a pretrained model, which does not say."""

    @classmethod
    def resolve(cls, storage: Storage, reference: str) -> "Labelled":
        """A version trained here is described by its record, so its files may be damaged."""
        catalog = storage.catalog
        version = catalog.describe(catalog.resolve(reference, param="name"))
        if version.kind != "classifier":
            raise _wrong_kind(version, "is not a classifier")
        if "options" in (record := version.record):
            task, classes = record["task"], tuple(record["labels"])
            pairs: bool | None = bool(record["options"].get("text_pair_column"))
        else:
            folder = catalog.folder(version)
            predictor = Predictor(folder, lambda base: catalog.locate(base.source, base.revision))
            description, pairs = predictor.description, predictor.pairs
            task, classes = description.task, description.labels
        if task == "numeric":
            raise _wrong_kind(version, "predicts a number")
        return cls(version, task == "multi_label", classes, pairs)

    @property
    def name(self) -> str:
        return self.version.name

    def check_item(self, at: int, text: Pair | None, labels: Sequence[str]) -> None:
        if not self.multi_label and len(labels) != 1:
            raise InvalidError(
                f"Model {self.name!r} gives each text one label, and items[{at}] has "
                f"{len(labels)}. Send one as `label`.",
                code="bad_label",
                param=f"items[{at}].labels",
            )
        if text and self.pairs is not None and (text[1] is not None) != self.pairs:
            fix = "needs `text_pair`" if self.pairs else "must leave `text_pair` out"
            raise InvalidError(
                f"Model {self.name!r} reads {'pairs of texts' if self.pairs else 'single texts'}, "
                f"so items[{at}] {fix}.",
                code="pair_mismatch",
                param=f"items[{at}].text_pair",
            )


def class_counts(storage: Storage, model: Labelled) -> dict[str, int]:
    """How many stored labels each class has. The classes are those of the version, of any later
    version that is not live yet, and of the labels themselves."""
    later = [v for v in storage.catalog.versions(model.name) if v.version > model.version.version]
    classes = [*model.classes, *(name for v in later for name in v.record.get("labels", ()))]
    return dict.fromkeys(classes, 0) | storage.labels.counts(model.name)


def check_classes(
    model: Labelled, items: Sequence[Sequence[str]], known: Collection[str], new: Collection[str]
) -> list[Notice]:
    """Refuse a label that is neither known nor declared new. The notice names the new ones."""
    added: dict[str, None] = {}
    declared = set(new)
    for at, labels in enumerate(items):
        for label in (label for label in labels if label not in known):
            if label not in declared:
                raise _unknown_label(model, at, label, known)
            added[label] = None
    spellings = {name.casefold(): name for name in known}
    for label in added:
        if (other := spellings.setdefault(label.casefold(), label)) != label:
            raise InvalidError(
                f"The new label {quoted([label])} differs from {quoted([other])} only in case. "
                "Use that label, or choose another name.",
                code="bad_label",
                param="new_labels",
            )
    if added and len(known) + len(added) > MAX_CLASSES:
        raise InvalidError(
            f"A classifier has at most {MAX_CLASSES:,} labels, and these would make "
            f"{len(known) + len(added):,}.",
            code="too_many_labels",
            param="new_labels",
        )
    message = f"New classes: {quoted(added)}. The model gives them once it has been retrained."
    return [Notice("new_labels", message)] if added else []


def _unknown_label(model: Labelled, at: int, label: str, known: Collection[str]) -> InvalidError:
    folded = {name.casefold(): name for name in known}
    close = difflib.get_close_matches(label.casefold(), folded, n=1)
    hint = f"Did you mean {quoted([folded[close[0]]])}?" if close else f"It has {quoted(known)}."
    return InvalidError(
        f"Model {model.name!r} has no label {quoted([label])}, which items[{at}] gives. {hint} To "
        "add it as a new class, name it in `new_labels` too. None of the items was stored.",
        code="unknown_label",
        param=f"items[{at}].label{'s' * model.multi_label}",
    )


def _wrong_kind(version: ModelVersion, what: str) -> InvalidError:
    return InvalidError(
        f"Model {version.name!r} {what}. Labelling needs a single-label or multi-label classifier.",
        code="wrong_model_kind",
        param="name",
    )
