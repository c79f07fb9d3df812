"""Encoders as a kind of model."""

from headwater.engine.kind import ENCODE, Kind
from headwater.engine.loading import Loader

ENCODER = Kind(
    "encoder",
    "an encoder",
    {ENCODE},
    Loader.transformer,
    low_precision=True,
    formats=("transformers",),
)
