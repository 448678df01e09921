"""The search of a scene: land mask, CFAR, ship detector, measurement, flags and geolocation."""

import dataclasses
import datetime
import functools
import logging
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from scipy.ndimage import maximum_filter

from sarjax.detection.artifacts import flag_ambiguities
from sarjax.detection.background import estimate_sea_level, find_large_components
from sarjax.detection.cfar import BlockMaps, run_cfar
from sarjax.detection.components import ConnectedComponent, find_components, merge_components
from sarjax.detection.detector.heatmaps import Detections
from sarjax.detection.detector.ship_detector import ShipDetector
from sarjax.detection.measurement import measure_targets
from sarjax.detection.merge import drop_detections_in_large_objects, merge_candidates
from sarjax.detection.tiling import TiledDetector
from sarjax.errors import SarjaxError, format_option
from sarjax.formats.vectors import contains_points
from sarjax.ops.sliding_cfar import BLOCK_SIZE, CENSORING_THRESHOLD
from sarjax.scene.land import LandMask, LandMaskOptions, build_land_mask, find_intersecting_blocks
from sarjax.scene.raster import Scene
from sarjax.targets.scene_targets import AreaStatistics, AreaUnit
from sarjax.targets.target import COORDINATE_DECIMALS, Target

if TYPE_CHECKING:
    import shapely

log = logging.getLogger(__name__)


class SearchResult(NamedTuple):
    """The targets of a scene, and maps of its blocks of `BLOCK_SIZE` × `BLOCK_SIZE` pixels.

    Attributes:
        targets: Measured and geolocated, in the order of rows and then columns.
        overview: The mean log intensity of each block, in the first band.
        land: The blocks that were masked.
        sea: The blocks that were searched.
        areas: The partition of the scene, or of the area of interest.
    """

    targets: list[Target]
    overview: np.ndarray
    land: np.ndarray
    sea: np.ndarray
    areas: AreaStatistics


def search_scene(
    scene: Scene,
    detector: ShipDetector,
    land_options: LandMaskOptions,
    aoi: shapely.Geometry | None = None,
    false_alarm_rate: float = 1e-9,
) -> SearchResult:
    """Detect, measure, flag and geolocate the targets of a scene.

    Args:
        scene: The scene.
        detector: Scores the CFAR's candidates, and finds the ships that the CFAR misses.
        land_options: What to mask as land.
        aoi: The area of interest in longitude and latitude, outside which targets are dropped.
        false_alarm_rate: Of the CFAR, per pixel and band.

    Returns:
        The targets, with the ids "1", "2" and so on, and the searched area.

    Raises:
        SarjaxError: If the scene has no valid pixel.
    """
    if scene.geolocation is None:
        log.warning("%s has no georeference: land is not masked, and targets have rows and columns only", scene.name)
    land_mask = build_land_mask(scene, land_options)
    cfar_pixels, blocks = run_cfar(scene, land_mask.blocks, false_alarm_rate)
    if not blocks.valid_counts.any():
        raise SarjaxError(f"{scene.bands[0].source.origin}: the raster is empty: every pixel is no-data")
    sea_mask = (blocks.valid_counts[0] > 0) & ~land_mask.blocks
    if not sea_mask.any():
        option = format_option("land", "none")
        log.warning("%s is all land. For a lake, pass %s or a file of land polygons", scene.name, option)
    sea_level = estimate_sea_level(blocks.level, sea_mask)
    large_components = find_large_components(blocks.level, sea_level, sea_mask)
    components = merge_components(find_components(cfar_pixels), large_components)
    detections = _run_detector(scene, detector, components, blocks, sea_level, land_mask)

    targets = merge_candidates(components, detections)
    targets = measure_targets(scene, targets, np.where(np.isnan(blocks.clutter), sea_level, blocks.clutter))
    targets = flag_ambiguities(scene, targets, blocks.peak)
    aoi_mask = np.ones(sea_mask.shape, bool)
    if aoi is not None and scene.geolocation:
        aoi_mask = find_intersecting_blocks(scene, functools.partial(contains_points, aoi))
        targets = [target for target in targets if contains_points(aoi, *scene.geolocation.locate(*target.center))]
    targets = geolocate_targets(scene, _assign_ids(targets))
    areas = _compute_area_statistics(scene, blocks, land_mask, aoi_mask)
    return SearchResult(targets, blocks.level[0], land_mask.blocks, sea_mask & aoi_mask, areas)


