"""Writes an export, runs it in its own library, and compares it with the served model."""

import gc
import logging
import shutil
from importlib import import_module
from pathlib import Path

import torch

from headwater_models.errors import InputError
from headwater_models.export.formats import not_exportable
from headwater_models.export.notes import write_notes
from headwater_models.export.plan import Plan
from headwater_models.export.served import Served

log = logging.getLogger(__name__)


@torch.no_grad()
def build(plan: Plan, target: Path) -> None:
    """Fill the empty folder. A `not_exportable` error's message is a clause that says why."""
    # Imported by name, since each format's libraries are optional.
    format = import_module(f"{__package__}.to_{plan.format.replace('-', '_')}")
    served = Served.load(plan)
    try:
        gc.collect()  # each step's copy of the weights goes before the next is loaded
        format.write(served, target)
        gc.collect()
        found = list(format.run(served, target))
    except Exception as error:  # each library has its own
        text = str(error)
        if isinstance(error, InputError | MemoryError) or "No space" in text or "allocate" in text:
            raise
        log.exception("An export failed")
        raise not_exportable(
            f"this {served.config.model_type} model cannot be converted or run "
            f"({type(error).__name__}; the server's log has the cause)"
        ) from error
    write_notes(served, target, served.compare(found))
    for licence in plan.weights.glob("LICENSE*"):
        shutil.copyfile(licence, target / licence.name)
