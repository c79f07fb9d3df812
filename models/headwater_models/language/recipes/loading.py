"""Loads the language models that are not transformers."""

from pathlib import Path

from headwater_models.card import read_card
from headwater_models.language.causal import CausalModel
from headwater_models.language.recipes.lstm import load_lstm
from headwater_models.language.recipes.ngram import load_ngram
from headwater_models.language.recipes.vocabulary import open_tokenizer
from headwater_models.transformer.tokenizer import Tokenizer


def load_ngram_or_lstm(folder: Path, device: str) -> tuple[CausalModel, Tokenizer] | None:
    """None if the folder holds a transformer."""
    architecture = (read_card(folder) or {}).get("architecture")
    if architecture not in ("ngram", "lstm"):
        return None
    model = load_ngram(folder) if architecture == "ngram" else load_lstm(folder, device)
    return model, open_tokenizer(folder, model.context)
