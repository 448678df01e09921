"""One-to-one matching of the targets of a scene with AIS vessels, by maximum likelihood."""

import dataclasses
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from sarjax.ais.assignment import solve_sparse_assignment
from sarjax.ais.motion import VesselStates, compute_azimuth_shift_factor, estimate_satellite_heading
from sarjax.formats.georeference import compute_bearing_vectors, geodetic_to_ecef
from sarjax.formats.units import NOMINAL_INCIDENCE
from sarjax.utils.geometry import compute_squared_mahalanobis

# The error model: standard deviations of the differences between a report and an image.
_POSITION_STD_M = 40  # within one scene
_GEOLOCATION_STD_M = 150  # common to a whole scene
_ANTENNA_STD_PER_LENGTH = 0.2  # a report locates the antenna, and a target the centre of the hull
_AZIMUTH_SHIFT_RELATIVE_STD = 0.3  # a ship also rolls, and drifts off its course
_TIME_STD_S, _TIME_STD_PER_AGE = 20, 0.5  # how early or late a ship is along its course
_DRIFT_SPEED_STD, _DRIFT_STD_PER_SPEED = 0.05, 0.06  # how fast it deviates in any direction; the first is in m/s
_UNKNOWN_SPEED_STD = 3  # m/s, for a vessel whose velocity is unknown
_LOG_LENGTH_STD, _MIN_LOG_LENGTH_STD = 0.35, 0.1  # before calibration, and the lower limit after it
_DEGREES_OF_FREEDOM = 3  # of Student's t distribution, whose tails allow for manoeuvres and wrong reports
_DEFAULT_LENGTH_M = 100  # for the antenna's offset, if neither length is known
_RESOLUTION_M = 20  # is added to both lengths, because the ratio of lengths near the radar's resolution is noise

# Costs, in nats.
_UNMATCHED_COST = 8.5
_MAX_LENGTH_COST = 4  # because some vessels broadcast a wrong length
_UNKNOWN_LENGTH_COST = 0.5  # the expected cost of a true pair
_AMBIGUITY_MARGIN = 1.5  # a match is ambiguous unless every competing pair costs this much more

_GATE_STDS = 8
_MAX_SEARCH_RADIUS_M = 10_000
_SEARCH_MARGIN_S = 30  # is added to the time error in the search radius
_MIN_CALIBRATION_MATCH_COUNT = 5
_STD_PER_MAD = 1.48  # of a normal distribution; the median absolute deviation (MAD) is robust to outliers


@dataclasses.dataclass(frozen=True)
class TargetObservations:
    """The targets of one scene, as arrays of shape [targets].

    Attributes:
        time: Unix seconds.
        longitude: Degrees east.
        latitude: Degrees north.
        incidence: The incidence angle in degrees, or NaN.
        track: The satellite's heading in degrees clockwise from north, or NaN to estimate Sentinel-1's.
        length: Metres, or NaN.
        flagged: Whether the target has a flag, which marks a probable false alarm.
    """

    time: np.ndarray
    longitude: np.ndarray
    latitude: np.ndarray
    incidence: np.ndarray
    track: np.ndarray
    length: np.ndarray
    flagged: np.ndarray


class Matches(NamedTuple):
    """The match of each target, as arrays of shape [targets].

    Attributes:
        vessel_index: The vessel's index in `VesselStates`, or -1 for an unmatched target.
        distance: Metres from the vessel's predicted position in the image, or NaN.
        is_ambiguous: Whether another pair with that target or that vessel is nearly as likely.
    """

    vessel_index: np.ndarray
    distance: np.ndarray
    is_ambiguous: np.ndarray


class _CandidatePairs(NamedTuple):
    """Pairs of a target and a vessel that are close enough to be considered.

    Attributes:
        target_index: [pairs] indices into `TargetObservations`.
        vessel_index: [pairs] indices into `VesselStates`.
        residual: [pairs, 2] metres from the vessel's predicted position to the target, along and across the track.
        covariance: [pairs, 2, 2] covariance of the residual, without the scene's geolocation error.
        log_length_ratio: [pairs] logarithm of the target's length over the vessel's, or NaN if either is unknown.
    """

    target_index: np.ndarray
    vessel_index: np.ndarray
    residual: np.ndarray
    covariance: np.ndarray
    log_length_ratio: np.ndarray


class _SceneCalibration(NamedTuple):
    """The errors that all targets of a scene share: its geolocation offset, and its detector's bias in length."""

    offset: np.ndarray | float = 0
    offset_std: float = _GEOLOCATION_STD_M
    log_length_ratio: float = 0
    log_length_std: float = _LOG_LENGTH_STD


