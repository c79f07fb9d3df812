"""A language model's training options and metrics. Imports no torch."""

from dataclasses import dataclass
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from headwater_models.records import Options
from headwater_models.training.plan import Processes, Shard, check_shard

Method = Literal["ngram", "lstm", "scratch", "finetune"]
Unit = Literal["subword", "byte", "word"]
Smoothing = Literal["kneser_ney", "add_k", "none"]

_NEURAL = ("lstm", "scratch", "finetune")
_METHODS_OF = {
    **dict.fromkeys(("tokens", "vocabulary_size"), ("ngram", "lstm", "scratch")),
    **dict.fromkeys(("order", "smoothing", "k", "discount", "smooth_unigrams"), ("ngram",)),
    **dict.fromkeys(("layers", "width", "dropout"), ("lstm", "scratch")),
    **dict.fromkeys(("context", "epochs", "batch_size", "learning_rate"), _NEURAL),
}
_SMOOTHING_OF = {"k": "add_k", "discount": "kneser_ney", "smooth_unigrams": "kneser_ney"}


class LanguageOptions(Options):
    """An option that is left out is chosen from the method and the amount of text."""

    method: Method

    tokens: Unit | None = None
    """What a token is: a learned `subword` (the default), a `byte`, or a run of non-whitespace."""
    vocabulary_size: Annotated[int, Field(ge=4, le=200_000)] | None = None
    """The most tokens in the vocabulary, special ones included."""

    order: Annotated[int, Field(ge=1, le=12)] | None = None
    """The n of an n-gram."""
    smoothing: Smoothing | None = None
    """Interpolated `kneser_ney` (the default), `add_k`, or `none` for plain counts."""
    k: Annotated[float, Field(ge=1e-9, le=1000)] | None = None
    """What `add_k` adds to every count; 1 is Laplace smoothing."""
    discount: Annotated[float, Field(ge=1e-6, le=1)] | None = None
    """Kneser-Ney's discount. By default it is estimated for each order."""
    smooth_unigrams: bool | None = None
    """Whether Kneser-Ney keeps some probability for tokens that it never saw. NLTK does not."""

    layers: Annotated[int, Field(ge=1, le=24)] | None = None
    width: Annotated[int, Field(ge=32, le=2048, multiple_of=32)] | None = None
    dropout: Annotated[float, Field(ge=0, le=0.9)] | None = None

    context: Annotated[int, Field(ge=8, le=8192)] | None = None
    """The most tokens in a training example, and the context of a `scratch` model."""
    epochs: Annotated[float, Field(gt=0, le=1000)] | None = None
    """Passes over the text; a fraction is allowed. The default takes minutes on two cores."""
    batch_size: Annotated[int, Field(ge=1, le=4096)] | None = None
    learning_rate: Annotated[float, Field(gt=0, le=1000)] | None = None
    seed: Annotated[int, Field(ge=0, lt=2**32)] = 0
    processes: Processes = 1
    shard: Shard = False

    @model_validator(mode="after")
    def _every_option_applies(self) -> Self:
        for name, methods in _METHODS_OF.items():
            if getattr(self, name) is not None and self.method not in methods:
                raise ValueError(f"{name} is an option of {', '.join(methods)} only: leave it out")
        for name, smoothing in _SMOOTHING_OF.items():
            if getattr(self, name) is not None and (self.smoothing or "kneser_ney") != smoothing:
                raise ValueError(f"{name} needs smoothing: {smoothing}")
        if self.shard:
            check_shard(self, "`method: ngram`" if self.method == "ngram" else None)
        if self.method == "ngram" and self.processes > 1:
            raise ValueError("an n-gram model is counted in one process: leave processes out")
        if self.vocabulary_size is not None and self.tokens == "byte":
            raise ValueError("byte tokens have a fixed vocabulary: leave vocabulary_size out")
        if self.tokens != "word" and (self.vocabulary_size or 259) < 259:
            raise ValueError("vocabulary_size must be 259 or more, to hold every byte")
        return self


@dataclass(frozen=True)
class LanguageMetrics:
    """How well a model predicts held-out text. A figure that is not defined is null."""

    perplexity: float | None = None
    bits_per_byte: float | None = None
    logprob: float | None = None
    tokens: int = 0
    bytes: int = 0
    impossible_tokens: int = 0
    unknown_tokens: int = 0
    bleu: float | None = None
    bleu_signature: str | None = None
    bleu_pairs: int | None = None
