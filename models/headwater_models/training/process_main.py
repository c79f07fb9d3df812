"""What torchrun runs in each process of a data-parallel job."""

import os
import sys
import threading
from datetime import timedelta
from pathlib import Path


def exit_with_launcher(folder: Path) -> None:
    """Standard input ends when the launcher closes it or dies, even by SIGKILL."""
    os.read(0, 1)
    try:
        # A killed launcher cannot remove its folder, so delete the large files here.
        for tensors in list(folder.rglob("*.safetensors")):
            tensors.unlink(missing_ok=True)
    finally:
        os._exit(0)  # no failure for torchrun to report


def main(folder: Path) -> None:
    threading.Thread(target=exit_with_launcher, args=[folder], daemon=True).start()
    # Imported only now, so that a job cancelled in its first seconds need not wait for torch.
    import torch
    import torch.distributed as dist
    from pydantic import TypeAdapter
    from safetensors.torch import save_file

    from headwater_models.errors import TrainingError
    from headwater_models.training.loop import run
    from headwater_models.training.plan import History, Plan
    from headwater_models.training.rank_messages import HISTORY, PLAN, WEIGHTS, RankSupervisor
    from headwater_models.training.task_factory import read_factory
    from headwater_models.training.train import build, memory_advice
    from headwater_models.transformer.hardware import choose_device

    plan = TypeAdapter(Plan).validate_json((folder / PLAN).read_bytes())
    rank = int(os.environ["RANK"])
    device = torch.device(choose_device(plan.device))
    if device.type == "cuda":
        device = torch.device("cuda", rank)
        torch.cuda.set_device(device)
    dist.init_process_group(
        "nccl" if device.type == "cuda" else "gloo",
        init_method=f"file://{folder}/store",
        rank=rank,
        world_size=plan.processes,
        timeout=timedelta(hours=6),  # the others wait while rank 0 evaluates or saves
    )
    supervisor = RankSupervisor(folder, rank)
    try:
        with memory_advice():
            task = build(read_factory(folder), plan).to(device)
            history = run(task, plan, supervisor, "training", rank)
    except TrainingError as error:
        supervisor.fail(error)
        sys.exit(1)
    if rank == 0:
        save_file(task.snapshot(), folder / WEIGHTS)
        supervisor.post(HISTORY, TypeAdapter(History).dump_json(history).decode())
    dist.destroy_process_group()


if __name__ == "__main__":
    main(Path(sys.argv[1]))
