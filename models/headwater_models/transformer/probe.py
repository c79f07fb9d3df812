"""Speed never changes an answer in silence: a lower precision must first agree with fp32."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import torch
import torch.nn.functional as F
from torch import Tensor

from headwater_models.notices import Notice
from headwater_models.transformer.comparison import TOLERANCES, Measure, PrecisionProbe
from headwater_models.transformer.fallback import TransformersNetwork
from headwater_models.transformer.hardware import precisions_to_try
from headwater_models.transformer.kinds import Task
from headwater_models.transformer.model import Transformer, load_transformer
from headwater_models.transformer.network import Segment
from headwater_models.transformer.pooling import Pooling
from headwater_models.transformer.sample_texts import CALIBRATION, PROBE
from headwater_models.transformer.tokenizer import Text
from headwater_models.transformer.tokens import Tokens

_MOST_ROWS = 64
_MOST_TOKENS = 3072
_LEAST_ROWS = 8
_BATCH = 16
_POSITIONS_APART = 5
_MEASURES: dict[Task | Literal["tokens", "vectors"], Measure] = {
    "single_label": "total_variation",
    "multi_label": "largest_probability",
    "numeric": "standard_deviations",
    "tokens": "total_variation",
    "vectors": "cosine_distance",
}


@dataclass(frozen=True)
class Probe:
    """Texts on which to compare, and the head of a classifier that keeps its head apart."""

    texts: Sequence[Text] = PROBE
    head: Callable[[Tensor], Tensor] | None = None
    task: Task | None = None
    limit: int | None = None

    def outputs(self, model: Transformer) -> Tensor:
        """Logits or vectors: a row for each text, or for some positions of a language model."""
        fitted = model.tokenizer.encode_windows(
            self.texts[:_MOST_ROWS], "truncate", limit=self.limit or 512
        )
        sequences = [text.windows[0] for text in fitted]
        while len(sequences) > _LEAST_ROWS and sum(map(len, sequences)) > _MOST_TOKENS:
            sequences.pop()
        starts = range(0, len(sequences), _BATCH)
        return torch.cat([self._batch(model, sequences[at : at + _BATCH]) for at in starts])

    def compare(self, model: Transformer, exact: Tensor) -> PrecisionProbe:
        """`exact` is the `outputs` of the same model in fp32."""
        other: Literal["tokens", "vectors"] = "vectors" if model.kind == "encoder" else "tokens"
        measure = _MEASURES[self.task or (model.task if model.kind == "classifier" else other)]
        # An output that is not a number is as far off as can be said.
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
        if model.kind == "encoder":
            return model.pooler(sequences)
        segments = []
        for tokens in sequences:
            ids, rows = list(tokens.ids), range(len(tokens) // 2 % 3, len(tokens), _POSITIONS_APART)
            if model.kind == "masked_lm" and model.tokenizer.mask_id is not None:
                for row in rows:
                    ids[row] = model.tokenizer.mask_id
            segments.append(Segment(ids, tokens.types, rows))
        return model.network.logits(torch.cat(model.network.hidden(segments)))


@dataclass(frozen=True)
class Checked:
    model: Transformer
    comparisons: tuple[PrecisionProbe, ...] = ()


def load_checked(
    folder: Path, precision: str, device: str, probe: Probe, pooling: Pooling | None = None
) -> Checked:
    """The model at the lowest precision, from `precision` up, that stays within tolerance."""
    model = load_transformer(folder, device=device, pooling=pooling)
    # Files that do not belong together fail here, and not in somebody's request.
    replace(probe, texts=probe.texts[:1]).outputs(model)
    steps = precisions_to_try(precision, device)
    if steps == ["fp32"] or isinstance(model.network, TransformersNetwork):
        return Checked(model)
    exact, tokenizer = probe.outputs(model), model.tokenizer
    # A trained model's spare rows join the calibration. Those that judge it never do.
    spare = probe.texts[len(exact) :][:_LEAST_ROWS] if probe.head else ()
    comparisons = []
    for step in steps:
        del model  # one copy at a time
        model = load_transformer(
            folder,
            precision=step,
            device=device,
            pooling=pooling,
            tokenizer=tokenizer,
            calibration=[*CALIBRATION, *spare],
        )
        if step != "fp32":
            comparisons.append(probe.compare(model, exact))
            if comparisons[-1].passed:
                break
    return Checked(model, tuple(comparisons))


def precision_notices(
    wanted: str, used: str, comparisons: Sequence[PrecisionProbe]
) -> list[Notice]:
    """Why a model runs at another precision than was wanted."""
    if wanted == used:
        return []
    strayed = [
        f"in {one.precision} it strayed from fp32 by {one.mean:.3g} "
        f"({one.measure.replace('_', ' ')}; the tolerance is {one.tolerance:g})"
        for one in comparisons
        if not one.passed
    ]
    why = "; ".join(strayed) or f"there is no fast {wanted} path for it on this hardware"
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
