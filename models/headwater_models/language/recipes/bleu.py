"""BLEU of a model's greedy outputs (Papineni et al. 2002), by sacrebleu (Post 2018)."""

from collections.abc import Callable, Sequence
from functools import partial

import torch

from headwater_models.language.causal import CausalModel
from headwater_models.language.recipes.corpus import Document
from headwater_models.language.recipes.examples import framed, shortened
from headwater_models.transformer.tokenizer import Tokenizer

MOST_PAIRS = 500
PAIRS_AT_ONCE = 16


def bleu(
    model: CausalModel,
    tokenizer: Tokenizer,
    pairs: Sequence[Document],
    report: Callable[[float], None],
) -> tuple[float, str, int]:
    """The score from 0 to 100, sacrebleu's signature, and the number of pairs."""
    from sacrebleu.metrics.bleu import BLEU

    pairs = pairs[:: -(-len(pairs) // MOST_PAIRS)]
    examples = framed(pairs, tokenizer, model.framing, ended=True)
    longest = 2 * max(len(example.ids) - example.first for example in examples)
    fitted = (shortened(example, model.context, model.framing) for example in examples)
    prompts = [example.ids[: example.first].tolist() for example in fitted]
    outputs: list[list[int]] = []
    for start in range(0, len(prompts), PAIRS_AT_ONCE):
        alive = partial(report, start / len(prompts))
        outputs += _greedy(model, prompts[start : start + PAIRS_AT_ONCE], longest, alive)
    # The effective order matters only if no output has four words, where plain BLEU is always 0.
    metric = BLEU(effective_order=True, force=True)
    texts = [tokenizer.decode(ids) for ids in outputs]
    score = metric.corpus_score(texts, [[pair.text for pair in pairs]]).score
    return min(score, 100.0), str(metric.get_signature()), len(pairs)


@torch.no_grad()
def _greedy(
    model: CausalModel, prompts: list[list[int]], longest: int, alive: Callable[[], None]
) -> list[list[int]]:
    outputs: list[list[int]] = [[] for _ in prompts]
    pasts = [model.begin() for _ in prompts]
    unread = dict(enumerate(prompts))
    while unread:
        alive()
        rows = list(unread)
        states = model.read(list(unread.values()), [pasts[row] for row in rows], [1] * len(rows))
        unread = {}
        for row, token in zip(rows, model.logits(states).argmax(1).tolist(), strict=True):
            if token not in model.framing.ends:
                outputs[row].append(token)
                if len(outputs[row]) < min(longest, model.context - len(prompts[row])):
                    unread[row] = [token]
    return outputs
