"""`Scene`: a large image that is read one window at a time, with its calibration, geometry and timing."""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.interpolate import RegularGridInterpolator

from sarjax.bands import Bands, Radiometry
from sarjax.data.resampling import GRD_SPACING, compute_zoom_factors
from sarjax.formats import units
from sarjax.formats.raster_band import Raster, RasterBand
from sarjax.ops.sliding_cfar import IW_LOOKS
from sarjax.scene.geolocation import Geolocation
from sarjax.utils.decibels import DB_PER_LOG

_MAX_INTENSITY = 1e30  # higher values are no-data markers


@dataclasses.dataclass
class SceneBand:
    """One polarisation of a scene.

    Attributes:
        name: The polarisation, or "" if it is unknown.
        source: The stored pixels.
        unit: Their unit.
        gain: Sentinel-1's calibration factor A in σ⁰ = DN²/A², as a function of (row, column).
    """

    name: str
    source: RasterBand
    unit: units.Unit
    gain: RegularGridInterpolator | None = None

    @property
    def radiometry(self) -> Radiometry:
        """The radiometry after calibration."""
        return Radiometry.SIGMA0_DB if self.gain else Radiometry(self.unit.radiometry)


class Swath(NamedTuple):
    """The columns that a sub-swath covers, both inclusive, and its pulse repetition frequency in Hz."""

    first_column: int
    last_column: int
    prf: float


class Acquisition(NamedTuple):
    """The radar parameters of an image whose rows follow the azimuth and whose columns follow the range.

    Attributes:
        wavelength: In metres.
        speed: The satellite's speed in m/s.
        columns: Increasing column indices, at which `slant_ranges` is sampled.
        slant_ranges: The distance from the satellite to each of `columns`, in metres.
        swaths: The sub-swaths.
    """

    wavelength: float
    speed: float
    columns: np.ndarray
    slant_ranges: np.ndarray
    swaths: Sequence[Swath]


