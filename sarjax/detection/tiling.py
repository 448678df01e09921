"""Tiled inference of the ship detector on a scene. It costs far more than the CFAR, so it runs only near candidates."""

import dataclasses
import itertools
from collections.abc import Iterator

import numpy as np
from scipy.ndimage import map_coordinates

from sarjax.data.resampling import resize_image
from sarjax.detection.detector.heatmaps import Detections, concatenate_detections, decode_heatmaps, suppress_non_maxima
from sarjax.detection.detector.images import normalize_by_sea_level
from sarjax.detection.detector.ship_detector import MIN_SCORE, ShipDetector
from sarjax.ops.sliding_cfar import BLOCK_SIZE
from sarjax.scene.raster import Scene
from sarjax.utils.progress import create_progress_bar

_IMAGE_CORE_SIZE, _IMAGE_HALO_SIZE = 768, 128  # pixels, of the tiles of an 8-bit image
_IMAGE_CORE_MARGIN, _CORE_MARGIN = 8, 4  # pixels by which cores overlap, so that no ship is lost on a seam
_BATCH_PIXEL_COUNT = 1 << 18


@dataclasses.dataclass(frozen=True)
class TileSpec:
    """The geometry of a square tile, in working pixels.

    Attributes:
        size: The size of the detector's input.
        core_size: The size of the central square whose detections are kept. The rest is context.
    """

    size: int
    core_size: int


_POINT_TILE = TileSpec(size=128, core_size=48)
_REGION_TILE = TileSpec(size=384, core_size=256)


@dataclasses.dataclass(frozen=True)
class TiledDetector:
    """Runs a ship detector on tiles of a scene. Coordinates are rows and columns from the scene's corner."""

    scene: Scene
    detector: ShipDetector

    def detect_in_image(self) -> Detections:
        """Run the detector on overlapping tiles of an 8-bit image, without normalising by the clutter level.

        The detector was trained on 8-bit images in that form.
        """
        detections = []
        for corner in itertools.product(*(range(0, size, _IMAGE_CORE_SIZE) for size in self.scene.shape)):
            core_start, core_end = np.array(corner), np.add(corner, _IMAGE_CORE_SIZE)
            start = np.maximum(core_start - _IMAGE_HALO_SIZE, 0)
            end = np.minimum(core_end + _IMAGE_HALO_SIZE, self.scene.shape)
            image = np.sqrt(self.scene.read(*start.tolist(), *(end - start).tolist())).mean(0) / 255
            in_tile = self.detector.detect(image).transform(np.eye(2), start)
            detections.append(in_tile.select_within(core_start - _IMAGE_CORE_MARGIN, core_end + _IMAGE_CORE_MARGIN))
        return suppress_non_maxima(concatenate_detections(detections))

    def detect_in_regions(self, points: np.ndarray, region_points: np.ndarray, sea_level: np.ndarray) -> Detections:
        """Run the detector around candidates.

        Args:
            points: Candidates of shape [points, 2]. Each gets a small tile that is centred on it, so that its result
                does not depend on where it lies in the scene.
            region_points: Candidates of shape [points, 2] in ports and crowds. Each cell of a coarse grid that
                contains one gets a large tile, which also covers the `points` in that cell.
            sea_level: The result of `estimate_sea_level`.
        """
        region_shape = _REGION_TILE.core_size * self.scene.working_pixel_scale
        regions = np.unique(region_points // region_shape, axis=0)
        region_set = set(map(tuple, regions.tolist()))
        isolated_points = points[[tuple(region) not in region_set for region in (points // region_shape).tolist()]]
        detections: list[Detections] = []
        for tile, centers in ((_REGION_TILE, (regions + 0.5) * region_shape), (_POINT_TILE, isolated_points)):
            block_coordinates = centers.T / BLOCK_SIZE - 0.5
            levels = [map_coordinates(band, block_coordinates, order=1, mode="nearest") for band in sea_level]
            detections += self.detect_at_points(centers, np.transpose(levels), tile)
        return suppress_non_maxima(concatenate_detections(detections))

    def detect_at_points(
        self, centers: np.ndarray, sea_levels: np.ndarray, tile: TileSpec = _POINT_TILE
    ) -> Iterator[Detections]:
        """Run the detector on a tile around each of some points.

        Args:
            centers: The centres of the tiles, of shape [points, 2].
            sea_levels: The log intensity of the sea at each centre, of shape [points, bands].
            tile: The geometry of the tiles.

        Yields:
            For each centre, the detections in the core of its tile.
        """
        scale = self.scene.working_pixel_scale
        window_shape = np.round(tile.size * scale).astype(int)
        corners = np.floor(centers - window_shape / 2 + 0.5).astype(int)
        tile_to_scene = np.diag(window_shape / tile.size)
        core_radius = (tile.core_size / 2 + _CORE_MARGIN) * scale
        batch_size = max(_BATCH_PIXEL_COUNT // tile.size**2, 1)
        for start in create_progress_bar(range(0, len(centers), batch_size), "running the ship detector", unit="batch"):
            indices = range(start, min(start + batch_size, len(centers)))
            batch = np.zeros((batch_size, tile.size, tile.size), np.float32)  # one shape, so one compilation
            for image, index in zip(batch, indices, strict=False):
                image[:] = self._read_tile(corners[index], window_shape, sea_levels[index], tile.size)
            for heatmaps, index in zip(self.detector.predict_heatmaps(batch, flips=False), indices, strict=False):
                detections = decode_heatmaps(heatmaps, MIN_SCORE).transform(tile_to_scene, corners[index])
                yield detections.select_within(centers[index] - core_radius, centers[index] + core_radius)

    def _read_tile(self, corner: np.ndarray, window_shape: np.ndarray, sea_level: np.ndarray, size: int) -> np.ndarray:
        """Read a window, normalise its amplitude by the sea's, and resample it to `size` × `size` working pixels."""
        values = self.scene.read(*corner.tolist(), *window_shape.tolist()).astype(np.float32)
        image = normalize_by_sea_level(values ** (self.scene.intensity_exponent / 2), np.exp(sea_level / 2))
        return resize_image(image[..., None], size, size)[..., 0]
