"""Runs a stored classifier in a job, outside the server's runtime."""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from headwater_models.batching import batches
from headwater_models.card import read_card
from headwater_models.classifier.data.examples import Matrix, Pair
from headwater_models.classifier.description import ARCHITECTURE, BaseVersion, Description
from headwater_models.classifier.inference.encoder import pooling_of, with_casing
from headwater_models.classifier.inference.model import Classifier, load_classifier
from headwater_models.classifier.inference.prediction import predict
from headwater_models.classifier.inference.verdicts import Flags
from headwater_models.errors import InputError
from headwater_models.transformer.model import Transformer, class_labels, load_transformer, task_of

CHARACTERS_AT_ONCE = 32_768  # between reports of progress
ROW_CHARACTERS = 32  # added to each text's length, which bounds the rows of a batch


@dataclass(frozen=True)
class Outputs:
    """The fields of `Prediction` that a score needs."""

    scores: Matrix
    similarity: Matrix | None
    fast: Flags | None


@dataclass(frozen=True)
class Predictor:
    """Runs in fp32, and loads a transformer only once it is asked for scores."""

    folder: Path
    locate: Callable[[BaseVersion], Path]
    device: str = "cpu"
    fast: bool = True
    """Whether the version's fast stage is used, if it has one."""

    @cached_property
    def description(self) -> Description:
        if self._trained:
            return self._trained.description
        from transformers import AutoConfig

        config = AutoConfig.from_pretrained(self.folder, trust_remote_code=False)
        task, labels = task_of(config), class_labels(config)
        if task == "numeric" and len(labels) > 1:
            raise InputError(
                "This model predicts several numbers; only one can be scored.", param="model"
            )
        return Description(task=task, labels=() if task == "numeric" else labels)

    @property
    def pairs(self) -> bool | None:
        """Whether inputs must be pairs. None for a pretrained model, which does not say."""
        return self.description.pairs if self._trained else None

    def scores(self, texts: Sequence[Pair], report: Callable[[float], None]) -> Matrix:
        """Probabilities or values, (texts, outputs)."""
        return self.outputs(texts, report).scores

    def outputs(self, texts: Sequence[Pair], report: Callable[[float], None]) -> Outputs:
        scores = np.empty((len(texts), len(self.description.labels) or 1))
        similarity = np.empty(len(texts)) if self.description.off_topic else None
        fast = np.empty(len(texts), dtype=bool) if self.description.fast else None
        sizes = [len(text) + len(pair or "") + ROW_CHARACTERS for text, pair in texts]
        done, total = 0, max(1, sum(sizes))
        for batch in batches(sizes, CHARACTERS_AT_ONCE):
            work = predict(self._trained, self._transformer, [texts[at] for at in batch])
            prediction = asyncio.run(work)
            scores[batch] = prediction.scores
            if similarity is not None:
                similarity[batch] = prediction.similarity
            if fast is not None:
                fast[batch] = prediction.fast
            if not np.isfinite(scores[batch]).all():
                message = "This model gives NaN or infinity. Replace its weights."
                raise InputError(message, code="model_damaged", param="model")
            done += sum(sizes[at] for at in batch)
            report(done / total)
        return Outputs(scores, similarity, fast)

    @cached_property
    def _trained(self) -> Classifier | None:
        card = read_card(self.folder) or {}
        if card.get("architecture") != ARCHITECTURE:
            return None
        classifier = load_classifier(self.folder)
        return classifier if self.fast else classifier.without_fast_stage()

    @cached_property
    def _transformer(self) -> Transformer | None:
        if not self._trained:
            return load_transformer(self.folder, device=self.device)
        if self._trained.static:
            return None
        description = self.description
        folder = self.locate(description.encoder) if description.encoder else self.folder
        pooling = pooling_of(description)
        return with_casing(
            load_transformer(folder, device=self.device, kind="encoder", pooling=pooling)
        )
