"""The imaging geometry of a simulated IW GRD product: a circular orbit, and a radar that looks to its right.

Ranges and angles are those on a sphere. Positions are projected onto the WGS 84 ellipsoid.
"""

import dataclasses
import enum

import numpy as np
from numpy.typing import ArrayLike

from sarjax.data.resampling import GRD_SPACING
from sarjax.formats.georeference import (
    compute_bearing_vectors,
    compute_unit_vectors,
    ecef_to_geodetic,
    geodetic_to_ecef,
)
from sarjax.scene.raster import Swath
from sarjax.utils.orbit import EARTH_RADIUS, INCLINATION, ORBIT_RADIUS, ORBIT_SPEED, ORBITS_PER_DAY

RADAR_FREQUENCY = 5.405e9  # Hz
LATITUDE_RANGE = (-75, 85)
"""The latitudes that the centre of the swath reaches. Looking right, the radar comes nearer to the North Pole."""

_MID_SWATH_ANGLE = 4.45  # degrees from nadir at the Earth's centre: an incidence of 30° to 46° over 263 km
_MID_SWATH_RANGE = np.radians(_MID_SWATH_ANGLE) * EARTH_RADIUS
# The far edge of each sub-swath in metres from mid-swath, and its pulse repetition frequency in Hz.
_SUB_SWATHS = {"IW1": (-41e3, 1717.0), "IW2": (48e3, 1452.0), "IW3": (np.inf, 1686.0)}

ROW_INTERVAL = float(GRD_SPACING * ORBIT_RADIUS / (ORBIT_SPEED * EARTH_RADIUS * np.cos(np.radians(_MID_SWATH_ANGLE))))
"""Seconds between rows: the pixel spacing over the speed of the beam on the ground."""


class OrbitDirection(enum.StrEnum):
    """The direction of a pass: northward at about 18:00 local solar time, or southward at about 06:00."""

    ASCENDING = "ascending"
    DESCENDING = "descending"


