"""Taggers as a kind of model."""

from dataclasses import replace
from pathlib import Path

from headwater.engine.kind import ENCODE, Kind
from headwater.engine.loaded import LoadedModel
from headwater.engine.loading import Loader
from headwater.taggers.promotion import compare
from headwater_models.tagger.model import Tagger


async def _load(loader: Loader, folder: Path, precision: str) -> LoadedModel:
    loaded = await loader.transformer(folder, precision)
    return replace(loaded, custom=await loader.run(Tagger.of, folder, loaded.transformer))


# One changed tag moves a span, so `--precision auto` keeps a tagger in fp32.
TAGGER = Kind(
    "tagger", "a tagger", {ENCODE, "tag"}, _load, compare=compare, formats=("onnx", "transformers")
)
