"""A classifier's training report. Imports no torch: replies use these too."""

from typing import Any, Literal

from headwater_models.classifier.description import BaseVersion
from headwater_models.classifier.options import Measure
from headwater_models.notices import Notice
from headwater_models.records import Result
from headwater_models.training.plan import History
from headwater_models.transformer.kinds import Task

Interval = tuple[float, float]
HeldOut = Literal["test", "dev", "cross_validation"]


class Metrics(Result):
    """A metric is null if it does not apply to the task, or is undefined for these rows."""

    rows: int
    accuracy: float | None = None
    """For several labels a row, the share of rows whose whole set is right."""
    accuracy_interval: Interval | None = None
    """The 95% Wilson interval."""
    majority_baseline: float | None = None
    """The accuracy of always giving these rows' commonest answer."""
    macro_f1: float | None = None
    micro_f1: float | None = None
    auc: float | None = None
    """The mean over labels, each against the rest."""
    micro_auc: float | None = None
    """Over every pair of a row and a label."""
    log_loss: float | None = None
    calibration_error: float | None = None
    """The mean gap between probability and frequency, over ten bins."""
    coverage: float | None = None
    """The share of rows that an abstaining model answers. The figures above count every row."""
    answered_accuracy: float | None = None
    off_topic_rate: float | None = None
    """The share of rows that are turned away as off topic."""
    fast_share: float | None = None
    """The share of rows that the fast stage answers, if the version has one."""
    pearson_r: float | None = None
    pearson_r_interval: Interval | None = None
    """The 95% interval, by Fisher's transformation."""
    spearman_r: float | None = None
    rmse: float | None = None
    mae: float | None = None
    baseline_rmse: float | None = None
    """The RMSE of always predicting these rows' mean."""


class ClassifierRoc(Result):
    false_positive_rate: list[float]
    true_positive_rate: list[float]
    thresholds: list[float | None] = []
    """Each point gives the label from this probability up. The first gives it to no row, and has
    null. Empty in a report from 0.1.x."""


class Rate(Result):
    value: float | None
    interval: Interval | None
    """Exact bounds, each of which holds with 95% confidence: together, a 90% interval."""
    rows: int
    """The denominator."""


class LabelRates(Result):
    """Of the answers as they are served: a text on which the model abstains has no label."""

    label: str
    precision: Rate
    recall: Rate
    false_positive_rate: Rate


class TargetReport(Result):
    """The threshold chosen for a `target`, with figures on the held-out rows that chose it."""

    label: str
    measure: Measure
    value: float
    """As requested."""
    threshold: float
    met: bool
    """Whether the measure's whole interval meets `value`."""
    with_threshold: LabelRates
    without_threshold: LabelRates
    """What the same model would give with no target. The difference is the target's cost."""


class OffTopicReport(Result):
    rate: float
    """As requested."""
    interval: Interval
    """A 90% interval for the share of new on-topic texts that are turned away."""
    threshold: float
    rows: int
    """The held-out texts on which the threshold was chosen."""
    reference_texts: int
    """The training texts whose vectors are stored."""


class FastReport(Result):
    """What the fast stage answers and what it costs, on the rows of `measured_on`."""

    share: float
    """The share of these rows that it answers."""
    accuracy: float
    """Of the likeliest label, from the two stages together."""
    encoder_accuracy: float
    """The same, when the encoder answers every row."""
    loss: float
    """`encoder_accuracy` minus `accuracy`. On a few hundred rows, one row moves it by 0.002."""
    expected_loss: float
    """An estimate for new texts, raised to allow for the noise of few rows. It is at most 0.003."""
    rows: int
    """The number of these rows."""


class BaseTrial(Result):
    """One encoder that `base: auto` considered. All are scored frozen, on the same rows."""

    base: str
    """What to send as `base` to train on it."""
    status: Literal["chosen", "tried", "too_slow", "unavailable"]
    """`too_slow` is over the latency budget, and `unavailable` could not be fetched or run."""
    score: float | None = None
    """Cross-validated accuracy, micro-F1 or Pearson's r, by the task."""
    loss: float | None = None
    """The Brier score or squared error, which decides."""
    latency_ms: float | None = None
    """The time for one text of median length, on the worker's machine."""
    reason: str | None = None
    """Why it was not scored."""


class BaseChoice(Result):
    """How `base: auto` chose."""

    trials: list[BaseTrial]
    """One for each candidate."""
    rows: int
    """The training rows on which the candidates were compared."""
    max_latency_ms: float | None
    """The budget that applied, if any."""


