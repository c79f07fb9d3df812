"""What a version's download holds besides its model, and what an upload may hold."""

import hashlib
from pathlib import Path, PurePosixPath
from typing import Any

from headwater.schemas.base import Reply
from headwater.storage.manifest import file_hash
from headwater.versions.reports import SPLITS
from headwater_models.classifier.description import PRIVATE, BaseVersion
from headwater_models.classifier.inference.reference import REFERENCE
from headwater_models.classifier.promotion import split_record
from headwater_models.tagger.splits import KEYS

FORMAT = 1
MANIFEST = "headwater-download.json"
SEEN_LINES = f"{PRIVATE}/seen.safetensors"  # a language model's
# The private files that quote no text, by their names in a download. They let another server watch
# for drift, and score the version on unseen rows alone.
CARRIED = {
    f"checks/{PurePosixPath(name).name}": name
    for name in (REFERENCE, split_record.FILE, KEYS, SEEN_LINES, SPLITS)
}
# transformers reads these, and some of their settings can name code or a file anywhere.
CONFIGS = ("config.json", "tokenizer_config.json", "special_tokens_map.json")
_DATA_SUFFIXES = {"", ".json", ".safetensors", ".txt", ".model", ".spm", ".codes", ".jinja", ".md"}


class Manifest(Reply):
    format: int = FORMAT
    model: str
    version: int
    kind: str
    created: float
    record: dict[str, Any]
    compared_with: float | None = None
    """The `created` of the version that was live when this one was stored."""
    encoder: BaseVersion | None = None
    """The frozen encoder under a head, or the one that embeds a regression's texts."""
    encoder_sha256: str | None = None
    """The `weights_hash` of an encoder that has no revision."""
    files: dict[str, str]
    """The SHA-256 hash of every other file."""


def is_data(name: str) -> bool:
    """False for pickled weights, code, and other files that Headwater never loads."""
    return PurePosixPath(name).suffix.lower() in _DATA_SUFFIXES


def outside_settings(config: dict[str, Any]) -> list[str]:
    """The settings that name code, or a file by its path."""
    return [name for name, value in config.items() if value and _leads_outside(name, value)]


def _leads_outside(name: str, value: Any) -> bool:
    if name.endswith("_implementation"):  # transformers fetches `owner/kernel` from the hub
        return "/" in str(value)
    if name in ("vocab", "merges"):
        return isinstance(value, str)
    names_code = name in ("auto_map", "custom_pipelines", "init_inputs")
    return names_code or name.endswith(("_file", "_files"))


def content_hash(content: Path | bytes) -> str:
    return file_hash(content) if isinstance(content, Path) else hashlib.sha256(content).hexdigest()


def weights_hash(folder: Path) -> str:
    weights = (p for p in folder.rglob("*.safetensors") if not p.is_relative_to(folder / PRIVATE))
    return content_hash("".join(map(file_hash, sorted(weights))).encode())
