"""Perplexity, bits per byte and BLEU of a stored model, computed with the serving code."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
import torch

from headwater_models.batching import chunk_by_cost
from headwater_models.card import read_card
from headwater_models.language.causal import CausalModel
from headwater_models.language.causal_inputs import run_causal
from headwater_models.language.decoder import Decoder
from headwater_models.language.logprobs import LogprobParams
from headwater_models.language.masked import MaskedInput, MaskedRunner, mask_id
from headwater_models.language.prompts import unknown_id
from headwater_models.language.recipes.bleu import bleu
from headwater_models.language.recipes.corpus import Document
from headwater_models.language.recipes.examples import Example, causal_examples, masked_examples
from headwater_models.language.recipes.loading import load_ngram_or_lstm
from headwater_models.language.recipes.options import LanguageMetrics
from headwater_models.language.recipes.tasks import MASK_EVERY
from headwater_models.language.sampling import Floats
from headwater_models.language.scoring import causal_windows
from headwater_models.transformer.model import load_transformer
from headwater_models.transformer.network import Segment
from headwater_models.transformer.tokenizer import Tokenizer

Report = Callable[[float], None]

BATCH_TOKENS = 1024
# A masked model needs MASK_EVERY passes over a text, so only the first characters are scored.
MASKED_CHARACTERS = 12_000
MASKED_CONTEXT = 128


@dataclass(frozen=True)
class Evaluator:
    tokenizer: Tokenizer
    causal: CausalModel | None = None
    masked: MaskedRunner | None = None

    @classmethod
    def open(cls, folder: Path, device: str = "cpu") -> Self:
        if small := load_ngram_or_lstm(folder, device):
            model, tokenizer = small
            return cls(tokenizer, causal=model)
        transformer = load_transformer(folder, device=device)
        if transformer.kind == "causal_lm":
            return cls(transformer.tokenizer, causal=Decoder.of(transformer, read_card(folder)))
        return cls(transformer.tokenizer, masked=MaskedRunner(transformer.network))

    @property
    def pairs(self) -> bool:
        return self.causal is not None and bool(self.causal.special_tokens.separator)

    @torch.no_grad()
    def metrics(self, documents: Sequence[Document], report: Report) -> LanguageMetrics:
        """The end token is not scored, so that `logprob` equals what `/v1/score` gives."""
        if (model := self.causal) is not None:
            examples = causal_examples(documents, self.tokenizer, model.special_tokens, ended=False)
            parts = _next_tokens(model, examples)
            expected = sum(len(example.ids) - example.first for example in examples)
        else:
            documents = list(_beginning(documents, MASKED_CHARACTERS))
            size = min(MASKED_CONTEXT, self.tokenizer.context)
            examples = list(masked_examples(documents, size, self.tokenizer))
            parts = self._masked_tokens(examples)
            expected = sum(len(example.ids) for example in examples)
        tokens, impossible, logprob = 0, 0, 0.0
        for part in parts:
            tokens += len(part)
            impossible += int(np.isneginf(part).sum())
            logprob += float(part.sum(dtype=np.float64))
            report(tokens / expected)

        size_in_bytes = sum(len(document.text.encode()) for document in documents)
        unknown = list(self._unknown_words(documents))
        counts = LanguageMetrics(
            tokens=tokens,
            bytes=size_in_bytes,
            impossible_tokens=impossible,
            unknown_tokens=len(unknown),
        )
        if not tokens or not math.isfinite(logprob):
            return counts
        # The unknown token does not say which word it was. Add 8 bits for each byte of the word and
        # 8 to end it; otherwise the smallest vocabulary would score best.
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
        assert self.masked is not None
        # The unknown token is special too, but it represents text and must be scored.
        template = list(self.tokenizer.special_ids - {self.tokenizer.unknown_id})
        for example in examples:
            words, inputs = np.flatnonzero(~np.isin(example.ids, template)), []
            for phase in range(MASK_EVERY):
                rows, shown = words[phase::MASK_EVERY].tolist(), example.ids.copy()
                shown[rows] = mask_id(self.tokenizer)
                segment, ids = Segment(shown.tolist()), example.ids.tolist()
                inputs += [MaskedInput(segment, row, LogprobParams([ids[row]])) for row in rows]
            yield np.concatenate([scores.logprob for scores in self.masked(inputs)])

    def _unknown_words(self, documents: Sequence[Document]) -> Iterator[str]:
        unknown = unknown_id(self.tokenizer)
        for document in documents if unknown is not None else ():
            tokens = self.tokenizer.encode(document.text, special=False)
            for id_, (start, end) in zip(tokens.ids, tokens.offsets, strict=True):
                if id_ == unknown:
                    yield document.text[start:end]


def _next_tokens(model: CausalModel, examples: Sequence[Example]) -> Iterator[Floats]:
    """Log-probabilities, from windows of the whole context that advance by half of it."""
    size, params = model.context, LogprobParams()
    parts = ((one.ids[: one.first].tolist(), one.ids[one.first :].tolist()) for one in examples)
    windows = (item for ids in parts for _, item in causal_windows(*ids, size, size // 2, params))
    for batch in chunk_by_cost(windows, lambda item: len(item.ids), BATCH_TOKENS // 2):
        long = batch.pop() if len(batch[-1].ids) > BATCH_TOKENS else None
        if batch:
            yield from (scores.logprob for scores in run_causal(model, batch))
        for chunk in long.chunks(BATCH_TOKENS, model.new_past()) if long else ():
            yield run_causal(model, [chunk])[0].logprob


def _beginning(documents: Iterable[Document], characters: int) -> Iterator[Document]:
    for document in documents:
        if characters > 0:
            yield Document(document.text[:characters])
        characters -= len(document.text)
