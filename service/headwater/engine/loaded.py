"""A model in memory, and the version under which a request reached it."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from headwater.errors import InvalidError
from headwater.storage.model_version import ModelVersion
from headwater_models.classifier.inference.model import Classifier
from headwater_models.language.causal import CausalModel
from headwater_models.notices import Notice
from headwater_models.transformer.comparison import PrecisionProbe
from headwater_models.transformer.model import Transformer
from headwater_models.transformer.tokenizer import Tokenizer


@dataclass(frozen=True, eq=False)
class LoadedModel:
    folder: Path
    nbytes: int
    """Its own memory: a frozen head does not count the encoder that it shares."""
    card: dict[str, Any] | None = None
    tokenizer: Tokenizer | None = None
    transformer: Transformer | None = None
    classifier: Classifier | None = None
    """A classifier trained here. Its encoder, unless it is a baseline, is `transformer`."""
    causal: CausalModel | None = None
    """An n-gram or LSTM model."""
    base: Hashable | None = None
    """The cache's key for the frozen encoder under this head."""
    notices: tuple[Notice, ...] = ()
    probes: tuple[PrecisionProbe, ...] = ()
    """How each precision that was tried compared with fp32."""
    attachments: dict[Hashable, Any] = field(default_factory=dict)
    """What operations derive from the model and keep for as long as it is cached."""

    @property
    def precision(self) -> str:
        return self.transformer.precision if self.transformer else "fp32"


@dataclass(frozen=True)
class ServedModel:
    version: ModelVersion
    loaded: LoadedModel

    @property
    def transformer(self) -> Transformer:
        if self.loaded.transformer is None:
            raise self._lacks("is not a transformer")
        return self.loaded.transformer

    @property
    def tokenizer(self) -> Tokenizer:
        if self.loaded.tokenizer is None:
            raise self._lacks("has no tokenizer")
        return self.loaded.tokenizer

    def reply_fields(self, notices: Iterable[Notice] = ()) -> dict[str, Any]:
        """The fields that every `ModelReply` reply has."""
        return {
            "model": self.version.name,
            "version": self.version.version,
            "precision": self.loaded.precision,
            "revision": self.version.revision,
            "notices": [*self.loaded.notices, *notices],
        }

    def _lacks(self, what: str) -> InvalidError:
        return InvalidError(
            f"Model {self.version.name!r} {what}, and this route needs one. "
            "GET /v1/models lists the others.",
            code="wrong_model_kind",
            param="model",
        )
