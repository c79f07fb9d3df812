"""The columns of a reading-time table that need no model: position and frequency."""

import polars as pl

from headwater.bulk.frequencies import Frequencies
from headwater_models.notices import Notice


def word_columns(
    passages: pl.Series, frequencies: Frequencies | None, lags: int
) -> tuple[pl.DataFrame, list[Notice]]:
    """A row for each region of each passage."""
    regions = passages.to_frame("text").with_row_index("passage").explode("text")
    columns = [pl.int_range(1, pl.len() + 1).over("passage").alias("word_position")]
    notices: list[Notice] = []
    if frequencies:
        values, notices = frequencies.log_frequency(regions["text"])
        regions = regions.with_columns(values)
        own = pl.col("log_frequency")
        earlier = (own.shift(n).over("passage").name.suffix(f"_lag{n}") for n in range(1, lags + 1))
        columns += [own, *earlier]
    return regions.select(columns), notices
