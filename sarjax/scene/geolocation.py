"""Conversion between pixels and geographic coordinates, by splines through ground control points.

Positions are interpolated as unit vectors, which are continuous at the antimeridian and at the poles.
"""

import copy

import numpy as np
from numpy.typing import ArrayLike
from scipy.interpolate import RBFInterpolator, RectBivariateSpline

from sarjax.formats.georeference import (
    EQUATORIAL_RADIUS,
    GroundControlPoints,
    compute_unit_vectors,
    fit_pixel_steps,
    project_to_ellipsoid,
)
from sarjax.formats.units import NOMINAL_INCIDENCE

_MAX_GRID_SIZE = 200  # points per axis: SNAP writes one every 16 pixels, which is far more than a spline needs
_MAX_SCATTERED_POINTS = 1000
_REGRID_SIZE = 41  # points per axis
_MIN_QUINTIC_POINTS = 25
_SPLINE_MARGIN = 16  # pixels: padded blocks extend beyond the image
_SEARCH_MARGIN = 8  # pixels beyond the image that `find_pixels` searches
_GAUSS_NEWTON_STEPS = 8
_MAX_RESIDUAL = 1  # m


class Geolocation:
    """The mapping between the pixels of an image and WGS 84 coordinates at sea level.

    Rows and columns count pixel centres from 0, and may be fractional. Coordinates are in degrees.

    Args:
        control_points: Ground control points, which need not form a grid.
        shape: The image's shape. The splines are extrapolated to cover it.

    Raises:
        ValueError: If the control points are all in one row or in one column.
    """

    def __init__(self, control_points: GroundControlPoints, shape: tuple[int, int] = (1, 1)) -> None:
        vectors, incidence = _project_to_sea_level(control_points), control_points.incidence
        values = vectors if incidence is None else np.column_stack([vectors, incidence])
        rows, columns, grid = _resample_to_grid(control_points, values)
        self._first_pixel = np.minimum([rows[0], columns[0]], 0)
        self._last_pixel = np.maximum([rows[-1], columns[-1]], np.subtract(shape, 1))
        self._origin = np.zeros(2)
        bounds = np.stack([self._first_pixel - _SPLINE_MARGIN, self._last_pixel + _SPLINE_MARGIN], 1).ravel()
        row_degree, column_degree = min(3, len(rows) - 1), min(3, len(columns) - 1)
        splines = [
            RectBivariateSpline(rows, columns, component, bbox=bounds, kx=row_degree, ky=column_degree)
            for component in np.moveaxis(grid, -1, 0)
        ]
        self._vector_splines = splines[:3]
        self._incidence_spline = None if incidence is None else splines[3]

    def crop(self, top: int, left: int, shape: tuple[int, int]) -> Geolocation:
        """Return the geolocation of a window of the image, whose pixels count from the window's first pixel."""
        cropped = copy.copy(self)
        cropped._origin = self._origin + np.array([top, left])
        cropped._first_pixel, cropped._last_pixel = np.zeros(2), np.subtract(shape, 1)
        return cropped

    def locate(self, rows: ArrayLike, columns: ArrayLike, grid: bool = False) -> tuple[np.ndarray, np.ndarray]:
        """Compute the longitude and latitude of pixels or, with `grid`, of every pair of a row and a column."""
        x, y, z = np.moveaxis(self._interpolate_vectors(rows, columns, grid), -1, 0)
        return np.degrees(np.arctan2(y, x)), np.degrees(np.arctan2(z, np.hypot(x, y)))

    def find_pixels(self, longitude: np.ndarray, latitude: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Invert `locate` by the Gauss-Newton method. The rows and columns are NaN for points far outside the image."""
        target_vectors = compute_unit_vectors(longitude, latitude)
        pixels = np.tile((self._first_pixel + self._last_pixel) / 2, (len(target_vectors), 1))
        for _ in range(_GAUSS_NEWTON_STEPS):
            vectors = self._interpolate_vectors(*pixels.T)
            jacobian = np.stack([self._interpolate_vectors(*(pixels + step).T) - vectors for step in np.eye(2)], -1)
            update = (np.linalg.pinv(jacobian) @ (target_vectors - vectors)[..., None])[..., 0]
            pixels = (pixels + update).clip(self._first_pixel - _SEARCH_MARGIN, self._last_pixel + _SEARCH_MARGIN)
        residuals = np.linalg.norm(self._interpolate_vectors(*pixels.T) - target_vectors, axis=-1) * EQUATORIAL_RADIUS
        pixels[residuals > _MAX_RESIDUAL] = np.nan
        return pixels[:, 0], pixels[:, 1]

    def compute_incidence(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """Compute the incidence angle at each pixel in degrees; NaN if the control points have none."""
        if self._incidence_spline is None:
            return np.full(len(rows), np.nan)
        return self._incidence_spline(rows + self._origin[0], columns + self._origin[1], grid=False)

    def compute_pixel_steps(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """Compute the ground displacement of a step of one pixel.

        Returns:
            Metres, of shape [pixels, 2, 2]: for (the next row, the next column), the (east, north) components.
        """
        longitude, latitude = self.locate(rows, columns)
        east_axis = compute_unit_vectors(longitude + 90, 0 * latitude)
        north_axis = compute_unit_vectors(longitude, latitude + 90)
        points = project_to_ellipsoid(self._interpolate_vectors(rows, columns))
        next_row = project_to_ellipsoid(self._interpolate_vectors(rows + 1, columns))
        next_column = project_to_ellipsoid(self._interpolate_vectors(rows, columns + 1))
        return (np.stack([next_row, next_column], 1) - points[:, None]) @ np.stack([east_axis, north_axis], -1)

    def _interpolate_vectors(self, rows: ArrayLike, columns: ArrayLike, grid: bool = False) -> np.ndarray:
        rows, columns = np.add(rows, self._origin[0]), np.add(columns, self._origin[1])
        vectors = np.stack([spline(rows, columns, grid=grid) for spline in self._vector_splines], -1)
        return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


def _project_to_sea_level(points: GroundControlPoints) -> np.ndarray:
    """Compute the [points, 3] normal vectors of the control points at sea level.

    A point above sea level moves to the point of equal slant range, which is height / tan(incidence) nearer to nadir.
    """
    vectors = compute_unit_vectors(points.longitude, points.latitude)
    if points.height is None:
        return vectors
    column_step = fit_pixel_steps(points)[1]
    range_axes = column_step - vectors * (vectors @ column_step)[:, None]
    range_axes /= np.linalg.norm(range_axes, axis=1, keepdims=True)
    epsilon = 1e-6
    displacements = project_to_ellipsoid(vectors + epsilon * range_axes) - project_to_ellipsoid(vectors)
    radians_per_meter = epsilon / np.linalg.norm(displacements, axis=1)
    incidence = NOMINAL_INCIDENCE if points.incidence is None else points.incidence
    return vectors - range_axes * (radians_per_meter * points.height / np.tan(np.radians(incidence)))[:, None]


def _resample_to_grid(points: GroundControlPoints, values: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Convert [points, channels] values to a rectangular grid: its rows, its columns and [rows, columns, channels]."""
    rows, row_indices = np.unique(points.rows, return_inverse=True)
    columns, column_indices = np.unique(points.columns, return_inverse=True)
    if min(len(rows), len(columns)) < 2:
        raise ValueError("its control points lie on one line")
    _, unique_indices = np.unique(row_indices * len(columns) + column_indices, return_index=True)
    if len(unique_indices) == len(rows) * len(columns):
        grid = values[unique_indices].reshape(len(rows), len(columns), -1)
        row_subset, column_subset = (
            np.unique(np.linspace(0, size - 1, _MAX_GRID_SIZE).astype(int)) for size in grid.shape[:2]
        )
        return rows[row_subset], columns[column_subset], grid[row_subset][:, column_subset]

    subset = np.random.default_rng(0).permutation(unique_indices)[:_MAX_SCATTERED_POINTS]
    pixels = np.stack([points.rows, points.columns], 1)[subset]
    scale = max(np.ptp(rows), np.ptp(columns))
    # The quintic kernel follows the Earth's curvature up to the edges, but needs more points.
    kernel = "quintic" if len(subset) >= _MIN_QUINTIC_POINTS else "thin_plate_spline"
    rows, columns = (np.linspace(axis[0], axis[-1], _REGRID_SIZE) for axis in (rows, columns))
    grid_pixels = np.stack(np.meshgrid(rows, columns, indexing="ij"), -1).reshape(-1, 2)
    grid = RBFInterpolator(pixels / scale, values[subset], kernel=kernel)(grid_pixels / scale)
    return rows, columns, grid.reshape(len(rows), len(columns), -1)
