"""Parsing of any detector's table into targets."""

import math

from sarjax.errors import SarjaxError
from sarjax.formats.tables import MISSING_VALUES
from sarjax.targets.points import InputPoint
from sarjax.targets.target import Flag, Measurements, Target
from sarjax.utils.timestamps import parse_timestamp


def parse_target(point: InputPoint) -> Target:
    """Parse the fields that matching uses, and keep every cell in `extra_columns`.

    Raises:
        SarjaxError: If a field is invalid, or if the point has a position and no time.
    """
    time = None
    if math.isfinite(point.latitude):
        if not (timestamp := point.get_text("time")):
            raise SarjaxError(f"{point.location}: has no time. Add a column named time, in ISO 8601")
        time = parse_timestamp(timestamp, point.location)
    return Target(
        scene=point.get_text("scene"),
        longitude=point.longitude,
        latitude=point.latitude,
        time=time,
        incidence=point.parse_number("incidence", 0, 90),
        track=point.parse_number("track", -360, 360),
        flags=_parse_flags(point.get_text("flags")),
        measurements=Measurements(length=point.parse_number("length", 0, 1e6) or math.nan),
        extra_columns=point.cells,
    )


def _parse_flags(text: str) -> tuple[Flag, ...]:
    if text.lower() in MISSING_VALUES:
        return ()
    return tuple(dict.fromkeys(Flag(name) if name in Flag else Flag.OTHER for name in text.split("|")))
