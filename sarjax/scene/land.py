"""The land mask of a scene, from the built-in coastline or from the user's polygons."""

import dataclasses
import functools
import math
from collections.abc import Callable
from pathlib import Path

import numpy as np
from scipy.ndimage import maximum_filter

from sarjax.errors import SarjaxError, format_option
from sarjax.formats.vectors import contains_points, read_area
from sarjax.ops.sliding_cfar import BLOCK_SIZE
from sarjax.scene.raster import Scene

type AreaPredicate = Callable[[np.ndarray, np.ndarray], np.ndarray]
"""A function from longitudes and latitudes to whether each point lies in an area."""

COASTLINE = "coastline"
"""The value of `LandMaskOptions.land` that selects the built-in coastline."""

_MAX_BUFFER = 100_000  # m
_BATCH_ROWS = 64  # rows of blocks that are geolocated at a time


@dataclasses.dataclass(frozen=True)
class LandMaskOptions:
    """The sources of a land mask.

    Attributes:
        land: `COASTLINE`, the path of a vector file of polygons, or None.
        more_land: The path of a vector file of polygons to add to `land`.
        buffer: The distance from land that is also masked, in metres.
    """

    land: str | None = COASTLINE
    more_land: str | None = None
    buffer: float = 100

    def __post_init__(self) -> None:
        if not 0 <= self.buffer <= _MAX_BUFFER:
            raise SarjaxError(
                f"{format_option('land_buffer')} must be from 0 to {_MAX_BUFFER} metres, got {self.buffer}"
            )


@dataclasses.dataclass(frozen=True)
class LandMask:
    """The part of a scene that is not searched.

    Attributes:
        blocks: For each block of pixels, whether it may contain land or lies within the buffer. The CFAR skips these.
        exact_test: A function from [points, 2] rows and columns to whether each is on land. It exists for polygons
            without a buffer, so that ships are detected right up to a quay.
    """

    blocks: np.ndarray
    exact_test: Callable[[np.ndarray], np.ndarray] | None = None

    def contains_pixels(self, pixels: np.ndarray) -> np.ndarray:
        """Return whether each of [points, 2] rows and columns is masked."""
        if self.exact_test:
            return self.exact_test(pixels)
        rows, columns = np.clip(pixels // BLOCK_SIZE, 0, np.subtract(self.blocks.shape, 1)).astype(int).T
        return self.blocks[rows, columns]


def build_land_mask(scene: Scene, options: LandMaskOptions) -> LandMask:
    """Build a scene's land mask. The coastline masks nothing in a scene without a georeference.

    Raises:
        SarjaxError: If a vector file cannot be read or the scene has no georeference for it, or if the coastline's
            package is not installed.
    """
    geolocation = scene.geolocation
    paths = [Path(source) for source in (options.land, options.more_land) if source is not None and source != COASTLINE]
    if geolocation is None and paths:
        raise SarjaxError(f"{scene.name}: has no georeference, so the land mask {paths[0]} cannot be applied")
    if geolocation is None or not (paths or options.land):
        return LandMask(np.zeros([math.ceil(size / BLOCK_SIZE) for size in scene.shape], bool))
    predicates: list[AreaPredicate] = [functools.partial(contains_points, read_area(path)) for path in paths]
    if options.land == COASTLINE:
        predicates.append(_load_coastline())

    def is_land(longitude: np.ndarray, latitude: np.ndarray) -> np.ndarray:
        return np.any([predicate(longitude, latitude) for predicate in predicates], 0)

    filter_shape = [2 * math.ceil(options.buffer / (BLOCK_SIZE * spacing)) + 1 for spacing in scene.spacing]
    blocks = maximum_filter(find_intersecting_blocks(scene, is_land), filter_shape)
    if options.buffer or options.land == COASTLINE:
        return LandMask(blocks)
    return LandMask(blocks, lambda pixels: is_land(*geolocation.locate(*pixels.T)))


def find_intersecting_blocks(scene: Scene, is_in_area: AreaPredicate) -> np.ndarray:
    """Return whether each block of a georeferenced scene has a corner in an area, as a 2-D mask."""
    assert scene.geolocation
    rows, columns = (np.arange(math.ceil(size / BLOCK_SIZE) + 1) * BLOCK_SIZE - 0.5 for size in scene.shape)
    batches = []
    for start in range(0, len(rows), _BATCH_ROWS):
        longitude, latitude = scene.geolocation.locate(rows[start : start + _BATCH_ROWS], columns, grid=True)
        batches.append(is_in_area(longitude.ravel(), latitude.ravel()))
    corners = np.concatenate(batches).reshape(len(rows), -1)
    return corners[1:, 1:] | corners[1:, :-1] | corners[:-1, 1:] | corners[:-1, :-1]


@functools.cache
def _load_coastline() -> AreaPredicate:
    """Load OpenStreetMap's land in cells of 15″, each of which is land if it touches any.

    The exact polygons would take 1.3 GB more memory. The alternative, GSHHG, has the Caspian Sea as land.
    """
    try:
        from roaring_landmask import LandmaskProvider, RoaringMask
    except ImportError as error:
        raise SarjaxError(
            "the built-in coastline needs the package roaring-landmask. "
            f"Install it, or set {format_option('land')} to a vector file or to none"
        ) from error

    return RoaringMask.new(LandmaskProvider.Osm).contains_many
