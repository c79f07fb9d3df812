"""How well a stored language model predicts a text, by the code that will serve it."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
import torch

from headwater_models.card import read_card
from headwater_models.language.causal import CausalModel
from headwater_models.language.decoder import Decoder
from headwater_models.language.masked import mask_id
from headwater_models.language.measures import Question, measure
from headwater_models.language.queries import Query, read
from headwater_models.language.recipes.bleu import bleu
from headwater_models.language.recipes.corpus import Document
from headwater_models.language.recipes.examples import Example, framed, templated
from headwater_models.language.recipes.lstm import load_lstm
from headwater_models.language.recipes.ngram import load_ngram
from headwater_models.language.recipes.options import LanguageMetrics
from headwater_models.language.recipes.tasks import MASK_EVERY
from headwater_models.language.recipes.vocabulary import open_tokenizer
from headwater_models.language.sampling import Floats
from headwater_models.language.windows import sliding
from headwater_models.transformer.model import load_transformer
from headwater_models.transformer.network import Network, Segment
from headwater_models.transformer.tokenizer import Tokenizer

Report = Callable[[float], None]

BATCH_TOKENS = 1024
# A masked model reads its text MASK_EVERY times, so it is judged on the beginning only.
MASKED_CHARACTERS = 12_000
MASKED_CONTEXT = 128


@dataclass(frozen=True)
class Evaluator:
    tokenizer: Tokenizer
    causal: CausalModel | None = None
    masked: Network | None = None

    @classmethod
    def open(cls, folder: Path, device: str = "cpu") -> Self:
        card = read_card(folder)
        if card and card["architecture"] in ("ngram", "lstm"):
            counted = card["architecture"] == "ngram"
            model = load_ngram(folder) if counted else load_lstm(folder, device)
            return cls(open_tokenizer(folder, model.context), causal=model)
        transformer = load_transformer(folder, device=device)
        if transformer.kind == "causal_lm":
            return cls(transformer.tokenizer, causal=Decoder.of(transformer, card))
        return cls(transformer.tokenizer, masked=transformer.network)

    @property
    def pairs(self) -> bool:
        return self.causal is not None and bool(self.causal.framing.separator)

    @torch.no_grad()
    def metrics(self, documents: Sequence[Document], report: Report) -> LanguageMetrics:
        """The end token is not scored, so that `logprob` is the sum that scoring would give."""
        if self.causal is not None:
            examples = framed(documents, self.tokenizer, self.causal.framing, ended=False)
            parts = _next_tokens(self.causal, examples)
            expected = sum(len(example.ids) - example.first for example in examples)
        else:
            documents = list(_beginning(documents, MASKED_CHARACTERS))
            size = min(MASKED_CONTEXT, self.tokenizer.context)
            examples = list(templated(documents, size, self.tokenizer))
            parts = self._masked_tokens(examples)
            expected = sum(len(example.ids) for example in examples)
        tokens, impossible, logprob = 0, 0, 0.0
        for part in parts:
            tokens += len(part)
            impossible += int(np.isneginf(part).sum())
            logprob += float(part.sum(dtype=np.float64))
            report(tokens / expected)

        size_in_bytes = sum(len(document.text.encode()) for document in documents)
        unknown = list(self._unknown_spellings(documents))
        counts = LanguageMetrics(
            tokens=tokens,
            bytes=size_in_bytes,
            impossible_tokens=impossible,
            unknown_tokens=len(unknown),
        )
        if not tokens or not math.isfinite(logprob):
            return counts
        # The unknown token does not say which word it was. Spelling that out is charged at 8 bits
        # a byte and one more byte to end it, or the smallest vocabulary would look the best.
        bits = -logprob / math.log(2) + sum(8 * (len(word.encode()) + 1) for word in unknown)
        return replace(
            counts,
            logprob=logprob,
            perplexity=math.exp(-logprob / tokens) if -logprob / tokens < 700 else None,
            bits_per_byte=bits / size_in_bytes,
        )

    def with_bleu(
        self, metrics: LanguageMetrics, pairs: Sequence[Document], report: Report
    ) -> LanguageMetrics:
        assert self.causal is not None
        score, signature, count = bleu(self.causal, self.tokenizer, pairs, report)
        return replace(metrics, bleu=score, bleu_signature=signature, bleu_pairs=count)

    def _masked_tokens(self, examples: Sequence[Example]) -> Iterator[Floats]:
        """Each token is predicted once, with every seventh token around it hidden as well."""
        network = self.masked
        assert network is not None
        # The unknown token is a special one too, but it stands for some of the text.
        template = list(self.tokenizer.special_ids - {self.tokenizer.unknown_id})
        for example in examples:
            words = np.flatnonzero(~np.isin(example.ids, template))
            segments, questions = [], []
            for phase in range(min(MASK_EVERY, len(words))):
                rows, shown = words[phase::MASK_EVERY], example.ids.copy()
                shown[rows] = mask_id(self.tokenizer)
                segments.append(Segment(shown.tolist(), rows=rows.tolist()))
                questions.append(Question(example.ids[rows].tolist()))
            states = torch.cat(network.hidden(segments))
            answers = measure(states, network.logits, network.geometry.vocabulary, questions)
            yield np.concatenate([answer.logprob for answer in answers])

    def _unknown_spellings(self, documents: Sequence[Document]) -> Iterator[str]:
        unknown = self.tokenizer.unknown_id
        if unknown in (None, self.tokenizer.eos_id):  # GPT-2 names its end token as unknown
            return
        for document in documents:
            tokens = self.tokenizer.encode(document.text, special=False)
            for id_, (start, end) in zip(tokens.ids, tokens.offsets, strict=True):
                if id_ == unknown:
                    yield document.text[start:end]


def _next_tokens(model: CausalModel, examples: Sequence[Example]) -> Iterator[Floats]:
    """Log-probabilities, from windows of the whole context that advance by half of it."""
    batch: list[Query] = []
    for reading in _windows(examples, model.context):
        if len(reading.ids) > BATCH_TOKENS:
            for chunk in reading.chunks(BATCH_TOKENS, model.begin()):
                yield read(model, [chunk])[0].logprob
            continue
        batch.append(reading)
        if sum(len(one.ids) for one in batch) >= BATCH_TOKENS // 2:
            yield from (answer.logprob for answer in read(model, batch))
            batch = []
    if batch:
        yield from (answer.logprob for answer in read(model, batch))


def _windows(examples: Iterable[Example], context: int) -> Iterator[Query]:
    for example in examples:
        ids = example.ids.tolist()
        for window in sliding(example.first, len(ids), context, context // 2):
            question = Question(ids[window.first : window.stop + 1])
            yield Query(ids[window.start : window.stop], question)


def _beginning(documents: Iterable[Document], characters: int) -> Iterator[Document]:
    for document in documents:
        if characters > 0:
            yield Document(document.text[:characters])
        characters -= len(document.text)
