"""Measurement of each target's centre, size and backscatter from the pixels around it."""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from sarjax.bands import Radiometry
from sarjax.data.resampling import resize_image
from sarjax.detection.artifacts import INTERFERENCE_RADIUS, is_radio_interference
from sarjax.detection.hull import WINDOW_RADIUS, Hull, fit_hull_to_covariance, measure_hull
from sarjax.ops.sliding_cfar import BLOCK_SIZE
from sarjax.scene.raster import Scene
from sarjax.targets.target import FLAGGED_MAX_CONFIDENCE, Flag, Measurements, Target
from sarjax.utils.decibels import DB_PER_LOG
from sarjax.utils.geometry import compute_squared_mahalanobis
from sarjax.utils.progress import create_progress_bar

# In working pixels. A larger connected component is measured by its second moments alone.
_MAX_FITTED_WIDTH, _MAX_FITTED_LENGTH = 30, 60
_MIN_ROUND_WIDTH = 8  # working pixels
_MIN_ROUND_ASPECT_RATIO = 0.75  # width over length


class TargetWindow(NamedTuple):
    """The pixels around a target, resampled to working pixels.

    Attributes:
        decibels: Uncalibrated intensity of shape [rows, columns, bands], with NaN for no-data.
        center: The scene's row and column at the centre of the window.
        pixel_scale: The scene's rows and columns in one pixel of the window.
    """

    decibels: np.ndarray
    center: np.ndarray
    pixel_scale: np.ndarray


def read_target_window(scene: Scene, center: np.ndarray, row_radius: int, column_radius: int) -> TargetWindow:
    """Read the working pixels within two radii of `center`, which is a row and a column of the scene."""
    shape = np.array([2 * row_radius + 1, 2 * column_radius + 1])
    scene_shape = np.round(shape * scene.working_pixel_scale).astype(int)
    corner = np.round(center - (scene_shape - 1) / 2).astype(int)
    intensity = scene.read(*corner.tolist(), *scene_shape.tolist()).astype(np.float32) ** scene.intensity_exponent
    intensity = resize_image(np.moveaxis(intensity, 0, -1), *shape.tolist())
    decibels = 10 * np.log10(np.where(intensity > 0, intensity, np.nan))
    return TargetWindow(decibels, corner + (scene_shape - 1) / 2, scene_shape / shape)


