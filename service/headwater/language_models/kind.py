"""Causal and masked language models as kinds of model."""

from pathlib import Path

from headwater.engine.kind import ENCODE, Kind
from headwater.engine.loaded import LoadedModel
from headwater.engine.loading import Loader
from headwater.language_models.promotion import compare
from headwater_models.card import read_card
from headwater_models.language.recipes.loading import load_ngram_or_lstm


async def _load_causal(loader: Loader, folder: Path, precision: str) -> LoadedModel:
    small = await loader.run(_load_ngram_or_lstm, folder, loader.device)
    return small or await loader.transformer(folder, precision)


def _load_ngram_or_lstm(folder: Path, device: str) -> LoadedModel | None:
    if (loaded := load_ngram_or_lstm(folder, device)) is None:
        return None
    model, tokenizer = loaded
    nbytes = sum(file.stat().st_size for file in folder.glob("*.safetensors"))
    return LoadedModel(folder, nbytes, read_card(folder), tokenizer, custom=model)


CAUSAL_LM = Kind(
    "causal_lm",
    "a left-to-right language model",
    {ENCODE, "generate", "score", "zero_shot"},
    _load_causal,
    compare=compare,
    formats=("transformers",),
)
MASKED_LM = Kind(
    "masked_lm",
    "a masked language model",
    {ENCODE, "fill_mask", "score"},
    Loader.transformer,
    compare=compare,
    formats=("transformers",),
)
