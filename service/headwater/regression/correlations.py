"""Correlating a table's columns."""

from headwater.errors import InvalidError
from headwater.regression.context import Context
from headwater.regression.fit_plan import check_memory
from headwater.regression.sample_reader import RowFilter, read_numbers
from headwater.schemas.correlations import CorrelationRequest
from headwater.settings import Settings
from headwater.tables.table import Table, quoted
from headwater_models.notices import Notice
from headwater_models.regression.results import Correlations
from headwater_models.regression.statistics.correlations import correlate

PAIR_BYTES = 9 * 20  # nine matrices of JSON numbers


async def correlate_table(context: Context, request: CorrelationRequest) -> Correlations:
    pool, settings = context.pool, context.settings
    table = await pool.run(lambda: context.open_table(request))
    names = await pool.run(lambda: _chosen_columns(request, table, settings))
    with pool.reserve(16 * table.rows * len(names)):
        return await pool.run(lambda: _correlate_columns(request, table, names))


def _chosen_columns(request: CorrelationRequest, table: Table, settings: Settings) -> list[str]:
    numeric = [column.name for column in table.columns if column.type != "text"]
    names = list(dict.fromkeys(request.columns or numeric))
    if not names:
        raise InvalidError(
            "The table has no column of numbers. Upload it with `as_number` set to those that "
            "should be.",
            code="not_numeric",
            param="columns",
        )
    for name in names:
        if table.column(name, "columns").type == "text":
            table.numbers(name, "columns")  # raises, unless the column is empty
    settings.enforce("max_reply_bytes", PAIR_BYTES * len(names) ** 2, param="columns")
    check_memory(8 * table.rows * len(names), settings)
    return names


def _correlate_columns(request: CorrelationRequest, table: Table, names: list[str]) -> Correlations:
    rows = RowFilter(table, request.where)
    notices = table.notices(names) + rows.notices()
    columns = read_numbers(rows.table, names)
    for name in names if rows.dropped else []:
        columns[name] = columns[name][rows.kept]
    if request.columns is None and (texts := [name for name in table.names if name not in columns]):
        notices.append(Notice("text_columns", f"Left out, as text: {quoted(texts, 20)}."))
    result = correlate(columns, request)
    return result.model_copy(update={"dropped": rows.dropped, "notices": notices + result.notices})
