"""Whether a new version of any kind goes live."""

from typing import Any

from headwater.engine.kind import Decision, Kind
from headwater.errors import ModelUnavailableError
from headwater.storage.catalog import Catalog


def decide(kind: Kind, new: object, catalog: Catalog, name: str, policy: str) -> dict[str, Any]:
    """The fields of a report's `promotion`. `new` is what the kind's `compare` takes."""
    live = catalog.stored_live(name)
    if live is None:
        decision = Decision(True, "It is the name's first version.")
    elif policy != "if_better" or kind.compare is None:
        decision = Decision(policy == "always", f"The request said `promote: {policy}`.")
    else:
        try:
            decision = kind.compare(new, catalog, catalog.folder(live))
        except ModelUnavailableError:
            decision = Decision(True, "The live version cannot be loaded.")
    return {
        "policy": policy,
        "against": live.version if live else None,
        "promoted": decision.promoted,
        "reason": decision.reason,
        **decision.details,
    }
