"""Inference of the unit of a band's values, and their conversion to a radiometry of `Chips`."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from sarjax.bands import Radiometry, UnitName
from sarjax.errors import SarjaxError, format_option
from sarjax.formats.conventions import Coefficient, Scale
from sarjax.formats.raster_band import RasterBand, ValueType

MAX_ABS_DB = 100
"""The magnitude in dB from which a value of σ⁰ can only be a no-data marker, such as -9999."""
NOMINAL_INCIDENCE = 37.0
"""The incidence angle in degrees if it is unknown. It converts γ⁰ to σ⁰ within 0.6 dB anywhere in an IW swath."""

_MAX_CALIBRATED_MEDIAN = 10  # a higher median indicates digital numbers or a missing scale factor
_MIN_LINEAR_VALUE = -0.1  # thermal noise removal can leave σ⁰ slightly below 0
_MAX_SEA_MEDIAN_DB = -3
_SAMPLE_SIZE = 1 << 16


class Unit(NamedTuple):
    """The unit of the values in a file.

    Attributes:
        description: Its name in messages.
        db_per_decade: 10 for power, 20 for amplitude, and 0 for values of which no logarithm is taken.
        radiometry: The radiometry of the chips that are read from it.
    """

    description: str
    db_per_decade: int
    radiometry: Radiometry


DB = Unit("σ⁰ in dB", 0, Radiometry.SIGMA0_DB)
LINEAR = Unit("linear σ⁰", 10, Radiometry.SIGMA0_DB)
AMPLITUDE = Unit("the square root of σ⁰", 20, Radiometry.SIGMA0_DB)
RAW_AMPLITUDE = Unit("uncalibrated amplitude", 20, Radiometry.UNCALIBRATED_DB)
RAW_POWER = Unit("uncalibrated intensity", 10, Radiometry.UNCALIBRATED_DB)
DN = Unit("digital numbers", 20, Radiometry.DISPLAY)
DISPLAY_VALUES = Unit("display values", 0, Radiometry.DISPLAY)
UNITS: dict[str, Unit] = {
    UnitName.DB: DB,
    UnitName.LINEAR: LINEAR,
    UnitName.AMPLITUDE: AMPLITUDE,
    UnitName.DN: DN,
    UnitName.DISPLAY: DISPLAY_VALUES,
}


class _ValueStatistics(NamedTuple):
    minimum: float
    median: float
    maximum: float


def sample_valid_pixels(values: np.ndarray) -> np.ndarray:
    """Return a flat, strided sample of an array without NaN, 0 and other common no-data markers."""
    stride = values.size // _SAMPLE_SIZE | 1  # odd, so that it does not alias with an even row length
    sample = values.ravel()[::stride]
    sample = sample[(np.abs(sample) < 1e30) & (sample != 0) & (sample > -9000)]
    if sample.size and sample.min() <= -MAX_ABS_DB:
        return sample[sample > sample.min()]
    return sample


def infer_unit(band: RasterBand, values: np.ndarray, user_unit: str | None) -> Unit:
    """Determine a band's unit from the user's choice, or else its metadata, or else its values.

    Args:
        band: The band.
        values: All of its values, or a sample.
        user_unit: A `UnitName`, or None to infer it.

    Raises:
        SarjaxError: If the band is unsupported or is β⁰, or if the unit is ambiguous or contradicts the values.
    """
    metadata = band.metadata
    if user_unit == UnitName.DISPLAY:
        return DISPLAY_VALUES
    if metadata.unsupported_reason:
        raise SarjaxError(f"{band.origin}: {metadata.unsupported_reason}")
    if not user_unit and band.value_type == ValueType.UINT8:
        return DISPLAY_VALUES
    if not user_unit and band.value_type == ValueType.COMPLEX:
        return RAW_AMPLITUDE
    if metadata.coefficient == Coefficient.BETA:
        raise SarjaxError(f"{band.origin}: contains β⁰, which is not supported. Calibrate it to σ⁰")
    sample = sample_valid_pixels(values)
    if not sample.size:
        return UNITS[user_unit or UnitName.DB]

    statistics = _ValueStatistics(float(sample.min()), float(np.median(sample)), float(sample.max()))
    name = UnitName(user_unit or metadata.scale or _infer_unit_from_values(band, values, statistics))
    if not user_unit and name != UnitName.DB and _is_uncalibrated(band, statistics):
        return RAW_POWER if name == UnitName.LINEAR else RAW_AMPLITUDE
    if contradiction := _find_contradiction(band, name, statistics):
        declaration = f"got {format_option('unit', name)}" if user_unit else f"its name or tags declare {name}"
        raise SarjaxError(
            f"{band.origin}: {declaration}, but {contradiction} "
            f"(minimum {statistics.minimum:.3g}, median {statistics.median:.3g}, maximum {statistics.maximum:.3g})"
        )
    return UNITS[name]


def _infer_unit_from_values(band: RasterBand, values: np.ndarray, statistics: _ValueStatistics) -> UnitName:
    """Recognise calibrated σ⁰ by the sea, which is far below 0 dB. Any other unit must be declared."""
    if band.value_type == ValueType.FLOAT:
        if -MAX_ABS_DB < statistics.median < _MAX_SEA_MEDIAN_DB:
            return UnitName.DB
        is_stretched = statistics.maximum == 1 and np.nanmin(values) == 0
        if statistics.minimum > _MIN_LINEAR_VALUE and statistics.median < 1 and not is_stretched:
            return UnitName.LINEAR
    raise SarjaxError(
        f"{band.origin}: cannot infer the unit of these {band.value_type} values. Specify {format_option('unit')}: "
        "db or linear for σ⁰, amplitude for its square root, dn for uncalibrated amplitude, display for a display image"
    )


def _is_uncalibrated(band: RasterBand, statistics: _ValueStatistics) -> bool:
    return statistics.minimum >= 0 and (
        statistics.median > _MAX_CALIBRATED_MEDIAN or band.value_type != ValueType.FLOAT
    )


def _find_contradiction(band: RasterBand, name: UnitName, statistics: _ValueStatistics) -> str | None:
    """Return the reason why a band's values cannot have the unit `name`, if there is one."""
    if band.value_type == ValueType.COMPLEX and name in (UnitName.DB, UnitName.LINEAR):
        return "complex values are amplitudes"
    if name == UnitName.DB:
        if statistics.minimum > _MIN_LINEAR_VALUE:
            return "the values are linear or scaled for display, since none is below 0 dB"
        if not -MAX_ABS_DB < statistics.median < _MAX_CALIBRATED_MEDIAN:
            return "the values need a scale factor that the file does not declare"
        return None
    if statistics.minimum < _MIN_LINEAR_VALUE:
        return "negative values look like dB"
    scale = band.metadata.scale
    confuses_power_and_amplitude = (name, scale) in (
        (UnitName.LINEAR, Scale.AMPLITUDE),
        (UnitName.AMPLITUDE, Scale.LINEAR),
    )
    if confuses_power_and_amplitude or (scale == Scale.DB and statistics.maximum <= 1):
        return f"the file's name or tags declare {scale}, so the values are not σ⁰ in that unit"
    is_integer = band.value_type not in (ValueType.FLOAT, ValueType.COMPLEX)
    if name != UnitName.DN and (statistics.median > _MAX_CALIBRATED_MEDIAN or is_integer):
        return "the values are uncalibrated, or need a scale factor that the file does not declare"
    return None


