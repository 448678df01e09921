"""GDAL datasets as `RasterBand`s, with scale, offset, no-data values, masks and palettes applied."""

import dataclasses
import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import rasterio
from rasterio.enums import ColorInterp, MaskFlags
from rasterio.errors import NotGeoreferencedWarning
from rasterio.io import DatasetReader

from sarjax.errors import wrap_read_errors
from sarjax.formats.archives import File
from sarjax.formats.conventions import BandMetadata, BandRole, parse_band_description, parse_unit_text
from sarjax.formats.georeference import GroundControlPoints, convert_gdal_control_points, sample_control_points
from sarjax.formats.raster_band import Closeable, RasterBand, ValueType

# An allowlist, because a virtual raster (VRT) with the suffix of an image could refer to any file or URL.
_IMAGE_DRIVERS = ("GTiff", "PNG", "JPEG")
_GDAL_OPTIONS = {
    "GDAL_DISABLE_READDIR_ON_OPEN": "TRUE",  # otherwise opening a chip lists its whole directory
    "CPL_VSIL_CURL_ALLOWED_EXTENSIONS": ".none",  # a sidecar file must not refer to a URL either
    "GDAL_PNG_WHOLE_IMAGE_OPTIM": "NO",  # this optimisation reads a truncated file without an error
    "GDAL_ERROR_ON_LIBJPEG_WARNING": "TRUE",  # libjpeg reports a truncated file only as a warning
}
_UNIT_TAG_KEY = re.compile(r"(?!.*input).*(radiometr|unit|backscatter|scale|coefficient)", re.IGNORECASE)
_MAX_SMALL_FILE_BYTES = 16 << 20


@dataclasses.dataclass(frozen=True)
class BandHeader:
    """A file header's entries for one band.

    Attributes:
        name: The band's description.
        unit: Its unit, as free text.
        no_data: The stored value that marks missing pixels.
        scale: The factor in `scale * stored value + offset`.
        offset: The offset in that formula.
        is_log10: Whether that formula gives the base-10 logarithm of the physical value.
    """

    name: str = ""
    unit: str = ""
    no_data: float | None = None
    scale: float = 1.0
    offset: float = 0.0
    is_log10: bool = False


@contextmanager
def wrap_gdal_errors(origin: str, expected_format: str = "an image") -> Iterator[None]:
    """Apply `wrap_read_errors` and sarjax's GDAL options, and suppress the warning about a missing georeference."""
    with (
        wrap_read_errors(origin, expected_format),
        warnings.catch_warnings(action="ignore", category=NotGeoreferencedWarning),
        rasterio.Env(**_GDAL_OPTIONS),
    ):
        yield


def open_dataset(file: File) -> tuple[DatasetReader, list[Closeable]]:
    """Open a TIFF, PNG or JPEG file. A small archive member, or a file without a GDAL path, is read into memory.

    Returns:
        The dataset, and everything that the caller must close, including the dataset.
    """
    is_large = file.size > _MAX_SMALL_FILE_BYTES
    if file.gdal_path and (is_large or not file.gdal_path.startswith("/vsizip/")):
        options = {"num_threads": "all_cpus"} if is_large else {}
        dataset = open_gdal_path(file.gdal_path, _IMAGE_DRIVERS, **options)
        return dataset, [dataset]
    memory_file = rasterio.MemoryFile(file.read())
    dataset = open_gdal_path(memory_file.name, _IMAGE_DRIVERS)
    return dataset, [dataset, memory_file]


def open_gdal_path(path: str, drivers: Sequence[str], **options: str) -> DatasetReader:
    """Open a dataset with one of `drivers`, and with GDAL's open `options`. The handle is not shared."""
    return DatasetReader(path, driver=list(drivers), sharing=False, **options)


def create_dataset_bands(dataset: DatasetReader, origin: str, headers: Sequence[BandHeader] = ()) -> list[RasterBand]:
    """Wrap the bands of a dataset. A band with a colour palette becomes three bands.

    Args:
        dataset: An open dataset.
        origin: The file, for messages.
        headers: One entry for each band, from a header that GDAL does not read. Defaults to GDAL's values.
    """
    headers = headers or _read_band_headers(dataset)
    metadata = [_read_band_metadata(dataset, index, header) for index, header in enumerate(headers, 1)]
    # GDAL and tifffile mark any fourth band as alpha, even if it contains backscatter.
    has_alpha = (
        dataset.colorinterp[-1] == ColorInterp.alpha
        and not metadata[-1].polarisation
        and dataset.dtypes[-1] in ("uint8", "uint16")
    )
    if has_alpha:
        metadata[-1] = BandMetadata(BandRole.OTHER)
    bands = []
    for index, (header, flags) in enumerate(zip(headers, dataset.mask_flag_enums, strict=True), 1):
        has_mask = MaskFlags.per_dataset in flags and (has_alpha or MaskFlags.alpha not in flags)
        for lookup_table in _read_lookup_tables(dataset, index):
            bands.append(_create_band(dataset, index, origin, header, metadata[index - 1], has_mask, lookup_table))
    return bands


