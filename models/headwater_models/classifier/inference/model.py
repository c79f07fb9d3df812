"""A classifier trained here, as it is loaded for serving."""

from dataclasses import dataclass, replace
from pathlib import Path

from headwater_models.classifier.description import Description
from headwater_models.classifier.inference.fast_stage import FastStage
from headwater_models.classifier.inference.head import Head
from headwater_models.classifier.inference.reference import Reference
from headwater_models.classifier.inference.static import StaticBody


@dataclass(frozen=True)
class Classifier:
    """A head and its description. Its transformer, if it has one, is loaded separately."""

    description: Description
    head: Head
    static: StaticBody | None = None
    reference: Reference | None = None
    """Loaded only if the model turns away off-topic texts."""
    fast: FastStage | None = None

    @property
    def bytes(self) -> int:
        weights = self.static.encoder.parameters() if self.static else ()
        parts = (part.bytes for part in (self.head, self.reference, self.fast) if part)
        return sum(parts) + sum(weight.nbytes for weight in weights)

    def without_fast_stage(self) -> "Classifier":
        return replace(self, description=self.description.without_fast_stage(), fast=None)


def load_classifier(folder: Path) -> Classifier:
    description = Description.read(folder)
    static = None if description.body == "transformer" else StaticBody.read(folder)
    reference = Reference.read(folder) if description.off_topic else None
    fast = FastStage.read(folder) if description.fast else None
    return Classifier(description, Head.read(folder), static, reference, fast)
