"""Learn a tokenizer from a corpus, and store it as transformers does."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import tokenizers
from tokenizers import decoders, models, pre_tokenizers, trainers

from headwater_models.batching import chunk_by_cost
from headwater_models.language.causal import SpecialTokens
from headwater_models.language.recipes.options import Unit
from headwater_models.supervision import Report
from headwater_models.transformer.tokenizer import Tokenizer

START, END, SEPARATOR, UNKNOWN = "<|start|>", "<|end|>", "<|separator|>", "<unk>"
START_ID, END_ID = 0, 1

PIECE_CHARACTERS = 2**15
_WORD_END = re.compile(r"\S(?=\s)")


def pieces(text: str) -> Iterator[str]:
    """Split a long text at word ends, where no token can span the split."""
    start = 0
    while start < len(text):
        wanted = start + PIECE_CHARACTERS
        found = _WORD_END.search(text, wanted, wanted + PIECE_CHARACTERS)
        stop = found.end() if found else wanted + PIECE_CHARACTERS
        yield text[start:stop]
        start = stop


def learn_tokenizer(
    texts: Sequence[str],
    unit: Unit,
    size: int,
    context: int,
    folder: Path,
    *,
    pairs: bool = False,
    report: Report = lambda fraction: None,
) -> tuple[Tokenizer, SpecialTokens]:
    """Byte-level BPE covers any text. With word tokens, words beyond `size` become UNKNOWN."""
    specials = [START, END, *[UNKNOWN] * (unit == "word"), *[SEPARATOR] * pairs]
    trainer: trainers.Trainer
    if unit == "word":
        backend = tokenizers.Tokenizer(models.WordLevel(unk_token=UNKNOWN))
        backend.pre_tokenizer = pre_tokenizers.Sequence(
            [pre_tokenizers.WhitespaceSplit(), pre_tokenizers.Metaspace(split=False)]
        )
        backend.decoder = decoders.Metaspace()
        trainer = trainers.WordLevelTrainer(
            vocab_size=size, special_tokens=specials, show_progress=False
        )
    else:
        backend = tokenizers.Tokenizer(models.BPE())
        backend.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
        backend.decoder = decoders.ByteLevel()
        trainer = trainers.BpeTrainer(
            vocab_size=0 if unit == "byte" else size,
            min_frequency=2,
            max_token_length=32,
            special_tokens=specials,
            initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
            show_progress=False,
        )
    # A byte vocabulary does not depend on the text.
    backend.train_from_iterator(() if unit == "byte" else _reporting(texts, report), trainer)
    backend.save(str(folder / "tokenizer.json"))
    config = {
        "tokenizer_class": "TokenizersBackend",
        "bos_token": START,
        "eos_token": END,
        "pad_token": END,
        "unk_token": UNKNOWN if unit == "word" else None,
        "model_max_length": context,
        "model_input_names": ["input_ids", "attention_mask"],
        "clean_up_tokenization_spaces": False,
    }
    (folder / "tokenizer_config.json").write_text(json.dumps(config, indent=1), encoding="utf-8")
    separator = [specials.index(SEPARATOR)] if pairs else []
    return open_tokenizer(folder, context), learned_special_tokens(separator)


def _reporting(texts: Sequence[str], report: Report) -> Iterator[str]:
    done, total = 0, sum(map(len, texts))
    for batch in chunk_by_cost((p for text in texts for p in pieces(text)), len, 2**20):
        yield from batch
        report((done := done + sum(map(len, batch))) / total)


def open_tokenizer(folder: Path, context: int) -> Tokenizer:
    """Load a tokenizer saved by `learn_tokenizer`, without importing transformers."""
    file = folder / "tokenizer.json"
    return Tokenizer.from_file(file, context=context, bos_id=START_ID, eos_id=END_ID)


def learned_special_tokens(separator: Iterable[int] = ()) -> SpecialTokens:
    return SpecialTokens(START_ID, frozenset([END_ID]), tuple(separator), adds_start=True)
