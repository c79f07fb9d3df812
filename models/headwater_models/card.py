"""The card that says what a stored model's folder holds."""

import json
from pathlib import Path
from typing import Any

from headwater_models.errors import InputError

CARD = "headwater.json"
FORMAT = 1


def write_card(folder: Path, architecture: str, **fields: Any) -> None:
    card = {"format": FORMAT, "architecture": architecture, **fields}
    (folder / CARD).write_text(json.dumps(card, indent=1, allow_nan=False), encoding="utf-8")


def read_card(folder: Path) -> dict[str, Any] | None:
    """The folder's card, or None for a model that was not made here."""
    if not (folder / CARD).exists():
        return None
    card: dict[str, Any] = json.loads((folder / CARD).read_bytes())
    if card["format"] > FORMAT:
        raise InputError(
            f"This model is stored in format {card['format']}, and this release reads up to "
            f"format {FORMAT}. Upgrade Headwater.",
            code="newer_format",
            param="model",
        )
    if card.get("exported_as"):
        raise InputError(
            f"This folder is an export for {card['exported_as']}, and lacks what Headwater serves. "
            "Download the version again without `format`.",
            code="unsupported_model",
            param="model",
        )
    return card
