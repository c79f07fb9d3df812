"""The reports of stored versions."""

from typing import Annotated, Literal

from pydantic import ConfigDict, Field

from headwater.schemas.base import Reply
from headwater.schemas.version_uploads import Uploaded
from headwater_models.classifier.report import Report
from headwater_models.training.plan import History

ReportPlot = Literal["learning_curve", "roc", "confusion", "calibration"]


class ClassifierReport(Report):
    model: str
    version: int
    kind: Literal["classifier"]
    headwater_version: str
    uploaded: Uploaded | None = None
    """Null unless the version came from another server."""


class ModelReport(Reply):
    """The report of any other version. Its further fields depend on how the version was made."""

    model_config = ConfigDict(extra="allow")

    model: str
    version: int
    kind: str
    headwater_version: str
    history: History | None = None


AnyReport = Annotated[ClassifierReport | ModelReport, Field(union_mode="left_to_right")]
