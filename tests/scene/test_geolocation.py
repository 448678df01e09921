import numpy as np
import pytest
import rasterio.warp

from sarjax.formats.georeference import GroundControlPoints
from sarjax.scene.geolocation import Geolocation
from sarjax.scene.opening import open_scene
from sarjax.scene.sentinel1 import read_geolocation_grid
from sarjax.scene.simulator.geometry import ImagingGeometry, OrbitDirection
from tests.scene.helpers import convert_to_ecef, read_real_annotation

GEOMETRY = ImagingGeometry((16_700, 26_300), (179.5, 60), 0, OrbitDirection.ASCENDING)
GRID_ROWS, GRID_COLUMNS = np.mgrid[0:16_699:10j, 0:26_299:21j].reshape(2, -1)


@pytest.fixture(params=["EA25", "6FF8", "BB15", "3768"])
def annotation(request, real_data):
    return read_real_annotation(real_data, request.param)


@pytest.fixture
def real_grid(annotation):
    """The annotation's geolocation grid, parsed without the reader."""
    tags = ("line", "pixel", "longitude", "latitude", "height", "incidenceAngle")
    points = [[float(point.findtext(tag)) for tag in tags] for point in annotation.iter("geolocationGridPoint")]
    return GroundControlPoints(*np.transpose(points))


def compute_distances(first, second):
    return np.linalg.norm(convert_to_ecef(*first) - convert_to_ecef(*second), axis=1)


def fit_irregular_grid(rows, columns, locate):
    """Fit a geolocation to a grid with every seventh point missing, and the others moved along their rows."""
    subset = np.arange(len(rows)) % 7 > 0
    columns = columns + np.random.default_rng(0).integers(-9, 10, len(rows))
    return Geolocation(GroundControlPoints(rows[subset], columns[subset], *locate(rows[subset], columns[subset])))


@pytest.mark.parametrize(("crs", "longitude", "latitude"), [("EPSG:32660", 180, 60), ("EPSG:3413", 20, 89.99)])
def test_geolocation_is_continuous_at_the_antimeridian_and_the_pole(sea, geotiff, crs, longitude, latitude):
    (x,), (y,) = rasterio.warp.transform("EPSG:4326", crs, [longitude], [latitude])
    geolocation = open_scene(geotiff(sea, crs=crs, origin=(x - 3000, y + 3000))).geolocation
    rows, columns = np.array([[10, 10, 650, 650], [20, 580, 20, 580]], float)
    expected = np.array(rasterio.warp.transform(crs, "EPSG:4326", x - 2995 + 10 * columns, y + 2995 - 10 * rows))
    np.testing.assert_allclose(geolocation.locate(rows, columns), expected, atol=1e-5)
    np.testing.assert_allclose(geolocation.find_pixels(*expected), [rows, columns], atol=0.01)


def test_geolocation_corrects_for_terrain_height():
    heights = np.random.default_rng(0).uniform(0, 1000, len(GRID_ROWS))
    incidence = GEOMETRY.compute_incidence(GRID_COLUMNS)
    # At equal slant range, an elevated point lies farther from nadir.
    terrain_columns = GRID_COLUMNS + heights / np.tan(np.radians(incidence)) / 10
    coordinates = GEOMETRY.locate_pixels(GRID_ROWS, terrain_columns)
    geolocation = Geolocation(GroundControlPoints(GRID_ROWS, GRID_COLUMNS, *coordinates, heights, incidence))
    pixels = np.random.default_rng(1).uniform(0, GEOMETRY.shape, (50, 2)).T
    assert compute_distances(geolocation.locate(*pixels), GEOMETRY.locate_pixels(*pixels)).max() < 1


def test_geolocation_interpolates_an_irregular_grid():
    geolocation = fit_irregular_grid(GRID_ROWS, GRID_COLUMNS, GEOMETRY.locate_pixels)
    pixels = GRID_ROWS, GRID_COLUMNS
    assert compute_distances(geolocation.locate(*pixels), GEOMETRY.locate_pixels(*pixels)).max() < 1


def test_geolocation_reproduces_the_incidence_of_a_real_grid(annotation, real_grid):
    geolocation = Geolocation(read_geolocation_grid(annotation))
    np.testing.assert_allclose(geolocation.compute_incidence(real_grid.rows, real_grid.columns), real_grid.incidence)


def test_geolocation_moves_a_real_grid_to_sea_level(annotation, real_grid):
    coordinates = Geolocation(read_geolocation_grid(annotation)).locate(real_grid.rows, real_grid.columns)
    shifts = compute_distances(coordinates, (real_grid.longitude, real_grid.latitude))
    np.testing.assert_allclose(shifts, np.abs(real_grid.height) / np.tan(np.radians(real_grid.incidence)), atol=0.5)
    # At sea level, unlike on the terrain, the points are as evenly spaced as their pixels.
    spacing = np.linalg.norm(np.diff(convert_to_ecef(*coordinates), axis=0), axis=1) / np.diff(real_grid.columns)
    np.testing.assert_allclose(spacing[spacing > 0], float(annotation.findtext(".//rangePixelSpacing")), rtol=0.04)


def test_geolocation_interpolates_an_irregular_subset_of_a_real_grid(annotation, real_grid):
    pixels = real_grid.rows, real_grid.columns
    reference = Geolocation(read_geolocation_grid(annotation))
    errors = compute_distances(fit_irregular_grid(*pixels, reference.locate).locate(*pixels), reference.locate(*pixels))
    assert np.quantile(errors, 0.9) < float(annotation.findtext(".//rangePixelSpacing"))
