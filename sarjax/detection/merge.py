"""Fusion of the CFAR's connected components and the ship detector's detections into one list of targets."""

import math
from collections.abc import Sequence

import numpy as np
from scipy.spatial import KDTree

from sarjax.detection.components import ConnectedComponent
from sarjax.detection.detector.heatmaps import Detections
from sarjax.detection.detector.ship_detector import CONFIDENCE_THRESHOLD
from sarjax.detection.hull import fit_hull_to_covariance
from sarjax.targets.target import Footprint, Target
from sarjax.utils.geometry import compute_squared_mahalanobis

_GATE = 2.2  # standard deviations of a detection, whose edge is at √3
_POSITION_COVARIANCE = 1.5**2 * np.eye(2)  # pixels²: the impulse response, and the detector's error
_MIN_POWER_FRACTION = 0.5  # of a component, that detections must cover to explain it
_MAX_SHIP_WIDTH = 14  # working pixels, as the radar images the brightest ships
_MIN_SOLID_FILL = 0.74  # the fraction of its bounding rectangle; an ellipse fills 0.785


def drop_detections_in_large_objects(
    detections: Detections, components: Sequence[ConnectedComponent], pixel_scale: np.ndarray
) -> Detections:
    """Drop the detections on solid components that are far wider than any ship.

    Such a component is an iceberg or an islet, although parts of it may resemble ships.

    Args:
        detections: In the pixels of the scene.
        components: In the pixels of the scene.
        pixel_scale: The rows and columns of the scene in a working pixel.

    Returns:
        The other detections.
    """
    for component in components:
        area = _compute_area(component) / pixel_scale.prod()
        if area > _MAX_SHIP_WIDTH**2 / 2:
            hull = fit_hull_to_covariance(component.covariance / np.outer(pixel_scale, pixel_scale), area)
            if hull.width > _MAX_SHIP_WIDTH and area > _MIN_SOLID_FILL * hull.width * hull.length:
                distances = KDTree(component.points).query(detections.ellipses.centers)[0]
                detections = detections.select(distances > component.cell_size)
    return detections


def merge_candidates(components: Sequence[ConnectedComponent], detections: Detections) -> list[Target]:
    """Create a target for each confident detection, and for each component that those do not explain.

    So one detection joins the fragments of a ship, and two detections split a component of adjacent ships. A detection
    below `CONFIDENCE_THRESHOLD` adds no target, and only replaces a component that it covers.

    Returns:
        Targets with a centre, a footprint and a confidence, which is 0 for a component without a detection.
    """
    centers, covariances = detections.ellipses
    gate_covariances = covariances + _POSITION_COVARIANCE
    max_gate_radius = _GATE * np.sqrt(np.trace(gate_covariances, axis1=1, axis2=2)).max(initial=0)
    tree = KDTree(centers)
    is_confident = detections.scores >= CONFIDENCE_THRESHOLD
    is_target = is_confident.copy()
    targets = []
    for component in components:
        radius = np.linalg.norm(component.points - component.center, axis=1).max() + max_gate_radius
        indices = np.array(tree.query_ball_point(component.center, radius, return_sorted=True), int)
        offsets = component.points - centers[indices, None]
        is_covered = compute_squared_mahalanobis(offsets, gate_covariances[indices]) < _GATE**2  # [detections, points]
        power = 10 ** (component.contrast_db / 10)
        power_fractions = power / power.sum()
        if power_fractions @ is_covered[is_confident[indices]].any(0) >= _MIN_POWER_FRACTION:
            continue
        covering_indices = indices[is_covered @ power_fractions >= _MIN_POWER_FRACTION]
        if covering_indices.size:
            is_target[covering_indices[0]] = True
        else:
            targets.append(_create_target(component.center, component.covariance, 0.0, _compute_area(component)))
    for index in np.flatnonzero(is_target):
        targets.append(_create_target(centers[index], covariances[index], float(detections.scores[index])))
    return targets


def _compute_area(component: ConnectedComponent) -> float:
    return float(len(component.points) * component.cell_size**2)


def _create_target(center: np.ndarray, covariance: np.ndarray, confidence: float, area: float = math.nan) -> Target:
    row, column = (center - 0.5).tolist()  # from the pixels' corners to their centres
    footprint = Footprint(tuple(map(tuple, covariance.tolist())), area)
    return Target(row=row, col=column, footprint=footprint, confidence=confidence)
