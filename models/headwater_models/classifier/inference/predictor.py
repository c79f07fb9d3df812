"""Any classifier's answers for many texts, outside the server."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from headwater_models.batching import batches
from headwater_models.card import read_card
from headwater_models.classifier.data.examples import Matrix, Pair
from headwater_models.classifier.description import ARCHITECTURE, BaseVersion, Description
from headwater_models.classifier.inference.encoder import BATCH_TOKENS, Encoder, windows_of
from headwater_models.classifier.inference.head import pool_windows
from headwater_models.classifier.inference.model import Classifier, load_classifier
from headwater_models.classifier.objective import predictions
from headwater_models.errors import InputError
from headwater_models.transformer.model import Transformer, class_labels, load_transformer, task_of
from headwater_models.transformer.network import Segment
from headwater_models.transformer.pooling import Pooling

CHARACTERS_AT_ONCE = 32_768  # between reports of progress


@dataclass(frozen=True)
class Predictor:
    """Runs in fp32, and loads a transformer only once it is asked for scores."""

    folder: Path
    locate: Callable[[BaseVersion], Path]
    device: str = "cpu"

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
        scores = np.empty((len(texts), len(self.description.labels) or 1))
        sizes = [len(text) + len(pair or "") for text, pair in texts]
        done, total = 0, max(1, sum(sizes))
        for batch in batches(sizes, CHARACTERS_AT_ONCE):
            with torch.no_grad():
                outputs = self._outputs([texts[at] for at in batch])
            scores[batch] = predictions(self.description.task, outputs.double()).numpy()
            done += sum(sizes[at] for at in batch)
            report(done / total)
        return scores

    def _outputs(self, texts: list[Pair]) -> Tensor:
        trained = self._trained
        if trained and trained.static:
            return trained.static_outputs(texts)
        model = self._transformer
        limit = self.description.max_tokens or model.tokenizer.context
        windows = windows_of(model, texts, limit)
        if trained:
            encoder = Encoder(self.folder, model, self.description.pooling, limit)
            return trained.head(encoder.vectors(windows))
        flat = [Segment(*window) for text in windows for window in text]
        lengths = [len(segment) for segment in flat]
        logits = torch.empty(len(flat), len(model.labels))
        for batch in batches(lengths, BATCH_TOKENS):
            logits[batch] = model.network.class_logits([flat[at] for at in batch])
        return pool_windows(logits, lengths, [len(text) for text in windows])

    @cached_property
    def _trained(self) -> Classifier | None:
        card = read_card(self.folder) or {}
        return load_classifier(self.folder) if card.get("architecture") == ARCHITECTURE else None

    @cached_property
    def _transformer(self) -> Transformer:
        if not self._trained:
            return load_transformer(self.folder, device=self.device)
        encoder = self.description.encoder
        folder = self.locate(encoder) if encoder else self.folder
        return load_transformer(folder, device=self.device, kind="encoder", pooling=Pooling())
