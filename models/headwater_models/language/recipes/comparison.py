"""Whether one language model predicts a text no worse than another, and can do all that it can."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from headwater_models.language.decoder import Decoder
from headwater_models.language.recipes.evaluation import Evaluator
from headwater_models.language.recipes.ngram import NgramModel

MARGIN = 0.02  # of the live version's bits
MIN_BLOCKS = 5
# What a transformer must read to replace a model that has no limit: the default for `scratch`.
MIN_CONTEXT = 256


@dataclass(frozen=True)
class Comparison:
    """Two models' bits for each block of the same text."""

    new: NDArray[np.float64]
    live: NDArray[np.float64]
    bytes: int

    @classmethod
    def pooled(cls, parts: Sequence[Self]) -> Self:
        new, live = zip(*((part.new, part.live) for part in parts), strict=True)
        return cls(np.concatenate(new), np.concatenate(live), sum(part.bytes for part in parts))

    def is_worse(self, margin: float = 1e-6) -> bool:
        """The default margin only allows for rounding, so that a tie is not worse."""
        return bool(self.new.sum() > (1 + margin) * self.live.sum())

    @property
    def is_conclusive(self) -> bool:
        """A one-sided paired t test, at 5%, that the new model is not worse by MARGIN or more."""
        from scipy.special import stdtrit

        differences, count = self.new - self.live, len(self.new)
        if count < MIN_BLOCKS:
            return False
        error = stdtrit(count - 1, 0.95) * differences.std(ddof=1) * math.sqrt(count)
        return bool(differences.sum() + error <= MARGIN * self.live.sum())


def lost_ability(new: Evaluator, live: Evaluator) -> str | None:
    """A sentence on what the live model can do and the new one cannot."""
    if new.pairs != live.pairs:
        return "Only one of the two versions maps inputs to outputs"
    if _is_transformer(live) and not _is_transformer(new):
        return "It is not a transformer, so it has none of the live version's attention or vectors"
    needed = live.tokenizer.context if _is_transformer(live) else MIN_CONTEXT
    if new.tokenizer.context < needed:
        return f"Its context holds {new.tokenizer.context:,} tokens, fewer than the live version's"
    if _has_zeros(new) and not _has_zeros(live):
        return "Unlike the live version, it gives some texts no probability"
    return None


def _is_transformer(model: Evaluator) -> bool:
    return model.masked is not None or isinstance(model.causal, Decoder)


def _has_zeros(model: Evaluator) -> bool:
    ngram = model.causal
    return isinstance(ngram, NgramModel) and (
        ngram.estimator.smoothing == "none" or not ngram.unigrams.all()
    )
