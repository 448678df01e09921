"""The AIS status of a scene's targets, the coverage of the AIS files, and the vessels that were not detected."""

import dataclasses
from collections.abc import Sequence

import numpy as np
from scipy.spatial import KDTree

from sarjax.ais.database import SearchWindow
from sarjax.ais.matching import TargetObservations, match_targets
from sarjax.ais.motion import VesselStates, interpolate_vessel_states
from sarjax.ais.reports import PositionReports, StaticData
from sarjax.formats.georeference import compute_mean_position, ecef_to_geodetic, geodetic_to_ecef
from sarjax.formats.vectors import contains_points
from sarjax.targets.scene_targets import SceneTargets, UndetectedVessel, get_coordinates
from sarjax.targets.target import COORDINATE_DECIMALS, AisMatch, AisStatus, Target, Vessel

_MAX_REPORT_AGE = 600  # seconds; an older report shows neither that AIS was being received, nor where its vessel is
_COVERAGE_RADIUS = 100_000  # metres around a report
_MIN_RECEIVER_SPAN = 0.125  # degrees that a file with any vessel is assumed to cover
_METERS_PER_DEGREE = 111_200


def compute_search_window(scene: SceneTargets) -> SearchWindow | None:
    """Compute the window of reports that contains a scene's targets and outline, with a margin to infer coverage from.

    Returns:
        The window, or None if the scene has no time, or neither a target nor an outline.
    """
    import shapely

    outline_points = shapely.get_coordinates(shapely.from_wkb(scene.outline))
    longitude, latitude = np.concatenate([np.stack(get_coordinates(scene.targets), 1), outline_points]).T
    if not len(longitude) or scene.time is None:
        return None
    center_longitude, center_latitude = compute_mean_position(longitude, latitude)
    margin = _COVERAGE_RADIUS / _METERS_PER_DEGREE
    half_height = np.abs(latitude - center_latitude).max() + margin
    max_latitude = np.radians(min(abs(center_latitude) + half_height, 89.9))
    half_width = np.abs(_subtract_longitudes(longitude, center_longitude)).max() + margin / np.cos(max_latitude)
    return SearchWindow(float(scene.time), center_longitude, center_latitude, float(half_width), float(half_height))


def assign_ais_status(scene: SceneTargets, reports: PositionReports, time: float) -> SceneTargets:
    """Match the targets of a scene with vessels.

    Args:
        scene: Its targets must have coordinates and a time.
        reports: The reports within the scene's search window.
        time: Of the scene, in seconds since 1970.

    Returns:
        The scene with each target's `ais_status` and `ais_match`, and with its `undetected` vessels.
    """
    observations = _create_observations(scene.targets)
    states = interpolate_vessel_states(reports, time)
    vessels = [_create_vessel(mmsi, reports.static_data.get(mmsi, StaticData())) for mmsi in states.mmsi.tolist()]
    matches = match_targets(observations, states, time, np.array([vessel.length for vessel in vessels], float))
    is_covered = _compute_coverage(observations, reports)
    targets = []
    for index, target in enumerate(scene.targets):
        status, match = AisStatus.DARK if is_covered[index] else AisStatus.UNKNOWN, None
        if (vessel_index := matches.vessel_index[index]) >= 0:
            distance = round(float(matches.distance[index]), 1)
            status, match = (
                AisStatus.MATCHED,
                AisMatch(vessels[vessel_index], distance, bool(matches.is_ambiguous[index])),
            )
        targets.append(dataclasses.replace(target, ais_status=status, ais_match=match))
    undetected = _find_undetected_vessels(vessels, states, matches.vessel_index, scene.outline)
    return dataclasses.replace(scene, targets=targets, undetected=undetected)


def _create_observations(targets: Sequence[Target]) -> TargetObservations:
    longitude, latitude = get_coordinates(targets)
    return TargetObservations(
        time=np.array([target.time for target in targets], float),
        longitude=longitude,
        latitude=latitude,
        incidence=np.array([target.incidence for target in targets]),
        track=np.array([target.track for target in targets]),
        length=np.array([(target.measurements and target.measurements.length) or np.nan for target in targets]),
        flagged=np.array([bool(target.flags) for target in targets], bool),
    )


def _create_vessel(mmsi: int, static_data: StaticData) -> Vessel:
    return Vessel(mmsi, static_data.name, static_data.type, static_data.length, static_data.width)


def _find_undetected_vessels(
    vessels: Sequence[Vessel], states: VesselStates, matched_indices: np.ndarray, outline: bytes | None
) -> list[UndetectedVessel]:
    import shapely

    if outline is None:
        return []
    longitude, latitude = ecef_to_geodetic(states.position)
    is_unmatched = ~np.isin(np.arange(len(vessels)), matched_indices)
    is_searched = contains_points(shapely.from_wkb(outline), longitude, latitude)
    return [
        UndetectedVessel(
            vessels[index],
            round(float(longitude[index]), COORDINATE_DECIMALS),
            round(float(latitude[index]), COORDINATE_DECIMALS),
            round(states.age[index]),
        )
        for index in np.flatnonzero(is_unmatched & is_searched & (states.age <= _MAX_REPORT_AGE)).tolist()
    ]


def _compute_coverage(targets: TargetObservations, reports: PositionReports) -> np.ndarray:
    """Test for each target whether the files would contain its reports, if it transmitted.

    That is assumed if a recent report lies within `_COVERAGE_RADIUS`, and the target lies within the files' extent.
    """
    if not len(targets.time):
        return np.zeros(0, bool)
    recent_reports = reports.select(np.abs(reports.time - np.median(targets.time)) <= _MAX_REPORT_AGE)
    if not len(recent_reports.mmsi):
        return np.zeros(len(targets.time), bool)
    tree = KDTree(geodetic_to_ecef(recent_reports.longitude, recent_reports.latitude))
    is_covered = tree.query(geodetic_to_ecef(targets.longitude, targets.latitude))[0] <= _COVERAGE_RADIUS
    center_longitude, center_latitude = compute_mean_position(reports.longitude, reports.latitude)
    longitude_scale = np.cos(np.radians(center_latitude))
    report_eastings = longitude_scale * _subtract_longitudes(reports.longitude, center_longitude)
    target_eastings = longitude_scale * _subtract_longitudes(targets.longitude, center_longitude)
    for report_degrees, target_degrees in ((report_eastings, target_eastings), (reports.latitude, targets.latitude)):
        is_covered &= target_degrees <= _estimate_upper_bound(report_degrees, reports.mmsi)
        is_covered &= -target_degrees <= _estimate_upper_bound(-report_degrees, reports.mmsi)
    return is_covered


def _estimate_upper_bound(degrees: np.ndarray, mmsi: np.ndarray) -> float:
    """Estimate the edge of an extract's bounding box along one axis.

    It lies beyond the outermost vessel by a margin that grows with the gaps between vessels, overall or near that edge.
    """
    vessel_maxima = np.sort(np.maximum.reduceat(degrees, np.unique(mmsi, return_index=True)[1]))
    mean_gap = (np.ptp(degrees) + _MIN_RECEIVER_SPAN) / len(vessel_maxima)
    return vessel_maxima[-1] + max(4 * mean_gap, np.ptp(vessel_maxima[-4:]))


def _subtract_longitudes(longitude: np.ndarray, origin: float) -> np.ndarray:
    """Return the degrees east of `origin`, from -180 to 180."""
    return (longitude - origin + 180) % 360 - 180
