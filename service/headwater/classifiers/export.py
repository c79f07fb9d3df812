"""Adds what a classifier's download needs in order to be served alone."""

import json
from pathlib import Path
from tempfile import TemporaryDirectory

from headwater.engine.kind import Files
from headwater.storage.catalog import Catalog
from headwater_models.card import CARD, read_card
from headwater_models.classifier.description import Description
from headwater_models.classifier.inference.encoder import write_tokenizer
from headwater_models.classifier.inference.reference import REFERENCE
from headwater_models.export.usage import README, encoder_config, plain_usage
from headwater_models.transformer.checkpoint import weight_files


def download_files(catalog: Catalog, folder: Path) -> Files:
    """How to load it, a frozen encoder's files, and the reference vectors if it needs them."""
    if (card := read_card(folder)) is None:
        return {}
    description = Description.read(folder)
    files: Files = {REFERENCE: folder / REFERENCE} if description.off_topic else {}
    usage = plain_usage(description)
    files[README] = f"# A Headwater classifier\n\n{usage}\n".encode()
    files[CARD] = json.dumps(card | {"encoder": None, "how_to_load": usage}, indent=1).encode()
    if encoder := description.encoder:
        files |= base_files(catalog.locate(encoder.source, encoder.revision))
    elif description.body == "transformer":
        files["config.json"] = encoder_config(folder / "config.json")
    return files


def base_files(base: Path) -> Files:
    """Its config, weights and tokenizer, but not its pooling, which the head has."""
    paths = [*base.glob("*.safetensors.index.json"), *weight_files(base)]
    files: Files = {path.relative_to(base).as_posix(): path for path in paths}
    files["config.json"] = encoder_config(base / "config.json")
    with TemporaryDirectory() as scratch:
        write_tokenizer(base, Path(scratch))
        return files | {path.name: path.read_bytes() for path in Path(scratch).iterdir()}
