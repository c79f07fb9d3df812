"""Starts one machine's ranks under torchrun, and decides which addresses they listen on.

torch's TCP store listens on every interface whatever address it is given. So on one machine both
rendezvous go through files, and for several the store is handed a socket that is already bound.
"""

import os
import socket
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import torch
from pydantic import TypeAdapter
from torch.distributed import TCPStore  # type: ignore[attr-defined]

from headwater_models.errors import InputError
from headwater_models.training.cluster import Machine
from headwater_models.training.rank_messages import MACHINE

EXIT_SECONDS = 3


def check_gpus(processes: int, device: str) -> None:
    if device != "cpu" and processes > torch.cuda.device_count():
        raise InputError(
            f"Each process needs a GPU of its own, and the worker has {torch.cuda.device_count()}. "
            "Ask for no more processes than that, or set HEADWATER_MAX_PROCESSES on the worker.",
            param="processes",
        )


def interface_of(address: str) -> str:
    """gloo and NCCL are given an interface, and listen on its first IPv4 address."""
    import psutil  # type: ignore[import-untyped]

    for name, entries in psutil.net_if_addrs().items():
        if [one.address for one in entries if one.family == socket.AF_INET][:1] == [address]:
            return str(name)
    raise InputError(
        f"A worker's HEADWATER_TRAINING_ADDRESS is {address}, which is not the first IPv4 address "
        "of any of its network interfaces. Correct it, or leave it unset."
    )


@contextmanager
def rendezvous(address: str) -> Iterator[str]:
    """Host a store on a free port of this address, and give its endpoint."""
    listener = socket.create_server((address, 0))
    port = listener.getsockname()[1]
    store = TCPStore(
        address, port, is_master=True, wait_for_workers=False, master_listen_fd=listener.detach()
    )
    try:
        yield f"{address}:{port}"
    finally:
        del store  # which closes the socket


@contextmanager
def torchrun(
    folder: Path, machine: Machine, address: str | None
) -> Iterator[subprocess.Popen[bytes]]:
    """The ranks' standard input is a pipe from this process. When it closes, they exit."""
    (folder / MACHINE).write_bytes(TypeAdapter(Machine).dump_json(machine))
    if machine.endpoint and address:
        interface, endpoint, store = interface_of(address), machine.endpoint, "is_host=false"
    else:
        interface, address = "lo0" if sys.platform == "darwin" else "lo", "127.0.0.1"
        endpoint, store = str(folder / "rendezvous"), "store_type=file"
    environment = os.environ | {
        "GLOO_SOCKET_IFNAME": interface,
        "NCCL_SOCKET_IFNAME": f"={interface}",
        "TORCH_DISABLE_SHARE_RDZV_TCP_STORE": "1",
        "OMP_NUM_THREADS": str(max(1, torch.get_num_threads() // machine.processes)),
        # The ranks import from where this process does, and from nowhere else.
        "PYTHONPATH": os.pathsep.join(str(Path(entry).absolute()) for entry in sys.path),
        "PYTHONSAFEPATH": "1",
        "TORCH_CPP_LOG_LEVEL": "ERROR",  # DDP warns of every model that has no unused parameter
    }
    if machine.plan.shard:
        # Or glibc keeps the memory of gathered layers, between small tensors that outlive them.
        environment["MALLOC_MMAP_THRESHOLD_"] = str(2**18)
    command = [
        *(sys.executable, "-m", "torch.distributed.run", "--max-restarts=0"),
        *(f"--nnodes={machine.machines}", f"--nproc-per-node={machine.processes}"),
        *("--rdzv-backend=c10d", f"--rdzv-conf={store}", f"--rdzv-endpoint={endpoint}"),
        *(f"--local-addr={address}", f"--log-dir={folder / 'logs'}"),
        *("--module", "headwater_models.training.process_main", str(folder)),
    ]
    # A session of its own, so that Ctrl-C leaves the ranks time to write a checkpoint.
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, env=environment, start_new_session=True
    ) as process:
        try:
            yield process
        finally:
            with suppress(subprocess.TimeoutExpired):
                process.communicate(timeout=EXIT_SECONDS)  # closes the pipe
            process.kill()  # it would wait minutes for another machine that has gone
