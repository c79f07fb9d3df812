"""Causal and masked language models as kinds of model."""

from pathlib import Path
from typing import Any

from headwater.engine.kind import ENCODE, Kind
from headwater.engine.loaded import LoadedModel
from headwater.engine.loading import Loader
from headwater.language_models.promotion import compare
from headwater_models.card import read_card
from headwater_models.language.recipes.lstm import load_lstm
from headwater_models.language.recipes.ngram import load_ngram
from headwater_models.transformer.tokenizer import Tokenizer


async def _load_causal(loader: Loader, folder: Path, precision: str) -> LoadedModel:
    card = await loader.run(read_card, folder)
    if card and card["architecture"] in ("ngram", "lstm"):
        return await loader.run(_load_ngram_or_lstm, folder, card, loader.device)
    return await loader.transformer(folder, precision)


def _load_ngram_or_lstm(folder: Path, card: dict[str, Any], device: str) -> LoadedModel:
    model = load_ngram(folder) if card["architecture"] == "ngram" else load_lstm(folder, device)
    tokenizer = Tokenizer.from_file(
        folder / "tokenizer.json",
        context=model.context,
        bos_id=model.framing.start,
        eos_id=min(model.framing.ends, default=None),
    )
    nbytes = sum(file.stat().st_size for file in folder.glob("*.safetensors"))
    return LoadedModel(folder, nbytes, card, tokenizer, custom=model)


CAUSAL_LM = Kind(
    "causal_lm",
    "a left-to-right language model",
    {ENCODE, "generate", "score", "zero_shot"},
    _load_causal,
    compare=compare,
)
MASKED_LM = Kind(
    "masked_lm",
    "a masked language model",
    {ENCODE, "fill_mask", "score"},
    Loader.transformer,
    compare=compare,
)
