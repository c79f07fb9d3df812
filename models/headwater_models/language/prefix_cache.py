"""A cache of recent prompts' keys and values, so that only a prompt's new tokens are run."""

from collections.abc import Sequence
from dataclasses import dataclass

from headwater_models.language.causal import FixedState, Past
from headwater_models.language.causal_inputs import CausalInput
from headwater_models.language.logprobs import LogprobParams
from headwater_models.language.sampling import Floats

MAX_BYTES = 128 * 2**20
MAX_PROMPTS = 32
# A shorter context is cheaper to run again than to copy from the cache.
SHORT_CONTEXT = 4


@dataclass(frozen=True)
class Prefix:
    """A prompt after its forward pass. To continue it, fork `past`: it is shared."""

    ids: tuple[int, ...]
    past: Past
    logprobs: Floats
    """Of the next token."""
    shift: float = 0.0
    """`logprobs` plus this gives the model's logits."""

    def continue_with(self, ids: Sequence[int], params: LogprobParams) -> CausalInput:
        if len(self.ids) < SHORT_CONTEXT:
            return CausalInput([*self.ids, *ids], params)
        return CausalInput(ids, params, self.past, shared=len(self.ids))


class PrefixCache:
    def __init__(self, max_bytes: int = MAX_BYTES) -> None:
        self._max_bytes = max_bytes
        self._entries: list[tuple[Prefix, int]] = []  # with their sizes, the newest last

    def nearest(self, ids: tuple[int, ...]) -> tuple[Prefix | None, int]:
        """The prompt that shares most leading tokens with `ids`, and how many."""
        shares = [(prefix, _shared(prefix.ids, ids)) for prefix, _ in self._entries]
        return max(shares, key=lambda share: (share[1], -len(share[0].ids)), default=(None, 0))

    def add(self, prefix: Prefix) -> None:
        if isinstance(prefix.past, FixedState) or prefix.past.nbytes > self._max_bytes:
            return
        self._entries = [entry for entry in self._entries if entry[0].ids != prefix.ids]
        self._entries.append((prefix, prefix.past.nbytes))
        while (
            len(self._entries) > MAX_PROMPTS
            or sum(size for _, size in self._entries) > self._max_bytes
        ):
            del self._entries[0]


def _shared(one: Sequence[int], other: Sequence[int]) -> int:
    differences = (index for index, (a, b) in enumerate(zip(one, other, strict=False)) if a != b)
    return next(differences, min(len(one), len(other)))
