"""Works out a version's record and files without the texts. Its weights stay as they are."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from headwater.classifiers.frozen_vectors import FILE as KEPT_VECTORS
from headwater.erasures import vectors
from headwater.erasures.datasets import DatasetChange
from headwater.erasures.matching import Search
from headwater.erasures.row_numbers import NO_REMOVAL, Removal
from headwater.erasures.training import Texts, has_trained_lines, parts_holding, trained_texts
from headwater.errors import ModelUnavailableError
from headwater.schemas.classifiers import SplitRows
from headwater.schemas.erasures import AffectedVersion
from headwater.schemas.text import Pair
from headwater.storage.catalog import Catalog
from headwater.storage.model_version import ModelVersion
from headwater.versions.reports import FIT, MISLABELED, MISTAKES, REPORT, SPLITS
from headwater_models.classifier.data.examples import fingerprint
from headwater_models.classifier.description import PROBE, TEXTS, text_file
from headwater_models.classifier.inference.reference import REFERENCE
from headwater_models.classifier.promotion.split_record import (
    FILE,
    HELD_TEXTS,
    SplitRecord,
)
from headwater_models.duplicates import copy_key

DATASET_FIELDS = ("dataset", "dev_dataset", "test_dataset")


def datasets_of(version: ModelVersion) -> dict[str, str]:
    options = version.record.get("options", {})
    return {name: id for name in DATASET_FIELDS if isinstance(id := options.get(name), str)}


@dataclass
class VersionEraser:
    version: ModelVersion
    folder: Path
    search: Search
    found: Texts
    """The texts that hold the string, wherever they were found."""
    changes: Mapping[str, DatasetChange]
    files: dict[str, bytes] = field(default_factory=dict)
    """The new content of those that change."""
    count: int = 0
    vectors_kept: bool = False
    """Whether its reference could not be searched, for lack of its encoder."""

    def __post_init__(self) -> None:
        ids = datasets_of(self.version).items()
        self._changes = {name: self.changes[id] for name, id in ids if id in self.changes}
        self._own = Texts(self._own_texts(), self.search)
        self.record: dict[str, Any] = self._without_quotes(self.version.record)

    @property
    def changed(self) -> bool:
        return bool(self.files) or self.record != self.version.record

    def erase_texts(self) -> None:
        self._edit(REPORT, self._without_quotes)
        self._edit(FIT, lambda fit: self._removal().in_json(self._without_quotes(fit)))
        self._edit(SPLITS, self._splits)
        if self.version.kind == "classifier":
            self._erase_classifier()
        elif self.version.kind == "tagger":
            self._erase_tagger()

    def affected(self, *, live: bool) -> AffectedVersion:
        evidence: Any = None
        every = self.found, self._own
        if self._trained() or any(has_trained_lines(self.folder, texts) for texts in every):
            evidence = "text"
        elif self._removal().rows and (self.version.kind == "regression" or self._used_pool()):
            evidence = "dataset"
        return AffectedVersion(
            model=self.version.name,
            version=self.version.version,
            live=live,
            trained_on=evidence is not None,
            evidence=evidence,
            holds=parts_holding(self.version, self.folder, self.search),
        )

    def _own_texts(self) -> list[Pair]:
        """What it read from the removed rows, in which another column may hold the string."""
        options, texts = self.version.record.get("options", {}), list[Pair]()
        named = options.get("input_column") or options.get("text_column")
        for change in self._changes.values():
            pairs = change.texts(options.get("text_pair_column"))
            for name in [named] if named else ["text", "data.text"]:
                rows = zip(change.texts(name), pairs, strict=True)
                texts += [(text, pair) for text, pair in rows if text and text.strip()]
        if record := SplitRecord.read(self.folder):
            texts += [row.text for row in record.held if self.search.is_in_json(row.text)]
        return list(dict.fromkeys(texts))

    def _trained(self) -> list[Pair]:
        return [text for one in (self.found, self._own) for text in trained_texts(self.folder, one)]

    def _used_pool(self) -> bool:
        return bool(self.version.record.get("data", {}).get("unlabelled_rows"))

    def _removal(self, *preferred: str) -> Removal:
        """Of the first of these data sets that the version has, or else of its training data."""
        ids = datasets_of(self.version)
        name = next((name for name in preferred if name in ids), "dataset")
        return self._changes[name].removal if name in self._changes else NO_REMOVAL

    def _edit(self, name: str, edit: Callable[[Any], Any]) -> None:
        file = text_file(self.folder, name) if name.startswith(TEXTS) else self.folder / name
        if (
            file
            and file.exists()
            and (after := edit(before := json.loads(file.read_bytes()))) != before
        ):
            self.files[file.relative_to(self.folder).as_posix()] = json.dumps(after).encode()
            self.count += (
                len(before) - len(after) if isinstance(before, list) and name != PROBE else 0
            )

    def _without_quotes(self, value: Any, key: str = "") -> Any:
        """Only free text is replaced. Other strings are our own words, or parts of the model."""
        if key in ("message", "reason"):
            return self.search.without_quote(value) if " " in str(value) else value
        if key in ("where", "label_map") or key.endswith("_column"):
            return self.search.without(value)
        if key == "labels" and isinstance(value, dict):  # the classes' descriptions
            return {name: None if self.search.is_in_json(it) else it for name, it in value.items()}
        if isinstance(value, dict):
            return {name: self._without_quotes(item, name) for name, item in value.items()}
        return list(map(self._without_quotes, value)) if isinstance(value, list) else value

    def _splits(self, splits: dict[str, Any]) -> dict[str, Any]:
        numbers = self._removal().numbers
        return {
            name: list(map(numbers, rows)) if name == "folds" else numbers(rows)
            for name, rows in SplitRows.model_validate(splits)
        }

    def _without_rows(self, rows: list[Any], removal: Removal) -> list[Any]:
        """Rows that have a `row` number."""
        texts = ("text", "text_pair", "predicted_text")
        kept = [row for row in rows if not self.search.is_in_json(list(map(row.get, texts)))]
        return list(removal.in_json(kept))

    def _erase_classifier(self) -> None:
        def suspects(rows: list[Any]) -> list[Any]:
            removals = (self._removal(f"{row['split']}_dataset") for row in rows)
            each = map(self._without_rows, ([row] for row in rows), removals)
            return [row for kept in each for row in kept]

        self._edit(MISLABELED, suspects)
        if (record := SplitRecord.read(self.folder)) is None:
            return
        erased = {*self.found.examples.fingerprints, *self._own.examples.fingerprints}

        def probe(texts: list[Any]) -> list[Any]:
            kept = (text for text in texts if fingerprint(text) not in erased)
            return [text for text in kept if not self.search.is_in_json(text)]

        self._edit(PROBE, probe)
        kept = [at for at, row in enumerate(record.scored) if row.fingerprint not in erased]
        if len(kept) == len(record.scored):
            return
        held = [record.held[at] for at in kept if at < len(record.held)]
        shorter = record.model_copy(update={"scored": [record.scored[at] for at in kept]})
        self.files[FILE] = shorter.model_dump_json().encode()
        self.count += len(record.held) - len(held)
        if not record.erased:
            rows = [{"text": row.text, "truth": row.truth} for row in held]
            self.files[HELD_TEXTS] = json.dumps(rows).encode()

    def erase_vectors(self, catalog: Catalog, heartbeat: Callable[[], None]) -> None:
        pool = self._own.pairs if self._used_pool() else []
        texts = list(dict.fromkeys(self._trained() + pool))
        edits = {}
        if (self.folder / KEPT_VECTORS).exists():
            every = self.found.pairs + self._own.pairs
            edits[KEPT_VECTORS] = vectors.without_examples(self.folder / KEPT_VECTORS, every)
        if texts and (self.folder / REFERENCE).exists():
            try:
                edits[REFERENCE] = vectors.without_references(
                    self.folder, texts, catalog, heartbeat
                )
            except ModelUnavailableError:
                self.vectors_kept = True
        for name, (content, removed) in edits.items():
            self.files |= {name: content} if removed else {}
            self.count += removed

    def _erase_tagger(self) -> None:
        keys = {*self.found.examples.keys, *self._own.examples.keys}

        def held(rows: list[Any]) -> list[Any]:
            kept = [row for row in rows if copy_key(row["text"]) not in keys]
            return self._without_rows(kept, self._removal("dev_dataset"))

        self._edit(HELD_TEXTS, held)
        scored = self._removal("test_dataset", "dev_dataset")
        self._edit(MISTAKES, lambda rows: self._without_rows(rows, scored))
