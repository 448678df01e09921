"""Inference of the time format of an AIS table, including the order of its day and month."""

import re
from collections.abc import Sequence

import numpy as np

from sarjax.errors import SarjaxError

_UNIX_TIME = re.compile(r"(?P<integer>\d{9,19})(\.\d*)?")
_COMPACT_TIME = re.compile(r"\d{8}(?P<separator>[_T ])\d{6}")
_YEAR_FIRST_TIME = re.compile(r"\d{4}[-/]\d\d?[-/]\d\d?[ T]+\d")
_UTC_OFFSET = re.compile(r":\d\d(\.\d+)? ?[+-]\d\d(:?\d\d)?$")
_YEAR_LAST_TIME = re.compile(
    r"\d{1,2}(?P<separator>[/.-])\d{1,2}(?P=separator)(?P<year>\d{4}|\d\d)(?P<time_separator>[ T]+)"
    r"\d{1,2}:\d\d(?P<seconds>:\d\d)?(?P<fraction>\.\d+)?(?P<meridiem>(?P<space> ?)[AP]M)?",
    re.IGNORECASE,
)


def build_time_expressions(text_expression: str, example: str, origin: str) -> list[str]:
    """Build the DuckDB expressions that parse a column of times to Unix seconds, or to NULL on failure.

    Args:
        text_expression: The SQL expression of the column's text.
        example: One of its values, which determines the format.
        origin: The file's name, for messages.

    Returns:
        One expression, or two if the year comes last: the first reads day-month-year, the second month-day-year.

    Raises:
        SarjaxError: If the format of `example` is not supported.
    """
    example = example.strip()
    if match := _UNIX_TIME.fullmatch(example):
        units_per_second = 1000 ** round((len(match["integer"]) - 10) / 3)  # s, ms, µs or ns, by the digit count
        return [f"TRY_CAST({text_expression} AS DOUBLE) / {units_per_second}"]
    if _YEAR_FIRST_TIME.match(example):
        sql_type = "TIMESTAMPTZ" if _UTC_OFFSET.search(example) else "TIMESTAMP"
        return [f"epoch(TRY_CAST({text_expression} AS {sql_type}))"]
    if match := _COMPACT_TIME.fullmatch(example):
        time_formats = [f"%Y%m%d{match['separator']}%H%M%S"]
    elif match := _YEAR_LAST_TIME.fullmatch(example):
        time_formats = _build_year_last_formats(match)
    else:
        raise SarjaxError(
            f"{origin}: the format of the time {example!r} is not supported. Use ISO 8601, as in 2024-03-05T17:20:00"
        )
    return [f"epoch(try_strptime({text_expression}, '{time_format}'))" for time_format in time_formats]


def infer_date_order(days: np.ndarray, scene_days: Sequence[float], example: str, origin: str) -> int:
    """Decide whether the dates of a table have the day or the month first.

    An order is ruled out by any date that is invalid in it. If both remain, a scene's date decides.

    Args:
        days: [dates, 2] days since 1970, parsed day first and month first. NaN marks an invalid date.
        scene_days: The days since 1970 for which reports are needed.
        example: One of the table's times, for messages.
        origin: The file's name, for messages.

    Returns:
        The column of `days`: 0 for day first, or 1 for month first.

    Raises:
        SarjaxError: If neither order is valid for all dates, or if both give a scene's date.
    """
    valid_orders = [order for order in range(2) if np.isfinite(days[:, order]).all()]
    if not valid_orders:
        raise SarjaxError(f"{origin}: has dates with the day first and dates with the month first. Use ISO 8601 dates")
    if len(valid_orders) == 1 or (days[:, 0] == days[:, 1]).all():
        return valid_orders[0]
    matching_orders = [order for order in valid_orders if np.isin(days[:, order], scene_days).any()]
    if len(matching_orders) == 2:
        raise SarjaxError(f"{origin}: {example!r} could be day first or month first. Use ISO 8601 dates")
    return matching_orders[0] if matching_orders else 0


def _build_year_last_formats(match: re.Match[str]) -> list[str]:
    """Return the `strptime` formats of a match of `_YEAR_LAST_TIME`: day first, then month first."""
    clock_format = "%I:%M" if match["meridiem"] else "%H:%M"
    if match["seconds"]:
        clock_format += ":%S"
    if match["fraction"]:
        clock_format += ".%f"
    if match["meridiem"]:
        clock_format += f"{match['space']}%p"
    year_format = "%Y" if len(match["year"]) == 4 else "%y"
    return [
        match["separator"].join([*day_and_month, year_format]) + match["time_separator"] + clock_format
        for day_and_month in (("%d", "%m"), ("%m", "%d"))
    ]
