"""The format-independent interface to a raster: lazily read bands of physical values, and a georeference."""

import dataclasses
import enum
from collections.abc import Callable, Sequence
from typing import Protocol

import numpy as np

from sarjax.errors import SarjaxError
from sarjax.formats.archives import File
from sarjax.formats.conventions import BandMetadata
from sarjax.formats.georeference import GroundControlPoints

MAX_CHIP_SIZE = 2048
"""The maximum height and width of a chip, in pixels."""

_MAX_ARRAY_BANDS = 4
_SAMPLE_ROW_COUNT = 33


class ValueType(enum.StrEnum):
    """The type of a band's values after its scale and offset are applied."""

    UINT8 = "8-bit"
    UINT16 = "16-bit"
    INTEGER = "integer"
    FLOAT = "float"
    COMPLEX = "complex"

    @classmethod
    def from_dtype(cls, dtype: str) -> ValueType:
        """Classify the name of a NumPy or rasterio data type."""
        if dtype in ("uint8", "bool"):
            return cls.UINT8
        if dtype == "uint16":
            return cls.UINT16
        if dtype.startswith("complex"):
            return cls.COMPLEX
        return cls.INTEGER if "int" in dtype else cls.FLOAT


class Closeable(Protocol):
    """An open dataset or file."""

    def close(self) -> None: ...


@dataclasses.dataclass(frozen=True)
class RasterBand:
    """One band of an open raster.

    Attributes:
        origin: The file, for messages.
        description: The band's name in the file, or "".
        metadata: What its name and tags declare.
        shape: The numbers of rows and columns.
        value_type: The type of its values.
        read_into: A function `(out, top, left)` that fills the array `out` with the window that starts at that row and
            column. No-data becomes NaN, or 0 in an array of unsigned integers.
    """

    origin: str
    description: str
    metadata: BandMetadata
    shape: tuple[int, int]
    value_type: ValueType
    read_into: Callable[[np.ndarray, int, int], None]

    def read(self, top: int = 0, left: int = 0, shape: tuple[int, int] | None = None) -> np.ndarray:
        """Read a window, by default the whole band, as float32. Complex values become magnitudes, and no-data NaN."""
        is_complex = self.value_type == ValueType.COMPLEX
        values = np.empty(shape or self.shape, np.complex64 if is_complex else np.float32)
        self.read_into(values, top, left)
        return np.abs(values) if is_complex else values

    def read_sample(self) -> np.ndarray:
        """Read a band of up to `MAX_CHIP_SIZE` pixels completely, and evenly spaced rows of a larger one."""
        if max(self.shape) <= MAX_CHIP_SIZE:
            return self.read()
        rows = np.unique(np.linspace(0, self.shape[0] - 1, _SAMPLE_ROW_COUNT).astype(int))
        return np.concatenate([self.read(row, 0, (1, self.shape[1])) for row in rows.tolist()])

    def with_polarisation(self, polarisation: str) -> RasterBand:
        """Return a copy whose metadata declares `polarisation`."""
        return dataclasses.replace(self, metadata=dataclasses.replace(self.metadata, polarisation=polarisation))


@dataclasses.dataclass(frozen=True)
class Raster:
    """An open raster file.

    Attributes:
        file: The file.
        bands: Its bands, in file order.
        load_control_points: The function behind `rasters.read_control_points`.
        resources: What `close` must close.
        is_color: Whether it is an 8-bit image whose red, green and blue channels differ.
    """

    file: File
    bands: Sequence[RasterBand]
    load_control_points: Callable[[int], GroundControlPoints | None] = lambda grid_size: None
    resources: Sequence[Closeable] = ()
    is_color: bool = False

    def close(self) -> None:
        """Close the underlying datasets. The bands cannot be read afterwards."""
        for resource in self.resources:
            resource.close()


def create_array_bands(values: np.ndarray, origin: str) -> list[RasterBand]:
    """Wrap an array in memory as unnamed bands.

    Args:
        values: An image in any layout that `move_bands_last` accepts.
        origin: The file, for messages.

    Raises:
        SarjaxError: If the array is not numeric, or is not one image.
    """
    if values.dtype.kind not in "buifc":
        raise SarjaxError(f"{origin}: the array must be numeric, got dtype {values.dtype}")
    return [_create_array_band(channel, origin) for channel in np.moveaxis(move_bands_last(values, origin), -1, 0)]


def move_bands_last(values: np.ndarray, origin: str) -> np.ndarray:
    """Return a view of an image with shape [rows, columns, bands].

    Args:
        values: An array with no band axis, with the band axis last, or with it first if it is the shortest.
        origin: The file, for messages.

    Raises:
        SarjaxError: If the array is empty, or is not one image of up to four bands.
    """
    if values.ndim == 2 and values.size:
        return values[..., None]
    if values.ndim != 3 or not values.size or min(values.shape[0], values.shape[2]) > _MAX_ARRAY_BANDS:
        raise SarjaxError(
            f"{origin}: an array of shape {values.shape} is not one image of up to {_MAX_ARRAY_BANDS} bands"
        )
    return np.moveaxis(values, 0, -1) if values.shape[0] < min(values.shape[1:]) else values


def _create_array_band(values: np.ndarray, origin: str) -> RasterBand:
    def read_into(out: np.ndarray, top: int, left: int) -> None:
        with np.errstate(over="ignore"):  # a float64 no-data value can overflow float32
            out[:] = values[top : top + len(out), left : left + out.shape[1]]

    return RasterBand(origin, "", BandMetadata(), values.shape, ValueType.from_dtype(values.dtype.name), read_into)
