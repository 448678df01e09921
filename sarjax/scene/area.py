"""Areas of interest: parsing one, cropping a scene to it, and the footprint of the area that was searched."""

import dataclasses
import math
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import rasterio.features

from sarjax.errors import SarjaxError, format_option
from sarjax.formats.raster_band import RasterBand
from sarjax.formats.vectors import contains_points, read_area
from sarjax.ops.sliding_cfar import BLOCK_SIZE, HALO_BLOCKS
from sarjax.scene.geolocation import Geolocation
from sarjax.scene.raster import Scene

if TYPE_CHECKING:
    from shapely import Geometry

_SAMPLE_GRID_SIZE = 129  # points per axis of a scene that are tested against an area
_BOUNDARY_SAMPLE_COUNT = 2000  # points on the boundary of an area
_MAX_AMBIGUITY_OFFSET = 14_000  # metres in azimuth between an ambiguity and its source
_OUTLINE_GRID_SIZE = 400  # cells on the longer axis of a scene


def parse_area_of_interest(aoi: str) -> Geometry:
    """Parse an area of interest.

    Args:
        aoi: "west,south,east,north" in degrees, or the path of a vector file. The box crosses the antimeridian if
            east is less than west.

    Returns:
        The area in longitude and latitude.

    Raises:
        SarjaxError: If the box is invalid, or the file cannot be read.
    """
    import shapely

    if Path(aoi).exists() or aoi.count(",") != 3:
        return read_area(Path(aoi))
    try:
        west, south, east, north = map(float, aoi.split(","))
    except ValueError:
        south = north = math.nan
    if not (-90 <= south < north <= 90 and max(abs(west), abs(east)) <= 360):
        raise SarjaxError(
            f"{format_option('aoi')} must be west,south,east,north in degrees, or a vector file, got {aoi!r}"
        )
    return shapely.box(west, south, east if east > west else east + 360, north)


def crop_scene(scene: Scene, area: Geometry) -> Scene | None:
    """Crop a scene to an area, with a margin for the CFAR's clutter window and for the sources of ambiguities.

    Args:
        scene: An uncropped scene.
        area: The area in longitude and latitude.

    Returns:
        The crop, which shares the scene's files, or None if the scene lies outside the area.

    Raises:
        SarjaxError: If the scene has no georeference.
    """
    if scene.geolocation is None:
        raise SarjaxError(f"{scene.name}: has no georeference, so {format_option('aoi')} cannot be applied")
    pixels = _sample_pixels_in_area(scene.geolocation, scene.shape, area)
    if not len(pixels):
        return None
    margin = HALO_BLOCKS * BLOCK_SIZE + np.array(scene.shape) / _SAMPLE_GRID_SIZE
    if scene.acquisition:
        margin[0] += _MAX_AMBIGUITY_OFFSET / scene.spacing[0]
    # The crop starts on a block boundary, so that it has the same blocks, and thus thresholds, as the whole scene.
    top, left = (np.maximum(pixels.min(0) - margin, 0) // BLOCK_SIZE * BLOCK_SIZE).astype(int).tolist()
    bottom, right = np.minimum(pixels.max(0) + margin, scene.shape).astype(int).tolist()
    shape = bottom - top, right - left
    bands = [dataclasses.replace(band, source=_crop_band(band.source, top, left, shape)) for band in scene.bands]
    geolocation = scene.geolocation.crop(top, left, shape)
    return dataclasses.replace(scene, bands=bands, geolocation=geolocation, origin=(top, left), parent=scene)


def _sample_pixels_in_area(geolocation: Geolocation, shape: tuple[int, int], area: Geometry) -> np.ndarray:
    """Sample [points, 2] pixels in the intersection of an image and an area: from a grid, and along the boundary."""
    import shapely

    rows, columns = (np.linspace(0, size - 1, _SAMPLE_GRID_SIZE) for size in shape)
    row_indices, column_indices = np.nonzero(contains_points(area, *geolocation.locate(rows, columns, grid=True)))
    interior_pixels = np.stack([rows[row_indices], columns[column_indices]], 1)
    boundary = shapely.get_coordinates(shapely.segmentize(area, area.length / _BOUNDARY_SAMPLE_COUNT))
    pixels = np.concatenate([interior_pixels, np.stack(geolocation.find_pixels(*boundary.T), 1)])
    return pixels[((pixels >= -0.5) & (pixels < np.subtract(shape, 0.5))).all(1)]


def _crop_band(band: RasterBand, top: int, left: int, shape: tuple[int, int]) -> RasterBand:
    def read_into(out: np.ndarray, row: int, column: int) -> None:
        band.read_into(out, top + row, left + column)

    return dataclasses.replace(band, shape=shape, read_into=read_into)


def compute_outline(scene: Scene, blocks: np.ndarray) -> bytes | None:
    """Compute the geographic outline of a mask.

    Args:
        scene: The scene that the mask covers.
        blocks: A boolean for each block of `BLOCK_SIZE` × `BLOCK_SIZE` pixels.

    Returns:
        A multipolygon as WKB, whose longitudes continue past ±180° across the antimeridian, or None if the scene has no
        georeference.
    """
    import shapely

    geolocation = scene.geolocation
    if geolocation is None:
        return None
    step = math.ceil(max(blocks.shape) / _OUTLINE_GRID_SIZE)
    cell_size = step * BLOCK_SIZE
    center_longitude = geolocation.locate(scene.shape[0] / 2, scene.shape[1] / 2)[0]

    def locate_cell_corners(x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        rows = np.minimum(y * cell_size, scene.shape[0]) - 0.5
        columns = np.minimum(x * cell_size, scene.shape[1]) - 0.5
        longitude, latitude = geolocation.locate(rows, columns)
        unwrapped_longitude = center_longitude + (longitude - center_longitude + 180) % 360 - 180
        return unwrapped_longitude.round(6), latitude.round(6)

    cells = np.ascontiguousarray(blocks[step // 2 :: step, step // 2 :: step], np.uint8)
    polygons = [shapely.geometry.shape(shape) for shape, _ in rasterio.features.shapes(cells, cells > 0)]
    densified = shapely.segmentize(shapely.MultiPolygon(polygons), _OUTLINE_GRID_SIZE / 20)
    return shapely.transform(densified, locate_cell_corners, interleaved=False).wkb
