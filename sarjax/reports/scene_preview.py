"""Rendering of the images that the page shows of a scene: a north-up map, and a thumbnail of each target."""

import dataclasses
import math
from collections.abc import Sequence

import numpy as np
from PIL import Image

from sarjax.bands import format_bands
from sarjax.detection.chip_extraction import read_chip_pixels
from sarjax.detection.search import SearchResult
from sarjax.formats.georeference import compute_bearing_vectors, geodetic_to_ecef
from sarjax.ops.scaling import to_display
from sarjax.ops.sliding_cfar import BLOCK_SIZE
from sarjax.reports.pages import encode_image_url
from sarjax.scene.raster import Scene
from sarjax.targets.target import Target

_MAX_MAP_SIZE = 2400  # pixels
_THUMBNAIL_SIZE = 48  # pixels
_LAND_TINT = np.array([0.65, 1, 0.6], np.float32)


@dataclasses.dataclass(frozen=True)
class ScenePreview:
    """The images of a scene, which outlive its open files.

    Attributes:
        bands: The polarisations.
        description: The scene's size, bands and searched area, as text.
        size: The width and the height of the map, in pixels.
        image: The map as a data URL; empty if the scene was not searched.
        pixel_size: Of the map in metres, with north up at its centre; None without a georeference.
        center: The longitude and the latitude of the map's centre; None without a georeference.
        positions: The x and y of each target on the map, by its id.
        thumbnails: A data URL with the bands side by side, by the target's id.
    """

    bands: list[str]
    description: str
    size: tuple[int, int]
    image: str
    pixel_size: float | None
    center: tuple[float, float] | None
    positions: dict[str, tuple[float, float]]
    thumbnails: dict[str, str]

    def project_point(self, longitude: float, latitude: float) -> tuple[float, float]:
        """Return the x and y of a point on the map, which must be georeferenced."""
        assert self.center is not None
        assert self.pixel_size is not None
        offset = geodetic_to_ecef(longitude, latitude) - geodetic_to_ecef(*self.center)
        dx, dy = (offset @ compute_bearing_vectors(*self.center, bearing) / self.pixel_size for bearing in (90, 180))
        return round(float(dx + self.size[0] / 2), 1), round(float(dy + self.size[1] / 2), 1)


def render_scene_preview(scene: Scene, targets: Sequence[Target], search: SearchResult | None) -> ScenePreview:
    """Render the preview of an open scene. It has a map image only if there is a `search` result."""
    shape, geolocation = np.array(scene.shape), scene.geolocation
    center = (shape - 1) / 2
    # `to_map` takes rows and columns to x and y: first in metres, then in pixels of the map.
    to_map = np.array([[0.0, 1], [1, 0]])
    if geolocation:
        to_map = geolocation.compute_pixel_steps(*center[:, None])[0] * [1, -1]
    extent = shape @ np.abs(to_map)
    pixel_size = max(extent.max() / _MAX_MAP_SIZE, np.linalg.norm(to_map, axis=1).min())
    size, to_map = np.ceil(extent / pixel_size - 1e-6).astype(int), to_map / pixel_size
    description = f"{scene.shape[0]}×{scene.shape[1]} pixels, {format_bands(scene.polarisations)}"
    positions = {
        target.id: tuple(((target.center - center) @ to_map + size / 2).round(1).tolist()) for target in targets
    }
    return ScenePreview(
        bands=list(scene.polarisations),
        description=f"{description}. {search.areas}" if search else description,
        size=(int(size[0]), int(size[1])),
        image=_render_map(scene, search, to_map, size) if search else "",
        pixel_size=float(pixel_size) if geolocation else None,
        center=tuple(np.ravel(geolocation.locate(*center[:, None])).tolist()) if geolocation else None,
        positions=positions,
        thumbnails={target.id: url for target in targets if (url := _render_thumbnail(scene, target))},
    )


def _render_thumbnail(scene: Scene, target: Target) -> str | None:
    pixels = read_chip_pixels(scene, target, _THUMBNAIL_SIZE, _THUMBNAIL_SIZE)
    if pixels is None:
        return None
    return encode_image_url(np.hstack(list(np.moveaxis(to_display(pixels), -1, 0))), "jpeg")


def _render_map(scene: Scene, search: SearchResult, to_map: np.ndarray, size: np.ndarray) -> str:
    """Render the first band with land tinted green, from the pixels of a small scene or the blocks of a large one."""
    log_intensity, land_mask, cell_size = search.overview, search.land, BLOCK_SIZE
    if math.prod(scene.shape) <= (1.5 * _MAX_MAP_SIZE) ** 2:
        land_mask, cell_size = land_mask.repeat(BLOCK_SIZE, 0).repeat(BLOCK_SIZE, 1), 1
        values = scene.read(0, 0, *land_mask.shape)[0]
        log_intensity = np.log(np.where(values > 0, values, np.nan))
    sample = log_intensity[::3, ::3] if log_intensity.size > 1e5 else log_intensity
    low, high = np.nanquantile(sample, [0.05, 0.9995])
    gray = np.nan_to_num(0.08 + 0.92 * ((log_intensity - low) / max(high - low, 1e-6)).clip(0, 1) ** 1.3)
    colors = 255 * gray[..., None] * np.where(land_mask[..., None], _LAND_TINT, np.float32(1))
    to_cells = np.linalg.inv(to_map) / cell_size
    top, left = np.array(scene.shape) / 2 / cell_size - size / 2 @ to_cells
    coefficients = (to_cells[0, 1], to_cells[1, 1], left, to_cells[0, 0], to_cells[1, 0], top)
    image = Image.fromarray(colors.astype(np.uint8)).transform(
        tuple(size.tolist()), Image.Transform.AFFINE, coefficients, Image.Resampling.BILINEAR
    )
    return encode_image_url(np.asarray(image), "jpeg")
