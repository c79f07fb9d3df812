"""What the service needs to know about a kind of model. `headwater.kinds` lists the kinds."""

from collections.abc import Awaitable, Callable, Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from headwater.schemas.reports import AnyReport, ReportPlot
from headwater.storage.catalog import Catalog
from headwater_models.export.formats import Format

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from headwater.engine.loaded import LoadedModel
    from headwater.engine.loading import Loader

# The operation of the routes that take any text model: tokens, embeddings and attention.
ENCODE = "encode"

Drawing = Callable[[], "Figure"]
Files = dict[str, Path | bytes]


@dataclass(frozen=True)
class Decision:
    """Whether a new version goes live."""

    promoted: bool
    reason: str
    details: Mapping[str, Any] = field(default_factory=dict)
    """Further fields of the report's `promotion`, such as both versions' scores."""


@dataclass(frozen=True)
class Kind:
    name: str
    """Stored with each version, so it never changes."""
    noun: str
    """For messages, such as "a classifier"."""
    operations: Collection[str]
    """What it can answer. A route names one of these when it asks the runtime for a model."""
    load: Callable[["Loader", Path, str], Awaitable["LoadedModel"]] | None = None
    """Loads a folder at a precision. None for a kind that does not use the model thread."""
    low_precision: bool = False
    """Whether `--precision auto` may try bf16 or fp16."""
    plot_report: Callable[[AnyReport, ReportPlot], Drawing | None] = lambda report, plot: None
    """The pictures of its report, besides the learning curve that any trained model has."""
    export: Callable[[Catalog, Path], Files] = lambda catalog, folder: {}
    """The files that a download needs besides, or in place of, those in the version's folder."""
    compare: Callable[[Any, Catalog, Path], Decision] | None = None
    """Compares the new version that its training job passes with the live version's folder."""
    formats: tuple[Format, ...] = ()
    """The other libraries' formats that its versions may be exported in."""


Kinds = Mapping[str, Kind]
