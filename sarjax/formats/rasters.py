"""Opening of TIFF, BEAM-DIMAP, NumPy, PNG and JPEG files as a `Raster`, for chips and scenes."""

import dataclasses
import functools
import io
from typing import NamedTuple

import numpy as np
import tifffile

from sarjax.errors import SarjaxError
from sarjax.formats import conventions, snap
from sarjax.formats.archives import MAX_FILE_BYTES, File
from sarjax.formats.conventions import BandMetadata, BandRole
from sarjax.formats.gdal import create_dataset_bands, open_dataset, read_dataset_control_points, wrap_gdal_errors
from sarjax.formats.georeference import GroundControlPoints
from sarjax.formats.raster_band import Raster, RasterBand, ValueType, create_array_bands

TIFF_SUFFIXES = (".tif", ".tiff")
DISPLAY_IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg")
RASTER_SUFFIXES = (*TIFF_SUFFIXES, ".dim", ".npy", *DISPLAY_IMAGE_SUFFIXES)

_GRAYSCALE_TOLERANCE = 5  # the mean difference between 8-bit channels that JPEG compression can introduce


class _TiffExtras(NamedTuple):
    """The contents of a TIFF file that GDAL does not expose."""

    pages: np.ndarray | None = None
    snap_header: str = ""
    tie_points: np.ndarray | None = None


def open_raster(file: File, max_size: int, size_hint: str = "") -> Raster:
    """Open a raster, and derive each band's metadata from its description, its tags and the file name.

    Args:
        file: A file with one of `RASTER_SUFFIXES`.
        max_size: The maximum height and width in pixels.
        size_hint: Text to append to the error for a larger raster.

    Returns:
        The raster, which the caller must close. A greyscale image that is stored as RGB has one band.

    Raises:
        SarjaxError: If the file is empty, corrupt or too large, or if its name contradicts its band's polarisation.
    """
    _require_not_empty(file)
    with wrap_gdal_errors(file.origin):
        raster = _open_by_suffix(file)
        try:
            height, width = raster.bands[0].shape
            if max(height, width) > max_size:
                raise SarjaxError(
                    f"{file.origin}: {height}×{width} exceeds the limit of {max_size} pixels in height and width"
                    + size_hint
                )
            return _apply_file_name_metadata(_collapse_grayscale_channels(raster))
        except BaseException:
            raster.close()
            raise


def open_gdal_raster(file: File) -> Raster:
    """Open a raster with only GDAL's metadata. `open_raster` would decompress a large zipped TIFF to read its tags.

    Raises:
        SarjaxError: If the file is empty or corrupt.
    """
    _require_not_empty(file)
    with wrap_gdal_errors(file.origin):
        dataset, resources = open_dataset(file)
        bands = create_dataset_bands(dataset, file.origin)
        return Raster(file, bands, functools.partial(read_dataset_control_points, dataset), resources)


def read_control_points(raster: Raster, count: int) -> GroundControlPoints | None:
    """Read a raster's georeference.

    Args:
        raster: An open raster.
        count: The number of points to sample along each axis, if it is map-projected and has no control points.

    Returns:
        The control points, or None if the raster is not georeferenced.

    Raises:
        SarjaxError: If the georeference is invalid.
    """
    with wrap_gdal_errors(raster.file.origin, "a georeferenced image"):
        return raster.load_control_points(count)


def average_color_channels(raster: Raster) -> Raster:
    """Convert a colour raster to one band: the mean of its red, green and blue channels."""
    channels = _list_unnamed_bands(raster)[:3]

    def read_into(out: np.ndarray, top: int, left: int) -> None:
        out[:] = np.mean([channel.read(top, left, out.shape) for channel in channels], 0)

    return dataclasses.replace(raster, bands=[dataclasses.replace(channels[0], read_into=read_into)], is_color=False)


def _require_not_empty(file: File) -> None:
    if not file.size:
        raise SarjaxError(f"{file.origin}: the raster is empty")


