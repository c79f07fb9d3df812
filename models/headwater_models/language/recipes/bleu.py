"""BLEU of a model's greedy outputs (Papineni et al. 2002), by sacrebleu (Post 2018)."""

import re
from collections.abc import Sequence

import torch

from headwater_models.language.causal import CausalModel
from headwater_models.language.causal_inputs import CausalInput, run_causal
from headwater_models.language.generation import Detokenizer, Generation, advance
from headwater_models.language.logprobs import LogprobParams
from headwater_models.language.recipes.corpus import Document
from headwater_models.language.recipes.examples import causal_examples, truncate_pair
from headwater_models.language.sampling import LogitsWarper, Sampler, SamplingParams
from headwater_models.language.token_table import TokenTable
from headwater_models.supervision import Report
from headwater_models.transformer.tokenizer import Tokenizer

MAX_PAIRS = 500
BATCH_PAIRS = 16
# Thai, Lao, Burmese, Khmer, kana and Chinese characters.
_UNSPACED = re.compile("[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff]")


@torch.no_grad()
def bleu(
    model: CausalModel, tokenizer: Tokenizer, pairs: Sequence[Document], report: Report
) -> tuple[float, str, int]:
    """The score from 0 to 100, sacrebleu's signature, and the number of pairs."""
    from sacrebleu.metrics.bleu import BLEU

    pairs = pairs[:: -(-len(pairs) // MAX_PAIRS)]
    special, table = model.special_tokens, TokenTable(tokenizer, model.vocabulary_size)
    examples = causal_examples(pairs, tokenizer, special, ended=True)
    longest = 2 * max(len(example.ids) - example.first for example in examples)
    greedy, texts = SamplingParams(LogitsWarper(temperature=0)), [""] * len(pairs)
    for start in range(0, len(pairs), BATCH_PAIRS):
        prompts, running = [], {}
        for row, example in enumerate(examples[start : start + BATCH_PAIRS], start):
            pair, past = truncate_pair(example, model.context, special), model.new_past()
            prompts.append(
                CausalInput(pair.ids[: pair.first].tolist(), LogprobParams(last=True), past)
            )
            limit = min(longest, model.context - pair.first)
            running[row] = Generation(
                past, table, Sampler(greedy, 0), Detokenizer(), special.ends, limit
            )
        first = zip(running.values(), run_causal(model, prompts), strict=True)
        steps = [generation.draw(scores.last) for generation, scores in first]
        while running:
            report(start / len(pairs))
            for row, step in zip(list(running), steps, strict=True):
                texts[row] += step.text
                if step.finish:
                    del running[row]
            steps = advance(model, list(running.values())) if running else []
    # The effective order matters only if no output has four words, where plain BLEU is always 0.
    references = [pair.text for pair in pairs]
    metric = BLEU(effective_order=True, force=True, tokenize=_tokenizer_for(references))
    score = metric.corpus_score(texts, [references]).score
    return min(score, 100.0), str(metric.get_signature()), len(pairs)


def _tokenizer_for(references: Sequence[str]) -> str:
    """sacrebleu's default splits at spaces, which would make a Chinese sentence one word."""
    letters = "".join(filter(str.isalpha, "".join(references)))
    return "char" if 2 * len(_UNSPACED.findall(letters)) > len(letters) else "13a"
