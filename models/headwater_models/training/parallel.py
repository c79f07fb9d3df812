"""Runs the training loop in several processes under torchrun.

The ranks and their launcher communicate through a private folder (see `rank_messages`). The ranks'
standard input is a pipe from the launcher: when it closes, for any reason, they exit.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import torch
from pydantic import TypeAdapter
from safetensors.torch import load_file
from torch import Tensor

from headwater_models.errors import InputError, TrainingError
from headwater_models.supervision import Supervisor
from headwater_models.training import rank_messages
from headwater_models.training.plan import History, Plan
from headwater_models.training.task import Task
from headwater_models.training.task_factory import write_factory
from headwater_models.transformer.hardware import choose_device

POLL_SECONDS = 0.1


def run_in_processes(
    task_factory: Callable[[], Task], plan: Plan, supervisor: Supervisor, name: str
) -> tuple[dict[str, Tensor], History]:
    """The best weights and the history of a data-parallel run."""
    if choose_device(plan.device) != "cpu" and plan.processes > torch.cuda.device_count():
        raise InputError(
            f"Each process needs a GPU of its own, and the worker has {torch.cuda.device_count()}. "
            "Ask for no more processes than that.",
            param="processes",
        )
    with tempfile.TemporaryDirectory(prefix="headwater-ranks-") as temporary:
        folder = Path(temporary)
        write_factory(task_factory, folder)
        (folder / rank_messages.PLAN).write_bytes(TypeAdapter(Plan).dump_json(plan))
        if checkpoint := supervisor.load(name):
            shutil.copytree(checkpoint, folder / rank_messages.RESUME)
        # Leaving this block, as on a cancel, closes the pipe and waits for torchrun to end.
        with _torchrun(folder, plan.processes) as torchrun:
            while torchrun.poll() is None:
                rank_messages.forward(folder, supervisor, name)
                time.sleep(POLL_SECONDS)
        if (failure := folder / rank_messages.FAILURE).exists():
            raise TrainingError(**json.loads(failure.read_bytes()))
        if not (folder / rank_messages.HISTORY).exists():
            raise TrainingError(
                "A training process ended unexpectedly, and the worker's log says how. If it was "
                "killed, memory ran out: each process holds the whole model, so try fewer "
                "processes.",
                code="process_failed",
            )
        history = TypeAdapter(History).validate_json((folder / rank_messages.HISTORY).read_bytes())
        return {k: t.clone() for k, t in load_file(folder / rank_messages.WEIGHTS).items()}, history


def _torchrun(folder: Path, processes: int) -> subprocess.Popen[bytes]:
    # torch's TCP store listens on every interface whatever address it is given, so both
    # rendezvous go through files. Only the collectives open sockets, on loopback.
    loopback = "lo0" if sys.platform == "darwin" else "lo"
    environment = os.environ | {
        "GLOO_SOCKET_IFNAME": loopback,
        "NCCL_SOCKET_IFNAME": loopback,
        "TORCH_DISABLE_SHARE_RDZV_TCP_STORE": "1",
        "OMP_NUM_THREADS": str(max(1, torch.get_num_threads() // processes)),
        # The ranks import from where this process does, and from nowhere else.
        "PYTHONPATH": os.pathsep.join(str(Path(entry).absolute()) for entry in sys.path),
        "PYTHONSAFEPATH": "1",
        "TORCH_CPP_LOG_LEVEL": "ERROR",  # DDP warns of every model that has no unused parameter
    }
    command = [
        *(sys.executable, "-m", "torch.distributed.run"),
        *("--nnodes=1", f"--nproc-per-node={processes}", "--max-restarts=0"),
        *("--rdzv-backend=c10d", "--rdzv-conf=store_type=file", "--local-addr=127.0.0.1"),
        *(f"--rdzv-endpoint={folder / 'rendezvous'}", f"--log-dir={folder / 'logs'}"),
        *("--module", "headwater_models.training.process_main", str(folder)),
    ]
    # A session of its own, so that Ctrl-C leaves the ranks time to write a checkpoint.
    return subprocess.Popen(command, stdin=subprocess.PIPE, env=environment, start_new_session=True)
