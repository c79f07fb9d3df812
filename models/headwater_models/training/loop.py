"""The training loop. Every neural model is trained here, in one process or in each of several."""

import math
from contextlib import nullcontext
from functools import partial
from statistics import fmean

import torch
import torch.distributed as dist
from torch import nn
from torch.nn.parallel import DistributedDataParallel

from headwater_models.errors import TrainingError
from headwater_models.supervision import Supervisor
from headwater_models.training.batches import batches_from, cut, part_seed
from headwater_models.training.checkpoint import Progress, resume, write_checkpoint
from headwater_models.training.plan import History, Plan, TrainingPoint
from headwater_models.training.task import Task
from headwater_models.transformer.hardware import training_precision
from headwater_models.transformer.memory import keep_working_memory


def run(task: Task, plan: Plan, supervisor: Supervisor, name: str, rank: int = 0) -> History:
    """Train `task` in place. Rank 0 evaluates and saves, and ends with the best weights."""
    steps, per_epoch = plan.steps(len(task.lengths)), plan.steps_per_epoch(len(task.lengths))
    stops = {math.ceil(steps * (i + 1) / plan.evaluations) for i in range(plan.evaluations)}
    precision = training_precision(task.device.type, allow_bf16=plan.bf16)
    bf16 = precision == "bf16"
    keep_working_memory()
    optimizer = _optimizer(task, plan)
    trained = [p for group in optimizer.param_groups for p in group["params"]]
    progress = resume(supervisor.load(name), task, optimizer, plan)
    model: nn.Module = task
    if plan.processes > 1:
        model = DistributedDataParallel(task, find_unused_parameters=True)

    if plan.evaluate_first and progress.step == 0 and rank == 0:
        _evaluate(task, plan, progress, epoch=0, bf16=bf16)
    batches = batches_from(progress.step, task.lengths, plan)
    stalled = False
    while progress.step < steps and not stalled:
        for group in optimizer.param_groups:
            group["lr"] = group["peak"] * plan.rate_factor(progress.step, steps)
        loss = _backward(model, task, next(batches), plan, progress.step, rank, bf16)
        loss = _total(loss, task, plan)
        norm = nn.utils.clip_grad_norm_(trained, plan.clip)
        if not math.isfinite(loss + float(norm)):
            raise _diverged(progress.step + 1, "is no longer a finite number")
        optimizer.step()
        optimizer.zero_grad()

        progress.step += 1
        progress.recent_losses.append(loss)
        if progress.first_loss is None:
            # One batch may be unusually easy, so the initial dev loss counts too.
            progress.first_loss = max([loss, *(point.dev_loss or 0 for point in progress.curve)])
        epoch = progress.step / per_epoch
        supervisor.report(progress.step / steps, epoch=epoch, step=progress.step, loss=loss)
        if progress.step in stops:
            # Adam and gradient clipping can keep a diverged model's loss finite.
            if (recent := fmean(progress.recent_losses)) > 3 * progress.first_loss + 3:
                raise _diverged(
                    progress.step, f"rose from {progress.first_loss:.3g} to {recent:.3g}"
                )
            if rank == 0:
                _evaluate(task, plan, progress, epoch, bf16)
            since_best = sum(point.step > progress.best_step for point in progress.curve)
            stalled = rank == 0 and plan.patience is not None and since_best >= plan.patience
            stalled = _total(stalled, task, plan) > 0
        if rank == 0 and not stalled and supervisor.checkpoint_due():
            supervisor.save(name, partial(write_checkpoint, task, optimizer, plan, progress))

    if progress.best_weights:
        task.restore(progress.best_weights)
    return History(
        curve=progress.curve,
        best_step=progress.best_step,
        steps=progress.step,
        stopped_early=progress.step < steps,
        precision=precision,
    )


def _optimizer(task: Task, plan: Plan) -> torch.optim.AdamW:
    groups = []
    for group in task.groups():
        trained = [p for p in group.parameters if p.requires_grad]
        for chosen, decay in (
            ([p for p in trained if p.ndim > 1], plan.weight_decay),
            ([p for p in trained if p.ndim <= 1], 0.0),
        ):
            if chosen:
                groups.append({"params": chosen, "peak": group.rate, "weight_decay": decay})
    return torch.optim.AdamW(groups, betas=(0.9, plan.beta2), fused=True)


def _backward(
    model: nn.Module, task: Task, rows: list[int], plan: Plan, step: int, rank: int, bf16: bool
) -> float:
    """Accumulate the batch's gradient, and return this rank's share of the loss."""
    parts = cut(rows, task.lengths, plan)
    mine = range(rank, len(parts), plan.processes)
    # A rank that gets no part of a small batch must still join the all-reduce: it adds zeros.
    scale = 1 / task.weight(rows) if mine else 0.0
    mine = mine or range(1)
    share = 0.0
    task.train()
    for index in mine:
        torch.manual_seed(part_seed(plan, step, index))
        waits = isinstance(model, DistributedDataParallel) and index != mine[-1]
        with model.no_sync() if waits else nullcontext():  # type: ignore[operator]
            with torch.autocast(task.device.type, torch.bfloat16, enabled=bf16):
                loss = model(parts[index]).float() * scale
            (loss * plan.processes).backward()  # DDP averages over ranks, and we want the sum
        share += loss.item()
    return share


def _total(value: float, task: Task, plan: Plan) -> float:
    """The sum of every rank's `value`."""
    if plan.processes == 1:
        return value
    total = torch.tensor(value, dtype=torch.float64, device=task.device)
    dist.all_reduce(total)
    return total.item()


def _evaluate(task: Task, plan: Plan, progress: Progress, epoch: float, bf16: bool) -> None:
    """Add a point to the curve, and keep the weights if they are the best so far."""
    task.eval()
    with torch.no_grad(), torch.autocast(task.device.type, torch.bfloat16, enabled=bf16):
        dev = task.evaluate()
    train_loss = fmean(progress.recent_losses) if progress.recent_losses else None
    progress.recent_losses = []
    if dev is None:
        progress.curve.append(TrainingPoint(progress.step, epoch, train_loss))
        progress.best_step = progress.step
        return
    if not math.isfinite(dev.loss):
        raise _diverged(progress.step, "on the dev split is no longer a finite number")
    score = dev.score if dev.score is not None and math.isfinite(dev.score) else None
    progress.curve.append(TrainingPoint(progress.step, epoch, train_loss, dev.loss, score))
    if plan.keep == "last":
        progress.best_step = progress.step
    elif min(progress.curve, key=lambda point: point.dev_loss or 0.0).step == progress.step:
        progress.best_step = progress.step
        progress.best_weights.clear()  # so that two copies are never held at once
        progress.best_weights = task.snapshot()


def _diverged(step: int, what: str) -> TrainingError:
    return TrainingError(
        f"Training diverged by step {step}: the loss {what}. "
        "Try a learning_rate ten times smaller.",
        code="diverged",
    )