@dataclasses.dataclass(frozen=True)
class ImagingGeometry:
    """An image of square 10 m pixels that is centred in the IW swath. Rows follow the track, and columns the range.

    Attributes:
        shape: The numbers of rows and columns.
        center: The longitude and latitude of the image's centre, in degrees.
        start_time: The time of the first row, in seconds since 1970.
        orbit_direction: The direction of the pass.
    """

    shape: tuple[int, int]
    center: tuple[float, float]
    start_time: float
    orbit_direction: OrbitDirection

    @property
    def stop_time(self) -> float:
        """The time of the last row, in seconds since 1970."""
        return self.get_row_time(self.shape[0] - 1)

    @property
    def heading(self) -> float:
        """The direction of increasing rows at the image's centre, in degrees clockwise from north."""
        latitude, offset = np.radians(self.center[1]), np.radians(_MID_SWATH_ANGLE)
        # The spherical law of cosines, in the triangle of the image's centre, the orbit's pole and the North Pole.
        eastward = (np.cos(INCLINATION) + np.sin(offset) * np.sin(latitude)) / (np.cos(offset) * np.cos(latitude))
        northward = np.sqrt(1 - eastward**2) * (1 if self.orbit_direction == OrbitDirection.ASCENDING else -1)
        earth_rotation = np.cos(latitude) / ORBITS_PER_DAY
        return float(np.degrees(np.arctan2(eastward - earth_rotation, northward)) % 360)

    @property
    def swaths(self) -> dict[str, Swath]:
        """The sub-swaths that the image overlaps, by name."""
        swaths, first_column, column_count = {}, 0, self.shape[1]
        for name, (far_edge, prf) in _SUB_SWATHS.items():
            end_column = int(np.clip(column_count / 2 + far_edge / GRD_SPACING, 0, column_count))
            if end_column > first_column:
                swaths[name] = Swath(first_column, end_column - 1, prf)
            first_column = end_column
        return swaths

    def get_row_time(self, row: float) -> float:
        """Return the zero-Doppler time of a row, in seconds since 1970."""
        return self.start_time + row * ROW_INTERVAL

    def compute_slant_range(self, columns: ArrayLike) -> np.ndarray:
        """Compute the distance from the satellite to each column, in metres."""
        cosine = np.cos(self._compute_central_angle(columns))
        return np.sqrt(ORBIT_RADIUS**2 + EARTH_RADIUS**2 - 2 * ORBIT_RADIUS * EARTH_RADIUS * cosine)

    def compute_incidence(self, columns: ArrayLike) -> np.ndarray:
        """Compute the incidence angle of each column, in degrees."""
        sine = ORBIT_RADIUS * np.sin(self._compute_central_angle(columns)) / self.compute_slant_range(columns)
        return np.degrees(np.arcsin(sine))

    def compute_ground_points(self, rows: ArrayLike, columns: ArrayLike) -> np.ndarray:
        """Compute the Earth-fixed position of pixels in metres, of shape [..., 3]."""
        up = compute_unit_vectors(*self.center)
        return geodetic_to_ecef(*self.center) + EARTH_RADIUS * (self._compute_normals(rows, columns) - up)

    def locate_pixels(self, rows: ArrayLike, columns: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
        """Compute the longitude and latitude of a pixel or of flat arrays of pixels, in degrees."""
        return ecef_to_geodetic(self.compute_ground_points(rows, columns))

    def compute_image_axes(self, row: float, column: float) -> np.ndarray:
        """Compute the Earth-fixed unit vectors of azimuth and ground range at a pixel, of shape [2, 3]."""
        points = self.compute_ground_points([row, row + 1, row], [column, column, column + 1])
        steps = points[1:] - points[0]
        return steps / np.linalg.norm(steps, axis=1, keepdims=True)

    def compute_orbit_state(self, row: float) -> tuple[np.ndarray, np.ndarray]:
        """Compute the satellite's Earth-fixed position in m and velocity in m/s when it images a row."""
        center_column = (self.shape[1] - 1) / 2
        nadir_column = center_column - _MID_SWATH_RANGE / GRD_SPACING
        height = (ORBIT_RADIUS - EARTH_RADIUS) * self._compute_normals(row, nadir_column)
        position = self.compute_ground_points(row, nadir_column) + height
        return position, ORBIT_SPEED * self.compute_image_axes(row, center_column)[0]

    def compute_azimuth_shift(self, column: float, ground_range_speed: float) -> float:
        """Compute how far a moving target is displaced along the track: −R·v·sin θ / V.

        Args:
            column: The target's column, which gives the slant range R and the incidence θ.
            ground_range_speed: Its speed v away from the ground track, in m/s.

        Returns:
            Metres in the direction of flight. A receding target appears behind its true position.
        """
        radial_speed = ground_range_speed * np.sin(np.radians(self.compute_incidence(column)))
        return float(-self.compute_slant_range(column) * radial_speed / ORBIT_SPEED)

    def _compute_central_angle(self, columns: ArrayLike) -> np.ndarray:
        """Compute the angle between nadir and each column at the Earth's centre, in radians."""
        return (_MID_SWATH_RANGE + np.subtract(columns, (self.shape[1] - 1) / 2) * GRD_SPACING) / EARTH_RADIUS

    def _compute_normals(self, rows: ArrayLike, columns: ArrayLike) -> np.ndarray:
        """Compute the vertical at each pixel. The central column and every row are great circles."""
        azimuth_angle, range_angle = (
            np.subtract(indices, (size - 1) / 2)[..., None] * GRD_SPACING / EARTH_RADIUS
            for indices, size in zip((rows, columns), self.shape, strict=True)
        )
        forward, right = compute_bearing_vectors(*self.center, [self.heading, self.heading + 90])
        central_column = np.cos(azimuth_angle) * compute_unit_vectors(*self.center) + np.sin(azimuth_angle) * forward
        return np.cos(range_angle) * central_column + np.sin(range_angle) * right
