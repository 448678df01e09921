"""Conversion between text and Unix time, in seconds since 1970-01-01 UTC."""

import datetime
import re

from sarjax.errors import SarjaxError

_UNIX_TIME = re.compile(r"\d{10}(\.\d*)?")
_TIME_OF_DAY = re.compile(r"[T ]\d")
_PRODUCT_TIMESTAMP = re.compile(r"(?<!\d)20\d{6}[Tt]\d{6}(?!\d)")
_MAX_ACQUISITION_SECONDS = 600


def parse_timestamp(value: object, source: str) -> float:
    """Parse a timestamp.

    Args:
        value: An ISO 8601 date and time, or Unix time with ten digits. A time without a zone is UTC.
        source: The file or parameter that the value comes from, for the error message.

    Returns:
        Unix time in seconds.

    Raises:
        SarjaxError: If the value has another format, or is a date without a time.
    """
    text = str(value).strip().removesuffix("UTC").strip()
    if _UNIX_TIME.fullmatch(text):
        return float(text)
    try:
        time = datetime.datetime.fromisoformat(text.replace("/", "-"))
    except ValueError:
        time = None
    if time is None or not _TIME_OF_DAY.search(text):
        raise SarjaxError(f"{source}: {text!r} is not a date and time in ISO 8601, such as 2024-03-05T17:20:00")
    return time.replace(tzinfo=time.tzinfo or datetime.UTC).timestamp()


def format_timestamp(seconds: float | None) -> str | None:
    """Format Unix time as ISO 8601 with milliseconds, such as 2024-03-05T17:20:00.000Z. None is passed through."""
    if seconds is None:
        return None
    time = datetime.datetime.fromtimestamp(seconds, datetime.UTC)
    return time.isoformat(timespec="milliseconds").replace("+00:00", "Z")


def parse_time_in_name(name: str) -> float | None:
    """Extract the acquisition time from a file or product name.

    Returns:
        In Unix time, the midpoint of the start and stop times of a Sentinel-1 product name, or else the first
        timestamp of the form 20240305T172000. None if there is no timestamp, or if one is invalid.
    """
    try:
        times = [parse_timestamp(text.upper(), name) for text in _PRODUCT_TIMESTAMP.findall(name)]
    except SarjaxError:
        return None
    if len(times) > 1 and 0 <= times[1] - times[0] < _MAX_ACQUISITION_SECONDS:
        return (times[0] + times[1]) / 2
    return times[0] if times else None
