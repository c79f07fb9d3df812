"""A model in memory, and the version that a request named."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from headwater.errors import InvalidError
from headwater.storage.model_version import ModelVersion
from headwater_models.notices import Notice
from headwater_models.transformer.comparison import PrecisionProbe
from headwater_models.transformer.model import Transformer
from headwater_models.transformer.tokenizer import Tokenizer


@dataclass(frozen=True, eq=False)
class LoadedModel:
    folder: Path
    nbytes: int
    """Its memory, without the frozen encoder that a head shares with others."""
    card: dict[str, Any] | None = None
    tokenizer: Tokenizer | None = None
    transformer: Transformer | None = None
    custom: Any = None
    """What the kind loads besides a transformer, such as a trained head or an n-gram model."""
    base: Hashable | None = None
    """The cache's key for the frozen encoder under this head."""
    notices: tuple[Notice, ...] = ()
    probes: tuple[PrecisionProbe, ...] = ()
    """How each precision that was tried compared with fp32."""
    attachments: dict[Hashable, Any] = field(default_factory=dict)
    """Objects that operations derive from the model, kept while it is cached."""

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
            raise self._wrong_kind("is not a transformer")
        return self.loaded.transformer

    @property
    def tokenizer(self) -> Tokenizer:
        if self.loaded.tokenizer is None:
            raise self._wrong_kind("has no tokenizer")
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

    def _wrong_kind(self, what: str) -> InvalidError:
        return InvalidError(
            f"Model {self.version.name!r} {what}, and this route needs one. "
            "GET /v1/models lists the others.",
            code="wrong_model_kind",
            param="model",
        )
