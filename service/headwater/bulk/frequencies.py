"""Word frequencies, from a table of counts or from a corpus."""

from dataclasses import dataclass

import polars as pl

from headwater.errors import InvalidError
from headwater.schemas.bulk import BulkRequest, BulkScoreRequest
from headwater.settings import Settings
from headwater.tables.sources import Store, open_dataset
from headwater.tables.table import Table, quoted
from headwater_models.notices import Notice

# A word runs from a letter or digit to the last one before a space, a dash or a slash.
_WORD = r"[\pL\pN](?:[^\s—–/…]*[\pL\pN\pM])?"
_WORD_COLUMNS = ("word", "text")
_COUNT_COLUMNS = ("count", "freqcount", "frequency", "freq", "n")
_LINE_OF_COUNTS = r"^\s*(\S+\s+\d+|\d+\s+\S+)\s*$"


@dataclass(frozen=True)
class Frequencies:
    counts: pl.DataFrame
    """`word` and `count`, with each word once."""

    def log_frequency(self, regions: pl.Series) -> tuple[pl.Series, list[Notice]]:
        """The Zipf value of each region: log10 of its word's count in a billion words, with one
        added to every count. A region of several words gets their mean, and one of none, null."""
        words = regions.to_frame("text").select(word=_words(pl.col("text"))).with_row_index()
        found = words.explode("word").drop_nulls().join(self.counts, on="word", how="left")
        unknown = found["count"].null_count()
        if unknown == found.height:
            raise InvalidError(
                "None of the words occurs in `frequency_dataset`. Check its language and "
                "`frequency_word_column`. A corpus needs spaces between its words.",
                code="bad_frequencies",
                param="frequency_dataset",
            )
        total = self.counts["count"].sum() + self.counts.height
        zipf = ((pl.col("count").fill_null(0) + 1) / total * 1e9).log10()
        means = found.group_by("index").agg(log_frequency=zipf.mean())
        message = (
            f"{unknown:,} of the {found.height:,} words are not in `frequency_dataset`, and were "
            "given a count of 0."
        )
        values = words.join(means, on="index", how="left", maintain_order="left")["log_frequency"]
        return values, [Notice("uncounted_words", message)] if unknown else []


def open_counts(datasets: Store, request: BulkRequest) -> Table | None:
    id = request.frequency_dataset if isinstance(request, BulkScoreRequest) else None
    return open_dataset(datasets, id) if id else None


def read_frequencies(table: Table, request: BulkScoreRequest, settings: Settings) -> Frequencies:
    word_column = request.frequency_word_column or _named(table, _WORD_COLUMNS) or "word"
    text = table.check(word_column, "text", "frequency_word_column").text
    cells = table.cells.select(text=text)
    if count_column := request.frequency_count_column or _named(table, _COUNT_COLUMNS):
        counts = _whole_counts(table, count_column)
        rows = cells.collect().select(word=_words(pl.col("text")), count=counts)
        words = rows.lazy().filter(pl.col("word").list.len() == 1)
    else:
        _check_corpus(table, cells, settings)
        words = cells.select(word=_words(pl.col("text")), count=pl.lit(1.0))
    summed = words.explode("word").drop_nulls().group_by("word").agg(pl.col("count").sum())
    return Frequencies(summed.collect(engine="streaming"))


def _words(text: pl.Expr) -> pl.Expr:
    plain = text.str.normalize("NFC").str.to_lowercase().str.replace_many({"’": "'", "--": " "})
    return plain.str.extract_all(_WORD)


def _named(table: Table, names: tuple[str, ...]) -> str | None:
    folded = {name.casefold(): name for name in table.names}
    return next((folded[name] for name in names if name in folded), None)


def _whole_counts(table: Table, column: str) -> pl.Series:
    counts = table.numbers(column, "frequency_count_column")
    wrong = ((counts < 0) | (counts % 1 != 0)).fill_null(True)
    if wrong.any():
        raise InvalidError(
            f"Row {wrong.arg_true()[0] + 1:,} of column {quoted([column])} in `frequency_dataset` "
            "is not a whole number of 0 or more. `frequency_count_column` must hold counts, and "
            "not rates or logarithms.",
            code="bad_frequencies",
            param="frequency_count_column",
        )
    return counts


def _check_corpus(table: Table, cells: pl.LazyFrame, settings: Settings) -> None:
    """Refuse a list of words or counts, which as a corpus would give every word a count of 1."""
    text = pl.col("text")
    size = cells.select(text.str.len_bytes().cast(pl.Int64).sum()).collect(engine="streaming")
    settings.enforce("max_corpus_bytes", size.item(), param="frequency_dataset")
    first = cells.drop_nulls().head(1000).collect()["text"].str.strip_chars()
    if first.str.contains(_LINE_OF_COUNTS).sum() > len(first) / 2:
        advice = "Save it as a CSV file with the columns `word` and `count`."
    elif not first.str.contains(r"\s").any() and first.is_unique().all():
        advice = f"Set `frequency_count_column` to its counts; it has {quoted(table.names, 20)}."
    else:
        return
    raise InvalidError(
        f"`frequency_dataset` looks like a list of words, and not a corpus. {advice}",
        code="bad_frequencies",
        param="frequency_count_column",
    )
