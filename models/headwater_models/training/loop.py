"""The training loop. Every neural model is trained here, in one process or in each of several."""

import math
from contextlib import nullcontext
from functools import partial
from statistics import fmean

import torch
from torch import nn
from torch.nn.parallel import DistributedDataParallel

from headwater_models.errors import TrainingError
from headwater_models.supervision import Supervisor
from headwater_models.training import checkpoint
from headwater_models.training.batches import batches_from, cut, part_seed
from headwater_models.training.checkpoint import Progress
from headwater_models.training.plan import History, Plan, TrainingPoint
from headwater_models.training.ranks import Ranks, local_part
from headwater_models.training.task import Task
from headwater_models.transformer.hardware import training_precision
from headwater_models.transformer.memory import keep_working_memory


def run(task: Task, plan: Plan, supervisor: Supervisor, name: str, rank: int = 0) -> History:
    """Train `task` in place.

    If the model is sharded, every rank evaluates and saves, and ends with its rows of the best
    weights. Otherwise rank 0 alone does.
    """
    everyone, evaluates = Ranks(rank, plan.processes), plan.shard or rank == 0
    resume, write_checkpoint = checkpoint.resume, checkpoint.write_checkpoint
    if plan.shard:  # FSDP takes a second to import
        from headwater_models.training.sharded_checkpoint import resume, write_checkpoint
    steps, per_epoch = plan.steps(len(task.lengths)), plan.steps_per_epoch(len(task.lengths))
    stops = {math.ceil(steps * (i + 1) / plan.evaluations) for i in range(plan.evaluations)}
    precision = training_precision(task.device.type, allow_bf16=plan.bf16)
    bf16 = precision == "bf16"
    if not plan.shard:
        keep_working_memory()
    optimizer = _optimizer(task, plan)
    trained = [p for group in optimizer.param_groups for p in group["params"]]
    progress = resume(supervisor.load(name), task, optimizer, plan)
    model: nn.Module = task
    if plan.processes > 1 and not plan.shard:
        model = DistributedDataParallel(task, find_unused_parameters=True)

    if plan.evaluate_first and progress.step == 0 and evaluates:
        _evaluate(task, plan, progress, epoch=0, bf16=bf16)
    batches = batches_from(progress.step, task.lengths, plan)
    stalled = False
    while progress.step < steps and not stalled:
        for group in optimizer.param_groups:
            group["lr"] = group["peak"] * plan.rate_factor(progress.step, steps)
        loss = _backward(model, task, next(batches), plan, progress.step, rank, bf16)
        loss, norm = sum(everyone.each(loss)), _clip(trained, task, plan)
        if not math.isfinite(loss + norm):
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
            if evaluates:
                _evaluate(task, plan, progress, epoch, bf16)
            since_best = sum(point.step > progress.best_step for point in progress.curve)
            stalled = rank == 0 and plan.patience is not None and since_best >= plan.patience
            stalled = any(everyone.each(stalled))
        if evaluates and not stalled and task.ranks.each(supervisor.checkpoint_due())[0]:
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
    parts, weight = cut(rows, task.lengths, plan), task.weight(rows)
    # A rank without a part must still join the collectives, so it adds zeros for a short row.
    # DDP has collectives once in a step, and FSDP in every pass.
    places = math.ceil(len(parts) / plan.processes) * plan.processes if plan.shard else len(parts)
    mine = range(rank, max(places, rank + 1), plan.processes)
    shortest, share = min(rows, key=task.lengths.__getitem__), 0.0
    task.train()
    for index in mine:
        part, scale = (parts[index], 1 / weight) if index < len(parts) else ([shortest], 0.0)
        torch.manual_seed(part_seed(plan, step, index))
        waits = isinstance(model, DistributedDataParallel) and index != mine[-1]
        with model.no_sync() if waits else nullcontext():  # type: ignore[operator]
            with _autocast(task, plan, bf16):
                loss = model(part).float() * scale
            (loss * plan.processes).backward()  # the ranks' mean is taken, and we want the sum
        share += loss.item()
    return share


def _autocast(task: Task, plan: Plan, bf16: bool) -> torch.autocast:
    """Its cache would keep a copy of every layer that a sharded model has gathered."""
    return torch.autocast(task.device.type, torch.bfloat16, bf16, cache_enabled=not plan.shard)


def _clip(trained: list[nn.Parameter], task: Task, plan: Plan) -> float:
    """Limit the norm of the whole gradient, and return what it was."""
    if not plan.shard:
        return float(nn.utils.clip_grad_norm_(trained, plan.clip))
    gradients = [local_part(p.grad) for p in trained if p.grad is not None]
    norm = math.hypot(*task.ranks.each(float(nn.utils.get_total_norm(gradients))))
    if norm > plan.clip:
        for gradient in gradients:
            gradient.mul_(plan.clip / (norm + 1e-6))
    return norm


def _evaluate(task: Task, plan: Plan, progress: Progress, epoch: float, bf16: bool) -> None:
    """Add a point to the curve, and keep the weights if they are the best so far."""
    task.eval()
    with torch.no_grad(), _autocast(task, plan, bf16):
        dev = task.evaluate()
    if plan.shard:
        task.reshard()  # type: ignore[operator]  # FSDP otherwise waits for a backward pass
    train_loss = fmean(progress.recent_losses) if progress.recent_losses else None
    progress.recent_losses = []
    if dev is None:
        progress.curve.append(TrainingPoint(progress.step, epoch, train_loss))
        progress.best_step = progress.step
        return
    loss = task.ranks.each(dev.loss)[0]  # machines may round differently, but must decide alike
    if not math.isfinite(loss):
        raise _diverged(progress.step, "on the dev split is no longer a finite number")
    score = dev.score if dev.score is not None and math.isfinite(dev.score) else None
    progress.curve.append(TrainingPoint(progress.step, epoch, train_loss, loss, score))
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
