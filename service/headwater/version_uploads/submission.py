"""Checks an uploaded archive, and queues the job that stores it."""

import re
from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from headwater.errors import InvalidError
from headwater.jobs.queue import JobQueue
from headwater.schemas.base import NAME
from headwater.schemas.jobs import Job
from headwater.schemas.version_uploads import UploadOptions
from headwater.settings import Settings
from headwater.storage.catalog import Catalog
from headwater.storage.idempotency import current_idempotency
from headwater.version_uploads.archive import read_manifest, unpack
from headwater.version_uploads.contents import Contents, refusing
from headwater.version_uploads.encoders import find_text_encoder

KIND = "version_upload"


class UploadSpec(BaseModel):
    """A queued job. The unpacked archive is its input."""

    format: Literal[1] = 1
    name: str
    promote: str


def check_name(catalog: Catalog, name: str) -> None:
    if not re.fullmatch(NAME, name):
        raise InvalidError(
            "A model's name has up to 64 letters, digits, `.`, `-` and `_`, and no version.",
            code="invalid_field",
            param="name",
        )
    catalog.refresh()
    catalog.check_trainable(name, None)


def submit_upload(
    name: str,
    options: UploadOptions,
    file: Path,
    catalog: Catalog,
    jobs: JobQueue,
    settings: Settings,
) -> Job:
    """The archive is unpacked beside `file`. Its model is run by the job, away from the API."""
    folder = file.with_name("unpacked")
    unpack(file, folder, settings, allow_unverified=options.allow_unverified)
    file.unlink()
    with refusing():
        contents = Contents.read(folder, read_manifest(folder))
        catalog.check_trainable(name, contents.kind)
        find_text_encoder(contents, catalog)
    spec = UploadSpec(name=name, promote=options.promote).model_dump()
    return jobs.submit(KIND, spec, current_idempotency.get(), files=folder)
