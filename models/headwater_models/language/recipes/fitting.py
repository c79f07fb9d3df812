"""Train a language model of any method, and store it in a folder."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from safetensors import safe_open

from headwater_models.card import write_card
from headwater_models.errors import InputError
from headwater_models.language.causal import UNLIMITED_CONTEXT, SpecialTokens
from headwater_models.language.recipes import defaults
from headwater_models.language.recipes.corpus import Corpus, Document
from headwater_models.language.recipes.examples import (
    Example,
    Examples,
    causal_examples,
    masked_examples,
    split_into_blocks,
    truncate_pair,
)
from headwater_models.language.recipes.lstm import LstmNetwork
from headwater_models.language.recipes.networks import Pretrained, ScratchConfig
from headwater_models.language.recipes.ngram import Estimator, NgramModel
from headwater_models.language.recipes.ngram_counts import count_levels
from headwater_models.language.recipes.options import LanguageOptions
from headwater_models.language.recipes.tasks import LanguageTask, MaskedWord, NextToken
from headwater_models.language.recipes.vocabulary import learn_tokenizer
from headwater_models.notices import Notice
from headwater_models.supervision import Report, Supervisor
from headwater_models.training.memory import check_memory
from headwater_models.training.plan import History, Plan
from headwater_models.training.progress import ProgressRange
from headwater_models.training.train import train
from headwater_models.transformer.hardware import choose_device
from headwater_models.transformer.kinds import kind_of
from headwater_models.transformer.tokenizer import Tokenizer

# Plain text, so that a pretrained model needs no new row in its embeddings.
PRETRAINED_SEPARATOR = "\n###\n"
DEV_SHARE_OF_WORK = 0.03  # dev tokens per evaluation, as a fraction of all training tokens
MIN_DEV_TOKENS = 2048


@dataclass(frozen=True)
class TrainingResult:
    options: LanguageOptions
    """With every default filled in."""
    vocabulary_size: int
    train_tokens: int
    parameters: int
    history: History | None = None
    notices: list[Notice] = field(default_factory=list)


def fit(
    corpus: Corpus,
    options: LanguageOptions,
    folder: Path,
    supervisor: Supervisor,
    *,
    base: Path | None = None,
    device: str = "auto",
) -> TrainingResult:
    """`base` is the transformers folder that `finetune` starts from."""
    if options.method == "ngram":
        return _fit_ngram(corpus, options, folder, supervisor)
    asked, options = options, defaults.with_network(options, pairs=corpus.pairs)
    context = options.context
    assert context
    preparing = ProgressRange(supervisor, 0, 0)  # reports let a cancelled job stop
    source: ScratchConfig | Pretrained
    if base is None:
        context = UNLIMITED_CONTEXT if options.method == "lstm" else context
        options, tokenizer, special = _learn_vocabulary(corpus, options, context, folder, preparing)
        sizes = options.model_dump(include={"width", "layers", "context", "dropout"})
        source = ScratchConfig(options.method == "lstm", tokenizer.size, **sizes)
        weights = source.weights
    else:
        tokenizer, source = Tokenizer.load(base), Pretrained(base, kind_of(base) != "causal_lm")
        options = options.model_copy(update={"context": min(context, tokenizer.context)})
        start = tokenizer.eos_id if tokenizer.bos_id is None else tokenizer.bos_id
        separator = tokenizer.encode(PRETRAINED_SEPARATOR, special=False).ids
        special = SpecialTokens(start, frozenset(), tuple(separator) if corpus.pairs else ())
        weights = _weights_in(base)

    check_memory(weights, options.processes, choose_device(device), options.shard)
    prepare = partial(_examples, corpus, options, source, tokenizer, special, preparing.report)
    (examples, cut), (dev, _) = prepare(corpus.train), prepare(corpus.dev)
    lengths = [len(example.ids) for example in examples]
    if not examples:
        raise _no_tokens()
    chosen = defaults.with_budget(options, lengths, weights)
    assert chosen.epochs
    dev = _subsample(dev, max(MIN_DEV_TOKENS, DEV_SHARE_OF_WORK * chosen.epochs * sum(lengths)))
    task_factory = _task_factory(source, examples, dev, chosen, tokenizer)
    task, history = train(task_factory, _plan(chosen, device), supervisor)
    _save(task, folder, special, base)

    notices = list(_notices(history, cut, asked, chosen))
    parameters = sum(parameter.numel() for parameter in task.parameters())
    tokens = sum(len(example.ids) - example.first for example in examples)
    return TrainingResult(chosen, tokenizer.size, tokens, parameters, history, notices)


def _fit_ngram(
    corpus: Corpus, options: LanguageOptions, folder: Path, supervisor: Supervisor
) -> TrainingResult:
    options, tokenizer, special = _learn_vocabulary(
        corpus, options, UNLIMITED_CONTEXT, folder, ProgressRange(supervisor, 0, 0.2)
    )
    options = defaults.with_smoothing(options)
    assert options.order and options.smoothing
    tokenizing, counting = ProgressRange(supervisor, 0.2, 0.6), ProgressRange(supervisor, 0.6, 1)
    ended = not corpus.continuous
    examples = causal_examples(
        corpus.train, tokenizer, special, ended=ended, report=tokenizing.report
    )
    texts = [example.ids[1:] for example in examples]
    if not any((ids != special.start).any() for ids in texts):
        raise _no_tokens()
    levels = count_levels(texts, options.order, tokenizer.size, options.smoothing, counting.report)
    estimator = Estimator(
        options.smoothing, options.k or 0.0, options.discount, bool(options.smooth_unigrams)
    )
    NgramModel(levels, tokenizer.size, estimator).save(folder)
    grams = sum(len(level.grams) for level in levels)
    return TrainingResult(options, tokenizer.size, sum(map(len, texts)), grams)


def _learn_vocabulary(
    corpus: Corpus, options: LanguageOptions, context: int, folder: Path, supervisor: Supervisor
) -> tuple[LanguageOptions, Tokenizer, SpecialTokens]:
    texts = [text for document in corpus.train for text in (document.input, document.text) if text]
    options = defaults.with_vocabulary(options, sum(map(len, texts)))
    assert options.tokens
    size = options.vocabulary_size or 0
    return options, *learn_tokenizer(
        texts, options.tokens, size, context, folder, pairs=corpus.pairs, report=supervisor.report
    )


def _weights_in(folder: Path) -> int:
    count = 0
    for file in folder.glob("*.safetensors"):
        with safe_open(file, "pt") as tensors:
            names = tensors.keys()
            count += sum(math.prod(tensors.get_slice(name).get_shape()) for name in names)
    return max(1, count)


def _examples(
    corpus: Corpus,
    options: LanguageOptions,
    source: ScratchConfig | Pretrained,
    tokenizer: Tokenizer,
    special: SpecialTokens,
    report: Report,
    documents: list[Document],
) -> tuple[list[Example], int]:
    """The examples, and how many pairs had to be cut."""
    size = options.context or 0
    if isinstance(source, Pretrained) and source.masked:
        return list(masked_examples(documents, size, tokenizer)), 0
    whole = causal_examples(
        documents, tokenizer, special, ended=not corpus.continuous, report=report
    )
    if not corpus.pairs:
        return list(split_into_blocks(whole, size, tokenizer, special.start)), 0
    cut = sum(len(pair.ids) > size for pair in whole)
    return [truncate_pair(pair, size, special) for pair in whole], cut


def _subsample(examples: list[Example], tokens: float) -> list[Example]:
    """Evenly spaced examples that total about `tokens`, or all of them."""
    return examples[:: max(1, round(sum(len(example.ids) for example in examples) / tokens))]


def _task_factory(
    source: ScratchConfig | Pretrained,
    examples: list[Example],
    dev: list[Example],
    options: LanguageOptions,
    tokenizer: Tokenizer,
) -> Callable[[], LanguageTask]:
    given: dict[str, Any] = {
        "source": source,
        "train_examples": Examples.pack(examples),
        "dev_examples": Examples.pack(dev),
        "rate": options.learning_rate,
    }
    task_class: Callable[..., LanguageTask] = NextToken
    if isinstance(source, Pretrained) and source.masked:
        task_class = MaskedWord
        given |= {"mask_id": tokenizer.mask_id, "special_ids": sorted(tokenizer.special_ids)}
    return partial(task_class, **given)


def _plan(options: LanguageOptions, device: str) -> Plan:
    assert options.epochs and options.batch_size
    pretrained = options.method == "finetune"
    return Plan(
        epochs=options.epochs,
        batch_size=options.batch_size,
        seed=options.seed,
        warmup=0.1 if pretrained else 0.05,
        weight_decay=0.01 if pretrained else 0.1,
        beta2=0.99,
        evaluations=4 if pretrained else 10,
        evaluate_first=pretrained,
        part_tokens=512 if pretrained else 2048,  # logits are (tokens, vocabulary)
        processes=options.processes,
        shard=options.shard,
        device=device,
        bf16=options.method != "lstm",  # rounding would build up along the sequence
    )


def _save(task: LanguageTask, folder: Path, special: SpecialTokens, base: Path | None) -> None:
    if isinstance(task.network, LstmNetwork):
        task.network.save(folder, special.separator)
        return
    task.network.model.save_pretrained(folder)
    if base is not None:
        from transformers import AutoTokenizer

        tokenizer = AutoTokenizer.from_pretrained(
            base, local_files_only=True, trust_remote_code=False
        )
        tokenizer.save_pretrained(folder)
    write_card(folder, "transformer", separator=list(special.separator))


def _notices(
    history: History, cut: int, asked: LanguageOptions, options: LanguageOptions
) -> Iterator[Notice]:
    if cut:
        yield Notice(
            "pairs_truncated",
            f"{cut:,} training pairs were longer than {options.context:,} tokens and were cut. "
            "Raise context, if the model allows, or shorten them.",
        )
    if asked.context not in (None, options.context):
        yield Notice(
            "context_lowered", f"context was lowered to the base's {options.context:,} tokens."
        )
    if asked.epochs is None and options.epochs and options.epochs < 1:
        yield Notice(
            "partial_epoch",
            f"To finish in minutes, training used {100 * options.epochs:.2g}% of the text. "
            "Set epochs to 1 or more for a better model.",
        )
    if history.best_step == 0:
        yield Notice(
            "no_improvement",
            "No step of training did better on the dev text than the base, so this version has "
            "the base's weights. Try a smaller learning_rate or more text.",
        )


def _no_tokens() -> InputError:
    return InputError(
        "The training text has no tokens that this model can learn from. Give it more text, or "
        "choose a base whose vocabulary fits it.",
        code="too_little_text",
        param="dataset",
    )