@dataclasses.dataclass
class Scene:
    """An open scene, or a rectangular crop of one. Call `close` to release its files.

    Attributes:
        name: The name of the product or file.
        bands: The bands, with the co-polarised one first.
        rasters: The open files.
        incidence_band: A raster of incidence angles, which may have coarser pixels than the scene.
        geolocation: The mapping between pixels and coordinates, if the scene has a georeference.
        spacing: Metres between rows and between columns; NaN if unknown.
        has_border_noise: Whether the left and right edges may hold low non-zero values that are not measurements.
        looks: The equivalent number of looks: how many independent samples of speckle a pixel averages.
        acquisition: The radar parameters, if the image is in radar geometry.
        start_time: The time of the uncropped scene's first row, in seconds since 1970.
        row_interval: Seconds from one row to the next; 0 unless the image is in radar geometry.
        origin: The row and column of the first pixel in `parent`.
        parent: The uncropped scene, if this is a crop.
    """

    name: str
    bands: list[SceneBand]
    rasters: Sequence[Raster]
    incidence_band: RasterBand | None = None
    geolocation: Geolocation | None = None
    spacing: tuple[float, float] = (np.nan, np.nan)
    has_border_noise: bool = False
    looks: float = IW_LOOKS
    acquisition: Acquisition | None = None
    start_time: float | None = None
    row_interval: float = 0.0
    origin: tuple[int, int] = (0, 0)
    parent: Scene | None = None

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of rows and columns."""
        return self.bands[0].source.shape

    @property
    def polarisations(self) -> Bands:
        """The names of the bands."""
        return tuple(band.name for band in self.bands)

    @property
    def radiometry(self) -> Radiometry:
        """The radiometry after calibration, which all bands share."""
        return self.bands[0].radiometry

    @property
    def is_display_image(self) -> bool:
        """Whether the pixels are 8-bit values that were scaled for display."""
        return self.bands[0].source.value_type == "8-bit"

    @property
    def working_pixel_scale(self) -> np.ndarray:
        """The rows and columns per working pixel, the square pixel in which targets are detected and measured.

        Its size is that of a GRD pixel, or the scene's larger spacing if that is coarser.
        """
        return 1 / compute_zoom_factors(self.spacing, max(GRD_SPACING, *self.spacing))

    @property
    def intensity_exponent(self) -> int:
        """The power that converts the values of `read` to intensities. 16-bit amplitudes stay integers, for speed."""
        is_amplitude = all(band.source.value_type == "16-bit" and band.unit.db_per_decade == 20 for band in self.bands)
        return 2 if is_amplitude else 1

    def read(self, top: int, left: int, row_count: int, column_count: int) -> np.ndarray:
        """Read a window without calibration. It may extend beyond the scene.

        Returns:
            uint16 amplitudes or float32 intensities (see `intensity_exponent`), of shape [bands, rows, columns], with
            0 for no-data and outside the scene.
        """
        is_amplitude = self.intensity_exponent == 2
        values = np.zeros((len(self.bands), row_count, column_count), np.uint16 if is_amplitude else np.float32)
        corners = [(top, left), (top + row_count, left + column_count)]
        (first_row, first_column), (end_row, end_column) = np.clip(corners, 0, self.shape).tolist()
        if first_row >= end_row or first_column >= end_column:
            return values
        overlap = values[:, first_row - top : end_row - top, first_column - left : end_column - left]
        for band, out in zip(self.bands, overlap, strict=True):
            if is_amplitude:
                band.source.read_into(out, first_row, first_column)
            else:
                out[:] = _convert_to_intensity(band.source.read(first_row, first_column, out.shape), band.unit)
        return values

    def read_calibrated(self, top: int, left: int, row_count: int, column_count: int) -> np.ndarray:
        """Read a window as linear intensity, which is σ⁰ if the scene can be calibrated.

        Thermal noise is not subtracted, as in OpenSARShip.

        Returns:
            float32 values of shape [rows, columns, bands], with 0 for no-data and outside the scene.
        """
        gains = self.compute_gains(np.arange(top, top + row_count)[:, None], np.arange(left, left + column_count))
        intensity = self.read(top, left, row_count, column_count).astype(float) ** self.intensity_exponent
        return np.moveaxis(intensity / gains, 0, -1).astype(np.float32)

    def compute_gains(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """Compute the divisors that convert intensities to σ⁰.

        Args:
            rows: The rows of pixels that lie close together.
            columns: Their columns, which broadcast with `rows`.

        Returns:
            An array of shape [bands, *broadcast shape]. It is 1 where no calibration applies.
        """
        if self.parent:
            return self.parent.compute_gains(rows + self.origin[0], columns + self.origin[1])
        points = np.stack(np.broadcast_arrays(rows, columns), -1)
        gains = np.ones((len(self.bands), *points.shape[:-1]))
        for band, gain in zip(self.bands, gains, strict=True):
            if band.gain:
                gain[:] = band.gain(points) ** 2
            elif units.is_gamma0(band.source, band.unit):
                gain /= units.compute_gamma0_factor(self._read_incidence_window(rows, columns))
        return gains

    def get_row_time(self, row: float) -> float | None:
        """Return the time of a row in seconds since 1970, or None if it is unknown."""
        return None if self.start_time is None else self.start_time + (self.origin[0] + row) * self.row_interval

    def compute_heading(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """Compute the direction of flight at each pixel, in degrees from north; NaN unless in radar geometry."""
        if not self.row_interval or self.geolocation is None:
            return np.full(len(rows), np.nan)
        eastward, northward = self.geolocation.compute_pixel_steps(rows, columns)[:, 0].T
        return np.degrees(np.arctan2(eastward, northward)) % 360

    def get_incidence(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """Return the incidence angle in degrees at each of some scattered pixels; NaN if it is unknown."""
        if self.parent:
            return self.parent.get_incidence(rows + self.origin[0], columns + self.origin[1])
        if self.incidence_band:
            return np.array([self._read_incidence_window(*pixel) for pixel in zip(rows, columns, strict=True)])
        return self.geolocation.compute_incidence(rows, columns) if self.geolocation else np.full(len(rows), np.nan)

    def close(self) -> None:
        """Close the scene's files."""
        for raster in self.rasters:
            raster.close()

    def _read_incidence_window(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """Return the incidence angles of pixels that lie close together, with one read of their bounding box."""
        band = self.incidence_band
        if band is None:
            rows, columns = np.broadcast_arrays(rows, columns)
            return self.get_incidence(rows.ravel(), columns.ravel()).reshape(rows.shape)
        zoom = np.divide(band.shape, self.shape)
        band_rows = np.clip((rows + 0.5) * zoom[0], 0, band.shape[0] - 1).astype(int)
        band_columns = np.clip((columns + 0.5) * zoom[1], 0, band.shape[1] - 1).astype(int)
        top, left = int(band_rows.min()), int(band_columns.min())
        window = band.read(top, left, (int(np.ptp(band_rows)) + 1, int(np.ptp(band_columns)) + 1))
        return units.convert_incidence_to_degrees(window[band_rows - top, band_columns - left])


def _convert_to_intensity(values: np.ndarray, unit: units.Unit) -> np.ndarray:
    """Convert stored values to linear intensity, with 0 for no-data. Display values are treated as amplitudes."""
    with np.errstate(over="ignore", invalid="ignore"):
        if unit == units.DB:
            valid_mask = (values != 0) & (np.abs(values) < units.MAX_ABS_DB)
            return np.where(valid_mask, np.exp(values * np.float32(1 / DB_PER_LOG)), 0)
        intensity = values if unit.db_per_decade == 10 else values * values
        return np.where((values > 0) & (intensity < _MAX_INTENSITY), intensity, 0)
