"""Polarisation bands, their canonical order, and the radiometric scales of pixel values."""

import enum
from collections.abc import Iterable, Sequence

from sarjax.errors import SarjaxError

Bands = tuple[str, ...]
"""The names of an image's bands, in channel order."""

POLARISATIONS = ("VV", "VH", "HH", "HV")
CO_POLARISATIONS = ("VV", "HH")
POLARISATION_PAIRS = (("VV", "VH"), ("HH", "HV"))
"""The dual-polarisation modes, each as its co-polarised and its cross-polarised band."""
UNNAMED: Bands = ("",)
"""The bands of a greyscale image whose polarisation is unknown."""


class Radiometry(enum.StrEnum):
    """The radiometric scale of pixel values."""

    SIGMA0_DB = "sigma0_db"
    UNCALIBRATED_DB = "uncalibrated_db"
    DISPLAY = "display_8bit"


class UnitName(enum.StrEnum):
    """The unit of the pixel values in a file: the values of the parameter `unit`."""

    DB = "db"
    LINEAR = "linear"
    AMPLITUDE = "amplitude"
    DN = "dn"
    DISPLAY = "display"


RADIOMETRY_DESCRIPTIONS: dict[str, str] = {
    Radiometry.SIGMA0_DB: "calibrated σ⁰ in dB",
    Radiometry.UNCALIBRATED_DB: "uncalibrated amplitude in dB",
    Radiometry.DISPLAY: "uncalibrated 8-bit display values",
}


def parse_radiometry(name: str) -> Radiometry:
    """Return the `Radiometry` whose value is `name`, or raise a `SarjaxError` that lists the valid values."""
    try:
        return Radiometry(name)
    except ValueError:
        raise SarjaxError(f"radiometry must be one of {', '.join(Radiometry)}, got {name!r}") from None


def parse_bands(names: Sequence[str] | str | None) -> Bands:
    """Return the upper-case band names in a sequence, or in a string such as "vv,vh" or "VV+VH", unvalidated."""
    if isinstance(names, str):
        names = names.replace(",", " ").replace("+", " ").split()
    return tuple(str(name or "").upper() for name in names or ())


def parse_polarisations(names: Sequence[str] | str | None) -> Bands:
    """Parse and validate the band names of a set of chips.

    Args:
        names: As for `parse_bands`. None or an empty value stands for one unnamed band.

    Raises:
        SarjaxError: If a name is not a polarisation or is repeated, or if a co-polarised band exists but is not first.
    """
    bands = parse_bands(names)
    if bands in ((), UNNAMED):
        return UNNAMED
    if not set(bands) <= set(POLARISATIONS) or len(set(bands)) < len(bands):
        raise SarjaxError(f"polarisations must be distinct values from {', '.join(POLARISATIONS)}, got {bands}")
    if bands[0] not in CO_POLARISATIONS and set(bands) & set(CO_POLARISATIONS):
        raise SarjaxError(f"polarisations must start with a co-polarised band, as in {sort_bands(bands)}, got {bands}")
    return bands


def sort_bands(bands: Iterable[str]) -> Bands:
    """Return bands in canonical order: a co-polarised band, its cross-polarised band, then the others."""
    band_set = set(bands)
    order = POLARISATIONS if "VV" in band_set else ("HH", "HV", "VH", "")
    return tuple(band for band in order if band in band_set)


def format_bands(bands: Sequence[str]) -> str:
    """Return band names for a message, such as "VV+VH"."""
    return "+".join(bands) or "one unnamed band"


def find_band_indices(requested_bands: Bands, available_bands: Bands) -> list[int] | None:
    """Return the index of each requested band in `available_bands`, or None if one is missing.

    A request for one unnamed band selects the first band, and an available unnamed band satisfies a request for any
    single band.
    """
    if set(requested_bands) <= set(available_bands):
        return [available_bands.index(band) for band in requested_bands]
    if requested_bands == UNNAMED or (available_bands == UNNAMED and len(requested_bands) == 1):
        return [0]
    return None