def match_targets(targets: TargetObservations, states: VesselStates, time: float, lengths: np.ndarray) -> Matches:
    """Assign at most one vessel to each target, and at most one target to each vessel.

    A first assignment estimates the scene's geolocation offset and its bias in length, and a second corrects for both.

    Args:
        targets: The targets of one scene.
        states: The vessels' states at `time`.
        time: Unix seconds.
        lengths: [vessels] lengths in metres, or NaN.
    """
    pairs = _build_candidate_pairs(targets, states, time, lengths)
    initial_matches = _assign_pairs(pairs, _compute_costs(pairs, _SceneCalibration()), targets.flagged)
    calibration = _estimate_calibration(pairs.residual[initial_matches], pairs.log_length_ratio[initial_matches])
    costs = _compute_costs(pairs, calibration)
    assigned = _assign_pairs(pairs, costs, targets.flagged)

    target_count, matched_targets = len(targets.time), pairs.target_index[assigned]
    matches = Matches(np.full(target_count, -1), np.full(target_count, np.nan), np.zeros(target_count, bool))
    matches.vessel_index[matched_targets] = pairs.vessel_index[assigned]
    matches.distance[matched_targets] = np.linalg.norm(pairs.residual[assigned], axis=1)
    matches.is_ambiguous[matched_targets] = _find_ambiguous_matches(pairs, costs, assigned, targets.flagged)
    return matches


def _build_candidate_pairs(
    targets: TargetObservations, states: VesselStates, time: float, vessel_lengths: np.ndarray
) -> _CandidatePairs:
    # The uncertainty of each vessel's position, which grows with the age of its report.
    speed = np.linalg.norm(states.velocity, axis=1)
    speed_std = np.where(states.has_velocity, 0, _UNKNOWN_SPEED_STD)
    drift_std = states.age * (_DRIFT_SPEED_STD + _DRIFT_STD_PER_SPEED * speed + speed_std)
    time_std = _TIME_STD_S + _TIME_STD_PER_AGE * states.age
    total_std = _GEOLOCATION_STD_M + drift_std + (speed + speed_std) * (time_std + _SEARCH_MARGIN_S)
    search_radii = np.minimum(_GATE_STDS * total_std, _MAX_SEARCH_RADIUS_M)
    target_positions = geodetic_to_ecef(targets.longitude, targets.latitude)
    target, vessel = _find_neighbors(target_positions, states.position, search_radii)

    # The residual of each pair, after the azimuth shift that the vessel's velocity across the track causes.
    along_axis, across_axis, has_track = (values[target] for values in _compute_track_axes(targets))

    def project_on_track(vectors: np.ndarray) -> np.ndarray:
        return np.stack([(vectors * along_axis).sum(1), (vectors * across_axis).sum(1)], 1)

    velocity = states.velocity[vessel]
    track_velocity = project_on_track(velocity)
    shift_factor = compute_azimuth_shift_factor(np.nan_to_num(targets.incidence, nan=NOMINAL_INCIDENCE))[target]
    azimuth_shift = np.where(has_track, -shift_factor * track_velocity[:, 1], 0)
    time_offset = targets.time[target] - time
    residual = project_on_track(target_positions[target] - states.position[vessel] - velocity * time_offset[:, None])
    residual[:, 0] -= azimuth_shift

    # Its covariance has three terms: isotropic, along the vessel's course, and along the satellite's track.
    length = np.nan_to_num(np.fmin(vessel_lengths[vessel], targets.length[target]), nan=_DEFAULT_LENGTH_M)
    isotropic_variance = _POSITION_STD_M**2 + (_ANTENNA_STD_PER_LENGTH * length) ** 2 + drift_std[vessel] ** 2
    course_error = track_velocity * time_std[vessel, None]
    uncorrected_speed = np.where(has_track, speed_std[vessel], speed_std[vessel] + speed[vessel])
    shift_std = _AZIMUTH_SHIFT_RELATIVE_STD * np.abs(azimuth_shift) + shift_factor * uncorrected_speed / 2
    covariance = isotropic_variance[:, None, None] * np.eye(2) + course_error[:, :, None] * course_error[:, None, :]
    covariance[:, 0, 0] += shift_std**2

    length_ratio = (targets.length[target] + _RESOLUTION_M) / (vessel_lengths[vessel] + _RESOLUTION_M)
    return _CandidatePairs(target, vessel, residual, covariance, np.log(length_ratio))


