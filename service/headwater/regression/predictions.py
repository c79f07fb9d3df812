"""Reads the rows of a prediction request for a stored regression."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from headwater.errors import InvalidError, ModelUnavailableError
from headwater.regression.sample_reader import LoadedSample, encode_levels, read_numbers, read_texts
from headwater.settings import Settings
from headwater.storage.catalog import Catalog
from headwater.tables.sources import inline_table
from headwater.tables.table import Table, quoted
from headwater_models.regression.design.sample import Categories, Sample, find_level
from headwater_models.regression.model import Model


def read_rows(model: Model, rows: Sequence[Mapping[str, Any]], settings: Settings) -> LoadedSample:
    """Every row is kept. Columns that the model does not use are ignored."""
    specification = model.outcome.specification
    roles: dict[str, list[str]] = {"number": [], "category": [], "text": []}
    for factor in specification.factors:
        roles[factor.role].append(factor.column)
    given = {name.strip() for row in rows for name in row}
    if specification.exposure:
        roles["number"].append(specification.exposure)
    if specification.weights in given and model.dispersion is not None:
        roles["number"].append(str(specification.weights))
    needed = dict.fromkeys(name for names in roles.values() for name in names)
    if absent := [name for name in needed if name not in given]:
        raise InvalidError(
            f"No row has {quoted(absent, 20)}. This model needs {quoted(needed, 20)}.",
            code="missing_column",
            param="rows",
        )
    positions = np.arange(len(rows))
    if not needed:
        return LoadedSample(Sample(positions), {}, [], [])
    kept = [{name: cell for name, cell in row.items() if name.strip() in needed} for row in rows]
    table, levels = inline_table(kept, settings), model.layout.declared.levels
    categories = {name: _categories(table, name, levels[name]) for name in roles["category"]}
    sample = Sample(positions, read_numbers(table, roles["number"]), categories)
    texts = {name: read_texts(table, name) for name in roles["text"]}
    return LoadedSample(sample, texts, [], table.notices(roles["number"]))


def encoder_of(model: Model, catalog: Catalog) -> str:
    """The served encoder with the weights that the fit used; empty if it has no text column."""
    wanted = model.encoder
    if wanted is None:
        return ""
    for version in [*catalog.versions(wanted.name), *catalog.live()]:
        if (
            version.source == wanted.source
            and catalog.describe(version).revision == wanted.revision
        ):
            return version.key
    raise ModelUnavailableError(
        f"This regression embeds its text with {wanted.name}@{wanted.version}, which is not served "
        "with the same weights now. Serve that model again, or fit the regression again.",
        param="model",
    )


def _categories(table: Table, name: str, known: tuple[str, ...]) -> Categories:
    cells, exact = read_texts(table, name), set(known)
    values = cells.drop_nulls().unique()
    levels = (value if value in exact else find_level(value, known) or value for value in values)
    return encode_levels(cells, values, tuple(levels))
