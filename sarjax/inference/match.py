"""`match`: the AIS status of the targets in any detector's table."""

import dataclasses
import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from sarjax.ais.sources import list_ais_files
from sarjax.formats.archives import File
from sarjax.inference.ais_matching import match_scenes
from sarjax.inference.target_files import describe_target_output, list_ais_paths, list_vector_files, require_scene_extra
from sarjax.targets.collisions import resolve_column_collisions
from sarjax.targets.points import convert_to_points, read_points
from sarjax.targets.readers import parse_target
from sarjax.targets.records import TargetList
from sarjax.targets.scene_targets import SceneTargets, get_coordinates
from sarjax.targets.target import AisStatus, Target
from sarjax.targets.writers import write_targets
from sarjax.utils.files import StrPath, to_path_list
from sarjax.utils.outputs import protect_outputs

_MAX_GAP_IN_ACQUISITION = 300  # seconds between consecutive targets, above which they belong to two acquisitions
_HULL_MARGIN = 1e-3  # degrees


def match(
    targets: StrPath | Sequence[Mapping[str, Any]],
    ais: StrPath | Sequence[StrPath],
    output: StrPath | None = None,
    *,
    overwrite: bool = False,
) -> TargetList:
    """Match any detector's targets with the vessels in AIS files.

    Every input cell is returned unchanged. An input column whose name collides with an added one, ignoring case, gets
    the prefix `input_`. The AIS columns of an earlier match are not kept a second time if their cells are the same.

    Args:
        targets: A table, a vector file of points, or dicts such as those of `detect`. A target needs `longitude`,
            `latitude` and `time`. `scene`, `incidence_deg`, `track_deg`, `length_m` and `flags` are used if present.
        ais: Files, zip archives or directories of AIS reports, as CSV, Parquet or NMEA.
        output: A `.geojson`, `.csv`, `.gpkg`, `.kml` or `.shp` file to write.
        overwrite: Whether to replace an output that sarjax did not write, or that was edited.

    Returns:
        A dict for each target in the input's order, with its columns, `longitude`, `latitude`, `ais_status`, `mmsi`,
        `ais_distance_m`, `ais_name`, `ais_type` and `ais_length_m`. The list's attribute `undetected` has a dict for
        each unmatched vessel within the convex hull of a scene's targets.

    Raises:
        SarjaxError: If an input is invalid, the AIS files have no report near a scene's time, or the output may not be
            replaced.
        OSError: If the output cannot be written, in which case the previous output is kept.
    """
    require_scene_extra("match")
    if isinstance(targets, str | os.PathLike):
        source, points = Path(targets), read_points(Path(targets))
    else:
        source, points = None, convert_to_points(targets)
    input_targets = [parse_target(point) for point in points]
    ais_paths = to_path_list(ais)
    ais_files = list_ais_files(ais_paths)
    inputs = [*list_vector_files([source]), *list_ais_paths(ais_paths, ais_files)]
    with protect_outputs([describe_target_output(output)] if output else [], inputs, overwrite) as writer:
        matched_targets, scenes = _match_in_order(input_targets, ais_files, source.stem if source else "targets")
        matched_targets = resolve_column_collisions(matched_targets)
        if output:
            with writer.stage(output) as path:
                write_targets(path, matched_targets, scenes, has_ais=True)
    return TargetList(matched_targets, scenes)


def _match_in_order(
    targets: Sequence[Target], ais_files: Sequence[File], default_scene_name: str
) -> tuple[list[Target], list[SceneTargets]]:
    """Match each acquisition separately, and return the targets in their original order, and the acquisitions."""
    groups = _group_by_acquisition(targets)
    scenes = [_create_scene([targets[index] for index in indices], default_scene_name) for indices in groups]
    scenes, errors = match_scenes(scenes, ais_files)
    if errors:
        raise next(iter(errors.values()))
    matched_targets = [dataclasses.replace(target, ais_status=AisStatus.UNKNOWN) for target in targets]
    for indices, scene in zip(groups, scenes, strict=True):
        for index, target in zip(indices, scene.targets, strict=True):
            matched_targets[index] = target
    return matched_targets, scenes


def _group_by_acquisition(targets: Sequence[Target]) -> list[np.ndarray]:
    """Group the indices of the targets that have coordinates by scene name and by gaps in time, in order of time."""
    indices_by_scene = defaultdict(list)
    for index, target in enumerate(targets):
        if target.has_coordinates:
            indices_by_scene[target.scene].append(index)
    times = np.array([target.time for target in targets], float)
    groups = []
    for scene_indices in indices_by_scene.values():
        indices = np.array(sorted(scene_indices, key=times.__getitem__))
        groups += np.split(indices, np.flatnonzero(np.diff(times[indices]) > _MAX_GAP_IN_ACQUISITION) + 1)
    return groups


def _create_scene(targets: Sequence[Target], default_name: str) -> SceneTargets:
    """Create the scene of one acquisition's targets, whose searched area is assumed to be their convex hull."""
    import shapely

    longitude, latitude = get_coordinates(targets)
    hull = shapely.MultiPoint(np.stack([np.unwrap(longitude, period=360), latitude], 1)).convex_hull
    time = float(np.median(np.array([target.time for target in targets], float)))
    outline = shapely.MultiPolygon([hull.buffer(_HULL_MARGIN)]).wkb
    return SceneTargets(targets[0].scene or default_name, targets, time, outline)
