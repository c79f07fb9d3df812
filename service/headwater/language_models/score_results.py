"""Builds the scored tokens and words of a `/v1/score` reply."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from headwater.schemas.score import ScoredText, ScoredToken, ScoredWord, ScoreRequest
from headwater_models.language.logprobs import TokenScores
from headwater_models.language.sampling import BITS_PER_NAT
from headwater_models.language.scoring import ScoringInput
from headwater_models.language.token_table import TokenTable
from headwater_models.language.words import group_tokens, space_correction, word_spans
from headwater_models.notices import Notice

LARGEST_EXPONENT = 709  # of a float64


def scored_text(
    text: str,
    scored: ScoringInput,
    scores: TokenScores,
    spans: Sequence[tuple[int, int]] | None,
    table: TokenTable,
    request: ScoreRequest,
) -> ScoredText:
    total, count = total_logprob(scores)
    known = count > 0 and math.isfinite(total)
    tokens, words = [], []
    if request.detail == "tokens":
        values = _values(scores.logprob[:-1], scores.entropy_bits[:-1], scores.rank[:-1])
        tokens = [
            ScoredToken(*table.describe(id_), *offsets, *rest)
            for id_, offsets, *rest in zip(
                scored.tokens.ids, scored.tokens.offsets, *values, strict=True
            )
        ]
    if request.detail != "totals":
        spaced = table.spaced[scored.tokens.ids] if request.space_correction else None
        words = _words(text, scored, scores, spans, spaced)
    return ScoredText.model_construct(
        logprob=total if known else None,
        surprisal_bits=0.0 - total * BITS_PER_NAT if known else None,
        perplexity=math.exp(min(-total / count, LARGEST_EXPONENT)) if known else None,
        token_count=count,
        truncated=scored.truncated,
        windowed=scored.windowed,
        tokens=tokens,
        words=words,
    )


def total_logprob(scores: TokenScores) -> tuple[float, int]:
    """The sum over a text's scored tokens, and their number."""
    logprobs = scores.logprob[:-1]
    scored = logprobs[~np.isnan(logprobs)]
    return float(scored.sum(dtype=np.float64)), len(scored)


def score_notices(results: Sequence[ScoredText]) -> list[Notice]:
    notices = []
    if impossible := sum(one.logprob is None and one.token_count > 0 for one in results):
        message = (
            f"{impossible:,} of the inputs have a token to which this model gives no probability, "
            "so their totals are null. A smoothed model gives every token some."
        )
        notices.append(Notice("zero_probability", message))
    if bare := sum(word.token_count == 0 for one in results for word in one.words):
        message = (
            f"{bare:,} of the words have null values, since no scored token begins in them: each "
            "is blank, was cut off, or shares one token with the word before."
        )
        notices.append(Notice("words_without_tokens", message))
    return notices


def _words(
    text: str,
    scored: ScoringInput,
    scores: TokenScores,
    given: Sequence[tuple[int, int]] | None,
    spaced: NDArray[np.bool_] | None,
) -> list[ScoredWord]:
    spans = word_spans(text) if given is None else np.array(given, np.int64).reshape(-1, 2)
    starts = [start for start, _ in scored.tokens.offsets]
    grouping = group_tokens(text, starts + list(scored.cut), spans)
    # A word that truncation split gets no value, since part of it was not scored.
    whole = grouping.stop <= len(starts)
    grouping = grouping.only(whole)
    if scored.own_start:
        grouping = grouping.without_first_token()
    logprobs = grouping.sums(scores.logprob[:-1])
    if spaced is not None:
        logprobs += space_correction(grouping, spaced, scores.mass_on)
    firsts = (grouping.firsts(column[:-1]) for column in (scores.entropy_bits, scores.rank))
    counts = (grouping.stop - grouping.first).tolist()
    reach = scored.cut[0] if scored.cut and given is None else len(text)
    return [
        ScoredWord(text[start:end], start, end, *rest)
        for (start, end), *rest in zip(
            spans.tolist(), counts, *_values(logprobs, *firsts), strict=True
        )
        if end <= reach
    ]


def _values(
    logprob: NDArray[np.floating], entropy_bits: NDArray[np.floating], rank: NDArray[np.floating]
) -> list[list[Any]]:
    """`logprob`, `surprisal_bits`, `entropy_bits` and `rank`, with None for what has no value."""
    nats = logprob.astype(np.float64)
    columns = [column.tolist() for column in (nats, 0.0 - nats * BITS_PER_NAT, entropy_bits)]
    return [
        *([value if math.isfinite(value) else None for value in column] for column in columns),
        [None if math.isnan(value) else int(value) for value in rank.tolist()],
    ]
