"""What a version keeps of the texts: whether it was trained on them, and whether it spells them."""

import json
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import numpy as np
from tokenizers import Tokenizer, models

from headwater.erasures.matching import Search, fold
from headwater.language_models.promotion import read_seen
from headwater.schemas.text import Pair
from headwater.storage.model_version import ModelVersion
from headwater_models.card import CARD
from headwater_models.classifier.data.examples import Examples
from headwater_models.classifier.promotion.split_record import SplitRecord
from headwater_models.language.recipes.corpus import Document
from headwater_models.language.recipes.overlap import Fingerprints, fingerprints
from headwater_models.regression.mixed.storage import NAMES as GROUP_NAMES
from headwater_models.tagger.splits import SeenKeys

Part = Literal["vocabulary", "labels", "levels"]


@dataclass(frozen=True)
class Texts:
    """Texts that are being erased, with the hashes by which versions know them."""

    pairs: list[Pair]
    search: Search

    @cached_property
    def examples(self) -> Examples:
        count = len(self.pairs)
        return Examples("single_label", self.pairs, [()] * count, [0] * count)

    @cached_property
    def lines(self) -> Fingerprints:
        """A text's other lines, such as a greeting, may be common, so they show nothing."""
        documents: list[Document] = []
        for text, _ in self.pairs:
            lines = [line for line in text.split("\n") if line.strip()]
            telling = list(filter(self.search.is_in, lines)) or sorted(lines, key=len)[-1:]
            documents += map(Document, telling)
        return fingerprints(documents, lambda _: None)


def trained_texts(folder: Path, texts: Texts) -> list[Pair]:
    """Those that a classifier or a tagger has trained on."""
    if record := SplitRecord.read(folder):
        trained = record.trained_on(texts.examples)
    else:
        keys = SeenKeys.read(folder).trained
        trained = [key in keys for key in texts.examples.keys]
    return [text for text, seen in zip(texts.pairs, trained, strict=True) if seen]


def has_trained_lines(folder: Path, texts: Texts) -> bool:
    seen = read_seen(folder)
    return bool(len(seen) and np.isin(texts.lines, seen).any())


def parts_holding(version: ModelVersion, folder: Path, search: Search) -> list[Part]:
    record, parts = version.record, list[Part]()
    learned = version.kind == "causal_lm" and record.get("method") not in (None, "finetune")
    from_file = record.get("options", {}).get("word_vectors")
    file = folder / "tokenizer.json"
    if (learned or from_file) and file.exists() and _in_vocabulary(file, search):
        parts.append("vocabulary")
    if search.is_in_json(record.get("labels")):
        parts.append("labels")
    if version.kind == "regression":
        files = filter(Path.exists, (folder / CARD, folder / GROUP_NAMES))
        stored: list[Any] = [json.loads(file.read_bytes()) for file in files]
        parts += ["levels"] if search.is_in_json([stored, record.get("formula")]) else []
    return parts


def _in_vocabulary(file: Path, search: Search) -> bool:
    """In one token or, if the tokens are whole words, with each of its words in a token."""
    tokenizer = Tokenizer.from_file(str(file))
    tokens = tokenizer.decode_batch([[id] for id in range(tokenizer.get_vocab_size())])
    if not isinstance(tokenizer.model, models.WordLevel):
        return any(map(search.is_in, tokens))
    words = "\n".join(map(fold, tokens))
    return all(word in words for word in search.folded.split())
