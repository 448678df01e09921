"""Targets at given positions, such as those of AIS or of another detector, in place of a search."""

import dataclasses
from collections import Counter
from pathlib import Path

import numpy as np
from scipy.ndimage import uniform_filter

from sarjax.data.reading import log_skipped
from sarjax.detection.detector.ship_detector import CONFIDENCE_THRESHOLD, ShipDetector
from sarjax.detection.measurement import read_target_window
from sarjax.detection.search import geolocate_targets
from sarjax.detection.tiling import TiledDetector
from sarjax.errors import SarjaxError
from sarjax.scene.raster import Scene
from sarjax.targets.points import read_points
from sarjax.targets.target import Footprint, Target
from sarjax.utils.decibels import DB_PER_LOG
from sarjax.utils.text import UniqueNames

_MEAN_EXTENT_RATIO = 0.9  # a ship's extent along the nearer image axis over its length, averaged over headings
_WINDOW_RADIUS = 32  # working pixels around a position, from which its clutter is estimated
_SEARCH_RADIUS = 16  # working pixels around a position, within which an object counts
_MIN_OBJECT_Z_SCORE = 5  # standard deviations of the smoothed clutter
_MAX_OBJECT_THRESHOLD_DB = 10


def score_positions(scene: Scene, path: Path, detector: ShipDetector) -> list[Target]:
    """Create a target at each position of a file, with the confidence of the best detection near it.

    Args:
        scene: A georeferenced scene.
        path: A table or a vector file. Positions outside the scene are counted in the log.
        detector: The ship detector.

    Returns:
        Geolocated targets without measurements, in the order of the file.

    Raises:
        SarjaxError: If the scene has no georeference, or the file is invalid or has no position in the scene.
    """
    targets = _read_positions(path, scene)
    is_clutter, clutter_db = [], []
    for target in targets:
        decibels = read_target_window(scene, target.center, _WINDOW_RADIUS, _WINDOW_RADIUS).decibels
        bands = np.moveaxis(decibels, -1, 0)
        is_clutter.append(not any(map(_contains_object, bands)))
        clutter_db.append([np.median(band[np.isfinite(band)]) if np.isfinite(band).any() else 0 for band in bands])
    centers = np.array([target.center + 0.5 for target in targets])
    detections = TiledDetector(scene, detector).detect_at_points(centers, np.array(clutter_db) / DB_PER_LOG)
    scored_targets = []
    for target, nearby_detections, is_only_clutter in zip(targets, detections, is_clutter, strict=True):
        confidence = float(nearby_detections.scores.max(initial=0))
        is_empty = is_only_clutter and confidence < CONFIDENCE_THRESHOLD
        scored_targets.append(dataclasses.replace(target, confidence=confidence, is_empty=is_empty))
    return geolocate_targets(scene, scored_targets)


def _read_positions(path: Path, scene: Scene) -> list[Target]:
    if scene.geolocation is None:
        raise SarjaxError(f"{scene.name}: has no georeference, so the positions of {path} cannot be located in it")
    points = read_points(path)
    if not points:
        raise SarjaxError(f"{path}: contains no position")
    longitude, latitude = np.array([(point.longitude, point.latitude) for point in points]).T
    lengths = np.array([point.parse_number("length", 0, 5000) for point in points])
    has_position = np.isfinite(latitude)
    rows, columns = np.full((2, len(points)), np.nan)
    pixels = scene.geolocation.find_pixels(longitude[has_position], latitude[has_position])
    rows[has_position], columns[has_position] = pixels
    is_inside = (rows > -0.5) & (rows < scene.shape[0] - 0.5) & (columns > -0.5) & (columns < scene.shape[1] - 0.5)
    if not is_inside.any():
        raise SarjaxError(f"{path}: none of its {len(points)} positions lies in the scene {scene.name}")
    log_skipped(Counter(np.where(has_position, "outside the scene", "no position")[~is_inside].tolist()))
    hull_extents = np.where(lengths > 0, lengths, np.nan)[:, None] * _MEAN_EXTENT_RATIO / scene.spacing
    unique_ids = UniqueNames()  # AIS reports a vessel many times
    return [
        Target(
            id=unique_ids.allocate(points[index].get_text("id", "mmsi", "name") or str(index + 1)),
            row=float(rows[index]),
            col=float(columns[index]),
            footprint=Footprint(hull_extent=tuple(hull_extents[index].tolist())),
        )
        for index in np.flatnonzero(is_inside)
    ]


def _contains_object(band_db: np.ndarray) -> bool:
    """Test whether a smoothed pixel near the centre of a square window is significantly brighter than the clutter."""
    is_valid = np.isfinite(band_db)
    if not is_valid.any():
        return False
    relative_intensity = 10 ** (np.nan_to_num(band_db - np.nanmedian(band_db)).astype(float) / 10)
    smoothed_db = 10 * np.log10(uniform_filter(relative_intensity, 3).clip(1e-3))
    lower_quantile, median = np.quantile(smoothed_db[is_valid], [0.16, 0.5])  # one standard deviation apart
    threshold = median + min(_MIN_OBJECT_Z_SCORE * (median - lower_quantile), _MAX_OBJECT_THRESHOLD_DB)
    central = slice(len(band_db) // 2 - _SEARCH_RADIUS, len(band_db) // 2 + _SEARCH_RADIUS + 1)
    return bool(smoothed_db[central, central].max() > threshold)
