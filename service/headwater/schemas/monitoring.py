"""Monitoring settings, and what is reported of a classifier's traffic."""

from typing import Literal

from pydantic import Field

from headwater.schemas.base import Reply, Request, examples
from headwater_models.notices import Notice

HISTORY_DAYS = 365
LARGEST_WINDOW = 5000

Abstention = Literal["unsure", "off_topic"]


class MonitoringRequest(Request):
    model_config = examples({"keep_text": True, "keep_days": 7})

    sample: float = Field(1.0, ge=0, le=1)
    """The share of predictions that are recorded. 0 turns monitoring off."""
    keep_text: bool = False
    """Whether their texts are kept. `false` also deletes those kept so far."""
    keep_days: float = Field(30, gt=0, le=HISTORY_DAYS)
    """How long a text is kept."""
    shadow: int | None = Field(None, ge=1, le=2**31 - 1)
    """A version that also answers the recorded texts, after the reply and unseen by the caller."""
    drift_window: int = Field(500, ge=100, le=LARGEST_WINDOW)
    """How many of the latest distinct texts are tested for drift."""


class Monitoring(Reply):
    model: str
    enabled: bool
    """Whether `sample` is above 0."""
    sample: float
    keep_text: bool
    keep_days: float
    shadow: int | None
    drift_window: int
    notices: list[Notice] = []


class Answer(Reply):
    label: str | None = None
    """Null on abstaining, and for multi-label and numeric models."""
    labels: list[str] = []
    """A multi-label model's labels, or the one label that was or would have been given."""
    prob: float | None = None
    """The probability of that one label, or of a multi-label model's likeliest."""
    abstained: Abstention | None = None


class KeptText(Answer):
    prediction_id: str
    created: float
    version: int
    text: str
    text_pair: str | None
    unfamiliar: bool | None
    """Whether it is far from the training texts, or in a new cluster. Null if not measured."""


class KeptTextList(Reply):
    object: Literal["list"] = "list"
    data: list[KeptText]
    next_cursor: str | None = None
    """Send it as `cursor` for the next page. Null on the last page."""


class Topic(Reply):
    count: int
    """Its distinct texts in the window."""
    label: str | None
    """The label that most of them were closest to."""
    examples: list[str]
    """Its most typical texts. Empty unless `keep_text` is on."""
    prediction_ids: list[str]
    """The examples' ids, in the same order."""


class Drift(Reply):
    status: Literal["tested", "too_few_texts", "no_reference"]
    """Why there is no score, unless it is `tested`. A notice says more."""
    version: int
    """The version whose traffic was tested."""
    alarm: bool = False
    score: float | None = None
    """The evidence for drift, as -log10 of a p-value."""
    threshold: float
    """The score at which the alarm is raised."""
    texts: int = 0
    """The distinct texts in the window."""
    unfamiliar: int = 0
    """Those that are less like the training texts than 95% of held-out texts are."""
    expected: float | None = None
    """How many would be unfamiliar without drift."""
    topics: list[Topic] = []
    """While the alarm is raised, groups of similar unfamiliar texts, largest first."""


class ShiftedLabel(Reply):
    label: str
    share: float
    """Of the familiar texts in the window."""
    expected_share: float
    """Of the version's held-out texts."""


class LabelShift(Reply):
    alarm: bool
    score: float
    """As for drift."""
    labels: list[ShiftedLabel]
    """The labels whose share has clearly changed, the clearest first."""


class Confidence(Reply):
    mean: float | None
    histogram: list[int]
    """The predictions whose `prob` is in each tenth from 0 to 1."""


class Period(Reply):
    start: float
    count: int
    labels: dict[str, int]
    abstained: int
    confidence: float | None
    """The mean."""


class LiveAccuracy(Reply):
    version: int
    count: int
    """Its answers that have had feedback."""
    correct: int
    accuracy: float | None
    """For a multi-label model, an answer is correct if it has exactly the right labels."""
    ci_low: float | None
    """With `ci_high`, Wilson's 95% interval."""
    ci_high: float | None
    abstained: int
    """Its abstentions that have had feedback, which `count` leaves out."""


class Disagreement(Reply):
    prediction_id: str
    created: float
    text: str | None
    """Null unless it was kept."""
    text_pair: str | None
    served: Answer
    shadow: Answer


class DisagreementList(Reply):
    object: Literal["list"] = "list"
    data: list[Disagreement]
    next_cursor: str | None = None
    """Send it as `cursor` for the next page. Null on the last page."""


class Shadow(Reply):
    version: int
    compared: int
    disagreed: int
    skipped: int
    """Recorded texts that it did not answer, because the server was busy or the version failed."""
    disagreements: list[Disagreement]
    """The latest 20."""


class Traffic(Reply):
    model: str
    enabled: bool
    count: int
    """The predictions that were recorded: about `sample` times `total`."""
    total: int
    """All predictions while monitoring was on."""
    dropped: int
    """Predictions that should have been recorded, and were lost."""
    fast: int = 0
    """The recorded predictions that a fast stage answered."""
    labels: dict[str, int]
    """How often each label was given, commonest first."""
    abstained: int
    abstentions: dict[Abstention, int]
    confidence: Confidence
    versions: dict[int, int]
    """The recorded predictions of each version."""
    interval: int
    """The length of a period in `series`, in seconds."""
    series: list[Period]
    """Oldest first, without the periods that had no traffic."""
    drift: Drift
    label_shift: LabelShift | None
    """Whether the mix of known labels has changed. Null unless drift was tested."""
    feedback: list[LiveAccuracy]
    """For each version that has had feedback, newest first."""
    accuracy: float | None
    """Over all the answers that have had feedback."""
    shadow: Shadow | None
    kept_texts: int
    """How many texts are stored, whatever `since` is."""
    notices: list[Notice] = []
