"""Gather the selected parts of a text's attention, one layer at a time."""

from collections.abc import Sequence

import torch
from torch import Tensor

from headwater_models.errors import InputError
from headwater_models.inspection.maps import merge, roll, summarize
from headwater_models.inspection.selection import Part, Selection
from headwater_models.inspection.summary import HeadSummary
from headwater_models.inspection.units import Unit
from headwater_models.transformer.network import LayerTrace


class Inspection:
    """Call `read` for each layer, from the first. Only the selected parts are kept."""

    def __init__(self, selection: Selection, units: Sequence[Unit], names: Sequence[str]) -> None:
        """Units with equal `names` count as repeats in the induction score."""
        self._selection = selection
        self._owner = torch.tensor([at for at, unit in enumerate(units) for _ in unit.rows])
        self._merges = len(units) < len(self._owner)
        self._special = torch.tensor([unit.segment is None for unit in units])
        self._identities = torch.tensor([names.index(name) for name in names])
        self._rollout: Tensor | None = None
        self._summaries: dict[int, list[HeadSummary]] = {}
        self.arrays: dict[Part, Tensor] = {}
        """Each has the selected layers on its first axis."""

    @property
    def summary(self) -> list[HeadSummary]:
        return [head for layer in self._selection.layers for head in self._summaries[layer]]

    def read(self, layer: int, trace: LayerTrace) -> None:
        parts, heads = self._selection.parts, self._selection.heads
        if "rollout" in parts:
            self._rollout = roll(trace.attention(), self._rollout)
        if layer not in self._selection.layers:
            return
        if self._rollout is not None:
            self._keep("rollout", layer, self._by_unit(self._rollout))
        if {"attention", "mean", "summary"} & set(parts):
            maps = self._by_unit(trace.attention(heads))
            self._keep("attention", layer, maps)
            self._keep("mean", layer, maps.mean(0))
            if "summary" in parts:
                self._summaries[layer] = summarize(
                    maps, layer, heads, self._identities, self._special
                )
        if "scores" in parts:
            self._keep("scores", layer, _required(trace.scores(heads), "scores"))
        for part in ("queries", "keys", "values"):
            if part in parts:
                self._keep(part, layer, _required(getattr(trace, part), part)[list(heads)])

    def _by_unit(self, maps: Tensor) -> Tensor:
        return merge(maps, self._owner) if self._merges else maps

    def _keep(self, part: Part, layer: int, array: Tensor) -> None:
        layers = self._selection.layers
        if part in self._selection.parts:
            if part not in self.arrays:
                self.arrays[part] = array.new_empty(len(layers), *array.shape)
            self.arrays[part][layers.index(layer)] = array


def _required(array: Tensor | None, part: str) -> Tensor:
    if array is None:
        raise InputError(
            f"This architecture gives its attention maps but not its {part}. Take `{part}` out of "
            "`include`, or choose a model that is on the tuned path.",
            code="unsupported_model",
            param="include",
        )
    return array
