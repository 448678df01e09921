"""Flagging of fixed structures, such as platforms and wind turbines, from a list or from their recurrence."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from scipy.spatial import KDTree

from sarjax.errors import SarjaxError
from sarjax.formats import vectors
from sarjax.formats.georeference import geodetic_to_ecef
from sarjax.targets.points import read_points
from sarjax.targets.scene_targets import SceneTargets, get_coordinates
from sarjax.targets.target import Flag, Target

_LISTED_RADIUS = 200  # metres, which allows for the geoid and for the layover of a tall structure
_RECURRENCE_RADIUS = 100  # metres
_MIN_DATE_COUNT = 3
_SECONDS_PER_DAY = 86_400


def read_structures(path: Path) -> np.ndarray:
    """Read the geometries of a vector file, or the points of a table, as an array of Shapely geometries.

    Raises:
        SarjaxError: If the file is unreadable, or contains no geometry.
    """
    import shapely

    if path.suffix.lower() in vectors.SUFFIXES:
        structures = vectors.read_geometries(path)
    else:
        points = [point for point in read_points(path) if np.isfinite(point.latitude)]
        structures = np.array([shapely.Point(point.longitude, point.latitude) for point in points], object)
    if not len(structures):
        raise SarjaxError(f"{path}: contains no structure")
    return structures


def flag_listed_structures(targets: Sequence[Target], structures: np.ndarray) -> list[Target]:
    """Add `Flag.STRUCTURE` to the targets within a polygon of `structures`, or near one of their points or vertices."""
    import shapely

    longitude, latitude = get_coordinates(targets)
    has_coordinates = np.isfinite(latitude)
    longitude, latitude = longitude[has_coordinates], latitude[has_coordinates]
    vertices = KDTree(geodetic_to_ecef(*shapely.get_coordinates(structures).T))
    is_listed = vertices.query(geodetic_to_ecef(longitude, latitude))[0] <= _LISTED_RADIUS
    polygons = shapely.union_all(structures[shapely.area(structures) > 0])
    if polygons.area:
        is_listed |= vectors.contains_points(polygons, longitude, latitude)
    indices = set(np.flatnonzero(has_coordinates)[is_listed].tolist())
    return [target.add_flag(Flag.STRUCTURE) if index in indices else target for index, target in enumerate(targets)]


def flag_recurring_targets(scenes: Sequence[SceneTargets]) -> list[SceneTargets]:
    """Add `Flag.STRUCTURE` to the targets without an AIS match that recur at one position on three dates or more."""
    candidates = [
        (scene_index, target_index, scene.time // _SECONDS_PER_DAY)
        for scene_index, scene in enumerate(scenes)
        for target_index, target in enumerate(scene.targets)
        if scene.time is not None and target.has_coordinates and target.ais_match is None
    ]
    dates = np.array([date for _, _, date in candidates])
    if len(set(dates)) < _MIN_DATE_COUNT:
        return list(scenes)
    targets = [list(scene.targets) for scene in scenes]
    coordinates = get_coordinates([targets[scene_index][target_index] for scene_index, target_index, _ in candidates])
    tree = KDTree(geodetic_to_ecef(*coordinates))
    for (scene_index, target_index, _), position in zip(candidates, tree.data, strict=True):
        if len(set(dates[tree.query_ball_point(position, _RECURRENCE_RADIUS)])) >= _MIN_DATE_COUNT:
            targets[scene_index][target_index] = targets[scene_index][target_index].add_flag(Flag.STRUCTURE)
    return [scene.replace_targets(scene_targets) for scene, scene_targets in zip(scenes, targets, strict=True)]
