"""From a formula's random terms to their groups and columns."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from headwater_models.regression.design.layout import Layout
from headwater_models.regression.design.matrix import build_design
from headwater_models.regression.design.outcome import Outcome
from headwater_models.regression.design.sample import Sample
from headwater_models.regression.design.terms import RandomTerm, Specification
from headwater_models.regression.mixed.structure import Grouping
from headwater_models.regression.numerics.blocks import Floats, Indices
from headwater_models.regression.numerics.factorization import invert_triangle

Level = tuple[str, ...]  # a group's value in each of its grouping's columns


@dataclass(frozen=True)
class GroupLayout:
    """All random terms of one grouping, and the encoding of new rows with them."""

    terms: tuple[RandomTerm, ...]
    layouts: tuple[Layout, ...]
    levels: tuple[Level, ...]

    @property
    def columns(self) -> tuple[str, ...]:
        return self.terms[0].groups

    @property
    def name(self) -> str:
        return ":".join(self.columns)

    @property
    def owners(self) -> Indices:
        """The term of each of a group's effects."""
        widths = [len(layout.encoding.columns) for layout in self.layouts]
        return np.repeat(np.arange(len(widths)), widths)

    @cached_property
    def _positions(self) -> dict[Level, int]:
        return {level: position for position, level in enumerate(self.levels)}

    def codes(self, sample: Sample) -> Indices:
        """Each row's group, or -1 if it is new or missing."""
        codes, a_row = group_codes(sample, self.columns)
        levels = _levels(sample, self.columns, a_row)
        return np.array([self._positions.get(level, -1) for level in levels], np.intp)[codes]

    def matrix(self, sample: Sample) -> Floats:
        return np.hstack([layout.encode(sample).matrix for layout in self.layouts])


@dataclass(frozen=True)
class GroupDesign:
    layout: GroupLayout
    grouping: Grouping  # its matrix is the layout's times `basis`
    basis: Floats


def design_groups(outcome: Outcome, sample: Sample, curvature: float = 1) -> list[GroupDesign]:
    """Each term's columns are made orthonormal within a typical group, whatever their units.

    `curvature` is the mean information that a row of weight 1 has about the linear predictor.
    """
    specification, weights, designs = outcome.specification, outcome.weights(sample), []
    for terms in by_grouping(specification):
        codes, a_row = group_codes(sample, terms[0].groups)
        parts = [build_design(as_model(specification, term), sample, weights) for term in terms]
        layouts = tuple(Layout(part.declared, part.encoding, part.aliased) for part in parts)
        layout = GroupLayout(terms, layouts, _levels(sample, terms[0].groups, a_row))
        owners, columns = layout.owners, []
        basis = np.zeros((len(owners), len(owners)))
        for index, part in enumerate(parts):
            root = np.linalg.cholesky(part.gram * curvature / len(a_row), upper=True)
            whitening = invert_triangle(np.asarray(root, np.float64))
            columns.append(part.matrix @ whitening)
            own = np.ix_(owners == index, owners == index)
            basis[own] = whitening if part.basis is None else part.basis @ whitening
        grouping = Grouping(layout.name, codes, len(a_row), np.asfortranarray(np.hstack(columns)))
        designs.append(GroupDesign(layout, grouping, basis))
    return sorted(designs, key=lambda design: -design.grouping.size)


def by_grouping(specification: Specification) -> list[tuple[RandomTerm, ...]]:
    found: dict[frozenset[str], list[RandomTerm]] = {}
    for term in specification.random:
        found.setdefault(frozenset(term.groups), []).append(term)
    return [tuple(terms) for terms in found.values()]


def as_model(specification: Specification, term: RandomTerm) -> Specification:
    """The model whose columns are those of a random term."""
    return replace(specification, terms=term.terms, intercept=term.intercept, random=())


def group_codes(sample: Sample, columns: Sequence[str]) -> tuple[Indices, Indices]:
    """Each row's combination of levels, numbered in sorted order, and a row of each."""
    codes = np.zeros(len(sample), np.intp)
    for column in columns:
        category = sample.category(column)
        keys = codes * (len(category.levels) + 1) + category.codes
        if keys.max(initial=0) < 4 * len(keys):  # counting is much faster than sorting
            codes = (np.bincount(keys + 1) > 0).cumsum()[keys + 1] - 1
        else:
            codes = np.unique(keys, return_inverse=True)[1]
    a_row = np.empty(codes.max(initial=-1) + 1, np.intp)
    a_row[codes] = np.arange(len(codes))
    return codes, a_row


def _levels(sample: Sample, columns: Sequence[str], rows: Indices) -> tuple[Level, ...]:
    """A missing value is the empty string, which no level is."""
    categories = [sample.category(column) for column in columns]
    names = (np.array([*c.levels, ""], object)[c.codes[rows]] for c in categories)
    return tuple(zip(*names, strict=True))
