"""A fitted regression, and its stored form: JSON and safetensors."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from pydantic import TypeAdapter
from safetensors.numpy import load_file, save_file

from headwater_models.card import read_card, write_card
from headwater_models.errors import InputError
from headwater_models.regression.design.description import Description
from headwater_models.regression.design.encoding import Encoding
from headwater_models.regression.design.layout import Layout
from headwater_models.regression.design.outcome import Outcome
from headwater_models.regression.design.sample import Sample
from headwater_models.regression.mixed.effects import RandomEffects
from headwater_models.regression.mixed.estimation import MixedEstimate
from headwater_models.regression.mixed.storage import load_effects, save_effects
from headwater_models.regression.numerics.blocks import Floats
from headwater_models.regression.solvers.estimation import Estimate
from headwater_models.regression.statistics.covariance import Covariance

ARRAYS = "regression.safetensors"


@dataclass(frozen=True)
class TextEncoder:
    """The served model that embeds a regression's text columns."""

    name: str
    version: int
    source: str
    revision: str | None


@dataclass(frozen=True)
class Notation:
    """How a number column was written in the data that a model was fitted to."""

    unit: str | None = None
    decimal_comma: bool = False


@dataclass(frozen=True)
class Model:
    outcome: Outcome
    layout: Layout
    coefficients: Floats  # (working columns, outputs)
    covariance: Covariance | None
    dispersion: float | None  # a linear fit's error variance, in working units
    encoder: TextEncoder | None = None
    notations: dict[str, Notation] | None = None  # None in a model stored by 0.1.x
    gaps: Floats = field(default_factory=lambda: np.zeros(0))  # see `OrdinalObjective`
    description: Description | None = None  # None until it is stored, and if 0.1.x stored it
    groups: RandomEffects | None = None  # of a mixed fit. `eta` leaves them out

    @staticmethod
    def of(fit: Estimate, covariance: Covariance | None) -> "Model":
        layout = Layout(fit.design.declared, fit.design.encoding, fit.design.aliased)
        dispersion = fit.dispersion if covariance and fit.linear else None
        coefficients, gaps = fit.working_coefficients(), fit.objective.gaps(fit.solution.theta)
        groups = fit.effects if isinstance(fit, MixedEstimate) else None
        return Model(
            fit.outcome, layout, coefficients, covariance, dispersion, gaps=gaps, groups=groups
        )

    def eta(self, sample: Sample, matrix: Floats) -> Floats:
        """The linear predictor of rows that `layout` encoded, (rows, the family's width)."""
        eta = self.outcome.eta(sample, matrix, self.coefficients)
        return np.asarray(eta - np.append(0, self.gaps))

    @property
    def layouts(self) -> list[Layout]:
        """Of the fixed effects, then of each random term."""
        return [self.layout, *(self.groups.layouts if self.groups else ())]

    @property
    def bytes(self) -> int:
        roots = 2 * self.covariance.root.nbytes if self.covariance else 0
        mixes = sum(mix.nbytes for mix in self.layout.aliased.values())
        if self.covariance and self.covariance.slopes is not None:
            roots += self.covariance.slopes.nbytes
        groups = self.groups.bytes if self.groups else 0
        return roots + mixes + groups + 2048 * len(self.layout.declared.columns)


@dataclass(frozen=True)
class _Card:
    outcome: Outcome
    declared: Encoding
    encoding: Encoding
    aliased: list[int]
    df: int | None
    dispersion: float | None
    encoder: TextEncoder | None
    notations: dict[str, Notation] | None = None
    description: Description | None = None


_CARD = TypeAdapter(_Card)


def save(model: Model, folder: Path) -> None:
    layout, covariance = model.layout, model.covariance
    card = _Card(
        model.outcome,
        layout.declared,
        layout.encoding,
        list(layout.aliased),
        covariance.df if covariance else None,
        model.dispersion,
        model.encoder,
        model.notations,
        model.description,
    )
    write_card(folder, "regression", **_CARD.dump_python(card, mode="json"))
    arrays = {
        "coefficients": model.coefficients,
        "gaps": model.gaps if len(model.gaps) else None,
        "mixes": np.array(list(layout.aliased.values())) if layout.aliased else None,
        "root": covariance.root if covariance else None,
        "middle": covariance.middle if covariance else None,
        "slopes": covariance.slopes if covariance else None,
    }
    present = {name: np.ascontiguousarray(a) for name, a in arrays.items() if a is not None}
    save_file(present, folder / ARRAYS)
    if model.groups:
        save_effects(model.groups, folder)


def load(folder: Path) -> Model:
    fields = read_card(folder)
    if fields is None or fields["architecture"] != "regression":
        raise InputError("This folder holds no regression.", code="wrong_kind", param="model")
    card, arrays = _CARD.validate_python(fields), load_file(folder / ARRAYS)
    aliased = dict(zip(card.aliased, arrays.get("mixes", []), strict=True))
    layout, root = Layout(card.declared, card.encoding, aliased), arrays.get("root")
    middle, slopes = arrays.get("middle"), arrays.get("slopes")
    covariance = None if root is None else Covariance(root, middle, card.df, slopes)
    return Model(
        card.outcome,
        layout,
        arrays["coefficients"],
        covariance,
        card.dispersion,
        card.encoder,
        card.notations,
        arrays.get("gaps", np.zeros(0)),
        card.description,
        load_effects(folder) if card.outcome.specification.random else None,
    )
