"""What a text costs in bits beyond its tokens' probabilities, and the blocks that are compared.

A tokenizer that drops information would otherwise score better for it.
"""

import math
import re
from collections import Counter
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from headwater_models.language.recipes.vocabulary import pieces
from headwater_models.language.unknown_tokens import spelling_bits
from headwater_models.transformer.tokenizer import Tokenizer

BLOCK_WORDS = 8
_BLOCK = re.compile(rf"(?:\s*+\S{{1,12}}+){{1,{BLOCK_WORDS}}}|\s+")


def token_blocks(
    texts: Iterable[str], tokenizer: Tokenizer
) -> tuple[list[NDArray[np.intp]], NDArray[np.float64], int]:
    """For each text, the block in which each token starts. Then each block's bits for spelling out
    unknown words, and the number of those. Blocks depend on the text alone, not on the tokenizer.
    """
    blocks, bits, count, unknown = [], [np.zeros(0)], 0, 0
    for text in texts:
        own = [np.zeros(0, np.intp)]
        for piece in pieces(text):
            tokens = tokenizer.encode(piece, special=False)
            edges = [block.start() for block in _BLOCK.finditer(piece)]
            block = np.searchsorted(edges, [start for start, _ in tokens.offsets], "right") - 1
            spelling = spelling_bits(tokenizer, piece, tokens)
            own.append(count + block)
            bits.append(np.bincount(block, spelling, len(edges)).astype(np.float64))
            count, unknown = count + len(edges), unknown + int(np.count_nonzero(spelling))
        blocks.append(np.concatenate(own))
    return blocks, np.concatenate(bits), unknown


def whitespace_bits(texts: Iterable[str], tokenizer: Tokenizer) -> float:
    """The cost of saying which whitespace lies between words, if the tokens do not say so.

    Each run of whitespace is coded by its frequency, and each kind but a space is spelled once.
    """
    if tokenizer.encode("a \n a").ids != tokenizer.encode("a a").ids:
        return 0.0
    runs = Counter(run[0] for text in texts for run in re.finditer(r"\s+", text))
    total = runs.total()
    return sum(
        count * math.log2(total / count) + 8 * (len(run.encode()) + 1) * (run != " ")
        for run, count in runs.items()
    )
