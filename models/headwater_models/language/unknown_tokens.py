"""Text that a vocabulary cannot represent, and maps to its unknown token."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from headwater_models.notices import Notice
from headwater_models.transformer.tokenizer import Tokenizer
from headwater_models.transformer.tokens import Tokens


def unknown_id(tokenizer: Tokenizer) -> int | None:
    """The unknown token, if there really is one: GPT-2 names its end token as unknown."""
    unknown = tokenizer.unknown_id
    return None if unknown in (tokenizer.bos_id, tokenizer.eos_id) else unknown


def spelling_bits(tokenizer: Tokenizer, text: str, tokens: Tokens) -> NDArray[np.float64]:
    """For each token, the cost of saying which word an unknown token was: 8 bits for each byte of
    the word, and 8 to end it. 0 for any other token."""
    bits = np.zeros(len(tokens))
    if (unknown := unknown_id(tokenizer)) is not None:
        for at in np.flatnonzero(np.equal(tokens.ids, unknown)):
            start, end = tokens.offsets[at]
            bits[at] = 8 * (len(text[start:end].encode()) + 1)
    return bits


def unknown_notices(tokenizer: Tokenizer, sequences: Sequence[Sequence[int]]) -> list[Notice]:
    unknown = unknown_id(tokenizer)
    if unknown is None or not (count := sum(ids.count(unknown) for ids in sequences)):
        return []
    message = (
        f"{count:,} of the tokens are outside this model's vocabulary and were read as "
        f"{tokenizer.piece(unknown)}, whose probability is that of all unknown text together."
    )
    return [Notice("unknown_tokens", message)]