class ClassFigures(Result):
    label: str
    support: int
    precision: float | None
    recall: float | None
    f1: float | None
    auc: float | None
    roc: ClassifierRoc | None


class Confusion(Result):
    labels: list[str]
    counts: list[list[int]]
    """A row for each true label and a column for each predicted one."""


class CalibrationBin(Result):
    rows: int
    mean_prob: float
    frequency: float


class CoverageRow(Result):
    threshold: float
    coverage: float
    precision: float | None


class Figures(Result):
    """How a model did on one set of rows."""

    metrics: Metrics
    by_class: list[ClassFigures] = []
    micro_roc: ClassifierRoc | None = None
    confusion: Confusion | None = None
    calibration: list[CalibrationBin] = []
    coverage: list[CoverageRow] = []
    target: LabelRates | None = None
    """For the label of the version's `target`."""


class Suspect(Result):
    """A held-out row that may be mislabelled: the model confidently predicts another label."""

    row: int
    split: HeldOut
    text: str
    text_pair: str | None
    given: list[str] | float
    predicted: list[str] | float
    loss: float


class Trial(Result):
    """One candidate model. All candidates are scored on the same held-out rows."""

    method: str
    dev_loss: float
    dev_score: float | None
    """Accuracy; micro-F1 for several labels a row; Pearson's r for a numeric target."""
    kept: bool


class PenaltyPoint(Result):
    """A linear head under one penalty. Both losses are Brier scores, or squared errors."""

    penalty: float
    train_loss: float
    dev_loss: float


class Promotion(Result):
    policy: Literal["if_better", "always", "never"]
    promoted: bool
    reason: str
    against: int | None = None
    """The version that was live."""
    rows: int = 0
    """The rows that both versions were scored on."""
    metric: str | None = None
    """`macro_f1` or `rmse`. Versions from 0.1.x may have `accuracy` or `micro_f1`."""
    new_score: float | None = None
    live_score: float | None = None
    added_labels: list[str] = []
    removed_labels: list[str] = []


class DataAccount(Result):
    dataset: str | None
    sha256: str | None
    dev_sha256: str | None = None
    test_sha256: str | None = None
    train_rows: int
    dev_rows: int
    test_rows: int
    folds: int | None
    duplicate_rows: int
    test_overlap: int
    """Rows of your own test split that repeat a training text. They are left out of the scores."""
    stored_labels: int = 0
    """Labels from `POST /v1/models/{name}/labels` that training used."""
    unlabelled_rows: int = 0


ScoredRows = Literal["all", "ordinary", "suggested", "outside_base_sample"]


class Summary(Result):
    """The part of the report that is stored as the version's record. It quotes no row."""

    task: Task
    labels: list[str]
    method: str
    """The method that made this version; never `auto`."""
    base: BaseVersion | None
    encoder: BaseVersion | None
    """The frozen encoder that this version needs, if it holds none of its own."""
    data: DataAccount
    options: dict[str, Any]
    """The request, with the values that were chosen for it."""
    sent: dict[str, Any] | None = None
    """The fields that the user sent, which retraining repeats. Null from 0.1.x."""
    measured_on: HeldOut | None
    """Null if the version has not been measured: `metrics.rows` is then 0."""
    scored_rows: ScoredRows = "all"
    """`ordinary` leaves out the rows that were suggested for being hard. `suggested` includes them,
    so it is no estimate for new texts. `outside_base_sample` leaves out those that chose the
    base."""
    metrics: Metrics
    temperature: float
    abstain_below: float | None
    label_threshold: float | None
    off_topic: OffTopicReport | None = None
    target: TargetReport | None = None
    fast: FastReport | None = None
    """Null if the version has no fast stage."""
    base_choice: BaseChoice | None = None
    """Null unless the request had `base: auto`."""
    trials: list[Trial]
    promotion: Promotion
    notices: list[Notice]


class Report(Summary):
    request: dict[str, Any] | None = None
    """A body for `POST /v1/classifiers` that trains this model again from the same data, under any
    name. Null from 0.1.x."""
    history: History | None
    """The learning curve by step."""
    penalty_path: list[PenaltyPoint] = []
    """The learning curve of a linear head on a frozen encoder, which takes no steps."""
    dev: Figures | None
    """On the dev split or across the folds: the rows that every choice was made on. Null if the
    version has not been measured."""
    test: Figures | None
    test_without_overlap: Metrics | None = None
    """The test metrics, if some test rows repeat a training text."""
    fold_scores: list[float | None] = []
    mislabeled: list[Suspect] | None = None
    """Null for the inference-only key, and once the data set has been deleted."""
