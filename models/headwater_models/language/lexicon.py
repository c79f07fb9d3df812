"""Every token of a vocabulary, spelt out once."""

import numpy as np
import torch

from headwater_models.transformer.tokenizer import Tokenizer


def token_text(tokenizer: Tokenizer, id_: int) -> str:
    """` the` for GPT-2, `the` and `##ing` for BERT; `bytes:\\xe2\\x80` for part of a character."""
    spelling, piece = tokenizer.piece(id_), tokenizer.token_bytes(id_)
    if spelling.encode() in (b"##" + piece, piece.removeprefix(b" ")):
        return spelling
    try:
        return piece.decode()
    except UnicodeDecodeError:
        return "bytes:" + "".join(f"\\x{byte:02x}" for byte in piece)


class Lexicon:
    """Lists indexed by id. `size` is the model's, which may differ from its tokenizer's."""

    def __init__(self, tokenizer: Tokenizer, size: int) -> None:
        self.size = size
        self.special_ids = tokenizer.special_ids
        ids = range(max(size, tokenizer.size))
        self.pieces = [tokenizer.token_bytes(id_) for id_ in ids]
        """What each token adds to a text."""
        self.spaced = np.array([piece.startswith(b" ") for piece in self.pieces])
        self.space_mask = torch.from_numpy(self.spaced[:size]).float()
        # Names are the keys of OpenAI's `top_logprobs`, so no two may be alike. Where they are,
        # the later token is the ordinary one and the earlier a fallback for a single byte.
        texts = [token_text(tokenizer, id_) for id_ in ids]
        owners = {text: id_ for id_, text in enumerate(texts) if text}
        self.names = [
            text if owners.get(text) == id_ else f"token_id:{id_}" for id_, text in enumerate(texts)
        ]
        self._bytes = [tuple(piece) for piece in self.pieces]

    def describe(self, id_: int) -> tuple[int, str, tuple[int, ...]]:
        """A token's id, name and bytes."""
        return id_, self.names[id_], self._bytes[id_]
