"""Parses dates and times in a text column."""

import polars as pl

from headwater.schemas.datasets import DateOrder

_TIME = (
    r"[ t,]+(?<hour>\d{1,2}):(?<minute>\d\d)(?::(?<second>\d\d(?:\.\d+)?))? ?(?<half>[ap]m)?"
    r" ?(?:z|utc|(?<sign>[+-])(?<zone_hour>\d\d):?(?<zone_minute>\d\d)?)?$"
)
_NUMBER, _MONTH = r"\d{1,2}", "[a-z]{3}"
# A date's pattern, once its separators are slashes, and its format.
_UNAMBIGUOUS = {
    rf"\d{{4}}/{_NUMBER}/{_NUMBER}": "%Y/%m/%d",
    rf"{_NUMBER}/{_MONTH}/\d{{4}}": "%d/%b/%Y",
    rf"{_NUMBER}/{_MONTH}/\d\d": "%d/%b/%y",
    rf"{_MONTH}/{_NUMBER}/\d{{4}}": "%b/%d/%Y",
}
_ORDERS = {"dmy": "%d/%m/%y", "mdy": "%m/%d/%y", "ymd": "%y/%m/%d"}


def parse_dates(cells: pl.Series, order: DateOrder, short_years: bool = False) -> pl.Series:
    """Datetimes, in UTC where a cell has an offset, and null for cells that are not dates.
    `order` is for dates such as `01/02/2024`, and with `short_years` also for `01/02/24`."""
    text, date = pl.col("text"), pl.col("date")
    frame = pl.DataFrame({"text": cells.str.to_lowercase()}).with_columns(
        time=text.str.extract_groups(_TIME),
        date=text.str.replace(_TIME, "")
        .str.replace(r"(\d)(st|nd|rd|th)\b", "${1}")
        .str.replace(f"({_MONTH})[a-z]+", "${1}")
        .str.replace_all("[-./, ]+", "/"),
    )
    formats = dict(_UNAMBIGUOUS)
    if order != "ymd":
        formats[rf"{_NUMBER}/{_NUMBER}/\d{{4}}"] = _ORDERS[order].replace("y", "Y")
    if short_years:
        formats[rf"{_NUMBER}/{_NUMBER}/{_NUMBER}"] = _ORDERS[order]
    day = pl.coalesce(
        pl.when(date.str.contains(f"^{pattern}$"))
        .then(date)
        .str.to_datetime(format, strict=False, time_unit="us")
        for pattern, format in formats.items()
    )

    def part(name: str) -> pl.Expr:
        return pl.col("time").struct.field(name)

    def seconds(name: str, each: int) -> pl.Expr:
        return part(name).cast(pl.Float64).fill_null(0) * each

    hours = seconds("hour", 3600)
    on_dial = hours % (12 * 3600) + (part("half") == "pm") * 12 * 3600
    offset = seconds("zone_hour", 3600) + seconds("zone_minute", 60)
    time = pl.coalesce(on_dial, hours) + seconds("minute", 60) + seconds("second", 1)
    time -= pl.when(part("sign") == "-").then(-offset).otherwise(offset)
    return frame.select(day + pl.duration(microseconds=(time * 1e6).round().cast(pl.Int64)))["date"]
