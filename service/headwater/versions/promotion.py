"""Whether a new version of any kind goes live."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from headwater.engine.kind import Decision, Kind
from headwater.errors import ModelUnavailableError
from headwater.storage.catalog import Catalog
from headwater.storage.model_version import ModelVersion
from headwater_models.errors import InputError


def decide(
    kind: Kind,
    new: object,
    catalog: Catalog,
    name: str,
    policy: str,
    objection: Callable[[ModelVersion], str | None] = lambda live: None,
) -> dict[str, Any]:
    """The fields of a report's `promotion`. `new` is what the kind's `compare` takes.

    `objection` gives a reason for staying back that holds whatever the scores are, and even if the
    live version's files are damaged.
    """
    live = catalog.stored_live(name)
    if live is None:
        decision = Decision(True, "It is the name's first version.")
    elif policy != "if_better" or kind.compare is None:
        decision = Decision(policy == "always", f"The request said `promote: {policy}`.")
    else:
        decision = _compare(kind, new, catalog, live)
        if reason := objection(live):
            decision = replace(decision, promoted=False, reason=reason)
    return {
        "policy": policy,
        "against": live.version if live else None,
        "promoted": decision.promoted,
        "reason": decision.reason,
        **decision.details,
    }


def _compare(kind: Kind, new: object, catalog: Catalog, live: ModelVersion) -> Decision:
    assert kind.compare is not None
    try:
        folder = catalog.folder(live)
    except ModelUnavailableError:
        return Decision(True, "The live version's files are damaged.")
    try:
        return kind.compare(new, catalog, folder)
    except (ModelUnavailableError, InputError) as error:
        # For example, this worker cannot fetch a base model that the API has in memory.
        reason = (
            f"The two versions could not both be run ({error.code}), so they were not compared."
        )
        return Decision(False, reason)
