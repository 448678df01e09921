"""Ground control points of rasters, and geometry on the WGS 84 ellipsoid.

Angles are in degrees and lengths in metres. ECEF stands for Earth-centred, Earth-fixed Cartesian coordinates.
"""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

if TYPE_CHECKING:
    from rasterio import CRS, Affine

EQUATORIAL_RADIUS = 6_378_137.0
_ECCENTRICITY_SQUARED = 0.00669438


class GroundControlPoints(NamedTuple):
    """Pixel positions with known geographic coordinates. Each array has shape [points].

    Attributes:
        rows: Row coordinates, in which 0 is the centre of the first pixel.
        columns: Column coordinates, likewise.
        longitude: Longitudes.
        latitude: Latitudes.
        height: Terrain heights, for an image in radar geometry whose columns increase with range.
        incidence: Incidence angles.
    """

    rows: np.ndarray
    columns: np.ndarray
    longitude: np.ndarray
    latitude: np.ndarray
    height: np.ndarray | None = None
    incidence: np.ndarray | None = None


def compute_unit_vectors(longitude: ArrayLike, latitude: ArrayLike) -> np.ndarray:
    """Compute the ellipsoid's unit normals (n-vectors) at geodetic coordinates, of shape [..., 3]."""
    longitude_radians, latitude_radians = np.radians(longitude), np.radians(latitude)
    x = np.cos(latitude_radians) * np.cos(longitude_radians)
    y = np.cos(latitude_radians) * np.sin(longitude_radians)
    return np.stack([x, y, np.sin(latitude_radians)], -1)


def project_to_ellipsoid(normals: np.ndarray) -> np.ndarray:
    """Return the ECEF points on the ellipsoid that have these unit normals, both of shape [..., 3]."""
    prime_vertical_radius = EQUATORIAL_RADIUS / np.sqrt(1 - _ECCENTRICITY_SQUARED * normals[..., 2:] ** 2)
    return prime_vertical_radius * normals * [1, 1, 1 - _ECCENTRICITY_SQUARED]


def geodetic_to_ecef(longitude: ArrayLike, latitude: ArrayLike) -> np.ndarray:
    """Convert geodetic coordinates at height 0 to ECEF points of shape [..., 3]."""
    return project_to_ellipsoid(compute_unit_vectors(longitude, latitude))


def ecef_to_geodetic(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Convert ECEF points of shape [3] or [points, 3] to longitude and latitude, exactly for those at height 0."""
    x, y, z = points.T
    return np.degrees(np.arctan2(y, x)), np.degrees(np.arctan2(z, (1 - _ECCENTRICITY_SQUARED) * np.hypot(x, y)))


def compute_mean_position(longitude: np.ndarray, latitude: np.ndarray) -> tuple[float, float]:
    """Compute the longitude and latitude of the points' ECEF centroid, which is valid across the antimeridian."""
    mean_longitude, mean_latitude = ecef_to_geodetic(geodetic_to_ecef(longitude, latitude).mean(0))
    return float(mean_longitude), float(mean_latitude)


def compute_bearing_vectors(longitude: ArrayLike, latitude: ArrayLike, bearing: ArrayLike) -> np.ndarray:
    """Compute horizontal ECEF unit vectors of shape [..., 3] that point `bearing` degrees clockwise from north."""
    east_vectors = compute_unit_vectors(np.add(longitude, 90), np.zeros_like(latitude))
    north_vectors = compute_unit_vectors(longitude, np.add(latitude, 90))
    angle = np.radians(bearing)[..., None]
    return np.sin(angle) * east_vectors + np.cos(angle) * north_vectors


def fit_pixel_steps(control_points: GroundControlPoints) -> np.ndarray:
    """Fit the ECEF displacements of one row and of one column by least squares, as an array of shape [2, 3]."""
    pixel_positions = np.stack([control_points.rows, control_points.columns], 1)
    points = geodetic_to_ecef(control_points.longitude, control_points.latitude)
    return np.linalg.lstsq(pixel_positions - pixel_positions.mean(0), points - points.mean(0))[0]


def compute_ground_spacing(control_points: GroundControlPoints) -> tuple[float, float]:
    """Compute the ground distances between rows and between columns, or NaNs for a degenerate georeference.

    They are rounded to centimetres, so that they do not depend on the machine's floating-point arithmetic.
    """
    row_spacing, column_spacing = np.linalg.norm(fit_pixel_steps(control_points), axis=1).round(2).tolist()
    return (row_spacing, column_spacing) if min(row_spacing, column_spacing) > 0 else (np.nan, np.nan)


def sample_control_points(crs: CRS, transform: Affine, shape: tuple[int, int], grid_size: int) -> GroundControlPoints:
    """Sample a regular grid of control points that spans a map-projected raster from edge to edge.

    Args:
        crs: The raster's coordinate reference system.
        transform: The affine transform from (column, row) to its (x, y).
        shape: The numbers of rows and columns.
        grid_size: The number of points along each axis.

    Raises:
        ValueError: If a latitude is out of range.
    """
    axes = [np.linspace(0, size, grid_size) for size in shape]
    rows, columns = np.reshape(np.meshgrid(*axes, indexing="ij"), (2, -1))
    x = transform.a * columns + transform.b * rows + transform.c
    y = transform.d * columns + transform.e * rows + transform.f
    return convert_gdal_control_points(crs, np.stack([columns, rows, x, y, np.zeros(len(x))], 1))


def convert_gdal_control_points(crs: CRS, points: np.ndarray) -> GroundControlPoints:
    """Convert control points from GDAL's convention, in which (0, 0) is the corner of the first pixel.

    Args:
        crs: The coordinate reference system of x and y.
        points: Rows of (column, row, x, y, height), of shape [points, 5].

    Raises:
        ValueError: If a latitude is out of range.
    """
    import rasterio.warp

    columns, rows, x, y, height = points.T
    longitude, latitude = (x, y) if crs.is_geographic else np.array(rasterio.warp.transform(crs, "EPSG:4326", x, y))
    if not (np.abs(latitude) <= 90.001).all():
        raise ValueError("its coordinates do not fit its coordinate system: a latitude is outside -90 to 90")
    return GroundControlPoints(rows - 0.5, columns - 0.5, longitude, latitude, height if height.any() else None)
