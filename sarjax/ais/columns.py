"""Recognition of the columns of an AIS table, and the DuckDB expressions that parse their values."""

from collections.abc import Mapping, Sequence

from sarjax.errors import SarjaxError
from sarjax.formats.columns import find_columns, normalize_title

_REQUIRED_FIELDS = ("mmsi", "time", "longitude", "latitude")
_OPTIONAL_FIELDS = (
    *("date", "speed", "course", "name", "type", "length", "width", "station_type"),
    *("to_bow", "to_stern", "to_port", "to_starboard"),
)

# An AIS table may have been joined with a detector's output. These titles then hold the detector's values, not AIS's.
_DETECTOR_TITLES = frozenset(("detecttime", "detectiontime", "detectscenetime", "vessellengthm"))
# For the same reason, these titles take precedence over `length_m` and `width_m`.
_PREFERRED_TITLES = frozenset(("length", "loa", "width", "beam", "breadth"))

_NON_VESSEL_PATTERN = "station|aton|airborne|transponder|overboard|pirb"  # in the Danish column "Type of mobile"
_MAX_DIMENSION_M = 500


def is_ais_header(titles: Sequence[str]) -> bool:
    """Return whether a row of cells has titles for the MMSI and the latitude."""
    return all(find_columns(titles, field) for field in ("mmsi", "latitude"))


def build_text_expressions(titles: Sequence[str], origin: str) -> dict[str, str]:
    """Map each field that a table has to the SQL expression of its text.

    Args:
        titles: The table's header.
        origin: The file's name, for messages.

    Returns:
        Expressions by key of `COLUMN_ALIASES`. `time` includes the date, also where that is a separate column.

    Raises:
        SarjaxError: If there is no column for the MMSI, the time, the longitude or the latitude.
    """
    expressions = {
        field: f"CAST({_quote_identifier(title)} AS VARCHAR)"
        for field in (*_REQUIRED_FIELDS, *_OPTIONAL_FIELDS)
        if (title := _find_column(titles, field))
    }
    if "date" in expressions and "time" not in expressions:
        expressions["time"] = expressions.pop("date")
    elif "date" in expressions and "time" in map(normalize_title, titles):
        expressions["time"] = f"{expressions.pop('date')} || ' ' || {expressions['time']}"
    if missing_fields := [field for field in _REQUIRED_FIELDS if field not in expressions]:
        raise SarjaxError(
            f"{origin}: has no column for {' or '.join(missing_fields)}; its columns are {', '.join(titles)[:200]}"
        )
    return expressions


def build_value_expressions(text_expressions: Mapping[str, str], allow_decimal_commas: bool) -> dict[str, str]:
    """Build the SQL expression of every value of a report, except its time.

    Args:
        text_expressions: The result of `build_text_expressions`.
        allow_decimal_commas: Whether a comma in a number is a decimal separator.

    Returns:
        Expressions by name. A value is NULL if its column is missing or it is out of range, as AIS's codes for "not
        available" are. `speed` is in knots, `length` and `width` are in metres, and angles are in degrees.
    """

    def get_text(field: str) -> str:
        return text_expressions.get(field, "CAST(NULL AS VARCHAR)")

    def parse_number(field: str) -> str:
        text = f"replace({get_text(field)}, ',', '.')" if allow_decimal_commas else get_text(field)
        return f"TRY_CAST({text} AS DOUBLE)"

    def parse_dimension(field: str, *antenna_offset_fields: str) -> str:
        alternatives = parse_number(field), " + ".join(map(parse_number, antenna_offset_fields))
        return f"coalesce({', '.join(_restrict_range(value, 1, _MAX_DIMENSION_M) for value in alternatives)})"

    return {
        "mmsi": f"CAST({_restrict_range(parse_number('mmsi'), 1, 999_999_999)} AS BIGINT)",
        "longitude": _restrict_range(parse_number("longitude"), -180, 180),
        "latitude": _restrict_range(parse_number("latitude"), -90, 90),
        "speed": _restrict_range(parse_number("speed"), 0, 102.1),
        "course": _restrict_range(parse_number("course"), 0, 359.99),
        "name": f"nullif(trim({get_text('name')}, ' @'), '')",  # AIS pads text with @
        "type": get_text("type"),
        "length": parse_dimension("length", "to_bow", "to_stern"),
        "width": parse_dimension("width", "to_port", "to_starboard"),
        "is_station": f"coalesce(regexp_matches({get_text('station_type')}, '{_NON_VESSEL_PATTERN}', 'i'), false)",
    }


def _find_column(titles: Sequence[str], field: str) -> str | None:
    candidates = [title for title in find_columns(titles, field) if normalize_title(title) not in _DETECTOR_TITLES]
    preferred_candidates = [title for title in candidates if normalize_title(title) in _PREFERRED_TITLES]
    return next(iter(preferred_candidates or candidates), None)


def _restrict_range(expression: str, minimum: float, maximum: float) -> str:
    return f"CASE WHEN {expression} BETWEEN {minimum} AND {maximum} THEN {expression} END"


def _quote_identifier(name: str) -> str:
    return '"{}"'.format(name.replace('"', '""'))
