"""Compares a new version of a language model with the live one."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import load_file, save_file

from headwater.engine.kind import Decision
from headwater.errors import ModelUnavailableError
from headwater.storage.catalog import Catalog
from headwater.storage.model_version import ModelVersion
from headwater.versions.archive_format import SEEN_LINES
from headwater.versions.reports import REPORT
from headwater_models.classifier.description import PRIVATE
from headwater_models.language.recipes.comparison import (
    MARGIN,
    MIN_BLOCKS,
    Comparison,
    lost_ability,
)
from headwater_models.language.recipes.corpus import Corpus, Document, beginning
from headwater_models.language.recipes.evaluation import Evaluation, Evaluator
from headwater_models.language.recipes.overlap import Fingerprints, unseen, without_copies
from headwater_models.supervision import Report

MAX_CHARACTERS = 200_000  # compared, of each version's test text
# A live version that cannot be tested on its own text is replaced only by one of similar text: one
# that trained on this share of its lines, or whose test text it finds at most this much harder.
SHARED_LINES, HARDER = 0.5, 1.1
TOY_BYTES = 2000  # a version of less text had too little for a test, and needs no such care
ADVICE = "Promote it yourself, or train with `promote: always`, if you want it."


def write_seen(folder: Path, seen: Fingerprints) -> None:
    (folder / PRIVATE).mkdir(exist_ok=True)
    save_file({"lines": seen}, folder / SEEN_LINES)


def read_seen(folder: Path | None) -> Fingerprints:
    """Empty for a model that was not trained here."""
    if folder is None or not (folder / SEEN_LINES).exists():
        return np.zeros(0, np.int64)
    return load_file(folder / SEEN_LINES)["lines"]


@dataclass(frozen=True)
class NewVersion:
    corpus: Corpus
    evaluator: Evaluator
    evaluation: Evaluation
    """Of the whole test text."""
    own_lines: Fingerprints
    base_lines: Fingerprints
    """What the model that it was fine-tuned from had trained on."""
    read_test_text: Callable[[dict[str, Any]], list[Document]]
    """Reads the test text of an earlier request, if its data set still exists."""
    device: str
    report: Report


def compare(new: NewVersion, catalog: Catalog, live_folder: Path) -> Decision:
    """Both versions score both versions' test texts, without what either has trained on."""
    live, corpus = Evaluator.open(live_folder, new.device), new.corpus
    if lost := lost_ability(new.evaluator, live):
        return Decision(False, f"{lost}. {ADVICE}")
    if not new.evaluator.is_comparable(live, corpus.test):
        reason = "Masked models can be compared only if they split a text into the same tokens"
        return Decision(False, f"{reason}, and these two do not. {ADVICE}")

    report_file, live_lines = live_folder / REPORT, read_seen(live_folder)
    history = json.loads(report_file.read_bytes()) if report_file.exists() else None
    old_test = new.read_test_text(history["options"]) if history else []
    on_new = _on(unseen(_capped(corpus.test), live_lines, corpus.continuous), new, live)
    on_old = _on([], new, live)
    if history and old_test:
        continuous = history["options"]["documents"] == "whole"
        seen = np.unique(np.concatenate([live_lines, new.own_lines, new.base_lines]))
        others = [*corpus.train, *corpus.dev, *corpus.test]
        kept = unseen(_capped(old_test), seen, continuous)
        on_old = _on(without_copies(kept, others, continuous, new.report), new, live)

    both = Comparison.pooled([on_new, on_old])
    if not both.bytes:
        reason = "There is no test text that neither version trained on"
        return Decision(False, f"{reason}, so they cannot be compared. {ADVICE}")
    obstacle = _obstacle(both, on_new, on_old)
    untested = len(on_old.new) < MIN_BLOCKS
    if not obstacle and history and untested and not _is_similar(new, history, live_lines, on_new):
        obstacle = (
            "It was trained on a different kind of text, and the live version has no test text "
            "left to show that nothing is lost"
        )
    passed = (
        f"It does no worse than the live version on {both.bytes:,} bytes that neither trained on."
    )
    details = {
        "bytes": both.bytes,
        "metric": "bits_per_byte",
        "new_score": float(both.new.sum()) / both.bytes,
        "live_score": float(both.live.sum()) / both.bytes,
    }
    return Decision(not obstacle, f"{obstacle}. {ADVICE}" if obstacle else passed, details)


def recorded_objection(
    objective: str, bits_per_byte: float | None, catalog: Catalog, live: ModelVersion
) -> str | None:
    """If the live version's files are damaged, what the two records show against the new one."""
    try:
        catalog.folder(live)
    except ModelUnavailableError:
        if live.record.get("objective", objective) != objective:
            return f"Only one of the two versions maps inputs to outputs. {ADVICE}"
        recorded = live.record.get("metrics", {}).get("bits_per_byte")
        if recorded and (bits_per_byte is None or bits_per_byte > (1 + MARGIN) * recorded):
            reason = "The live version's files are damaged, but its recorded score is better"
            return f"{reason}. {ADVICE}"
    return None


def _capped(documents: list[Document]) -> list[Document]:
    return list(beginning(documents, MAX_CHARACTERS))


def _on(documents: list[Document], new: NewVersion, live: Evaluator) -> Comparison:
    known = documents == new.corpus.test
    ours = new.evaluation if known else new.evaluator.evaluate(documents, new.report)
    theirs = live.evaluate(documents, new.report)
    return Comparison(ours.block_bits, theirs.block_bits, ours.metrics.bytes)


def _obstacle(both: Comparison, on_new: Comparison, on_old: Comparison) -> str | None:
    if both.is_worse():
        return (
            f"It does worse than the live version on {both.bytes:,} bytes that neither trained on"
        )
    for part, whose in ((on_old, "the live version's"), (on_new, "its own")):
        if len(part.new) >= MIN_BLOCKS and part.is_worse(MARGIN):
            return (
                f"It does worse than the live version on {part.bytes:,} bytes of {whose} test text"
            )
    if not both.is_conclusive:
        return (
            f"The {both.bytes:,} bytes that neither version trained on are too few to show that it "
            "is no worse. A larger test_fraction, or a test_dataset, would give more"
        )
    return None


def _is_similar(
    new: NewVersion, history: dict[str, Any], live_lines: Fingerprints, on_new: Comparison
) -> bool:
    if history["data"]["train_bytes"] < TOY_BYTES:
        return True
    if np.isin(live_lines, new.own_lines, assume_unique=True).sum() > SHARED_LINES * len(
        live_lines
    ):
        return True
    recorded = history["metrics"]["bits_per_byte"]
    return bool(recorded and on_new.live.sum() <= HARDER * recorded * on_new.bytes)
