"""Gives a training job its worker's processes, and those of the workers that it may invite."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from functools import wraps
from typing import Any

from headwater.jobs.context import JobContext
from headwater.jobs.invitations import invite
from headwater_models.training.cluster import Cluster, Guests

Run = Callable[[JobContext], dict[str, Any]]


class WorkerCluster(Cluster):
    def __init__(self, job: JobContext) -> None:
        address = job.settings.training_address
        super().__init__(job.settings.max_processes, str(address) if address else None)
        self._job = job

    def invite(
        self, shares: Sequence[int], device: str, heartbeat: Callable[[], None]
    ) -> AbstractContextManager[Guests]:
        return invite(self._job, shares, device, heartbeat)


def on_cluster(run: Run) -> Run:
    """For a training job's `run`. It also adds `peak_memory` to the result."""

    @wraps(run)
    def with_cluster(job: JobContext) -> dict[str, Any]:
        with WorkerCluster(job).in_use() as cluster:
            return run(job) | {"peak_memory": cluster.peak_memory}

    return with_cluster
