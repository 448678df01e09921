"""The position reports and static data of vessels, and the checks that reject implausible reports."""

import dataclasses
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from sarjax.formats.georeference import geodetic_to_ecef
from sarjax.utils.text import normalize_name

KNOT = 1852 / 3600
"""One knot in metres per second."""

_MAX_SPEED = 60 * KNOT
_POSITION_TOLERANCE_M = 500  # two reports may be this far apart even if they are simultaneous

_SHIP_TYPES_BY_CODE = {
    30: "fishing",
    31: "tug",
    32: "tug",
    33: "dredger",
    35: "military",
    36: "sailing",
    37: "pleasure",
    50: "pilot",
    51: "search and rescue",
    52: "tug",
    53: "port tender",
    55: "law enforcement",
}
_SHIP_TYPES_BY_FIRST_DIGIT = {4: "high-speed craft", 6: "passenger", 7: "cargo", 8: "tanker"}
_SHIP_TYPE_ALIASES = {
    "towing": "tug",
    "towing long/wide": "tug",
    "hsc": "high-speed craft",
    "dredging": "dredger",
    "sar": "search and rescue",
    "other": "other type",
    "undefined": "",
    "unknown": "",
    "not available": "",
}


class StaticData(NamedTuple):
    """What a vessel broadcasts about itself. An unknown value is "" or NaN.

    Attributes:
        name: The vessel's name.
        type: Its ship type, from `parse_ship_type`.
        length: Its length in metres.
        width: Its beam in metres.
    """

    name: str = ""
    type: str = ""
    length: float = np.nan
    width: float = np.nan


@dataclasses.dataclass(frozen=True)
class PositionReports:
    """Position reports as arrays of shape [reports], sorted by MMSI and then by time.

    Attributes:
        mmsi: The vessel's Maritime Mobile Service Identity.
        time: Unix seconds.
        longitude: Degrees east.
        latitude: Degrees north.
        speed: Speed over ground in metres per second, or NaN.
        course: Course over ground in degrees clockwise from north, or NaN.
        static_data: The static data of the vessels, by MMSI.
    """

    mmsi: np.ndarray
    time: np.ndarray
    longitude: np.ndarray
    latitude: np.ndarray
    speed: np.ndarray
    course: np.ndarray
    static_data: Mapping[int, StaticData] = dataclasses.field(default_factory=dict)

    def select(self, index: np.ndarray) -> PositionReports:
        """Return the reports at a boolean mask or at ascending indices, with all the static data."""
        arrays = {name: values[index] for name, values in vars(self).items() if name != "static_data"}
        return PositionReports(**arrays, static_data=self.static_data)


def is_vessel(mmsi: np.ndarray) -> np.ndarray:
    """Return whether each MMSI is not of a shore station (00MID…), aircraft (111MID…), beacon (97…) or buoy (99…)."""
    is_shore_station = (mmsi >= 2_000_000) & (mmsi < 8_000_000)
    is_aircraft = mmsi // 1_000_000 == 111
    is_beacon_or_buoy = np.isin(mmsi // 10_000_000, (97, 99))
    return ~(is_shore_station | is_aircraft | is_beacon_or_buoy)


def find_position_jumps(reports: PositionReports) -> np.ndarray:
    """Return a mask of the reports that are outliers of their vessel's track.

    A report is an outlier if reaching either of its two neighbours in time needs more than 60 knots, while those two
    are consistent with each other. A track of fewer than three reports has no outlier.
    """
    positions, indices = geodetic_to_ecef(reports.longitude, reports.latitude), np.arange(len(reports.mmsi))
    first = np.searchsorted(reports.mmsi, reports.mmsi)
    last = np.searchsorted(reports.mmsi, reports.mmsi, "right") - 1
    # At an end of a track, both neighbours are in the same direction.
    neighbor_a = np.where(indices == first, indices + 2, indices - 1).clip(first, last)
    neighbor_b = np.where(indices == last, indices - 2, indices + 1).clip(first, last)

    def is_reachable(start: np.ndarray, end: np.ndarray) -> np.ndarray:
        distance = np.linalg.norm(positions[start] - positions[end], axis=1)
        return distance <= _POSITION_TOLERANCE_M + _MAX_SPEED * np.abs(reports.time[start] - reports.time[end])

    is_isolated = ~is_reachable(indices, neighbor_a) & ~is_reachable(indices, neighbor_b)
    return is_isolated & is_reachable(neighbor_a, neighbor_b) & (last - first >= 2)


def parse_ship_type(value: str | None) -> str:
    """Convert AIS's numeric ship type, or a provider's text for it, to a lower-case name, or to "" if it is unknown."""
    text = normalize_name(value).removesuffix(".0")
    if not text.isdigit():
        return _SHIP_TYPE_ALIASES.get(text, text)
    code = int(text)
    if not 20 <= code < 100:
        return ""
    return _SHIP_TYPES_BY_CODE.get(code) or _SHIP_TYPES_BY_FIRST_DIGIT.get(code // 10, "other type")
