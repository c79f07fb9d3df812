"""Trains a tagger, and writes its folder."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray

from headwater_models.card import write_card
from headwater_models.classifier.data.vocabulary import vocabulary_notices
from headwater_models.errors import InputError
from headwater_models.notices import Notice
from headwater_models.supervision import Supervisor
from headwater_models.tagger.model import ARCHITECTURE, read_words
from headwater_models.tagger.options import TaggerOptions
from headwater_models.tagger.spans import TaggedText, labels_in, tags_for
from headwater_models.tagger.splits import Split
from headwater_models.tagger.task import UNTAGGED, TaggingSetup, TaggingTask
from headwater_models.tagger.windows import windows_of
from headwater_models.tagger.words import (
    Words,
    joining_symbols,
    trained_words,
    write_word_tokenizer,
)
from headwater_models.training.plan import History, Plan
from headwater_models.training.train import train
from headwater_models.transformer.model import load_transformer
from headwater_models.transformer.tokenizer import Tokenizer

SHORTEST_WINDOW, LONGEST_WINDOW = 128, 512
PASSES = 2.25  # a default run takes as many steps as this many passes without repeats
LEAST_STEPS, MOST_EPOCHS = 250, 30
MOST_REPEATS = 4
CURVE_ROWS = 250  # of the dev split, for the learning curve


@dataclass(frozen=True)
class Fitted:
    options: TaggerOptions
    """With the values that were chosen."""
    history: History
    notices: list[Notice]


def fit(
    split: Split,
    options: TaggerOptions,
    base: Path,
    folder: Path,
    supervisor: Supervisor,
    device: str,
) -> Fitted:
    """The last weights are kept, so the dev rows choose nothing and their score is unbiased."""
    encoder = load_transformer(base, kind="encoder")
    width, pooling, context = (
        encoder.network.geometry.width,
        encoder.pooling,
        encoder.tokenizer.context,
    )
    del encoder
    write_word_tokenizer(base, folder, joining_symbols(split.train), lowercase=pooling.lowercase)
    tokenizer = Tokenizer.load(folder, context=context)
    limit = min(options.max_length or pooling.max_length or LONGEST_WINDOW, context)
    labels = labels_in(split.train)
    tags = tags_for(labels)

    def encode(examples: Sequence[TaggedText]) -> list[NDArray[np.int32]]:
        windows: list[NDArray[np.int32]] = []
        texts = read_words(tokenizer, [example.text for example in examples], trained_words)
        for example, words in zip(examples, texts, strict=True):
            supervisor.report(0)
            windows += _tagged_windows(example, words, tags, limit)
        return windows

    training, dev = (
        encode(split.train),
        encode(split.dev[:: math.ceil(len(split.dev) / CURVE_ROWS)]),
    )
    rows = _with_repeats([bool((window[:, 1] > 0).any()) for window in training])
    [template] = read_words(tokenizer, ["a"], trained_words)
    longest = max(map(len, training + dev)) + len(template.ids) - len(template.own)
    options = _with_defaults(
        options, len(training), len(rows), width, min(max(longest, SHORTEST_WINDOW), limit)
    )
    assert options.epochs and options.batch_size and options.learning_rate and options.max_length
    setup = TaggingSetup(
        base=base,
        tags=tags,
        rate=options.learning_rate,
        max_tokens=min(options.max_length, limit),
        before=template.ids[: template.own.start],
        after=template.ids[template.own.stop :],
        sizes=list(map(len, training + dev)),
        train=rows,
        dev=list(range(len(training), len(training) + len(dev))),
    )
    plan = Plan(
        epochs=options.epochs,
        batch_size=options.batch_size,
        seed=options.seed,
        evaluations=4,
        patience=None,
        keep="last",  # a tagger's dev loss often rises while its F1 still improves
        parts=1,
        processes=options.processes,
        shard=options.shard,
        device=device,
    )
    tokens = torch.from_numpy(np.concatenate(training + dev))
    task, history = train(partial(TaggingTask, setup=setup, tokens=tokens), plan, supervisor)
    task.model.save_pretrained(folder)
    write_card(folder, ARCHITECTURE, labels=tags, span_labels=labels, max_tokens=setup.max_tokens)
    return Fitted(options, history, _vocabulary_notices(tokenizer, split.train))


def _tagged_windows(
    example: TaggedText, words: Words, tags: list[str], limit: int
) -> Iterator[NDArray[np.int32]]:
    """Each window's own tokens as (tokens, 2): id and target. A span takes all words it touches."""
    extents = [words.extent(at, at + 1) for at in range(len(words.firsts))]
    targets = np.zeros(len(extents), np.int32)
    for span in example.spans:
        first = bisect_right(extents, span.start, key=lambda extent: extent[1])
        stop = bisect_left(extents, span.end, key=lambda extent: extent[0])
        if first < stop and (begin := f"B-{span.label}") in tags:
            targets[first:stop] = tags.index(begin) + 1
            targets[first] -= 1
    for window in windows_of(words, limit, overlap=0):
        rows = list(window.segment.rows or ())
        tokens = np.full((len(window), 2), UNTAGGED, np.int32)
        tokens[:, 0] = window.segment.ids
        tokens[rows, 1] = targets[window.first_word :][: len(rows)]
        yield tokens[words.own.start : window.stop]


def _with_repeats(has_span: list[bool]) -> list[int]:
    """The windows of an epoch. Those with spans teach most, so they fill about half of it."""
    if not (marked := [at for at, has in enumerate(has_span) if has]):
        raise InputError(
            "The base's tokenizer has no token for any span. Choose another `base`.",
            code="no_spans",
            param="base",
        )
    repeats = min(round((len(has_span) - len(marked)) / len(marked)), MOST_REPEATS)
    return [*range(len(has_span)), *marked * (repeats - 1)]


def _with_defaults(
    options: TaggerOptions, windows: int, per_epoch: int, width: int, max_length: int
) -> TaggerOptions:
    """A rate of 2e-4 suits MiniLM, 5e-5 BERT-base and 3e-5 BERT-large."""
    batch_size = options.batch_size or (8 if windows < 2000 else 16 if windows < 20_000 else 32)
    epochs = max(PASSES * windows, LEAST_STEPS * batch_size) / per_epoch
    usual = {
        "epochs": min(max(1.0, round(epochs, 1)), MOST_EPOCHS),
        "learning_rate": float(f"{min(2e-3, 2e-4 * (384 / width) ** 2):.0e}"),
        "batch_size": batch_size,
        "max_length": max_length,
    }
    return options.model_copy(update={k: getattr(options, k) or v for k, v in usual.items()})


def _vocabulary_notices(tokenizer: Tokenizer, examples: Sequence[TaggedText]) -> list[Notice]:
    def encode(words: list[str]) -> list[list[int]]:
        return [tokens.ids for tokens in tokenizer.encode_all(words, special=False)]

    texts = [(example.text, None) for example in examples]
    return vocabulary_notices(texts, encode, tokenizer.size, tokenizer.unknown_id)