def _find_neighbors(points: np.ndarray, centers: np.ndarray, radii: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the indices into `points` and `centers` of every point that is within the radius of a centre."""
    neighbors = KDTree(points).query_ball_point(centers, radii) if len(centers) else []
    point_index = np.array([index for indices in neighbors for index in sorted(indices)], int)
    center_index = np.repeat(np.arange(len(centers)), [len(indices) for indices in neighbors])
    return point_index, center_index


def _compute_track_axes(targets: TargetObservations) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return [targets, 3] ECEF unit vectors along and across the satellite's track, and whether the track is known.

    Where it is unknown, the vectors point north and east.
    """
    estimated_track = estimate_satellite_heading(targets.time, targets.longitude, targets.latitude)
    track = np.where(np.isnan(targets.track), estimated_track, targets.track)
    along_axis = compute_bearing_vectors(targets.longitude, targets.latitude, np.nan_to_num(track))
    across_axis = compute_bearing_vectors(targets.longitude, targets.latitude, np.nan_to_num(track) + 90)
    return along_axis, across_axis, np.isfinite(track)


def _estimate_calibration(residuals: np.ndarray, log_length_ratios: np.ndarray) -> _SceneCalibration:
    """Estimate a scene's systematic errors from matched pairs. With too few of them, the priors remain."""
    calibration = _SceneCalibration()
    if len(residuals) >= _MIN_CALIBRATION_MATCH_COUNT:
        offset_std = _GEOLOCATION_STD_M / np.sqrt(len(residuals))
        calibration = calibration._replace(offset=np.median(residuals, 0), offset_std=offset_std)
    finite_ratios = log_length_ratios[np.isfinite(log_length_ratios)]
    if len(finite_ratios) >= _MIN_CALIBRATION_MATCH_COUNT:
        median = np.median(finite_ratios)
        std = _STD_PER_MAD * np.median(np.abs(finite_ratios - median))
        calibration = calibration._replace(log_length_ratio=median, log_length_std=max(std, _MIN_LOG_LENGTH_STD))
    return calibration


def _compute_costs(pairs: _CandidatePairs, calibration: _SceneCalibration) -> np.ndarray:
    """Return each pair's negative log-likelihood relative to a perfect pair, or infinity if it cannot be a match."""
    residual = pairs.residual - calibration.offset
    covariance = pairs.covariance + calibration.offset_std**2 * np.eye(2)
    squared_distance = compute_squared_mahalanobis(residual[:, None], covariance)[:, 0]
    distance_cost = (_DEGREES_OF_FREEDOM + 2) / 2 * np.log1p(squared_distance / _DEGREES_OF_FREEDOM)
    normalization_cost = np.minimum(np.log(np.linalg.det(covariance) / _POSITION_STD_M**4) / 2, _UNMATCHED_COST / 2)
    length_z_score = (pairs.log_length_ratio - calibration.log_length_ratio) / calibration.log_length_std
    length_cost = np.nan_to_num(np.minimum(length_z_score**2 / 2, _MAX_LENGTH_COST), nan=_UNKNOWN_LENGTH_COST)
    costs = distance_cost + normalization_cost + length_cost
    return np.where((squared_distance <= _GATE_STDS**2) & (costs < _UNMATCHED_COST), costs, np.inf)


def _assign_pairs(pairs: _CandidatePairs, costs: np.ndarray, is_flagged_target: np.ndarray) -> np.ndarray:
    """Return the indices of the pairs of least total cost. Flagged targets get only the vessels that others leave."""

    def assign_subset(pair_mask: np.ndarray) -> np.ndarray:
        index = np.flatnonzero(pair_mask & np.isfinite(costs))
        weights = _UNMATCHED_COST - costs[index]
        return index[solve_sparse_assignment(pairs.target_index[index], pairs.vessel_index[index], weights)]

    is_flagged = is_flagged_target[pairs.target_index]
    unflagged_matches = assign_subset(~is_flagged)
    has_free_vessel = ~np.isin(pairs.vessel_index, pairs.vessel_index[unflagged_matches])
    return np.concatenate([unflagged_matches, assign_subset(is_flagged & has_free_vessel)])


def _find_ambiguous_matches(
    pairs: _CandidatePairs, costs: np.ndarray, assigned: np.ndarray, is_flagged_target: np.ndarray
) -> np.ndarray:
    """Return whether each assigned pair shares its target or vessel with an unflagged pair of nearly equal cost."""
    competing_costs = np.where(is_flagged_target[pairs.target_index], np.inf, costs)
    competing_costs[assigned] = np.inf
    is_ambiguous = np.zeros(len(assigned), bool)
    for node_index in (pairs.target_index, pairs.vessel_index):
        min_competing_cost = np.full(node_index.max(initial=0) + 1, np.inf)
        np.minimum.at(min_competing_cost, node_index, competing_costs)
        is_ambiguous |= min_competing_cost[node_index[assigned]] < costs[assigned] + _AMBIGUITY_MARGIN
    return is_ambiguous
