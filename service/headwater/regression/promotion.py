"""Whether a new fit replaces the live one: it must converge, and answer the same question."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from headwater.engine.kind import Decision
from headwater.regression.loading import load_model
from headwater.storage.catalog import Catalog
from headwater_models.regression.design.sample import find_level
from headwater_models.regression.design.terms import listing
from headwater_models.regression.model import Model


@dataclass(frozen=True)
class NewFit:
    model: Model
    converged: bool


def compare(new: NewFit, catalog: Catalog, live_folder: Path) -> Decision:
    """The inference key can read the reason, so it names columns and classes but no other cell."""
    faults = [] if new.converged else ["it did not converge"]
    faults += _changes(new.model, load_model(live_folder))
    if faults:
        insist = 'To make it live all the same, send `"promote": "always"`.'
        return Decision(False, f"It stays back, because {'; and '.join(faults)}. {insist}")
    return Decision(True, "It converged, and models the same response as the live version.")


def _changes(new: Model, live: Model) -> Iterator[str]:
    """What would make `/v1/predict` mean something else, or answer fewer rows."""
    now, before = new.outcome.specification, live.outcome.specification
    yield from _difference("response", now.response.name, before.response.name)
    yield from _difference("family", now.family, before.family)
    yield from _difference("exposure", now.exposure, before.exposure)
    if (now.response.name, now.family) != (before.response.name, before.family):
        return
    classes, live_classes = new.outcome.classes, live.outcome.classes
    if bool(now.trial_counts) != bool(before.trial_counts):
        yield "only one of it and the live version models successes out of trials"
    elif lost := [name for name in live_classes if name not in classes]:
        yield f"it lacks the live version's classes {listing(lost)}"
    elif now.family_type.ordered and [c for c in classes if c in live_classes] != [*live_classes]:
        yield "its classes are not in the live version's order"
    else:
        yield from _difference("event", new.outcome.event, live.outcome.event)
    for column, notation in (new.notations or {}).items():
        fitted = (live.notations or {}).get(column, notation)
        if fitted.unit and fitted.unit != notation.unit:
            yield f"{column} does not have the unit that it has in the live version"
    for column, levels in new.layout.declared.levels.items():
        absent = set(live.layout.declared.levels.get(column, ())) - set(levels)
        if count := sum(find_level(level, levels) is None for level in absent):
            yield f"it cannot predict for {count:,} of the live version's levels of {column}"


def _difference(what: str, new: str | None, live: str | None) -> Iterator[str]:
    if new != live:
        new, live = (listing([value or "none"]) for value in (new, live))
        yield f"its {what} is {new} where the live version's is {live}"
