"""Data sets: upload options, metadata and plot options."""

from datetime import datetime
from typing import Annotated, Any, Literal, Self

from pydantic import Field, JsonValue, model_validator

from headwater.schemas.base import DatasetId, Reply, Request
from headwater.schemas.pictures import ImageFormat, Labels
from headwater_models.notices import Notice

Format = Literal["csv", "tsv", "json", "jsonl", "parquet", "xlsx", "text", "conll"]
ColumnType = Literal["number", "integer", "boolean", "text"]
DateOrder = Literal["dmy", "mdy", "ymd"]
ColumnName = Annotated[str, Field(min_length=1, max_length=1000)]
Rows = Annotated[
    list[dict[str, JsonValue]],
    Field(min_length=1, max_length=1_000_000, description="One object a row."),
]
Cell = bool | int | float | str | None


class TableSource(Request):
    """A request that takes a stored data set or inline rows."""

    dataset: DatasetId | None = None
    rows: Rows | None = None

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if (self.dataset is None) == (self.rows is None):
            raise ValueError("Give either `dataset` (an upload's id) or `rows`, and not both.")
        return self


class ReadOptions(Request):
    """Each option sets something that is otherwise inferred from the file."""

    name: str | None = Field(None, max_length=255, pattern=r"^[^\x00-\x1f]*$")
    """A display name. By default, the name of a multipart file."""
    format: Format | None = None
    """`text` reads each line as a row of one column, `text`. `conll` reads a token and its tag
    from each line, and makes each sentence a row of `text` and `spans`."""
    encoding: str = Field("utf-8", max_length=40)
    """Such as `windows-1252`, `latin-1`, `utf-16` or `shift_jis`."""
    separator: Literal["comma", "semicolon", "tab", "pipe", "space", "none"] | None = None
    """`none` is for a table of one column."""
    quotes: bool | None = None
    """False if `"` is an ordinary character; true if it wraps cells. By default, inferred."""
    comments: bool | None = None
    """Whether lines that start with `#` are comments. By default, inferred."""
    decimal: Literal["point", "comma"] | None = None
    """The decimal mark. The other one groups thousands."""
    header_row: int | None = Field(None, ge=0, le=1000)
    """The row that holds the column names, counted from 1; 0 if there is none."""
    skip_first: int | None = Field(None, ge=0, le=1000)
    """Rows to leave out just below the column names, such as question texts or units."""
    row_names: bool | None = None
    """Whether each row starts with a name that has no header cell, as in R's `write.table`."""
    pad_rows: bool = False
    """Accept rows with too few cells, and take the cells at their end to be missing."""
    orient: Literal["columns", "index", "records"] | None = None
    """For one JSON object of objects: whether its keys are columns or rows, or it is one row."""
    totals: Literal["keep", "drop"] | None = None
    """What to do with rows that look like totals. By default, only a certain footer is dropped."""
    skip_last: int = Field(0, ge=0, le=1_000_000)
    """Rows to leave out at the end, such as totals or footnotes."""
    tag_column: int | None = Field(None, ge=1, le=1000)
    """In a CoNLL file, the column of tags, counted from 1. By default, the last that holds tags."""
    sheet: str | None = Field(None, max_length=255)
    """The name of a workbook's sheet."""
    missing: list[Annotated[str, Field(max_length=255)]] = Field([], max_length=100)
    """Cells that mean "missing" in every column, such as `NA` or `-999`. Repeat for several."""
    as_text: list[ColumnName] = Field([], max_length=4096)
    """Columns to keep as text, with every cell a value as it was typed."""
    as_number: list[ColumnName] = Field([], max_length=4096)
    """Columns to read as numbers. Their other cells become missing."""
    merge_spellings: list[ColumnName] = Field([], max_length=4096)
    """Columns in which values that differ only in case or spacing, such as `Yes` and `yes`, are
    one value."""
    date_order: DateOrder | None = None
    """The order of day, month and year in dates such as `01/02/2024`, for `where`."""


class Column(Reply):
    name: str
    type: ColumnType
    missing: int = 0
    """Cells with no value, including those counted in `stray`."""
    stray: int = 0
    """Cells of a number column that hold something else."""


class Dataset(Reply):
    id: str
    name: str | None = None
    created: datetime
    sha256: str
    """The hash of the stored table. Models record it."""
    format: Format
    """What the file was read as."""
    rows: int
    columns: list[Column]
    notices: list[Notice] = []
    provenance: dict[str, Any] | None = None
    """For a job's result: the model, revision and options that made it."""
    read_options: dict[str, Any] | None = None
    """The options that the upload gave. Null for a job's result, and for an upload to 0.1.x."""


class DatasetList(Reply):
    object: Literal["list"] = "list"
    data: list[Dataset]


class Level(Reply):
    value: str
    count: int


class ColumnSummary(Column):
    """Number columns have statistics; text columns and those with few values have `levels`."""

    distinct: int
    mean: float | None = None
    sd: float | None = None
    min: float | None = None
    q1: float | None = None
    median: float | None = None
    q3: float | None = None
    max: float | None = None
    levels: list[Level] | None = None
    """The ten most frequent values."""


class DatasetDetail(Dataset):
    columns: list[ColumnSummary]  # type: ignore[assignment]
    head: list[dict[str, Cell]]
    """The first rows."""


class RowPage(Reply):
    offset: int
    total: int
    rows: list[dict[str, Cell]]


PlotKind = Literal["histogram", "box", "violin", "bar", "line", "scatter"]


class PlotOptions(Labels):
    plot: PlotKind | None = None
    """By default a histogram of numbers, bars for text, and a scatter when `x` is given."""
    column: ColumnName
    """The values to draw. In a line or a scatter, the vertical axis."""
    x: ColumnName | None = None
    """The horizontal axis of a line (numbers or ISO dates; by default the row) or a scatter."""
    by: ColumnName | None = None
    """A column whose values form groups. Bars then show each group's mean."""
    bins: int | None = Field(None, ge=1, le=200)
    format: ImageFormat | None = None
    """Overrides `Accept`. SVG by default."""
