"""How a sharded training job gets other workers to run some of its ranks.

An invitation is a hidden job at the front of the queue. The worker that takes it writes its offer
in that job's `result`, and the training job adds the worker's part in the run. The training job
waits only for `join_seconds` and then withdraws the rest, so jobs cannot deadlock over workers.
"""

import logging
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import sqlalchemy as sa
from pydantic import BaseModel

from headwater.errors import UnavailableError
from headwater.jobs.context import JobContext
from headwater.jobs.parts import delete_parts
from headwater.jobs.queue import JobQueue
from headwater.storage.schema import jobs
from headwater.version import __version__
from headwater_models.training.cluster import Guests, Machine

KIND = "ranks"
POLL_SECONDS = 0.5
log = logging.getLogger(__name__)


class Invitation(BaseModel):
    """The spec of the hidden job."""

    processes: int
    device: str
    release: str = __version__


class Answer(BaseModel):
    processes: int
    machine: Machine | None = None


class _Invited(Guests):
    def __init__(self, job: JobContext, answers: dict[str, Answer]) -> None:
        self.offers = [answer.processes for answer in answers.values()]
        self._job, self._ids = job, list(answers)
        self._checked, self._present = time.monotonic(), True

    def start(self, machines: Sequence[Machine]) -> None:
        for id, machine in zip(self._ids, machines, strict=True):
            _write_answer(self._job, id, Answer(processes=machine.processes, machine=machine))

    def all_present(self) -> bool:
        if self._ids and time.monotonic() - self._checked > POLL_SECONDS:
            with suppress(UnavailableError):  # the ranks go on during an outage
                self._present = len(_answers(self._job, self._ids)) == len(self._ids)
            self._checked = time.monotonic()
        return self._present


@contextmanager
def invite(
    job: JobContext, shares: Sequence[int], device: str, heartbeat: Callable[[], None]
) -> Iterator[Guests]:
    """The workers that accepted. They stop when the block ends."""
    queue, deadline = (
        JobQueue(job.settings, job.storage),
        time.monotonic() + job.settings.join_seconds,
    )
    heartbeat()
    with job.storage.database.write() as connection:
        delete_parts(connection, job.id)  # an earlier attempt's
    ids = [""] * len(shares)
    try:
        while True:
            found = _answers(job, ids)
            accepted = {id: answer for id, answer in found.items() if answer}
            if len(accepted) == len(shares) or time.monotonic() > deadline:
                break
            for at, share in enumerate(shares):
                if ids[at] not in found:  # not sent yet, or declined
                    ids[at] = _send(job, queue, Invitation(processes=share, device=device))
            heartbeat()
            time.sleep(POLL_SECONDS)
        if late := set(ids) - set(accepted):
            _withdraw(job, list(late))
            log.warning("Training with fewer workers", extra={"job": job.id, "missing": len(late)})
        yield _Invited(job, accepted)
    finally:
        with suppress(UnavailableError):
            _withdraw(job, ids)


def accept(job: JobContext, processes: int) -> Machine | None:
    """Offer processes for the invitation that `job` is, and wait for their part in the run.

    None if the invitation is withdrawn, or if a worker that has since died accepted it first.
    """
    if _answers(job, [job.id]).get(job.id):
        return None
    _write_answer(job, job.id, Answer(processes=processes))
    deadline = time.monotonic() + 2 * job.settings.join_seconds  # the inviting worker may die
    while (answer := _answers(job, [job.id]).get(job.id)) and time.monotonic() < deadline:
        if answer.machine:
            return answer.machine
        job.report(0)
        time.sleep(POLL_SECONDS)
    return None


def _send(job: JobContext, queue: JobQueue, invitation: Invitation) -> str:
    id = f"{job.id}_{KIND}_{uuid.uuid4().hex[:8]}"
    own: dict[str, Any] = {"id": id, "parent": job.id, "kind": KIND, "created": time.time()}
    own |= {"spec": invitation.model_dump(), "status": "queued", "attempts": 0, "crashes": 0}
    inherited = sa.select(*jobs.c["served", "fingerprint", "sealed", "owner", "key", "key_id"])
    with job.storage.database.write() as connection:
        row = connection.execute(inherited.where(jobs.c.id == job.id)).one()
        connection.execute(jobs.insert().values(dict(row._mapping) | own))
        queue.enqueue(connection, id)
    return id


def _answers(job: JobContext, ids: list[str]) -> dict[str, Answer | None]:
    """For those of the invitations that still stand."""
    rows = job.storage.database.rows(sa.select(*jobs.c["id", "result"]).where(jobs.c.id.in_(ids)))
    return {row.id: Answer.model_validate(row.result) if row.result else None for row in rows}


def _write_answer(job: JobContext, id: str, answer: Answer) -> None:
    change = jobs.update().filter_by(id=id).values(result=answer.model_dump(mode="json"))
    job.storage.database.change(change)


def _withdraw(job: JobContext, ids: list[str]) -> None:
    job.storage.database.change(jobs.delete().where(jobs.c.id.in_(ids)))
