"""A token classifier, imported or trained here, as a finder of spans."""

import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice, pairwise
from pathlib import Path
from statistics import fmean
from typing import Literal

import torch
from torch import Tensor

from headwater_models.batching import batches, chunk_by_cost
from headwater_models.card import read_card
from headwater_models.errors import InputError
from headwater_models.supervision import Report
from headwater_models.tagger.spans import OUTSIDE, Span, label_of, runs, trimmed
from headwater_models.tagger.windows import Window, WordTags, join, windows_of
from headwater_models.tagger.words import WordRule, Words, pipeline_words, trained_words
from headwater_models.transformer.files import read_json
from headwater_models.transformer.model import Transformer, load_transformer
from headwater_models.transformer.network import Network
from headwater_models.transformer.tokenizer import Tokenizer

ARCHITECTURE = "tagger"
_BATCH_TOKENS = 1024
_CHARACTERS_AT_ONCE = 50_000

# Which of a word's tokens decide its tag, named as in transformers' pipeline.
Aggregation = Literal["first", "average", "max"]


def read_words(tokenizer: Tokenizer, texts: Sequence[str], rule: WordRule) -> Iterator[Words]:
    for chunk in chunk_by_cost(texts, lambda text: len(text) + 1, _CHARACTERS_AT_ONCE):
        for text, encoding in zip(chunk, tokenizer.backend.encode_batch(chunk), strict=True):
            yield Words.of(tokenizer, text, encoding, rule)


def stored_labels(folder: Path) -> list[str]:
    """A tagger's labels, without loading it."""
    tags = read_json(folder / "config.json").get("id2label") or {0: "LABEL_0", 1: "LABEL_1"}
    return sorted(set(map(label_of, tags.values())) - {OUTSIDE})


@dataclass(frozen=True)
class WindowTagger:
    """Tags the words of windows. Equal instances share batches in the service."""

    network: Network
    tags: tuple[str, ...]
    aggregation: Aggregation = "first"

    def __call__(self, windows: list[Window]) -> list[WordTags]:
        segments = [window.segment for window in windows]
        counts = [len(segment.rows or ()) for segment in segments]
        if self.aggregation == "first":
            probs = torch.cat(self.network.token_logits(segments)).softmax(-1)
        else:
            logits = self.network.token_logits([replace(one, rows=None) for one in segments])
            probs = torch.cat(list(map(self._aggregated, windows, logits)))
        best = probs.max(-1)
        if best.values.isnan().any():
            raise InputError(
                f"The model gave NaN or infinity in {self.network.precision}. Serve it with "
                "--precision fp32, or replace its weights.",
                code="model_damaged",
                param="model",
            )
        tags, values = (self.tags[at] for at in best.indices.tolist()), iter(best.values.tolist())
        return [WordTags(list(islice(tags, n)), list(islice(values, n))) for n in counts]

    def _aggregated(self, window: Window, logits: Tensor) -> Tensor:
        probs = logits.softmax(-1)
        words = (probs[a:b] for a, b in pairwise([*(window.segment.rows or ()), window.stop]))
        if self.aggregation == "average":
            return torch.stack([word.mean(0) for word in words])
        return torch.stack([word[word.amax(-1).argmax()] for word in words])


@dataclass(frozen=True)
class FoundSpan:
    span: Span
    prob: float
    """The mean over its words."""
    words: range


@dataclass(frozen=True)
class Tagger:
    transformer: Transformer
    trained: bool
    """Whether it was trained here. Any other has the words of transformers' pipeline."""
    max_tokens: int
    """The length of a window, special tokens included."""

    @classmethod
    def of(cls, folder: Path, transformer: Transformer) -> "Tagger":
        card, context = read_card(folder), transformer.tokenizer.context
        return cls(transformer, bool(card), card["max_tokens"] if card else context)

    @classmethod
    def load(cls, folder: Path, device: str = "cpu") -> "Tagger":
        return cls.of(folder, load_transformer(folder, device=device, kind="tagger"))

    def words(self, texts: Sequence[str], rule: WordRule | None = None) -> list[Words]:
        rule = rule or (trained_words if self.trained else pipeline_words)
        return list(read_words(self.transformer.tokenizer, texts, rule))

    def window_tagger(self, aggregation: Aggregation = "first") -> WindowTagger:
        names = self.transformer.config.id2label
        tags = tuple(str(names[at]) for at in range(len(names)))
        return WindowTagger(self.transformer.network, tags, aggregation)

    def spans(
        self, words: Words, tagged: WordTags, ignored: Sequence[str] = (OUTSIDE,)
    ) -> Iterator[FoundSpan]:
        for first, stop, label in runs(tagged.tags):
            if label not in ignored:
                span = Span(*words.extent(first, stop), label)
                if self.trained:
                    span = trimmed(words.text, _with_marks(words.text, span))
                if span.start < span.end or not self.trained:
                    yield FoundSpan(span, fmean(tagged.probs[first:stop]), range(first, stop))

    @torch.no_grad()
    def predict(self, texts: Sequence[str], report: Report) -> list[tuple[Span, ...]]:
        """Each text's spans, without spaces at their edges. For a job, which has no batcher."""
        answers: list[tuple[Span, ...]] = []
        tag = self.window_tagger()
        for chunk in chunk_by_cost(texts, lambda text: len(text) + 1, _CHARACTERS_AT_ONCE):
            tokenized = self.words(chunk)
            by_text = [list(windows_of(words, self.max_tokens)) for words in tokenized]
            windows = [window for own in by_text for window in own]
            found: dict[int, WordTags] = {}
            for batch in batches(list(map(len, windows)), _BATCH_TOKENS):
                report((len(answers) + len(chunk) * len(found) / len(windows)) / len(texts))
                found.update(zip(batch, tag([windows[at] for at in batch]), strict=True))
            in_order = (found[at] for at in range(len(windows)))
            for words, own in zip(tokenized, by_text, strict=True):
                spans = self.spans(words, join(own, list(islice(in_order, len(own)))))
                answers.append(tuple(trimmed(words.text, one.span) for one in spans))
        return answers


def _with_marks(text: str, span: Span) -> Span:
    """A tokenizer that strips accents leaves a last combining mark out of its offsets."""
    end = span.end
    while end < len(text) and unicodedata.category(text[end]).startswith("M"):
        end += 1
    return span._replace(end=end)
