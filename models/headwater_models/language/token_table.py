"""The bytes and display name of every token in a vocabulary."""

import numpy as np
import torch

from headwater_models.transformer.tokenizer import Tokenizer


def token_text(tokenizer: Tokenizer, id_: int) -> str:
    """` the` for GPT-2, `the` and `##ing` for BERT; `bytes:\\xe2\\x80` for part of a character."""
    entry, piece = tokenizer.piece(id_), tokenizer.token_bytes(id_)
    if entry.encode() in (b"##" + piece, piece.removeprefix(b" ")):
        return entry
    try:
        return piece.decode()
    except UnicodeDecodeError:
        return "bytes:" + "".join(f"\\x{byte:02x}" for byte in piece)


def is_vocabulary_piece(text: str) -> bool:
    """Whether the text is written as a vocabulary entry, like `##ing` or `Ġthe`."""
    return text.startswith(("##", "Ġ", "▁"))


class TokenTable:
    """Lists indexed by id. `size` is the model's, which may differ from its tokenizer's."""

    def __init__(self, tokenizer: Tokenizer, size: int) -> None:
        self.size = size
        self.special_ids = tokenizer.special_ids
        ids = range(max(size, tokenizer.size))
        self.pieces = [tokenizer.token_bytes(id_) for id_ in ids]
        """What each token adds to a text."""
        self.spaced = np.array([piece.startswith(b" ") for piece in self.pieces])
        self.space_mask = torch.from_numpy(self.spaced[:size]).float()
        # Names are the keys of OpenAI's `top_logprobs`, so they must be unique. Of two tokens with
        # one text the later keeps it, since the earlier is a byte-fallback token.
        texts = [token_text(tokenizer, id_) for id_ in ids]
        owners = {text: id_ for id_, text in enumerate(texts) if text}
        self.names = [
            text if owners.get(text) == id_ else f"token_id:{id_}" for id_, text in enumerate(texts)
        ]
        self._bytes = [tuple(piece) for piece in self.pieces]

    def describe(self, id_: int) -> tuple[int, str, tuple[int, ...]]:
        """A token's id, name and bytes."""
        return id_, self.names[id_], self._bytes[id_]
