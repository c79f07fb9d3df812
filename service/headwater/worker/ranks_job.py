"""Runs some ranks of a sharded training job that another worker holds."""

import logging
from functools import partial
from typing import Any

import torch

from headwater.jobs.context import JobContext
from headwater.jobs.invitations import Invitation, accept
from headwater.version import __version__
from headwater_models.training.parallel import join_run
from headwater_models.training.torchrun import interface_of
from headwater_models.transformer.hardware import choose_device

log = logging.getLogger(__name__)


def run(job: JobContext) -> dict[str, Any]:
    invitation, settings = Invitation.model_validate(job.spec), job.settings
    device = torch.device(choose_device(settings.device)).type
    alike = (device, __version__) == (invitation.device, invitation.release)
    if not (settings.training_address and alike):
        log.info("Declined to train: no training address, or another device or release")
        return {}
    interface_of(address := str(settings.training_address))  # a wrong address fails the job
    processes = min(invitation.processes, settings.max_processes or invitation.processes)
    if device == "cuda":
        processes = min(processes, torch.cuda.device_count())
    if machine := accept(job, processes):
        join_run(machine, address, partial(job.report, 0))
    return {}
