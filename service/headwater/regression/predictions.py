"""Reads the rows of a prediction request for a stored regression."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from operator import itemgetter
from typing import Any

import numpy as np
import polars as pl

from headwater.errors import InvalidError, ModelUnavailableError
from headwater.regression.sample_reader import LoadedSample
from headwater.settings import Settings
from headwater.storage.catalog import Catalog
from headwater.tables.cell_kinds import Kind, classify
from headwater.tables.levels import encode
from headwater.tables.sources import inline_texts
from headwater.tables.table import quoted, quoted_cells, unknown_column
from headwater_models.regression.design.sample import Categories, Sample, find_levels
from headwater_models.regression.model import Model, Notation
from headwater_models.regression.numerics.blocks import Floats


def read_rows(
    model: Model, rows: Sequence[Mapping[str, Any]], settings: Settings, *, use_groups: bool = True
) -> LoadedSample:
    """Every row is kept. Columns that the model does not use are ignored."""
    specification = model.outcome.specification
    roles: dict[str, list[str]] = {"number": [], "category": [], "text": []}
    for factor in (*specification.factors, *specification.slopes):
        roles[factor.role] += factor.sources
    groups = specification.groups if use_groups else []
    roles["category"] += groups
    given = {name.strip() for row in rows for name in row}
    if specification.offset:
        roles["number"] += specification.offset.sources
    if specification.weights in given and model.dispersion is not None:
        roles["number"].append(str(specification.weights))
    needed = dict.fromkeys(name for names in roles.values() for name in names)
    if absent := [name for name in needed if name not in given]:
        advice = " For an average group, set `random_effects` to false." * bool(
            {*absent} & {*groups}
        )
        raise InvalidError(
            f"No row has {quoted(absent, 20)}. This model needs {quoted(needed, 20)}.{advice}",
            code="missing_column",
            param="rows",
        )
    positions = np.arange(len(rows))
    if not needed:
        return LoadedSample(Sample(positions), {}, [], [])
    kept = [{name: cell for name, cell in row.items() if name.strip() in needed} for row in rows]
    cells = inline_texts(kept, settings)
    if nested := [name for name in needed if name not in cells]:
        raise unknown_column(nested[0], list(cells), "rows")
    numbers = {name: _numbers(cells[name], name, model) for name in roles["number"]}
    categories = {
        name: _categories(cells[name], _levels(model, name)) for name in roles["category"]
    }
    texts = {name: cells[name] for name in roles["text"]}
    return LoadedSample(Sample(positions, numbers, categories), texts, [], [])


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


def _levels(model: Model, name: str) -> Iterator[str]:
    for layout in model.layouts:
        yield from layout.declared.levels.get(name, ())
    for grouping in model.groups.groupings if model.groups else ():
        if name in grouping.layout.columns:
            yield from map(itemgetter(grouping.layout.columns.index(name)), grouping.layout.levels)


def _categories(cells: pl.Series, known: Iterable[str]) -> Categories:
    values = cells.drop_nulls().unique()
    levels = (
        found or value for value, found in zip(values, find_levels(values, known), strict=True)
    )
    return Categories(encode(cells, values), tuple(levels))


def _notation(model: Model, name: str) -> Notation:
    notations = model.notations or {}
    return notations.get(name) or notations.get(f"{name[:40]}…") or Notation()  # 0.1.x cut names


def _numbers(texts: pl.Series, name: str, model: Model) -> Floats:
    """With NaN for a cell that is no number. Errors quote only the request's own cells."""
    fitted = _notation(model, name)
    plain = texts.cast(pl.Float64, strict=False)
    if plain.is_finite().sum() == texts.count() and not fitted.decimal_comma:
        return np.asarray(plain.to_numpy(), np.float64)
    cells = classify(texts.to_frame("cell").with_row_index("row", 1).drop_nulls(), localized=False)
    cells, kind = cells.sort("row"), pl.col("kind")

    def refuse(found: pl.DataFrame, problem: str, code: str) -> None:
        if found.height:
            shown = quoted_cells(name, found.select("row", "cell").head(3).rows())
            raise InvalidError(f"{shown} {problem}", code=code, param="rows")

    refuse(
        cells.filter(pl.col("unit") != (fitted.unit or "")),
        "has a unit that this column did not have when the model was fitted. Convert it to the "
        "unit of the fitted data, and send a plain number.",
        "wrong_unit",
    )
    if fitted.decimal_comma or (cells["kind"] == Kind.COMMA.value).any():
        # A plain `1.125` is how JSON writes a number, which never ends in a needless zero.
        is_json = pl.col("plain") & ~pl.col("cell").str.ends_with("0")
        ambiguous = kind.is_in([Kind.AMBIGUOUS_POINT.value, Kind.AMBIGUOUS_COMMA.value]) & ~is_json
        problem = "could have a decimal mark or group thousands. Send it as a JSON number."
        refuse(cells.filter(ambiguous), problem, "ambiguous_number")
    is_boolean = kind == Kind.BOOLEAN.value
    flag = pl.when(is_boolean).then(pl.col("cell").str.to_lowercase() == "true").cast(pl.Float64)
    values = cells.select(pl.coalesce("point", "comma", flag)).to_series()
    if not values.count():
        refuse(cells.filter(kind == Kind.WORD.value), "is not a number.", "not_numeric")
    numbers = np.full(len(texts), np.nan)
    numbers[cells["row"].to_numpy() - 1] = values.to_numpy()
    return numbers
