"""A classifier's training options. Imports no torch: requests use these too."""

from typing import Annotated, Literal, Self, get_args

from pydantic import Field, model_validator

from headwater_models import records
from headwater_models.training.plan import Processes, Shard, check_shard

Method = Literal["auto", "head", "finetune", "mlp", "cnn"]
BASELINES: tuple[Method, ...] = ("mlp", "cnn")
Measure = Literal["precision", "recall", "false_positive_rate"]
Share = Annotated[float, Field(ge=1e-6, le=1 - 1e-6)]


class MlpHead(records.Options):
    """A head with hidden layers."""

    hidden: list[Annotated[int, Field(ge=1, le=4096)]] = Field([256], min_length=1, max_length=8)
    """The width of each hidden layer."""
    activation: Literal["logistic", "tanh", "relu"] = "relu"
    dropout: float = Field(0.2, ge=0, le=0.9)
    batch_norm: bool = False


class Target(records.Options):
    """A label, and one figure that it must keep on new texts."""

    label: str = Field(min_length=1, max_length=1000, coerce_numbers_to_str=True)
    precision: Share | None = None
    """At least this share of the texts that are given the label have it."""
    recall: Share | None = None
    """At least this share of the texts that have the label are given it."""
    false_positive_rate: Share | None = None
    """At most this share of the other texts are given the label."""

    @model_validator(mode="after")
    def _has_one_measure(self) -> Self:
        if sum(getattr(self, name) is not None for name in get_args(Measure)) != 1:
            raise ValueError("Give one of `precision`, `recall` and `false_positive_rate`.")
        return self

    @property
    def measure(self) -> Measure:
        return "precision" if self.precision else "recall" if self.recall else "false_positive_rate"

    @property
    def value(self) -> float:
        return float(getattr(self, self.measure))


class Options(records.Options):
    """An option left null is chosen from the data and the base, and the report gives its value."""

    method: Method = "auto"
    """`head` leaves the encoder frozen, `finetune` tunes it, and `auto` keeps the better of the
    two. `mlp` and `cnn` are baselines over static word vectors."""
    head: Literal["linear", "mlp"] | MlpHead | None = None
    """Linear by default, except for `method: mlp`."""
    epochs: float | None = Field(None, gt=0, le=10_000)
    """The most passes over the training rows. A linear head on a frozen encoder needs none."""
    learning_rate: float | None = Field(None, gt=0, le=1e6)
    """The encoder's peak rate in fine-tuning; otherwise that of the whole model."""
    batch_size: int | None = Field(None, ge=1, le=4096)
    early_stopping: bool = True
    """Keep the weights that did best on dev, and stop once they no longer improve."""
    class_weight: Literal["auto", "none", "balanced"] = "auto"
    """`balanced` makes every class count equally. `auto` goes half-way, if classes are skewed."""
    max_length: int | None = Field(None, ge=8, le=32_768)
    """The length of a window. A longer text is pooled over several."""
    tune_vectors: bool = False
    """Whether a baseline tunes its word vectors."""
    abstain_precision: float | None = Field(None, gt=0, lt=1)
    """Answer `label: null` below the probability at which dev answers are right this often.
    If left out, it is the live version's; null turns abstaining off."""
    off_topic_rate: float | None = Field(None, ge=0.001, le=0.5)
    """Turn away texts that are unlike the training texts, and with them this share of those that
    are on topic. If left out, it is the live version's; null turns it off."""
    target: Target | None = None
    """Give one label a threshold of its own, so that it keeps a precision, recall or
    false-positive rate. If left out, it is the live version's; null turns it off."""
    fast: bool = False
    """Put a linear model on words before the encoder, to answer the texts that it is sure of. It
    answers as many as it can while losing at most 0.3 points of accuracy."""
    dev_fraction: float | None = Field(None, ge=0.01, le=0.4)
    test_fraction: float | None = Field(None, ge=0, le=0.4)
    folds: int | None = Field(None, ge=2, le=20)
    """Cross-validate in place of a dev split, then fit on all the folds."""
    seed: int = Field(0, ge=0, le=2**32 - 1)
    processes: Processes = 1
    shard: Shard = False

    @model_validator(mode="after")
    def _reject_conflicts(self) -> Self:
        if self.folds and self.dev_fraction:
            raise ValueError("`folds` takes the place of a dev split: leave out `dev_fraction`.")
        if self.method == "mlp" and self.head == "linear":
            raise ValueError("`method: mlp` has hidden layers: leave out `head: linear`.")
        if self.tune_vectors and self.method not in BASELINES:
            raise ValueError("`tune_vectors` is for the methods `mlp` and `cnn`.")
        if self.max_length and self.method in BASELINES:
            raise ValueError("`mlp` and `cnn` read a text whole: leave out `max_length`.")
        if self.shard:
            check_shard(self, self._obstacle_to_sharding())
        return self

    def _obstacle_to_sharding(self) -> str | None:
        if self.method not in ("auto", "finetune"):
            return f"`method: {self.method}` tunes no encoder, so it"
        return "A head with `batch_norm`" if self.mlp and self.mlp.batch_norm else None

    @property
    def mlp(self) -> MlpHead | None:
        if isinstance(self.head, MlpHead):
            return self.head
        return MlpHead() if "mlp" in (self.head, self.method) else None
