"""Default options, chosen from the method and the amount of text."""

import math
from collections.abc import Sequence
from typing import Any

from headwater_models.language.recipes.options import LanguageOptions

# The floating-point operations in a default run, at 6 per weight and token: a few minutes on two
# cores. It is not a time limit, so that every machine trains the same model.
OPERATIONS = 1e13

_NEURAL: dict[str, dict[str, Any]] = {
    "lstm": {"layers": 1, "width": 256, "dropout": 0.2, "context": 64, "learning_rate": 8e-3},
    "scratch": {"layers": 2, "width": 128, "dropout": 0.1, "context": 256, "learning_rate": 3e-3},
    "finetune": {"context": 128, "learning_rate": 1e-4},
}
_BYTES_PER_TOKEN = {"byte": 1, "subword": 3, "word": 5}
_BATCH_TOKENS = {"lstm": 2048, "scratch": 1024, "finetune": 512}
_MAX_EPOCHS = {"lstm": 20, "scratch": 20, "finetune": 3}
_MIN_STEPS = {"lstm": 200, "scratch": 200, "finetune": 20}


def filled(options: LanguageOptions, **defaults: Any) -> LanguageOptions:
    missing = {name: value for name, value in defaults.items() if getattr(options, name) is None}
    return options.model_copy(update=missing)


def with_vocabulary(options: LanguageOptions, characters: int) -> LanguageOptions:
    """The default number of subwords lets each occur about a hundred times."""
    options = filled(options, tokens="subword")
    if options.tokens == "byte":
        return options
    subwords = min(8192, max(512, characters // 500))
    return filled(options, vocabulary_size=50_000 if options.tokens == "word" else subwords)


def with_smoothing(options: LanguageOptions) -> LanguageOptions:
    """Only Kneser-Ney handles unseen contexts well, so it gets a higher default order."""
    options = filled(options, smoothing="kneser_ney")
    if options.smoothing == "kneser_ney":
        return filled(options, order=7 if options.tokens == "byte" else 4, smooth_unigrams=True)
    options = filled(options, order=4 if options.tokens == "byte" else 2)
    return filled(options, k=0.01) if options.smoothing == "add_k" else options


def ngram_memory(options: LanguageOptions, size: int) -> float:
    """The bytes that counting a text of `size` bytes needs, if hardly any n-gram repeats."""
    options = with_smoothing(with_vocabulary(options, size))
    assert options.order and options.tokens
    tokens = size / _BYTES_PER_TOKEN[options.tokens]
    vocabulary = options.vocabulary_size or 256
    grams = sum(min(tokens, vocabulary**n) for n in range(1, options.order + 1))
    return 6 * size + 16 * tokens + 24 * grams  # copies of the text, its ids, and the counts


def with_network(options: LanguageOptions, *, pairs: bool) -> LanguageOptions:
    """A pair cannot be split into blocks, so pairs get a longer default context."""
    return filled(options, **_NEURAL[options.method] | ({"context": 512} if pairs else {}))


def with_budget(options: LanguageOptions, lengths: Sequence[int], weights: int) -> LanguageOptions:
    """The batch size and epochs for examples of these lengths and a network of this size."""
    tokens = sum(lengths)
    by_tokens = round(_BATCH_TOKENS[options.method] * len(lengths) / tokens)
    parts = 2 if options.shard else max(2, options.processes)
    batch_size = options.batch_size or max(2 * parts, min(by_tokens, 128))
    batches = math.ceil(len(lengths) / batch_size)
    wanted = max(_MAX_EPOCHS[options.method], _MIN_STEPS[options.method] / batches)
    affordable = max(OPERATIONS / (6 * weights * tokens), _MIN_STEPS[options.method] / batches)
    return filled(options, batch_size=batch_size, epochs=float(f"{min(wanted, affordable):.2g}"))
