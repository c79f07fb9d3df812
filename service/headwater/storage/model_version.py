"""One immutable version of a model, wherever its files are."""

from dataclasses import dataclass, field
from typing import Any

STORED = "stored:"
UPLOADED = "uploaded"  # the field of a record that says which server's version it was


@dataclass(frozen=True)
class ModelVersion:
    name: str
    version: int
    kind: str | None
    """A key of `headwater.kinds.KINDS`. None until the model has been fetched."""
    source: str
    """A hub id, an absolute folder, or `stored:name@version`. `Catalog.locate` takes all three."""
    revision: str | None = None
    """The hub's commit, or a hash of a folder's weights."""
    artifact: str | None = None
    created: float = 0
    record: dict[str, Any] = field(default_factory=dict, compare=False)
    """Metrics, options and provenance. `versions/redaction.py` hides the cells in it."""

    @property
    def key(self) -> str:
        return f"{self.name}@{self.version}"
