"""Builds the report of a trained language model."""

from collections.abc import Iterator

from headwater.language_models.training_data import LanguageSpec, TrainingText
from headwater.schemas.language_models import (
    LanguageModelReport,
    LanguagePromotion,
    Objective,
    TextAccount,
)
from headwater_models.language.recipes.corpus import size_in_bytes
from headwater_models.language.recipes.fitting import TrainingResult
from headwater_models.language.recipes.options import LanguageMetrics
from headwater_models.notices import Notice


def objective(spec: LanguageSpec) -> Objective:
    if spec.kind == "masked_lm":
        return "masked_word"
    return "input_output" if spec.request.input_column else "next_token"


def make_report(
    spec: LanguageSpec,
    text: TrainingText,
    result: TrainingResult,
    metrics: LanguageMetrics,
    promotion: LanguagePromotion,
) -> LanguageModelReport:
    corpus, masked = text.corpus, spec.kind == "masked_lm"
    return LanguageModelReport(
        method=spec.request.method,
        objective=objective(spec),
        base=spec.base,
        data=TextAccount(
            dataset=spec.request.dataset,
            sha256=text.sha256,
            test_sha256=text.test_sha256,
            train_bytes=size_in_bytes(corpus.train),
            dev_bytes=size_in_bytes(corpus.dev),
            test_bytes=size_in_bytes(corpus.test),
            train_tokens=result.train_tokens,
        ),
        options=result.options.model_dump(mode="json", exclude_none=True),
        vocabulary_size=result.vocabulary_size,
        parameters=result.parameters,
        metrics=metrics,
        promotion=promotion,
        notices=[
            *spec.notices,
            *result.notices,
            *text.notices,
            *_metric_notices(metrics, masked=masked, words=spec.request.tokens == "word"),
        ],
        history=result.history,
    )


def _metric_notices(metrics: LanguageMetrics, *, masked: bool, words: bool) -> Iterator[Notice]:
    if not metrics.tokens:
        yield Notice(
            "nothing_held_out",
            "No unseen text was left for a test, so the metrics are null. Give more text, a "
            "test_fraction or a test_dataset.",
        )
    elif metrics.impossible_tokens:
        yield Notice(
            "zero_probability",
            f"The model gives {metrics.impossible_tokens:,} of {metrics.tokens:,} test tokens no "
            "probability, so its perplexity and bits per byte are infinite, and are shown as "
            "null. The default smoothing avoids that.",
        )
    elif masked:
        yield Notice(
            "pseudo_likelihood",
            "A masked model sees the text on both sides of a token, so its perplexity and bits "
            "per byte cannot be compared with those of a left-to-right model.",
        )
    elif words:
        yield Notice(
            "word_tokens",
            f"{metrics.unknown_tokens:,} of {metrics.tokens:,} test words are unknown. Perplexity "
            "counts them as one token. Bits per byte adds the cost of spelling them, and of the "
            "whitespace between words.",
        )
