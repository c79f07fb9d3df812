"""Whether a new version of a language model goes live."""

import math
from functools import partial
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file, save_file

from headwater.errors import ModelUnavailableError
from headwater.schemas.language_models import LanguageModelRequest, LanguagePromotion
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
    """A model that was not trained here is taken to have seen nothing."""
    return load_file(folder / SEEN)["lines"] if (folder / SEEN).exists() else np.zeros(0, np.int64)


def decide(
    request: LanguageModelRequest,
    corpus: Corpus,
    new: Evaluator,
    metrics: LanguageMetrics,
    seen: Fingerprints,
    catalog: Catalog,
    device: str,
    report: Report,
) -> LanguagePromotion:
    """`metrics` are the new version's on the whole test text, and `seen` is what it trained on."""
    live = catalog.stored_live(request.name)
    verdict = partial(
        LanguagePromotion, policy=request.promote, against=live.version if live else None
    )
    if live is None:
        return verdict(promoted=True, reason="It is the name's first version.")
    if request.promote != "if_better":
        reason = f"The request said `promote: {request.promote}`."
        return verdict(promoted=request.promote == "always", reason=reason)
    try:
        folder = catalog.folder(live)
    except ModelUnavailableError:
        return verdict(promoted=True, reason="The live version cannot be loaded.")

    rival = Evaluator.open(folder, device)
    fair = unseen(corpus.test, np.union1d(seen, read_seen(folder)), corpus.continuous)
    if rival.pairs != new.pairs or not fair:
        obstacle = (
            "Only one of the two versions maps inputs to outputs"
            if rival.pairs != new.pairs
            else "There is no test text that neither version trained on"
        )
        reason = f"{obstacle}, so they cannot be compared. Promote it yourself if you want it."
        return verdict(promoted=False, reason=reason)
    ours = metrics if fair == corpus.test else new.metrics(fair, report)
    theirs = rival.metrics(fair, report)
    wins = _cost(ours) <= _cost(theirs)  # a tie goes to the newer data
    return verdict(
        promoted=wins,
        reason=f"It does {'no worse' if wins else 'worse'} than the live version on "
        f"{ours.bytes:,} bytes that neither trained on.",
        bytes=ours.bytes,
        metric="bits_per_byte",
        new_score=ours.bits_per_byte,
        live_score=theirs.bits_per_byte,
    )


def _cost(metrics: LanguageMetrics) -> tuple[float, int]:
    """Between two models that both find the text impossible, the one that errs less often wins."""
    bits = math.inf if metrics.bits_per_byte is None else metrics.bits_per_byte
    return bits, metrics.impossible_tokens
