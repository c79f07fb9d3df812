"""Finds this server's copy of the encoder that an uploaded version was made with.

What the archive says of it is only a hint: the result is always a model that the caller may use.
"""

import json
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from headwater.classifiers.bases import find_base
from headwater.classifiers.export import base_files
from headwater.errors import (
    ForbiddenError,
    InvalidError,
    ModelUnavailableError,
    NotFoundError,
)
from headwater.settings import Settings
from headwater.storage.catalog import Catalog
from headwater.storage.model_version import ModelVersion
from headwater.version_uploads.contents import Contents
from headwater.versions.archive_format import content_hash, outside_settings, weights_hash
from headwater_models.card import CARD, read_card
from headwater_models.classifier.description import BaseVersion

_UNUSABLE = (ForbiddenError, InvalidError, ModelUnavailableError, NotFoundError)


def share_base(contents: Contents, catalog: Catalog, settings: Settings) -> BaseVersion | None:
    """If a served model has a frozen head's encoder, delete the archive's copy and name that."""
    hint = contents.manifest.encoder if contents.manifest else None
    if contents.kind != "classifier" or "options" not in contents.record:
        return None
    if (hint := hint or contents.record["encoder"]) is None:
        return None
    hint, folder = BaseVersion.model_validate(hint), contents.folder
    for reference in [*(version.key for version in _candidates(hint, catalog)), hint.name]:
        with suppress(*_UNUSABLE):
            base = find_base(reference, None, catalog, settings)
            files = base_files(catalog.locate(base.source, base.revision))
            if all(_is_same(folder / name, content) for name, content in files.items()):
                for name in files:
                    (folder / name).unlink(missing_ok=True)
                name_encoder(folder, base)
                return base
    return None


def find_text_encoder(contents: Contents, catalog: Catalog) -> BaseVersion | None:
    """For a regression with text columns, whose download does not hold its encoder."""
    if not (named := (read_card(contents.folder) or {}).get("encoder")):
        return None
    wanted, manifest = BaseVersion.model_validate(named), contents.manifest
    for version in _candidates(wanted, catalog):
        with suppress(*_UNUSABLE):
            catalog.check_base(version.key)
            version = catalog.describe(version)
            if (wanted.revision and wanted.revision == version.revision) or (
                manifest and manifest.encoder_sha256 == weights_hash(catalog.folder(version))
            ):
                return BaseVersion.model_validate(version)
    raise InvalidError(
        f"This regression embeds its texts with {wanted.name[:64]!r}, and this server has no model "
        "with those weights that this key may use. Serve or push it under that name first.",
        code="encoder_missing",
        param="file",
    )


def name_encoder(folder: Path, encoder: BaseVersion) -> None:
    card = (read_card(folder) or {}) | {"encoder": encoder.model_dump()}
    (folder / CARD).write_text(json.dumps(card, indent=1))


def _candidates(hint: BaseVersion, catalog: Catalog) -> Iterator[ModelVersion]:
    """The versions of that name, the likeliest first, and other models of that revision."""
    yield from sorted(catalog.versions(hint.name), key=lambda one: one.version != hint.version)
    for version in catalog.live() if hint.revision else ():
        if version.name != hint.name:
            with suppress(ModelUnavailableError):
                # A folder's revision is not known until it is described, which downloads nothing.
                local = Path(version.source).is_absolute()
                if (catalog.describe(version) if local else version).revision == hint.revision:
                    yield version


def _is_same(file: Path, content: Path | bytes) -> bool:
    if file.name not in ("config.json", "tokenizer.json") and "safetensors" not in file.name:
        return True  # the tokenizer's other files differ between releases of transformers
    if not file.is_file():
        return False
    if file.suffix != ".json":
        return content_hash(file) == content_hash(content)
    theirs = json.loads(content.read_bytes() if isinstance(content, Path) else content)
    return _encoder_settings(json.loads(file.read_bytes())) == _encoder_settings(theirs)


def _encoder_settings(config: dict[str, Any]) -> dict[str, Any]:
    """Without those that a download leaves out, or that only describe the base's own head."""
    ignored = {*outside_settings(config), "id2label", "label2id", "problem_type", "num_labels"}
    return {name: value for name, value in config.items() if name not in ignored}
