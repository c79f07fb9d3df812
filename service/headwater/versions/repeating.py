"""The request that makes a language model, a tagger or a regression again, under any name.

It follows from what the version has stored. A classifier's report holds its request itself.
"""

import json
from pathlib import Path
from typing import Any

from headwater.storage.model_version import ModelVersion
from headwater.versions.redaction import FLAG
from headwater_models.card import read_card

Fields = dict[str, Any]


def repeating_request(
    version: ModelVersion, folder: Path, splits: Path, *, admin: bool
) -> Fields | None:
    """None for an import, and for a fit of inline rows. A fit's request may quote cells, so only
    an `admin` gets it, and only while its data set's filter is kept."""
    record = version.record
    request = {key: value for key, value in record.get("options", {}).items() if key != "promote"}
    if version.kind == "classifier" or not request.get("dataset"):
        return None
    if version.kind == "regression":
        return request | _fit_fields(record, folder) if admin and not record.get(FLAG) else None
    if base := record.get("base"):
        request["base"] = f"{base['name']}@{base['version']}"
    if version.kind == "tagger" and not request.get("dev_dataset") and splits.exists():
        held_out = json.loads(splits.read_bytes())["dev"]
        request["replay"] = {"sha256": record["data"]["sha256"], "held_out": held_out}
    return request


def _fit_fields(record: Fields, folder: Path) -> Fields:
    card, fields = read_card(folder) or {}, Fields()
    if encoder := card["encoder"]:
        fields["encoder"] = f"{encoder['name']}@{encoder['version']}"
    if record["family"] == "ordinal":
        fields["order"] = card["outcome"]["classes"]
    return fields
