"""Removes what may quote a data set's cells from a record, a report or a job's result."""

import re
from collections.abc import Collection
from pathlib import Path
from typing import Any

HIDDEN = "The details need an admin's key, or that of the model's owner."
ERASED = "The details were erased with the data set."
FLAG = "data_erased"  # in the record of a version whose data set has been deleted
# The options whose values are cells. A fit needs its `reference` and `event`, so those stay stored.
_FILTERS = {"where"}
_LEVELS = {"reference", "event"}
# It names only a column and its unit, and a fit from 0.1.x has no other record of that unit.
_UNIT_NOTICE = "unit_removed"
_NAMES_LEVEL = re.compile(r"\bref(erence)?\s*=")


def for_inference_key(record: dict[str, Any]) -> dict[str, Any]:
    """Also without the server's paths."""
    hidden = _FILTERS | _LEVELS
    if _NAMES_LEVEL.search(record.get("formula", "")):
        record, hidden = record | {"formula": None}, hidden | {"formula"}
    shown = _without_cells(record, HIDDEN, hidden)
    for name in ("base", "encoder"):
        if (base := record.get(name)) and Path(base["source"]).is_absolute():
            shown[name] = base | {"source": Path(base["source"]).name}
    return shown


def erased(record: dict[str, Any]) -> dict[str, Any]:
    """What stays stored once the data set has been deleted."""
    return _without_cells(record, ERASED, _FILTERS, kept=_UNIT_NOTICE)


def _without_cells(
    record: dict[str, Any], message: str, hidden: Collection[str], kept: str | None = None
) -> dict[str, Any]:
    """Any notice may quote a cell, so each keeps only its code."""
    changed = dict(record)
    if notices := record.get("notices"):
        changed["notices"] = [
            one if one["code"] == kept else one | {"message": message} for one in notices
        ]
    if options := record.get("options"):
        changed["options"] = _without_keys(options, hidden)
    return changed


def _without_keys(value: Any, keys: Collection[str]) -> Any:
    if isinstance(value, dict):
        return {key: _without_keys(item, keys) for key, item in value.items() if key not in keys}
    return [_without_keys(item, keys) for item in value] if isinstance(value, list) else value
