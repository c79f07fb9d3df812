"""The served model's settings and its answers to sample texts, which an export must repeat.

The texts are fixed ones, so an export never reads a user's.
"""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from headwater_models.card import read_card
from headwater_models.classifier.data.examples import Pair
from headwater_models.classifier.description import Description
from headwater_models.classifier.inference.encoder import pooling_of, with_casing
from headwater_models.classifier.inference.head import Head
from headwater_models.classifier.inference.model import Classifier, load_classifier
from headwater_models.classifier.inference.prediction import description_of, predict
from headwater_models.classifier.objective import predictions
from headwater_models.export.formats import not_exportable
from headwater_models.export.plan import Plan
from headwater_models.transformer.model import Transformer, load_transformer
from headwater_models.transformer.sample_texts import PROBE
from headwater_models.transformer.tokenizer import Tokenizer

TOLERANCE = 1e-3  # of a probability, and as a share of the outputs' range
_ROUNDING = 1e-5  # as a share of the largest output
# Unequal lengths in several scripts, one short text alone, and one that most models truncate.
_BATCHES = (PROBE[:-1:2], ("No",), (" ".join(PROBE), PROBE[0]))
_SECOND_TEXT = "Is it so?"


@dataclass(frozen=True)
class Served:
    """Holds no network, so that its memory is free for the export."""

    plan: Plan
    config: Any
    tokenizer: Tokenizer
    max_tokens: int
    width: int
    labels: tuple[str, ...]
    description: Description | None
    """A classifier's, without its fast stage."""
    head: Head | None
    """That of a classifier trained here."""
    batches: list[list[Pair]]
    outputs: list[Tensor]
    """For each text: a classifier's logits, a tagger's for each token, or else the last token's
    logits or state."""

    @classmethod
    @torch.no_grad()
    def load(cls, plan: Plan) -> "Served":
        card, classifier, description = read_card(plan.folder) or {}, None, None
        if plan.kind == "classifier" and card:
            classifier = load_classifier(plan.folder).without_fast_stage()
            pooling = pooling_of(classifier.description)
            model = with_casing(load_transformer(plan.weights, kind="encoder", pooling=pooling))
        else:
            model = load_transformer(plan.weights, kind=plan.kind)
        seconds: list[str | None] = [None]
        if plan.kind == "classifier":
            description = description_of(classifier, model)
            if not classifier:  # an imported model takes both single texts and pairs
                seconds = [None, _SECOND_TEXT]
            elif description.pairs:
                seconds = [_SECOND_TEXT]
        batches = [[(text, second) for text in batch] for second in seconds for batch in _BATCHES]
        limit = min(card.get("max_tokens") or model.tokenizer.context, model.tokenizer.context)
        texts = [text for batch in batches for text in batch]
        return cls(
            plan,
            model.config,
            model.tokenizer,
            limit,
            model.network.geometry.width,
            description.labels if description else model.labels,
            description,
            classifier.head if classifier else None,
            batches,
            _outputs(classifier, model, texts, limit),
        )

    @property
    def separator_id(self) -> int | None:
        """The token before a pair's second text, if the model reads that text as another type."""
        text, second = self.batches[-1][-1]
        tokens = self.tokenizer.encode((text, second))
        if second is None or 1 not in (types := tokens.types or []):
            return None
        typed = getattr(self.config, "type_vocab_size", 0) > 1
        return tokens.ids[types.index(1) - 1] if typed else None

    def compare(self, found: Sequence[Tensor]) -> float:
        """The largest difference in a probability, or else in an output. Raises if it is large."""
        if [one.shape for one in found] != [one.shape for one in self.outputs]:
            raise not_exportable("it does not give as many outputs as the served model")
        offset = self.description.offset if self.description else 0
        ours, theirs = (
            torch.vstack(list(rows)).double() - offset for rows in (self.outputs, found)
        )
        difference = (ours - theirs).abs().max()
        close = difference <= TOLERANCE * (ours.max() - ours.min()) + _ROUNDING * ours.abs().max()
        task = self.description.task if self.description else "single_label"
        if task != "numeric" and self.plan.kind != "encoder":
            difference = (predictions(task, ours) - predictions(task, theirs)).abs().max()
            close &= difference <= TOLERANCE
        if not close:
            raise not_exportable(
                f"its answers differ from the served model's by up to {float(difference):.2g}"
            )
        return float(difference)


def _outputs(
    classifier: Classifier | None, model: Transformer, texts: list[Pair], limit: int
) -> list[Tensor]:
    if classifier or model.kind == "classifier":
        return list(asyncio.run(predict(classifier, model, texts, "truncate")).logits)
    encoded = model.tokenizer.encode_windows(texts, "truncate", limit=limit)
    segments = [text.windows[0].segment() for text in encoded]
    if model.kind == "tagger":
        return model.network.token_logits(segments)
    last = torch.stack([states[-1] for states in model.network.hidden(segments)])
    return list(last if model.kind == "encoder" else model.network.logits(last))
