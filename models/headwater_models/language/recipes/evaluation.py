"""Perplexity, bits per byte and BLEU of a stored model, computed with the serving code."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
import torch
from numpy.typing import NDArray

from headwater_models.batching import chunk_by_cost
from headwater_models.card import read_card
from headwater_models.language.causal import CausalModel
from headwater_models.language.causal_inputs import run_causal
from headwater_models.language.decoder import Decoder
from headwater_models.language.logprobs import LogprobParams
from headwater_models.language.masked import MaskedInput, MaskedRunner, mask_id
from headwater_models.language.recipes.bleu import bleu
from headwater_models.language.recipes.corpus import Document, beginning, size_in_bytes
from headwater_models.language.recipes.examples import Example, causal_examples, masked_examples
from headwater_models.language.recipes.loading import load_ngram_or_lstm
from headwater_models.language.recipes.options import LanguageMetrics
from headwater_models.language.recipes.tasks import MASK_EVERY
from headwater_models.language.recipes.text_costs import BLOCK_WORDS, token_blocks, whitespace_bits
from headwater_models.language.sampling import BITS_PER_NAT, Floats
from headwater_models.language.scoring import causal_windows
from headwater_models.supervision import Report
from headwater_models.transformer.model import load_transformer
from headwater_models.transformer.network import Segment
from headwater_models.transformer.tokenizer import Tokenizer

BATCH_TOKENS = 1024
# A masked model needs MASK_EVERY passes over a text, so only the first characters are scored.
MASKED_CHARACTERS = 12_000
MASKED_CONTEXT = 128
IMPOSSIBLE_BITS = 64  # what a token of probability 0 costs when two models are compared


@dataclass(frozen=True)
class Evaluation:
    metrics: LanguageMetrics
    block_bits: NDArray[np.float64]
    """The cost of each block of a few words. Always finite."""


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
            return cls(
                transformer.tokenizer, causal=Decoder.of(transformer, read_card(folder), folder)
            )
        return cls(transformer.tokenizer, masked=MaskedRunner(transformer.network))

    @property
    def pairs(self) -> bool:
        return self.causal is not None and bool(self.causal.special_tokens.separator)

    @torch.no_grad()
    def evaluate(self, documents: Sequence[Document], report: Report) -> Evaluation:
        """The end token is not scored, so that `logprob` equals what `/v1/score` gives."""
        if (model := self.causal) is not None:
            examples = causal_examples(documents, self.tokenizer, model.special_tokens, ended=False)
            parts = _next_tokens(model, examples)
        else:
            documents = list(beginning(documents, MASKED_CHARACTERS))
            examples = list(masked_examples(documents, self._masked_size, self.tokenizer))
            parts = self._masked_tokens(examples)
        counts = [max(0, len(example.ids) - example.first) for example in examples]
        found, done, expected = [np.zeros(0)], 0, sum(counts)
        for part in parts:
            found.append(part.astype(np.float64))
            report((done := done + len(part)) / max(1, expected))
        logprobs, texts = np.concatenate(found), [document.text for document in documents]

        blocks, block_bits, unknown = token_blocks(texts, self.tokenizer)
        bits = np.where(np.isneginf(logprobs), IMPOSSIBLE_BITS, -logprobs * BITS_PER_NAT)
        if model is not None:
            scored = [own[len(own) - count :] for own, count in zip(blocks, counts, strict=True)]
            owners = np.concatenate([np.zeros(0, np.intp), *scored])
            spread = whitespace_bits(texts, self.tokenizer) / max(1, len(block_bits))
            block_bits = block_bits + np.bincount(owners, bits, len(block_bits)) + spread
        else:  # only models with the same tokens are compared, so blocks can be runs of tokens
            spread = block_bits.sum() / max(1, len(bits))
            block_bits = np.bincount(np.arange(len(bits)) // BLOCK_WORDS, bits + spread).astype(
                float
            )

        tokens, logprob = len(logprobs), float(logprobs.sum())
        metrics = LanguageMetrics(
            tokens=tokens,
            bytes=size_in_bytes(documents),
            impossible_tokens=int(np.isneginf(logprobs).sum()),
            unknown_tokens=unknown,
        )
        if tokens and math.isfinite(logprob):
            metrics = replace(
                metrics,
                logprob=logprob,
                perplexity=math.exp(-logprob / tokens) if -logprob / tokens < 700 else None,
                bits_per_byte=float(block_bits.sum()) / metrics.bytes,
            )
        return Evaluation(metrics, block_bits)

    def with_bleu(
        self, metrics: LanguageMetrics, pairs: Sequence[Document], report: Report
    ) -> LanguageMetrics:
        assert self.causal is not None
        score, signature, count = bleu(self.causal, self.tokenizer, pairs, report)
        return replace(metrics, bleu=score, bleu_signature=signature, bleu_pairs=count)

    def is_comparable(self, other: Self, documents: Sequence[Document]) -> bool:
        """A pseudo-likelihood rises with the number of tokens in a word, whatever the model."""
        if self.masked is None:
            return True
        text = "".join(document.text for document in beginning(documents, MASKED_CHARACTERS))
        ours, theirs = (
            (one.tokenizer.size, one._masked_size, one.tokenizer.encode(text).ids)
            for one in (self, other)
        )
        return ours == theirs

    @property
    def _masked_size(self) -> int:
        return min(MASKED_CONTEXT, self.tokenizer.context)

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
