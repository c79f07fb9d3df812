"""Erasing a text wherever it is stored."""

from typing import Literal

from pydantic import Field

from headwater.schemas.base import Reply, Request, examples
from headwater_models.notices import Notice

LISTED = 100


class ErasureRequest(Request):
    model_config = examples({"containing": "ada@example.org", "dry_run": True})

    containing: str = Field(min_length=1, max_length=100_000)
    """Every stored text that holds this string is erased. Case, Unicode form and the kind of white
    space are ignored."""
    dry_run: bool = False
    """Only report what would be erased."""
    force: bool = False
    """Erase even a very short string, or one that many of a data set's rows hold."""


class ErasedRows(Reply):
    id: str
    """The data set, which keeps this id."""
    count: int
    """Its rows that held the string. 0 if only its name, a column's name or a notice did."""
    rows: list[int]
    """The first 100 of them, counted from 1 as they were before the erasure."""
    deleted: bool
    """Whether no row was left, so that the data set was deleted."""


class ErasedTexts(Reply):
    model: str
    """The classifier that they belonged to."""
    count: int
    """How many there were."""
    ids: list[str]
    """The first 100 ids of the labels, or of the predictions."""


class ChangedVersion(Reply):
    model: str
    """The model's name."""
    version: int
    """The version's number."""
    count: int
    """The held-out rows, quoted rows and vectors that were removed. 0 if only messages or row
    numbers changed."""


class AffectedVersion(Reply):
    """A version that keeps something of the text. Only deleting it removes that."""

    model: str
    """The model's name."""
    version: int
    """The version's number."""
    live: bool
    """Whether it is the live version."""
    trained_on: bool
    """Whether it was trained on such a text."""
    evidence: Literal["text", "dataset", "base"] | None
    """`text`: it has the text's hash among its training texts. `dataset`: its data set had such a
    row, and it keeps no hash to say whether it used that. `base`: its base was trained on it."""
    holds: list[Literal["vocabulary", "labels", "levels"]]
    """The parts that it needs in order to answer, and that spell the string out. `levels` includes
    a regression's groups and column names."""


class Erasure(Reply):
    """The `result` of an erasure. It quotes no text."""

    dry_run: bool
    """If true, nothing was changed, and the other fields say what would be."""
    texts: int = 0
    """Data sets' rows, labels and kept texts of traffic, together."""
    datasets: list[ErasedRows] = []
    """The data sets that held the string."""
    labels: list[ErasedTexts] = []
    """Stored labels, with the earlier labels of the same texts."""
    traffic: list[ErasedTexts] = []
    """The texts that monitoring had kept."""
    reports: list[ChangedVersion] = []
    """The versions whose report, held-out rows or vectors changed."""
    jobs: list[str] = []
    """The jobs whose request, result or error changed."""
    restarted_jobs: list[str] = []
    """Unfinished jobs that had read such a text, and start again without it."""
    cancelled_jobs: list[str] = []
    """Unfinished jobs whose options held the string."""
    versions: list[AffectedVersion] = []
    """The versions that were trained on such a text, or that hold the string."""
    unknown_versions: list[str] = []
    """Versions, as `name@3`, that may have been trained on one: their data are no longer here."""
    notices: list[Notice] = []
