"""The stored form of a fit's random effects: JSON with the groups' names, and safetensors."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike
from pydantic import TypeAdapter
from safetensors.numpy import load_file, save_file
from scipy import sparse

from headwater_models.regression.design.encoding import Encoding
from headwater_models.regression.design.layout import Layout
from headwater_models.regression.design.terms import RandomTerm
from headwater_models.regression.mixed.effects import GroupEffects, RandomEffects
from headwater_models.regression.mixed.factor import CholeskyFactor
from headwater_models.regression.mixed.groups import GroupLayout, Level
from headwater_models.regression.mixed.tiles import Tiling

NAMES = "groups.json"
ARRAYS = "groups.safetensors"
GROUP_ARRAYS = ("root", "modes", "conditional", "slopes", "places")


@dataclass(frozen=True)
class _Term:
    term: RandomTerm
    declared: Encoding
    encoding: Encoding
    aliased: dict[int, list[float]]


@dataclass(frozen=True)
class _Grouping:
    terms: list[_Term]
    levels: tuple[Level, ...]


@dataclass(frozen=True)
class _Stored:
    groupings: list[_Grouping]
    dispersion: float
    __pydantic_config__ = {"ser_json_inf_nan": "constants"}  # an alias may be NaN


_STORED = TypeAdapter(_Stored)


def save_effects(effects: RandomEffects, folder: Path) -> None:
    groupings = []
    arrays: dict[str, ArrayLike] = {}
    for index, grouping in enumerate(effects.groupings):
        terms = [
            _Term(
                term, part.declared, part.encoding, {i: a.tolist() for i, a in part.aliased.items()}
            )
            for term, part in zip(grouping.layout.terms, grouping.layout.layouts, strict=True)
        ]
        groupings.append(_Grouping(terms, grouping.layout.levels))
        arrays |= {f"{index}.{name}": getattr(grouping, name) for name in GROUP_ARRAYS}
    if factor := effects.factor:
        coupling = sparse.csr_array(factor.coupling)
        arrays |= {
            "inverse_roots": factor.inverse_roots,
            "coupling.values": coupling.data,
            "coupling.columns": coupling.indices,
            "coupling.starts": coupling.indptr,
            "tiles": factor.tiles,
            "tiles.starts": factor.tiling.starts,
            "tiles.rows": factor.tiling.rows,
        }
    (folder / NAMES).write_bytes(_STORED.dump_json(_Stored(groupings, effects.dispersion)))
    save_file({name: np.ascontiguousarray(a) for name, a in arrays.items()}, folder / ARRAYS)


def load_effects(folder: Path) -> RandomEffects:
    stored, arrays = (
        _STORED.validate_json((folder / NAMES).read_bytes()),
        load_file(folder / ARRAYS),
    )
    groupings = []
    for index, grouping in enumerate(stored.groupings):
        layouts = tuple(
            Layout(t.declared, t.encoding, {i: np.array(a) for i, a in t.aliased.items()})
            for t in grouping.terms
        )
        layout = GroupLayout(tuple(t.term for t in grouping.terms), layouts, grouping.levels)
        groupings.append(GroupEffects(layout, *(arrays[f"{index}.{n}"] for n in GROUP_ARRAYS)))
    factor = None
    if "tiles" in arrays:
        tiling = Tiling(arrays["tiles"].shape[1], arrays["tiles.starts"], arrays["tiles.rows"])
        parts = tuple(arrays[f"coupling.{name}"] for name in ("values", "columns", "starts"))
        coupling = sparse.csr_array(parts, (groupings[0].modes.size, tiling.width))
        factor = CholeskyFactor(arrays["inverse_roots"], coupling, tiling, arrays["tiles"])
    return RandomEffects(tuple(groupings), stored.dispersion, factor)
