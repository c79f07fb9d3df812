"""Opens the data set that suggestions come from, with the columns that the model was trained on."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from headwater.classifiers.row_reader import PAIR_COLUMN, names_of
from headwater.embeddings.pools import PoolTexts
from headwater.errors import InvalidError, NotFoundError
from headwater.labelling.classes import Labelled
from headwater.labelling.vectors import Embedder
from headwater.schemas.classifiers import LabeledColumns
from headwater.schemas.labelling import SuggestionRequest
from headwater.tables.sources import open_dataset
from headwater.tables.table import Table, quoted


@dataclass(frozen=True)
class Source:
    table: Table
    texts: PoolTexts
    columns: LabeledColumns | None
    """None if the data set has no labels of its own."""

    @classmethod
    def open(
        cls, embedder: Embedder, model: Labelled, request: SuggestionRequest
    ) -> "Source | None":
        """None if there is no data set, and the stored labels alone are to be checked."""
        try:
            dataset = request.dataset or _training_dataset(embedder, model)
        except (InvalidError, NotFoundError):
            if request.mislabeled:
                return None
            raise
        table = open_dataset(embedder.runtime.storage.datasets, dataset)
        trained: dict[str, Any] = model.version.record.get("options", {})

        def usual(option: str, default: str) -> Any:
            """As in training if the table has that column, and otherwise the default."""
            name = trained.get(option)
            return name if name and set(names_of(name)) <= set(table.names) else default

        text = request.text_column or usual("text_column", "text")
        pair = request.text_pair_column
        if model.pairs or (model.pairs is None and PAIR_COLUMN in table.names):
            pair = pair or usual("text_pair_column", PAIR_COLUMN)
        elif pair and model.pairs is not None:
            raise InvalidError(
                f"Model {model.name!r} reads single texts. Leave `text_pair_column` out.",
                code="pair_mismatch",
                param="text_pair_column",
            )
        texts = PoolTexts.of(table, embedder.pool(dataset, text, pair))
        if not len(texts.order):
            raise InvalidError(
                f"Data set {dataset} has no row with a text in {quoted(filter(None, [text, pair]))}"
                ". Name another `text_column`, or another `dataset`.",
                code="empty_pool",
                param="dataset",
            )
        embedder.runtime.settings.enforce("max_characters", texts.longest, param="text_column")

        label = usual("label_column", "label")
        if trained.get("label_column", "") is None:  # training was told to ignore the labels
            label = None
        if "label_column" in request.model_fields_set:
            label = request.label_column and table.column(request.label_column, "label_column").name
        if not label or not set(names_of(label)) <= set(table.names) - {text, pair}:
            return cls(table, texts, None)
        columns = LabeledColumns(
            text_column=text,
            text_pair_column=pair,
            label_column=label,
            label_separator=trained.get("label_separator", "|"),
            skip_bad_rows=True,
        )
        return cls(table, texts, columns)

    def label_cells(self) -> pl.DataFrame:
        """`row` and `cell` for the rows that have a label. Of several columns, the first filled."""
        names = names_of(self.columns.label_column) if self.columns else []
        cell = pl.coalesce(*(self.table.column(n).label for n in names), pl.lit(None, pl.String))
        cells = self.table.cells.with_row_index("row", offset=1).select("row", cell=cell)
        return cells.drop_nulls().collect(engine="streaming")

    def keys_of(self, embedder: Embedder, rows: NDArray[Any]) -> NDArray[np.int64]:
        """The `copy_key` of each of these rows that has a text. The pool must be embedded."""
        wanted = np.zeros(self.table.rows + 1, dtype=bool)
        wanted[rows] = True
        parts = embedder.stored_parts(self.texts) if len(rows) else ()
        return np.concatenate([np.empty(0, np.int64), *(p.keys[wanted[p.rows]] for p in parts)])


def _training_dataset(embedder: Embedder, model: Labelled) -> str:
    dataset: str | None = model.version.record.get("data", {}).get("dataset")
    fix = "Name a `dataset` of texts to choose from, or set `traffic`."
    if dataset is None:
        message = f"Model {model.version.key} was made without a data set. {fix}"
        raise InvalidError(message, code="empty_pool", param="dataset")
    try:
        return embedder.runtime.storage.datasets.get(dataset).id
    except NotFoundError as error:
        message = f"The data set of model {model.version.key}, {dataset}, has been deleted. {fix}"
        raise NotFoundError(message, code=error.code, param="dataset") from None
