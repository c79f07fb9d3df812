"""Checks a request to erase, and queues its job without putting the string in the database."""

import hashlib
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal

from pydantic import BaseModel

from headwater.erasures.job_records import KIND
from headwater.erasures.matching import fold
from headwater.errors import InvalidError
from headwater.jobs.queue import JobQueue
from headwater.schemas.erasures import ErasureRequest
from headwater.schemas.jobs import Job
from headwater.settings import MIB
from headwater.storage.idempotency import current_idempotency
from headwater.storage.store import Storage

STRING = "string"  # the file, in the job's input
SHORTEST_BYTES = 4  # in UTF-8: four letters, or two Chinese characters
SHORT_JOB_BYTES = 256 * MIB  # of all data sets
TOO_SHORT = "A string this short is in many unrelated texts."
USE_FORCE = "Give a longer string, or see what would go with `dry_run` and then set `force`."


class ErasureSpec(BaseModel):
    format: Literal[1] = 1
    dry_run: bool
    force: bool


def is_short(string: str) -> bool:
    return len(fold(string).strip().encode()) < SHORTEST_BYTES


def too_broad(cause: str) -> InvalidError:
    return InvalidError(f"{cause} {USE_FORCE}", code="erasure_too_broad", param="force")


def submit_erasure(request: ErasureRequest, storage: Storage, jobs: JobQueue) -> Job:
    if not fold(request.containing).strip():
        raise InvalidError("`containing` is blank.", code="invalid_field", param="containing")
    if is_short(request.containing) and not (request.force or request.dry_run):
        raise too_broad(TOO_SHORT)
    spec = ErasureSpec(dry_run=request.dry_run, force=request.force).model_dump()
    string = request.containing.encode()
    if idempotency := current_idempotency.get():
        # Its fingerprint is stored. 16 bits notice another string, and cannot confirm a guess.
        idempotency = replace(idempotency, sent=[spec, hashlib.sha256(string).hexdigest()[:4]])
    short = sum(dataset.size for dataset in storage.datasets.list()) <= SHORT_JOB_BYTES
    with TemporaryDirectory(dir=storage.scratch) as folder:
        Path(folder, STRING).write_bytes(string)
        return jobs.submit(KIND, spec, idempotency, short=short, files=Path(folder))
