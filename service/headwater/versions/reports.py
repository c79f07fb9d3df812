"""Reading the report that a stored version of any kind keeps beside its weights."""

import json
from pathlib import Path
from typing import Any

from headwater.errors import NotFoundError
from headwater.schemas.classifiers import SplitRows
from headwater.storage.catalog import Catalog
from headwater.storage.model_version import ModelVersion
from headwater.versions.redaction import for_inference_key
from headwater.versions.repeating import repeating_request
from headwater_models.classifier.description import PRIVATE, TEXTS, text_file

REPORT = "report.json"
FIT = "fit.json"
MISLABELED = f"{TEXTS}/mislabeled.json"
MISTAKES = f"{TEXTS}/mistakes.json"
SPLITS = f"{PRIVATE}/splits.json"


def stored_folder(catalog: Catalog, reference: str) -> tuple[ModelVersion, Path]:
    version = catalog.resolve(reference, param="name")
    if version.artifact is None:
        raise NotFoundError(
            f"{version.name!r} is a built-in or a --model flag, so the registry holds no report "
            "or files for it. Name a model that was trained or imported here.",
            code="not_stored",
            param="name",
        )
    return version, catalog.folder(version)


def read_report(catalog: Catalog, reference: str, *, admin: bool) -> dict[str, Any]:
    """A version without a report gives its record. Only an admin gets quoted rows."""
    version, folder = stored_folder(catalog, reference)
    report = dict(version.record)
    if (folder / REPORT).exists():
        report |= json.loads((folder / REPORT).read_bytes())
    if request := repeating_request(version, folder, folder / SPLITS, admin=admin):
        report["request"] = request
    if not admin:
        report = for_inference_key(report)
    elif file := text_file(folder, MISLABELED):
        report["mislabeled"] = json.loads(file.read_bytes())
    elif (folder / MISTAKES).exists():
        report["mistakes"] = json.loads((folder / MISTAKES).read_bytes())
    return report | {"model": version.name, "version": version.version, "kind": version.kind}


def read_splits(catalog: Catalog, reference: str) -> SplitRows:
    version, folder = stored_folder(catalog, reference)
    if not (folder / SPLITS).exists():
        raise NotFoundError(
            f"{version.key} is not a classifier or tagger trained here, so it lists no splits.",
            code="no_splits",
            param="name",
        )
    return SplitRows.model_validate_json((folder / SPLITS).read_bytes())
