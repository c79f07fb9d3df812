"""Compares a new version of a language model with the live one."""

import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file, save_file

from headwater.engine.kind import Decision
from headwater.storage.catalog import Catalog
from headwater_models.classifier.description import PRIVATE
from headwater_models.language.recipes.corpus import Corpus, Fingerprints, unseen
from headwater_models.language.recipes.evaluation import Evaluator, Report
from headwater_models.language.recipes.options import LanguageMetrics

SEEN = f"{PRIVATE}/seen.safetensors"


def write_seen(folder: Path, seen: Fingerprints) -> None:
    (folder / PRIVATE).mkdir(exist_ok=True)
    save_file({"lines": seen}, folder / SEEN)


def read_seen(folder: Path) -> Fingerprints:
    """Empty for a model that was not trained here."""
    return load_file(folder / SEEN)["lines"] if (folder / SEEN).exists() else np.zeros(0, np.int64)


@dataclass(frozen=True)
class NewVersion:
    corpus: Corpus
    evaluator: Evaluator
    metrics: LanguageMetrics
    """On the whole test text."""
    seen: Fingerprints
    """The lines that it trained on."""
    device: str
    report: Report


def compare(new: NewVersion, catalog: Catalog, live_folder: Path) -> Decision:
    live, corpus = Evaluator.open(live_folder, new.device), new.corpus
    test = unseen(corpus.test, np.union1d(new.seen, read_seen(live_folder)), corpus.continuous)
    if live.pairs != new.evaluator.pairs or not test:
        obstacle = (
            "Only one of the two versions maps inputs to outputs"
            if live.pairs != new.evaluator.pairs
            else "There is no test text that neither version trained on"
        )
        reason = f"{obstacle}, so they cannot be compared. Promote it yourself if you want it."
        return Decision(False, reason)
    ours = new.metrics if test == corpus.test else new.evaluator.metrics(test, new.report)
    theirs = live.metrics(test, new.report)
    wins = _cost(ours) <= _cost(theirs)  # a tie goes to the newer data
    return Decision(
        wins,
        f"It does {'no worse' if wins else 'worse'} than the live version on "
        f"{ours.bytes:,} bytes that neither trained on.",
        {
            "bytes": ours.bytes,
            "metric": "bits_per_byte",
            "new_score": ours.bits_per_byte,
            "live_score": theirs.bits_per_byte,
        },
    )


def _cost(metrics: LanguageMetrics) -> tuple[float, int]:
    """If both versions give the text probability 0, the one with fewer such tokens wins."""
    bits = math.inf if metrics.bits_per_byte is None else metrics.bits_per_byte
    return bits, metrics.impossible_tokens