def get_common_radiometry(bands: Sequence[tuple[RasterBand, Unit]]) -> Radiometry:
    """Return the radiometry of an image's bands, each paired with its unit.

    Raises:
        SarjaxError: If the radiometries differ.
    """
    first_band, first_unit = bands[0]
    for band, unit in bands:
        if unit.radiometry != first_unit.radiometry:
            raise SarjaxError(
                f"{first_band.origin} contains {first_unit.description}, but {band.origin} contains {unit.description}"
            )
    return first_unit.radiometry


def convert_to_db(values: np.ndarray, unit: Unit) -> np.ndarray | None:
    """Convert an image to dB, and replace no-data by the median of its band, which is the level of the sea.

    Args:
        values: An image of shape [rows, columns, bands].
        unit: Its unit. Display values are not converted.

    Returns:
        A finite float32 copy, or None if a band has no valid pixel.
    """
    pixels = values.astype(np.float32)
    if unit == DB:
        pixels[_find_zero_border(pixels)] = np.nan
    elif unit.db_per_decade:
        with np.errstate(divide="ignore", invalid="ignore"):
            np.log10(pixels, out=pixels)
        pixels *= unit.db_per_decade
    limit = MAX_ABS_DB if unit.radiometry == Radiometry.SIGMA0_DB else np.inf
    if not (pixels.min() > -limit and pixels.max() < limit):  # also true for NaN
        for band in np.moveaxis(pixels, -1, 0):
            is_valid = np.abs(band) < limit
            if not is_valid.any():
                return None
            band[~is_valid] = np.median(band[is_valid])
    return pixels


def _find_zero_border(decibels: np.ndarray) -> np.ndarray:
    """Mask the runs of zeros that reach an edge along a row or a column. Any other zero is a valid 0 dB."""
    is_zero = decibels == 0
    if not is_zero.any():
        return is_zero
    is_border = np.zeros_like(is_zero)
    for axis in (0, 1):
        is_border |= np.logical_and.accumulate(is_zero, axis)
        is_border |= np.flip(np.logical_and.accumulate(np.flip(is_zero, axis), axis), axis)
    return is_border


def convert_incidence_to_degrees(angles: np.ndarray) -> np.ndarray:
    """Convert incidence angles to degrees, with NaN for values outside 0° to 90°.

    Values below π are radians, as HyP3 writes them: no SAR has an incidence angle below 10°.
    """
    degrees = np.where(angles < np.pi, np.degrees(angles), angles)
    return np.where((degrees > 0) & (degrees < 90), degrees, np.nan)


def compute_gamma0_factor(incidence: ArrayLike) -> np.ndarray:
    """Compute σ⁰/γ⁰ = cos(incidence) for angles in degrees. NaN stands for `NOMINAL_INCIDENCE`."""
    return np.cos(np.radians(np.nan_to_num(incidence, nan=NOMINAL_INCIDENCE)))


def is_gamma0(band: RasterBand, unit: Unit) -> bool:
    """Return whether a band contains calibrated γ⁰, which must be converted to σ⁰."""
    return band.metadata.coefficient == Coefficient.GAMMA and unit.radiometry == Radiometry.SIGMA0_DB


def format_units(bands: Iterable[tuple[RasterBand, Unit]], has_incidence: bool) -> str:
    """Describe how an image was read, for a log message.

    Args:
        bands: Its bands, each paired with its unit.
        has_incidence: Whether its incidence angle is known for the conversion of γ⁰.
    """
    descriptions = []
    for band, unit in bands:
        is_complex = band.value_type == ValueType.COMPLEX and unit == RAW_AMPLITUDE
        description = "complex values" if is_complex else unit.description
        if is_gamma0(band, unit):
            angle = "its incidence" if has_incidence else f"an incidence of {NOMINAL_INCIDENCE:.0f}°"
            description = f"{description.replace('σ', 'γ')} (converted to σ⁰ at {angle})"
        descriptions.append(description)
    return " and ".join(dict.fromkeys(descriptions))
