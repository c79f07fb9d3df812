"""One immutable version of a model, wherever its files are."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

STORED = "stored:"


@dataclass(frozen=True)
class ModelVersion:
    name: str
    version: int
    kind: str | None
    """classifier, causal_lm, masked_lm, encoder or regression. None until it has been fetched."""
    source: str
    """A hub id, an absolute folder, or `stored:name@version`. `Catalog.locate` takes all three."""
    revision: str | None = None
    """The hub's commit, or a hash of a folder's weights."""
    artifact: str | None = None
    created: float = 0
    record: dict[str, Any] = field(default_factory=dict, compare=False)
    """Metrics, options and provenance. The inference key may read it, so it holds no rows."""

    @property
    def key(self) -> str:
        return f"{self.name}@{self.version}"


def redacted(record: dict[str, Any]) -> dict[str, Any]:
    """A record or report for the inference key: no paths, and no values that chose the rows."""
    shown = dict(record)
    for name in ("base", "encoder"):
        if (base := record.get(name)) and Path(base["source"]).is_absolute():
            shown[name] = base | {"source": Path(base["source"]).name}
    if options := record.get("options"):
        shown["options"] = {name: value for name, value in options.items() if name != "where"}
    return shown