def read_dataset_control_points(
    dataset: DatasetReader, grid_size: int, tie_points: np.ndarray | None = None
) -> GroundControlPoints | None:
    """Read the georeference of a dataset.

    Args:
        dataset: An open dataset.
        grid_size: The number of points to sample along each axis of a map-projected raster.
        tie_points: A GeoTIFF's model tie points, of shape [points, 6]. They take precedence over the affine transform,
            which GDAL wrongly derives from the pixel scale that SNAP writes beside them.

    Returns:
        The control points, or None if the dataset is not georeferenced.
    """
    gcps, gcp_crs = dataset.gcps
    if gcps and gcp_crs:
        points = np.array([(gcp.col, gcp.row, gcp.x, gcp.y, gcp.z or 0) for gcp in gcps])
        return convert_gdal_control_points(gcp_crs, points)
    crs = dataset.crs
    if tie_points is not None:
        return convert_gdal_control_points(crs or rasterio.CRS.from_epsg(4326), tie_points[:, [0, 1, 3, 4, 5]])
    if crs and (crs.is_geographic or crs.is_projected) and not dataset.transform.is_identity:
        return sample_control_points(crs, dataset.transform, dataset.shape, grid_size)
    return None


def _read_band_headers(dataset: DatasetReader) -> list[BandHeader]:
    entries = zip(dataset.descriptions, dataset.units, dataset.nodatavals, dataset.scales, dataset.offsets, strict=True)
    return [
        BandHeader(name or "", unit or "", no_data, scale, offset) for name, unit, no_data, scale, offset in entries
    ]


def _read_band_metadata(dataset: DatasetReader, index: int, header: BandHeader) -> BandMetadata:
    tags = dataset.tags() | dataset.tags(index)
    unit_text = " ".join([header.unit, *(value for key, value in tags.items() if _UNIT_TAG_KEY.match(key))])
    return parse_band_description(header.name).fill_missing(parse_unit_text(unit_text))


def _read_lookup_tables(dataset: DatasetReader, index: int) -> Sequence[np.ndarray | None]:
    """Return a table from stored values to 0..255 for each channel of a band, or `[None]` if it needs none."""
    if dataset.colorinterp[index - 1] == ColorInterp.palette:  # GDAL also gives a min-is-white image a palette
        palette = dataset.colormap(index)
        colors = np.array([palette[entry][:3] for entry in range(len(palette))], np.float32)
        is_grayscale = (colors == colors[:, :1]).all()
        return [colors[:, 0]] if is_grayscale else list(colors.T)
    structure = dataset.tags(ns="IMAGE_STRUCTURE") | dataset.tags(index, "IMAGE_STRUCTURE")
    if (bit_depth := int(structure.get("NBITS", 8))) < 8:
        return [np.linspace(0, 255, 2**bit_depth, dtype=np.float32).round()]
    return [None]


def _create_band(
    dataset: DatasetReader,
    index: int,
    origin: str,
    header: BandHeader,
    metadata: BandMetadata,
    has_mask: bool,
    lookup_table: np.ndarray | None,
) -> RasterBand:
    is_scaled = header.scale != 1 or header.offset != 0 or header.is_log10

    def read_into(out: np.ndarray, top: int, left: int) -> None:
        window = (top, top + len(out)), (left, left + out.shape[1])
        with wrap_read_errors(origin, "an image"), rasterio.Env(**_GDAL_OPTIONS):
            dataset.read(index, out=out, window=window)
            is_missing = dataset.read_masks(index, window=window) == 0 if has_mask else None
        fill_value = 0 if out.dtype.kind == "u" else np.nan
        if header.no_data is not None and header.no_data != fill_value and not np.isnan(header.no_data):
            with np.errstate(over="ignore"):
                is_no_data = out == header.no_data
            is_missing = is_no_data if is_missing is None else is_missing | is_no_data
        if lookup_table is not None:
            out[:] = lookup_table[out.astype(int).clip(max=len(lookup_table) - 1)]
        if is_scaled:
            out[:] = header.scale * out + header.offset
        if header.is_log10:
            out[:] = 10**out
        if is_missing is not None:
            out[is_missing] = fill_value

    value_type = ValueType.from_dtype(dataset.dtypes[index - 1]) if lookup_table is None else ValueType.UINT8
    if is_scaled and value_type != ValueType.COMPLEX:
        value_type = ValueType.FLOAT
    return RasterBand(origin, header.name, metadata, dataset.shape, value_type, read_into)
