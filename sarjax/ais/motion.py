"""Dead reckoning of vessels, and the Sentinel-1 geometry that displaces a moving ship in azimuth."""

from typing import NamedTuple

import numpy as np

from sarjax.ais.reports import PositionReports
from sarjax.formats.georeference import compute_bearing_vectors, geodetic_to_ecef
from sarjax.utils.orbit import EARTH_RADIUS, INCLINATION, ORBIT_RADIUS, ORBIT_SPEED, ORBITS_PER_DAY

_MAX_STATIONARY_SPEED = 0.3  # m/s
_MIN_DIFFERENCE_INTERVAL_S = 5  # between two reports whose positions give a velocity


class VesselStates(NamedTuple):
    """The estimated state of each vessel at one time, in Earth-centred, Earth-fixed (ECEF) coordinates.

    Attributes:
        mmsi: [vessels] identities, in ascending order.
        position: [vessels, 3] metres.
        velocity: [vessels, 3] metres per second, or 0 if unknown.
        has_velocity: [vessels] whether the velocity is known.
        age: [vessels] seconds between that time and the vessel's nearest report.
    """

    mmsi: np.ndarray
    position: np.ndarray
    velocity: np.ndarray
    has_velocity: np.ndarray
    age: np.ndarray


def interpolate_vessel_states(reports: PositionReports, time: float) -> VesselStates:
    """Estimate the position and velocity of every vessel at `time`, in Unix seconds.

    The result is the mean of dead reckoning from the last report before `time` and from the first after it, weighted by
    their nearness in time. A report without a speed or course takes its velocity from two successive positions, so
    between two such reports this is linear interpolation.
    """
    mmsi, first_index, report_counts = np.unique(reports.mmsi, return_index=True, return_counts=True)
    last_index = first_index + report_counts - 1
    vessel_index = np.repeat(np.arange(len(mmsi)), report_counts)
    past_counts = np.bincount(vessel_index, reports.time <= time, len(mmsi)).astype(int)
    # If all reports of a vessel are before `time`, or all after it, both indices are that of the nearest.
    previous_index = first_index + (past_counts - 1).clip(0)
    next_index = np.minimum(first_index + past_counts, last_index)

    positions = geodetic_to_ecef(reports.longitude, reports.latitude)
    course_vectors = compute_bearing_vectors(reports.longitude, reports.latitude, reports.course)
    reported_velocities = reports.speed[:, None] * course_vectors
    reported_velocities[reports.speed < _MAX_STATIONARY_SPEED] = 0  # a moored vessel often reports no course

    start_index = np.where(previous_index == next_index, (previous_index - 1).clip(first_index), previous_index)
    end_index = np.maximum(next_index, (first_index + 1).clip(max=last_index))
    interval = reports.time[end_index] - reports.time[start_index]
    interval = np.where(interval >= _MIN_DIFFERENCE_INTERVAL_S, interval, np.nan)
    derived_velocity = (positions[end_index] - positions[start_index]) / interval[:, None]

    def extrapolate_reports(index: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        velocity = np.where(np.isnan(reported_velocities[index]), derived_velocity, reported_velocities[index])
        elapsed_time = time - reports.time[index]
        return positions[index] + np.nan_to_num(velocity) * elapsed_time[:, None], velocity, np.abs(elapsed_time)

    previous_position, previous_velocity, previous_age = extrapolate_reports(previous_index)
    next_position, next_velocity, next_age = extrapolate_reports(next_index)
    next_weight = (previous_age / np.maximum(previous_age + next_age, 1e-9))[:, None]
    velocity = (1 - next_weight) * previous_velocity + next_weight * next_velocity
    return VesselStates(
        mmsi=mmsi,
        position=(1 - next_weight) * previous_position + next_weight * next_position,
        velocity=np.nan_to_num(velocity),
        has_velocity=np.isfinite(velocity).all(1),
        age=np.minimum(previous_age, next_age),
    )


def compute_azimuth_shift_factor(incidence: np.ndarray) -> np.ndarray:
    """Compute slant range × sin θ / orbital speed for Sentinel-1, in seconds.

    A ship that moves away from the satellite's ground track at v m/s is imaged v times this many metres behind its true
    position, along the track.

    Args:
        incidence: Incidence angles θ in degrees.
    """
    angle = np.radians(incidence)
    slant_range = np.sqrt(ORBIT_RADIUS**2 - (EARTH_RADIUS * np.sin(angle)) ** 2) - EARTH_RADIUS * np.cos(angle)
    return slant_range * np.sin(angle) / ORBIT_SPEED


def estimate_satellite_heading(time: np.ndarray, longitude: np.ndarray, latitude: np.ndarray) -> np.ndarray:
    """Estimate the direction of Sentinel-1's ground track from its sun-synchronous orbit.

    Passes ascend at about 18:00 local solar time, and descend at about 06:00.

    Args:
        time: Unix seconds.
        longitude: Degrees east.
        latitude: Degrees north.

    Returns:
        Degrees clockwise from north, or NaN if the local time is 3 hours or more from both passes.
    """
    solar_hour = (time / 3600 + longitude / 15) % 24
    angle_west_of_north = np.arcsin(np.clip(-np.cos(INCLINATION) / np.cos(np.radians(latitude)), -1, 1))
    earth_rotation = np.cos(np.radians(latitude)) / ORBITS_PER_DAY  # the surface's speed, relative to the satellite's
    ascending_heading = -np.degrees(
        np.arctan2(np.sin(angle_west_of_north) + earth_rotation, np.cos(angle_west_of_north))
    )
    is_ascending, is_descending = np.abs(solar_hour - 18) < 3, np.abs(solar_hour - 6) < 3
    return np.select([is_ascending, is_descending], [ascending_heading % 360, 180 - ascending_heading], np.nan)
