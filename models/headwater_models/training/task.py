"""What the loop needs from a model and its data."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from headwater_models.training.ranks import Ranks, local_part


@dataclass(frozen=True)
class Group:
    """Parameters that share a peak learning rate. Frozen ones are skipped."""

    parameters: Iterable[nn.Parameter]
    rate: float


@dataclass(frozen=True)
class DevResult:
    """`loss` chooses the best weights. `score` is only recorded in the learning curve."""

    loss: float
    score: float | None = None


class Task(nn.Module):
    """A model together with its training examples, which the loop refers to by row number.

    Hold the model as a submodule and the examples as plain attributes: the loop moves only the
    model to the device. Draw random numbers from torch's default generators, which the loop seeds.
    If the model is sharded, `forward` and `evaluate` must run it equally often in all the `ranks`.
    """

    lengths: Sequence[int]  # tokens in each training example
    ranks = Ranks()

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    def groups(self) -> list[Group]:
        raise NotImplementedError

    def forward(self, rows: list[int]) -> Tensor:
        """The loss of these examples, summed."""
        raise NotImplementedError

    def weight(self, rows: list[int]) -> float:
        """What a whole batch's summed loss is divided by."""
        return len(rows)

    def evaluate(self) -> DevResult | None:
        """The result on the dev split, if there is one. Called in eval mode, without gradients."""
        return None

    def stored(self) -> dict[str, Tensor]:
        """Every parameter and stored buffer, not copied. A tied weight is named once."""
        names = self.state_dict().keys()
        buffers = {name: buffer for name, buffer in self.named_buffers() if name in names}
        return {name: p.detach() for name, p in self.named_parameters()} | buffers

    def learned(self) -> dict[str, Tensor]:
        """Those of them that training changes."""
        frozen = {name for name, p in self.named_parameters() if not p.requires_grad}
        return {name: tensor for name, tensor in self.stored().items() if name not in frozen}

    def snapshot(self) -> dict[str, Tensor]:
        """A copy of what this process holds of the learned tensors."""
        learned = self.learned().items()
        return {name: local_part(t).to("cpu", copy=True).contiguous() for name, t in learned}

    def restore(self, snapshot: dict[str, Tensor]) -> None:
        for name, tensor in self.learned().items():
            local_part(tensor).copy_(snapshot[name])
