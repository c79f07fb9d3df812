"""A linear head on fixed vectors: a penalised logistic or least-squares fit, solved by L-BFGS."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from headwater_models.classifier.objective import (
    Goal,
    calibrated_losses,
    losses,
    predictions,
    temperature,
)
from headwater_models.classifier.recipes.trainable_head import Shape, TrainableHead
from headwater_models.classifier.report import PenaltyPoint

# The loss is summed over rows, and inputs have about unit variance; the penalty is this times
# the inputs' width times half the squared weights. Tried from the strongest down.
PENALTIES = (30.0, 10.0, 3.0, 1.0, 0.3, 0.1, 0.03, 0.01)
BIAS_PENALTY = 1.0  # without it, a class that has no example would get a bias of minus infinity
ITERATIONS = 100
TOLERANCE = 1e-5


class LinearFit:
    """Fits the same rows under several penalties, each warm-started from the previous solution.

    The penalty draws the weights towards zero or, with the biases, towards those of a `prior` head.
    """

    def __init__(
        self,
        shape: Shape,
        vectors: Tensor,
        goal: Goal,
        rows: list[int],
        prior: TrainableHead | None = None,
    ) -> None:
        self.head, self.prior = TrainableHead(shape).eval().requires_grad_(False), prior
        if prior:
            self.head.load_state_dict(prior.state_dict())
        else:
            self.head.standardize(vectors[rows])
        self.offsets = prior(vectors[rows]) if prior else torch.zeros(())
        self.task, self.targets = goal.task, goal.targets[rows]
        self.shares = goal.weights[rows] / len(rows)
        inputs = self.head.inputs(vectors[rows])
        variances, self.axes = torch.linalg.eigh(inputs.T @ inputs / len(rows))
        self.variances = variances.clamp(min=0)
        self.design = torch.cat([inputs @ self.axes, torch.ones(len(rows), 1)], dim=1)
        self.solution = torch.zeros(shape.inputs + 1, shape.outputs)
        if goal.task != "numeric" and not prior:
            rates = (self.targets.sum(0) + 0.5) / (len(rows) + 1)
            self.solution[-1] = rates.log() if goal.task == "single_label" else rates.logit()

    def solve(self, penalty: float, heartbeat: Callable[[], None] = lambda: None) -> TrainableHead:
        """L-BFGS along the inputs' principal axes, each scaled by its expected curvature."""
        rows, width = len(self.design), len(self.axes)
        ridge = torch.full((width + 1, 1), penalty * width / rows)
        ridge[-1] = BIAS_PENALTY / rows if self.prior else 0
        probs = predictions(self.task, self.design @ self.solution + self.offsets)
        curvature = 1.0 if self.task == "numeric" else float((probs * (1 - probs)).mean()) + 1e-6
        variances = torch.cat([self.variances, torch.ones(1)])[:, None]
        step = (curvature * variances + ridge).rsqrt()
        scaled = self.solution / step
        solver = torch.optim.LBFGS(
            [scaled],
            max_iter=ITERATIONS,
            history_size=10,
            tolerance_change=TOLERANCE,
            line_search_fn="strong_wolfe",
        )

        def objective() -> Tensor:
            heartbeat()
            weights = scaled * step
            outputs = self.design @ weights + self.offsets
            errors = (predictions(self.task, outputs) - self.targets) * self.shares[:, None]
            scaled.grad = ((errors.T @ self.design).T + ridge * weights).mul(step).contiguous()
            loss = losses(self.task, outputs, self.targets) @ self.shares
            return loss + (ridge * weights.square()).sum() / 2

        solver.step(objective)
        self.solution = scaled * step
        self.head.last.weight.copy_((self.axes @ self.solution[:-1]).T)
        self.head.last.bias.copy_(self.solution[-1])
        if self.prior:
            self.head.last.weight.add_(self.prior.last.weight)
            self.head.last.bias.add_(self.prior.last.bias)
        return self.head

    def error(self, temperature: float) -> float:
        outputs = self.design @ self.solution + self.offsets
        predicted = predictions(self.task, outputs / temperature)
        return float((predicted - self.targets).square().sum(1).mean())


def choose_penalty(
    fits: Sequence[LinearFit],
    held_out: list[list[int]],
    vectors: Tensor,
    goal: Goal,
    report: Callable[[float], None],
    penalties: Sequence[float] = PENALTIES,
) -> tuple[float, list[dict[str, Tensor]], list[PenaltyPoint]]:
    """The penalty that does best on the held-out rows, each round's head under it, and the path."""
    targets = goal.targets[[row for held in held_out for row in held]]
    path: list[PenaltyPoint] = []
    for penalty in penalties:
        heads = [fit.solve(penalty, lambda: report(len(path) / len(penalties))) for fit in fits]
        outputs = [head(vectors[held]) for head, held in zip(heads, held_out, strict=True)]
        loss = float(calibrated_losses(goal.task, torch.cat(outputs), targets).mean())
        train_loss = fits[0].error(temperature(goal.task, torch.cat(outputs), targets))
        path.append(PenaltyPoint(penalty=penalty, train_loss=train_loss, dev_loss=loss))
        best = min(path, key=lambda point: point.dev_loss)
        if best is path[-1]:
            states = [{name: t.clone() for name, t in head.state_dict().items()} for head in heads]
        elif penalty <= 1:  # past the minimum; the strongest few can be out of order
            break
    return best.penalty, states, path
