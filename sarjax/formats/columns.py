"""The column names under which tables hold each field: one list for manifests, AIS files and tables of targets."""

import functools
import re
from collections.abc import Iterable

from sarjax.bands import POLARISATIONS
from sarjax.utils.text import normalize_name

_FILE_WORDS = ("file", "path", "image", "filename", "filepath", "imagepath", "imagefile", "img")

COLUMN_ALIASES: dict[str, tuple[str, ...]] = {
    "id": ("id", "chipid"),
    "longitude": ("longitude", "lon", "long", "lng"),
    "latitude": ("latitude", "lat"),
    "time": (
        *("basedatetime", "timestamp", "datetimeutc", "timestamputc", "timeutc", "datetime", "positiontimestamp"),
        *("msgtime", "dtposutc", "detecttime", "detectiontime", "detectscenetime"),
        *("time", "unixtime", "epoch", "ts", "t"),
    ),
    "date": ("date",),
    # Vessels
    "mmsi": ("mmsi", "userid", "ssvid"),
    "imo": ("imo",),
    "name": ("vesselname", "shipname", "name"),
    "type": ("vesseltype", "shiptype", "aistype", "shipandcargotype", "typename"),
    "length": ("lengthm", "length", "vessellengthm", "loa", "shiplength"),
    "width": ("widthm", "width", "beam", "breadth", "shipwidth"),
    "speed": ("sog", "speed", "speedoverground", "speedknots", "sogknots"),
    "course": ("cog", "course", "courseoverground"),
    "station_type": ("typeofmobile",),
    "to_bow": ("a", "tobow", "dimbow"),
    "to_stern": ("b", "tostern", "dimstern"),
    "to_port": ("c", "toport", "dimport"),
    "to_starboard": ("d", "tostarboard", "dimstarboard"),
    # Acquisitions and targets
    "scene": ("scene", "sceneid"),
    "incidence": ("incidencedeg", "incidence", "incidenceangle", "incangle", "incang"),
    "track": ("trackdeg",),
    "spacing": ("spacing", "pixelspacing", "pixelsize"),
    "flags": ("flags", "falsealarmcause"),
    # Manifests
    "file": (*_FILE_WORDS, "imagename", "imgpath", "chip", "chippath"),
    **{
        polarisation: (band, *(band + word for word in _FILE_WORDS), *(word + band for word in _FILE_WORDS))
        for polarisation in POLARISATIONS
        for band in [polarisation.lower()]
    },
    "label": ("label", "class", "classname", "category"),
    "group": ("group", "groupid"),
    "vessel_id": ("vesselid", "shipid", "vessel"),
    "split": ("split", "set", "subset", "partition"),
    "framing": ("framing",),
}
"""The aliases of each field in order of precedence, as `normalize_title` spells them."""


@functools.lru_cache(4096)
def normalize_title(title: str) -> str:
    """Return a column title in lower case, without spaces and punctuation."""
    return re.sub(r"[\W_]+", "", normalize_name(title))


def find_columns(titles: Iterable[str], *fields: str) -> list[str]:
    """Find the columns that hold some fields.

    Args:
        titles: A table's header.
        fields: Keys of `COLUMN_ALIASES`, in order of precedence.

    Returns:
        The matching titles as the header spells them, in order of precedence.
    """
    titles = list(titles)
    aliases = [alias for field in fields for alias in COLUMN_ALIASES[field]]
    return [title for alias in aliases for title in titles if normalize_title(title) == alias]
