"""Checks that a lower precision gives nearly the same outputs as fp32 before it is used."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor

from headwater_models.notices import Notice
from headwater_models.transformer.comparison import TOLERANCES, Measure, PrecisionProbe
from headwater_models.transformer.fallback import TransformersNetwork
from headwater_models.transformer.hardware import precisions_to_try
from headwater_models.transformer.kernels import Agree, Kernels
from headwater_models.transformer.kinds import Task, kind_of
from headwater_models.transformer.model import Transformer, load_transformer
from headwater_models.transformer.network import Segment
from headwater_models.transformer.pooling import Pooling
from headwater_models.transformer.sample_texts import CALIBRATION, PROBE
from headwater_models.transformer.tokenizer import Text
from headwater_models.transformer.tokens import Tokens

_MAX_ROWS = 64
_MAX_TOKENS = 3072
_MIN_ROWS = 8
_BATCH = 16
_POSITION_STRIDE = 5
_MEASURES: dict[Task, Measure] = {
    "single_label": "total_variation",
    "multi_label": "largest_probability",
    "numeric": "standard_deviations",
}


@dataclass(frozen=True)
class Probe:
    """Texts on which to compare, and the head of a classifier that stores it separately."""

    texts: Sequence[Text] = PROBE
    head: Callable[[Tensor], Tensor] | None = None
    task: Task | None = None
    limit: int | None = None

    def outputs(self, model: Transformer) -> Tensor:
        """Logits or vectors: a row for each text, or for some positions of a language model."""
        texts, limit = self.texts[:_MAX_ROWS], self.limit or 512
        encoded = model.tokenizer.encode_windows(texts, "truncate", limit=limit)
        sequences = [text.windows[0] for text in encoded]
        while len(sequences) > _MIN_ROWS and sum(map(len, sequences)) > _MAX_TOKENS:
            sequences.pop()
        starts = range(0, len(sequences), _BATCH)
        return torch.cat([self._batch(model, sequences[at : at + _BATCH]) for at in starts])

    def compare(self, model: Transformer, exact: Tensor) -> PrecisionProbe:
        """`exact` is the `outputs` of the same model in fp32."""
        measure: Measure = "cosine_distance" if model.kind == "encoder" else "total_variation"
        if self.task or model.kind == "classifier":
            measure = _MEASURES[self.task or model.task]
        # NaN and infinity count as a huge distance.
        distances = _distances(measure, self.outputs(model), exact).nan_to_num(1e9, 1e9)
        mean, tolerance = float(distances.mean()), TOLERANCES[measure]
        largest = float(distances.max())
        return PrecisionProbe(
            model.precision, measure, len(exact), mean, largest, tolerance, mean <= tolerance
        )

    def _batch(self, model: Transformer, sequences: list[Tokens]) -> Tensor:
        if self.head:
            return self.head(model.pooler(sequences))
        if model.kind == "classifier":
            return model.class_logits(sequences)
        if model.kind == "tagger":
            return torch.cat(model.network.token_logits([one.segment() for one in sequences]))
        if model.kind == "encoder":
            return model.pooler(sequences)
        segments = []
        for tokens in sequences:
            ids, rows = list(tokens.ids), range(len(tokens) // 2 % 3, len(tokens), _POSITION_STRIDE)
            if model.kind == "masked_lm" and model.tokenizer.mask_id is not None:
                for row in rows:
                    ids[row] = model.tokenizer.mask_id
            segments.append(Segment(ids, tokens.types, rows))
        return model.network.logits(torch.cat(model.network.hidden(segments)))


class PrecisionSearch:
    """Finds the lowest precision, from `precision` up, whose outputs agree with fp32.

    Load the model in each of `steps` in turn, and stop at the first that `accepts` returns True
    for. The first step is the fp32 reference, and the last is always accepted.
    """

    def __init__(self, probe: Probe, precision: str, device: str) -> None:
        candidates = precisions_to_try(precision, device)
        self.steps = candidates if candidates == ["fp32"] else ["fp32", *candidates]
        self.comparisons: tuple[PrecisionProbe, ...] = ()
        self.reference = torch.empty(0)
        self._probe = probe

    def accepts(self, model: Transformer) -> bool:
        if len(self.steps) == 1 or isinstance(model.network, TransformersNetwork):
            return True
        if not len(self.reference):
            self.reference = self._probe.outputs(model)
            return False
        if model.precision == "fp32":
            return True
        self.comparisons += (self._probe.compare(model, self.reference),)
        return self.comparisons[-1].passed


@dataclass(frozen=True)
class Checked:
    model: Transformer
    comparisons: tuple[PrecisionProbe, ...]


def load_checked(
    folder: Path,
    precision: str,
    device: str,
    probe: Probe,
    pooling: Pooling | None = None,
    agree: Agree | None = None,
) -> Checked:
    """The model at the lowest precision, from `precision` up, that stays within tolerance."""
    search = PrecisionSearch(probe, precision, device)
    load = partial(load_transformer, folder, device=device, pooling=pooling)
    new_kernels = partial(Kernels, streamed=kind_of(folder) != "causal_lm", agree=agree)
    # The fp32 reference runs only once, so its kernels are not worth timing.
    model = load(kernels=new_kernels(timed=len(search.steps) == 1))
    # Run one text, so that mismatched files fail now and not during a request.
    replace(probe, texts=probe.texts[:1]).outputs(model)
    tokenizer, steps = model.tokenizer, iter(search.steps[1:])
    while not search.accepts(model):
        del model  # hold only one copy in memory
        # int8 also calibrates on a trained model's own texts, but never on those of the comparison.
        unused = probe.texts[len(search.reference) :][:_MIN_ROWS] if probe.head else ()
        texts, kernels = [*CALIBRATION, *unused], new_kernels(timed=True)
        model = load(precision=next(steps), tokenizer=tokenizer, calibration=texts, kernels=kernels)
    return Checked(model, search.comparisons)


def precision_notices(
    wanted: str, used: str, comparisons: Sequence[PrecisionProbe]
) -> list[Notice]:
    """A notice that says why the model does not run in the requested precision."""
    if wanted == used:
        return []
    failures = [
        f"in {one.precision} it differed from fp32 by {one.mean:.3g} "
        f"({one.measure.replace('_', ' ')}; the tolerance is {one.tolerance:g})"
        for one in comparisons
        if not one.passed
    ]
    why = "; ".join(failures) or f"there is no fast {wanted} path for it on this hardware"
    return [Notice("precision_raised", f"This model runs in {used}, not {wanted}: {why}.")]


def _distances(measure: Measure, found: Tensor, exact: Tensor) -> Tensor:
    match measure:
        case "total_variation":
            return (found.softmax(-1) - exact.softmax(-1)).abs().sum(-1) / 2
        case "largest_probability":
            return (found.sigmoid() - exact.sigmoid()).abs().amax(-1)
        case "standard_deviations":
            return ((found - exact).abs() / exact.std(0, correction=0).clamp(min=1e-9)).amax(-1)
        case "cosine_distance":
            return 1 - F.cosine_similarity(found, exact)