def geolocate_targets(scene: Scene, targets: Sequence[Target]) -> list[Target]:
    """Set each target's coordinates, time and viewing geometry from its centre, and round its confidence."""
    centers = np.reshape([target.center for target in targets], (-1, 2))
    rows, columns = centers.T
    longitudes = latitudes = np.full(len(targets), np.nan)
    if scene.geolocation:
        longitudes, latitudes = scene.geolocation.locate(rows, columns)
    incidences, tracks = scene.get_incidence(rows, columns), scene.compute_heading(rows, columns)
    pixels = np.round(centers + scene.origin).astype(int).tolist()
    return [
        dataclasses.replace(
            target,
            scene=scene.name,
            longitude=round(float(longitudes[index]), COORDINATE_DECIMALS),
            latitude=round(float(latitudes[index]), COORDINATE_DECIMALS),
            time=_truncate_to_milliseconds(scene.get_row_time(target.row)),
            incidence=round(float(incidences[index]), 2),
            track=round(float(tracks[index]), 2),
            pixel=tuple(pixels[index]),
            confidence=round(target.confidence, 3),
        )
        for index, target in enumerate(targets)
    ]


def _truncate_to_milliseconds(seconds: float | None) -> float | None:
    """Return the time that `format_timestamp` shows."""
    if seconds is None:
        return None
    time = datetime.datetime.fromtimestamp(seconds, datetime.UTC)
    return time.replace(microsecond=time.microsecond // 1000 * 1000).timestamp()


def _run_detector(
    scene: Scene,
    detector: ShipDetector,
    components: Sequence[ConnectedComponent],
    blocks: BlockMaps,
    sea_level: np.ndarray,
    land_mask: LandMask,
) -> Detections:
    """Run the detector around the CFAR's candidates, or on all of an 8-bit image, and keep the detections at sea."""
    tiled_detector = TiledDetector(scene, detector)
    if scene.is_display_image:
        detections = tiled_detector.detect_in_image()
    else:
        centers = np.array([component.center for component in components]).reshape(-1, 2)
        candidate_points = _find_missed_bright_blocks(blocks, sea_level, land_mask, components)
        detections = tiled_detector.detect_in_regions(centers, candidate_points, sea_level)
        detections = drop_detections_in_large_objects(detections, components, scene.working_pixel_scale)
    detections = detections.select_within(np.zeros(2), np.array(scene.shape))
    return detections.select(~land_mask.contains_pixels(detections.ellipses.centers - 0.5))


def _find_missed_bright_blocks(
    blocks: BlockMaps, sea_level: np.ndarray, land_mask: LandMask, components: Sequence[ConnectedComponent]
) -> np.ndarray:
    """Find the blocks that are as bright as a ship and have no CFAR detection nearby, as in ports and anchorages.

    Returns:
        Their centres in pixels, of shape [points, 2].
    """
    is_detected = np.zeros(land_mask.blocks.shape, bool)
    for component in components:
        is_detected[tuple((component.points // BLOCK_SIZE).astype(int).T)] = True
    is_water = maximum_filter(~land_mask.blocks, 5) if land_mask.exact_test else ~land_mask.blocks
    is_bright = (blocks.peak > sea_level + CENSORING_THRESHOLD).any(0)
    return (np.argwhere(is_bright & is_water & ~maximum_filter(is_detected, 7)) + 0.5) * BLOCK_SIZE


def _assign_ids(targets: Sequence[Target]) -> list[Target]:
    sorted_targets = sorted(targets, key=lambda target: (round(target.row), target.col))
    return [dataclasses.replace(target, id=str(number)) for number, target in enumerate(sorted_targets, 1)]


def _compute_area_statistics(
    scene: Scene, blocks: BlockMaps, land_mask: LandMask, aoi_mask: np.ndarray
) -> AreaStatistics:
    valid_counts = blocks.valid_counts[0] * aoi_mask
    is_land, has_threshold = land_mask.blocks, np.isfinite(blocks.clutter).any(0)
    masks = (~is_land & has_threshold, is_land, ~is_land & ~has_threshold)
    pixel_counts = [valid_counts[mask].sum(dtype=int) for mask in masks]
    block_heights, block_widths = (np.diff([*range(0, size, BLOCK_SIZE), size]) for size in scene.shape)
    pixel_counts.append(block_heights @ aoi_mask @ block_widths - sum(pixel_counts))
    unit = AreaUnit.SQUARE_KILOMETERS if scene.geolocation else AreaUnit.MEGAPIXELS
    pixel_area = np.prod(scene.spacing) if scene.geolocation else 1
    sea, land, unjudged, no_data = (round(float(count * pixel_area / 1e6), 3) for count in pixel_counts)
    return AreaStatistics(unit, sea, land, unjudged, no_data)
