"""Documents as token ids, cut into training examples that fit a context."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from operator import itemgetter

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from headwater_models.batching import chunk_by_cost
from headwater_models.language.causal import SpecialTokens
from headwater_models.language.recipes.corpus import Document
from headwater_models.language.recipes.vocabulary import pieces
from headwater_models.language.scoring import Template
from headwater_models.supervision import Report
from headwater_models.transformer.tokenizer import Tokenizer

Ids = NDArray[np.int32]

BATCH_CHARACTERS = 200_000


@dataclass(frozen=True, slots=True)
class Example:
    """Tokens of which those from `first` on are predicted."""

    ids: Ids
    first: int


class Examples:
    """Examples packed into three tensors, so that they can be sent to other processes."""

    def __init__(self, tensors: dict[str, Tensor]) -> None:
        self.lengths: list[int] = tensors["lengths"].tolist()
        self.firsts: list[int] = tensors["firsts"].tolist()
        self.ids = tensors["ids"].split(self.lengths)

    def __len__(self) -> int:
        return len(self.lengths)

    @staticmethod
    def pack(examples: Sequence[Example]) -> dict[str, Tensor]:
        ids = np.concatenate([np.zeros(0, np.int32), *(example.ids for example in examples)])
        return {
            "ids": torch.from_numpy(ids),
            "lengths": torch.tensor([len(example.ids) for example in examples], dtype=torch.int64),
            "firsts": torch.tensor([example.first for example in examples], dtype=torch.int64),
        }

    def padded(self, rows: list[int], padding: int = 0) -> tuple[Tensor, Tensor, Tensor]:
        """The ids, which of them are real, and which are predicted: each (rows, longest)."""
        ids = torch.nn.utils.rnn.pad_sequence([self.ids[row] for row in rows], True, padding)
        position = torch.arange(ids.shape[1])
        real = position < torch.tensor([self.lengths[row] for row in rows])[:, None]
        wanted = real & (position >= torch.tensor([self.firsts[row] for row in rows])[:, None])
        return ids.long(), real, wanted


def encode(texts: Sequence[str], tokenizer: Tokenizer, report: Report | None = None) -> list[Ids]:
    """Each text's ids, without special tokens. Tokenized in batches to bound memory."""
    encoded, done, total = [], 0, sum(map(len, texts))
    waiting = ((row, piece) for row, text in enumerate(texts) for piece in pieces(text))
    for batch in chunk_by_cost(waiting, lambda item: len(item[1]), BATCH_CHARACTERS):
        found = tokenizer.encode_all([piece for _, piece in batch], special=False)
        encoded += [
            (row, np.array(t.ids, np.int32)) for (row, _), t in zip(batch, found, strict=True)
        ]
        if report:
            report((done := done + sum(len(piece) for _, piece in batch)) / total)
    joined = [np.zeros(0, np.int32)] * len(texts)
    for row, parts in groupby(encoded, itemgetter(0)):
        joined[row] = np.concatenate([ids for _, ids in parts])
    return joined


def causal_examples(
    documents: Sequence[Document],
    tokenizer: Tokenizer,
    special: SpecialTokens,
    *,
    ended: bool,
    report: Report | None = None,
) -> list[Example]:
    """Whole documents as causal model input: start, [input, separator,] text, [end]."""
    start = [] if special.start is None else [special.start]
    end = [tokenizer.eos_id] if ended and tokenizer.eos_id is not None else []
    texts = encode([document.text for document in documents], tokenizer, report)
    inputs = encode([document.input or "" for document in documents], tokenizer)
    examples = []
    for document, text, given in zip(documents, texts, inputs, strict=True):
        # As in a prompt, a start token that the document already has is not repeated.
        if document.input is None:
            prompt, text = start, text[1:] if text[:1].tolist() == start else text
        else:
            given = given[1:] if given[:1].tolist() == start else given
            prompt = [*start, *given, *special.separator]
        ids = np.concatenate([np.array(prompt, np.int32), text, np.array(end, np.int32)])
        examples.append(Example(ids, max(1, len(prompt))))
    return examples


def split_into_blocks(
    documents: Sequence[Example], size: int, tokenizer: Tokenizer, start: int | None
) -> Iterator[Example]:
    """Examples of at most `size` tokens that predict each token of the documents once.

    A served model sees both prompts that follow the start token and windows that begin in mid-text.
    So every second block begins with the start token, if a line break is near.
    """
    ends_line = np.array([tokenizer.token_bytes(i).endswith(b"\n") for i in range(tokenizer.size)])
    for document in documents:
        ids, at, count = document.ids, 1, 0
        lead = ids[:1]
        while at < len(ids):
            stop = min(at + size - 1, len(ids))
            following = ids[stop - 1 : stop]
            if stop < len(ids) and count % 2 == 0 and start is not None:
                near = stop - size // 4
                if len(breaks := np.flatnonzero(ends_line[ids[near:stop]])):
                    stop, following = near + breaks[-1] + 1, np.array([start], np.int32)
            yield Example(np.concatenate([lead, ids[at:stop]]), 1)
            at, lead, count = stop, following, count + 1


def truncate_pair(pair: Example, size: int, special: SpecialTokens) -> Example:
    """Truncate a pair to `size` tokens, cutting the end of the longer side first."""
    kept = len(special.separator)
    output = pair.ids[pair.first :]
    first = min(pair.first, max(size - len(output), size // 2, kept + 1))
    prompt = np.concatenate([pair.ids[: first - kept], pair.ids[pair.first - kept : pair.first]])
    return Example(np.concatenate([prompt, output])[:size], first)


def masked_examples(
    documents: Sequence[Document], size: int, tokenizer: Tokenizer
) -> Iterator[Example]:
    """Examples for an encoder: at most `size` tokens each, special tokens included."""
    template = Template.of(tokenizer)
    before, after, capacity = template.before, template.after, size - len(template)
    for ids in encode([document.text for document in documents], tokenizer):
        for part in np.array_split(ids, -(-len(ids) // capacity)) if len(ids) else ():
            if not tokenizer.special_ids.issuperset(part.tolist()):
                yield Example(np.concatenate([before, part, after]).astype(np.int32), 0)