def measure_targets(scene: Scene, targets: Sequence[Target], clutter: np.ndarray) -> list[Target]:
    """Measure targets, move each to the centre of its hull, and flag radio-frequency interference.

    Args:
        scene: The scene.
        targets: Targets with a centre and a footprint.
        clutter: The mean log intensity of the sea around each block, of shape [bands, rows, columns].

    Returns:
        The targets in the same order, with `measurements`. The confidence of a round target is capped.
    """
    tree = KDTree(np.reshape([target.center for target in targets], (-1, 2)) / scene.working_pixel_scale)
    last_block = np.subtract(clutter.shape[1:], 1)
    measured_targets = []
    for index, target in enumerate(create_progress_bar(targets, "measuring", unit="target")):
        nearby_indices = tree.query_ball_point(tree.data[index], WINDOW_RADIUS)
        neighbors = [targets[other] for other in nearby_indices if other != index]
        block_row, block_column = np.clip(target.center // BLOCK_SIZE, 0, last_block).astype(int)
        clutter_db = DB_PER_LOG * clutter[:, block_row, block_column]
        measured_targets.append(_measure_target(scene, target, neighbors, clutter_db))
    return measured_targets


def _measure_target(scene: Scene, target: Target, neighbors: Sequence[Target], clutter_db: np.ndarray) -> Target:
    peaks_db = _measure_peaks(scene, target)
    target, hull, pixel_scale = _fit_hull(scene, target, neighbors, clutter_db)
    hull_extent = tuple(np.abs(hull.axis * hull.length * pixel_scale).tolist())
    return dataclasses.replace(
        target,
        footprint=dataclasses.replace(target.footprint, hull_extent=hull_extent),
        confidence=min(target.confidence, FLAGGED_MAX_CONFIDENCE) if target.footprint.is_round else target.confidence,
        measurements=_compute_measurements(scene, target.center, hull, pixel_scale, peaks_db, clutter_db),
    )


def _compute_squared_distances(points: np.ndarray, targets: Sequence[Target]) -> np.ndarray:
    """Compute squared Mahalanobis distances of shape [targets, rows, columns] to a grid of shape [rows, columns, 2]."""
    centers = np.array([target.center for target in targets])
    covariances = np.array([target.footprint.covariance for target in targets]) + np.eye(2)
    return compute_squared_mahalanobis(points - centers[:, None, None], covariances[:, None])


def _measure_peaks(scene: Scene, target: Target) -> np.ndarray:
    """Measure each band's brightest pixel within the footprint, in uncalibrated dB."""
    radii = np.minimum(2 * np.sqrt(np.diag(target.footprint.covariance) + 1), 256).astype(int) + 1
    corner = np.round(target.center).astype(int) - radii
    values = scene.read(*corner.tolist(), *(2 * radii + 1).tolist())
    points = np.moveaxis(np.indices(values.shape[1:]), 0, -1) + corner
    target_mask = _compute_squared_distances(points, [target])[0] < 5
    with np.errstate(divide="ignore"):
        return 10 * scene.intensity_exponent * np.log10(values[:, target_mask].max(1).astype(float))


def _fit_hull(
    scene: Scene, target: Target, neighbors: Sequence[Target], clutter_db: np.ndarray
) -> tuple[Target, Hull, np.ndarray]:
    """Return the recentred and flagged target, its hull in working pixels, and the scene's pixels in one of those."""
    pixel_scale, footprint = scene.working_pixel_scale, target.footprint
    covariance = np.array(footprint.covariance) / np.outer(pixel_scale, pixel_scale)
    hull = fit_hull_to_covariance(covariance, footprint.area / pixel_scale.prod())
    if scene.is_display_image:
        return target, hull._replace(area=np.nan_to_num(hull.area, nan=hull.length * hull.width)), pixel_scale

    window = read_target_window(scene, target.center, WINDOW_RADIUS, INTERFERENCE_RADIUS)
    contrast_db = np.nan_to_num(window.decibels - clutter_db).clip(-10)
    square = contrast_db[:, INTERFERENCE_RADIUS - WINDOW_RADIUS : INTERFERENCE_RADIUS + WINDOW_RADIUS + 1].mean(-1)
    points = window.center + (np.moveaxis(np.indices(square.shape), 0, -1) - WINDOW_RADIUS) * window.pixel_scale
    distances = _compute_squared_distances(points, [target, *neighbors])
    if is_radio_interference(contrast_db, target_mask=distances[0] < 4):
        target = target.add_flag(Flag.INTERFERENCE)
    if (hull.width > _MAX_FITTED_WIDTH or hull.length > _MAX_FITTED_LENGTH) and np.isfinite(hull.area):
        return target, hull, pixel_scale

    square[distances.argmin(0) > 0] = 0  # the pixels that are nearer to a neighbour
    hull = measure_hull(square, square[distances[0] <= max(4, distances[0].min())].max())
    row, column = np.clip(window.center + hull.center * window.pixel_scale, 0, np.subtract(scene.shape, 1)).tolist()
    is_round = bool(hull.width > max(_MIN_ROUND_ASPECT_RATIO * hull.length, _MIN_ROUND_WIDTH))
    target = dataclasses.replace(
        target, row=row, col=column, footprint=dataclasses.replace(footprint, is_round=is_round)
    )
    return target, hull, window.pixel_scale


def _compute_measurements(
    scene: Scene, center: np.ndarray, hull: Hull, pixel_scale: np.ndarray, peaks_db: np.ndarray, clutter_db: np.ndarray
) -> Measurements:
    """Convert a hull to metres, and calibrate the peaks."""
    to_meters = np.full((2, 2), np.nan)  # from rows and columns of working pixels to east and north
    if scene.geolocation:
        to_meters = scene.geolocation.compute_pixel_steps(*center[:, None])[0] * pixel_scale[:, None]
    length_step = hull.axis @ to_meters
    width_step = hull.axis[::-1] * [1, -1] @ to_meters
    pixel_area = abs(to_meters[0, 0] * to_meters[1, 1] - to_meters[0, 1] * to_meters[1, 0])
    sigma0_db = np.full(len(peaks_db), np.nan)
    if scene.radiometry == Radiometry.SIGMA0_DB:
        sigma0_db = peaks_db - 10 * np.log10(scene.compute_gains(*center[:, None])[:, 0])
    band_peaks = zip(scene.polarisations, sigma0_db, strict=True)
    return Measurements(
        length=_round_measurement(hull.length * np.hypot(*length_step)),
        width=_round_measurement(hull.width * np.hypot(*width_step)),
        axis=_round_measurement(np.round(np.degrees(np.arctan2(*length_step)), 1) % 180),
        area=_round_measurement(np.round(hull.area * pixel_area)),
        peak_db=_round_measurement(sigma0_db.max()),
        band_peaks_db={str(band): _round_measurement(peak) for band, peak in band_peaks if band},
        contrast_db=_round_measurement((peaks_db - clutter_db).max()),
    )


def _round_measurement(value: float) -> float:
    return round(float(value), 1)