def _open_by_suffix(file: File) -> Raster:
    if file.has_suffix(".dim"):
        return snap.open_dimap(file)
    if file.has_suffix(".npy"):
        return Raster(file, create_array_bands(np.load(io.BytesIO(file.read()), allow_pickle=False), file.origin))
    extras = _read_tiff_extras(file) if file.has_suffix(*TIFF_SUFFIXES) else _TiffExtras()
    if extras.pages is not None:
        return Raster(file, create_array_bands(extras.pages, file.origin))
    dataset, resources = open_dataset(file)
    bands = create_dataset_bands(dataset, file.origin, snap.parse_tiff_header(extras.snap_header, dataset))
    load_control_points = functools.partial(read_dataset_control_points, dataset, tie_points=extras.tie_points)
    return Raster(file, bands, load_control_points, resources)


def _read_tiff_extras(file: File) -> _TiffExtras:
    with file.open() as stream, tifffile.TiffFile(stream, name="raster.tif") as tiff:
        if _has_bands_as_pages(tiff):
            if (size := sum(series.nbytes for series in tiff.series)) > MAX_FILE_BYTES:
                raise SarjaxError(
                    f"{file.origin}: its pages total {size >> 20} MB, "
                    f"which exceeds the limit of {MAX_FILE_BYTES >> 20} MB"
                )
            arrays = [
                series.asarray() for series in tiff.series
            ]  # pages that were written separately are a series each
            return _TiffExtras(pages=np.stack(arrays) if len(arrays) > 1 else arrays[0])
        tags = tiff.pages.first.tags
        header = tags.valueof(snap.TIFF_TAG)
        tie_points = np.reshape(tags.valueof("ModelTiepointTag", ()), (-1, 6))
        return _TiffExtras(
            snap_header=header.decode("latin-1") if isinstance(header, bytes) else str(header),
            tie_points=tie_points if len(tie_points) > 1 else None,  # a single one is the origin of a map grid
        )


def _has_bands_as_pages(tiff: tifffile.TiffFile) -> bool:
    """Return whether the second page is another band, rather than an overview or a mask."""
    page = tiff.pages[1] if tiff.pages.is_multipage else None
    return isinstance(page, tifffile.TiffPage) and page.shape == tiff.pages.first.shape and not page.subfiletype


def _list_unnamed_bands(raster: Raster) -> list[RasterBand]:
    return [
        band for band in raster.bands if band.metadata.role == BandRole.BACKSCATTER and not band.metadata.polarisation
    ]


def _collapse_grayscale_channels(raster: Raster) -> Raster:
    """Reduce an RGB or RGBA image with equal channels to one band, and set `is_color` for any other 8-bit one."""
    channels = _list_unnamed_bands(raster)
    if len(channels) not in (3, 4):
        return raster
    is_8bit = channels[0].value_type == ValueType.UINT8
    red, green, blue = (np.nan_to_num(channel.read_sample()[::2, ::2], posinf=0, neginf=0) for channel in channels[:3])
    if max(np.abs(green - red).mean(), np.abs(blue - red).mean()) <= (_GRAYSCALE_TOLERANCE if is_8bit else 0):
        return dataclasses.replace(raster, bands=channels[:1])
    return dataclasses.replace(raster, is_color=is_8bit)


def _apply_file_name_metadata(raster: Raster) -> Raster:
    """Fill in band metadata from the file name. Its polarisation applies only if there is one backscatter band."""
    file, bands = raster.file, list(raster.bands)
    name_metadata = conventions.parse_file_name(file.name)
    if conventions.is_browser_raw(file.name):  # any band after the first is the data mask
        bands[1:] = [dataclasses.replace(band, metadata=BandMetadata(BandRole.OTHER)) for band in bands[1:]]
        if bands[0].value_type != ValueType.FLOAT:
            reason = "is a Copernicus Browser band in integers, which saturate on ships. Download it as 32-bit floats"
            name_metadata = dataclasses.replace(name_metadata, unsupported_reason=reason)
    polarisations = [band.metadata.polarisation for band in bands if band.metadata.role == BandRole.BACKSCATTER]
    if len(polarisations) != 1:
        name_metadata = dataclasses.replace(name_metadata, polarisation="")
    elif name_metadata.polarisation and polarisations[0] not in ("", name_metadata.polarisation):
        raise SarjaxError(f"{file.origin}: is named {name_metadata.polarisation}, but contains {polarisations[0]}")
    bands = [dataclasses.replace(band, metadata=band.metadata.fill_missing(name_metadata)) for band in bands]
    return dataclasses.replace(raster, bands=bands)
