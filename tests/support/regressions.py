"""Fits on plain arrays, and ways to read and check their results."""

import math
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl

from headwater.regression.fit_plan import make_fit_plan, specify
from headwater.regression.predictions import read_rows
from headwater.schemas.regressions import ComparisonRequest, RegressionRequest
from headwater.settings import Settings
from headwater.tables.table import StoredColumn, Table
from headwater_models.regression.comparison import compare
from headwater_models.regression.fitting import regress
from headwater_models.regression.numerics.blocks import watched
from headwater_models.regression.options import FitOptions
from headwater_models.regression.prediction import predict

SETTINGS = Settings()


def mixed_table(rows, seed=0):
    """Numbers, categories and weights, and a response for each family."""
    generator = np.random.default_rng(seed)
    x, z, noise = generator.normal(size=(3, rows)) + np.array([[3], [0], [0]])
    g = generator.permutation(np.resize(list("abc"), rows))
    signal = 0.4 * (x - 3) + 0.8 * z + (g == "b") - 0.3
    utilities = np.outer(signal, [0, 0.7, -0.5]) + generator.gumbel(size=(rows, 3))
    return pd.DataFrame(
        {
            "x": x,
            "z": z,
            "g": g,
            "h": generator.choice(["off", "on"], rows),
            "w": generator.uniform(0.5, 2, rows),
            "y": signal + noise,
            "event": (signal + generator.logistic(size=rows) > 0).astype(int),
            "count": generator.poisson(np.exp(signal)),
            "kind": utilities.argmax(axis=1),
        }
    )


def table_of(columns):
    """A typed table without the reader, which has tests of its own."""
    cells = (
        pd.Series(values).to_numpy(object, na_value=None).tolist() for values in columns.values()
    )
    frame = pl.DataFrame({f"c{index}": values for index, values in enumerate(cells)})
    frame = frame.fill_nan(None)
    described = [
        StoredColumn(
            name=name,
            key=cells.name,
            type="text" if cells.dtype == pl.String else "number",
            missing=cells.null_count(),
        )
        for name, cells in zip(columns, frame, strict=True)
    ]
    return Table(frame.lazy(), described, frame.height, "parquet", [])


def regression(columns, formula, threads=1, **options):
    request = RegressionRequest(dataset="unused", formula=formula, **options)
    table = table_of(dict(columns))
    specification = specify(table, request, request)
    plan = make_fit_plan(table, [specification], request.where, request, SETTINGS)
    with watched(lambda: None, threads):
        sample = plan.read().sample
        plan.check_size(sample, SETTINGS)
        return regress(specification, sample, request)


def fit(columns, formula, **options):
    return regression(columns, formula, **options).result


def compared(columns, formulas, **options):
    models = [{"formula": formula} for formula in formulas]
    request, table = (
        ComparisonRequest(dataset="unused", models=models, **options),
        table_of(dict(columns)),
    )
    specifications = [specify(table, terms, request) for terms in request.models]
    with watched(lambda: None):
        options = FitOptions(validation=request.validation)
        sample = make_fit_plan(table, specifications, [], options, SETTINGS).read().sample
        return compare(specifications, sample, request)


def predictions(model, rows):
    with watched(lambda: None):
        return predict(model, read_rows(model, rows.to_dict("records"), SETTINGS).sample, 0.95)[0]


def column(result, field="estimate"):
    """One field of every coefficient, with NaN for null. Takes a result or its JSON."""
    rows = result["coefficients"] if isinstance(result, dict) else map(dict, result.coefficients)
    return np.array([row[field] for row in rows], float)


def notices(result):
    """Messages by code."""
    found = result["notices"] if isinstance(result, dict) else map(vars, result.notices)
    return {notice["code"]: notice["message"] for notice in found}


def correct_digits(value, certified):
    """NIST's log relative error, or the log absolute error where the true value is 0."""
    error = abs(Decimal(value) - Decimal(certified)) / (abs(Decimal(certified)) or 1)
    return min(-math.log10(error), 15) if error else 15


def as_printed(value, printed):
    """Whether a value rounds to a published figure."""
    half = Decimal(1).scaleb(Decimal(printed).as_tuple().exponent) / 2
    return abs(Decimal(value) - Decimal(printed)) <= half * Decimal("1.000001")
