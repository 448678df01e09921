import dataclasses
import datetime
import re
import tracemalloc

import numpy as np
import pytest
import rasterio
import rasterio.warp
from hypothesis import given
from hypothesis import strategies as st
from lxml import etree
from scipy import stats

import sarjax
from sarjax.scene.opening import open_scene
from sarjax.scene.simulator import OrbitDirection, simulate_scene
from sarjax.scene.simulator.clutter import simulate_speckle, simulate_texture
from sarjax.scene.simulator.geometry import ImagingGeometry
from sarjax.scene.simulator.ships import compute_track, create_ships, render_ship
from tests.helpers import read_csv
from tests.scene.helpers import convert_to_ecef, read_real_annotation

SMALL = {"shape": (200, 300), "ship_count": 4}
GEOMETRY = ImagingGeometry((1000, 1000), (-30, 45), 0, OrbitDirection.ASCENDING)


@pytest.fixture(scope="module")
def simulation(tmp_path_factory):
    return simulate_scene(tmp_path_factory.mktemp("simulation"))


@pytest.fixture(scope="module")
def output_path(tmp_path_factory):
    return tmp_path_factory.mktemp("detections") / "targets.csv"


@pytest.fixture(scope="module")
def targets(simulation, output_path):
    return sarjax.detect(simulation.product_path.parent, output_path, ais=simulation.ais_path)


@pytest.fixture(scope="module")
def pairs(simulation, targets):
    return pair_ships_with_targets(simulation, targets)


def pair_ships_with_targets(simulation, targets):
    return [
        (ship, min(targets, key=lambda target: np.hypot(target["row"] - ship.row, target["col"] - ship.col)))
        for ship in simulation.ships
        if ship.visible
    ]


def read_files(directory):
    return {path.relative_to(directory): path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def project_locally(origin, longitude, latitude):
    """Return metres east and north of `origin`, from PROJ's azimuthal equidistant projection."""
    crs = f"+proj=aeqd +ellps=WGS84 +lon_0={origin[0]} +lat_0={origin[1]}"
    return np.transpose(rasterio.warp.transform("EPSG:4326", crs, np.ravel(longitude), np.ravel(latitude)))


def create_ship(**fields):
    (ship,) = create_ships(np.random.default_rng(0), GEOMETRY, 1, 0)
    return dataclasses.replace(ship, **fields)


def test_detect_finds_each_visible_ship_once(targets, pairs):
    assert sorted(target["id"] for _, target in pairs) == sorted(target["id"] for target in targets)


def test_detect_locates_each_target_on_its_ship(pairs):
    for ship, target in pairs:
        offset = project_locally((ship.longitude, ship.latitude), target["longitude"], target["latitude"])
        assert np.linalg.norm(offset) < 10 + ship.length_m / 4


def test_detect_measures_the_length_and_axis_of_cargo_ships(pairs):
    cargo_pairs = [(ship, target) for ship, target in pairs if ship.type == "cargo"]
    assert cargo_pairs
    for ship, target in cargo_pairs:
        assert target["length_m"] == pytest.approx(ship.length_m, abs=25)
        assert (target["axis_deg"] - ship.heading_deg + 90) % 180 == pytest.approx(90, abs=5)


def test_detect_recovers_each_mmsi(pairs):
    assert [target["mmsi"] for _, target in pairs] == [ship.mmsi for ship, _ in pairs]


def test_detect_corrects_the_azimuth_shift_of_moving_ships(pairs):
    distances = [target["ais_distance_m"] for ship, target in pairs if ship.mmsi and ship.speed_knots]
    assert max(distances) < 20  # the shifts are hundreds of metres


def test_detect_reports_ships_without_ais_as_dark(pairs):
    assert [target["ais_status"] for ship, target in pairs if ship.mmsi is None] == ["dark"] * 3


def test_detect_reports_the_small_boat_as_undetected(simulation, targets, output_path):
    (boat,) = (ship for ship in simulation.ships if not ship.visible)
    assert [int(row["mmsi"]) for row in read_csv(output_path.with_stem("targets_undetected"))] == [boat.mmsi]


def test_detect_recovers_each_mmsi_on_a_descending_pass_over_the_antimeridian(tmp_path):
    simulation = simulate_scene(tmp_path, seed=1, center=(180, 75), orbit_direction="descending", texture_shape=8)
    pairs = pair_ships_with_targets(simulation, sarjax.detect(simulation.product_path, ais=simulation.ais_path))
    assert {np.sign(ship.longitude) for ship, _ in pairs} == {-1, 1}
    assert [target["mmsi"] for _, target in pairs] == [ship.mmsi for ship, _ in pairs]


def test_detect_reads_the_truth_as_positions(simulation):
    targets = sarjax.detect(simulation.product_path, positions=simulation.truth_path)
    assert [(target["row"], target["col"]) for target in targets] == [(ship.row, ship.col) for ship in simulation.ships]


def test_match_pairs_the_truth_with_the_ais_reports(simulation):
    rows = sarjax.match(simulation.truth_path, simulation.ais_path)
    assert [row["ais_name"] for row in rows] == [ship.mmsi and f"SIMULATED {ship.id}" for ship in simulation.ships]


def test_simulate_scene_reports_each_vessel_before_and_after_the_scene(simulation):
    reports = read_csv(simulation.ais_path)
    for ship in (ship for ship in simulation.ships if ship.mmsi):
        times = [datetime.datetime.fromisoformat(row["time"]) for row in reports if int(row["mmsi"]) == ship.mmsi]
        assert min(times).timestamp() < ship.time < max(times).timestamp()


def test_simulate_scene_marks_the_product_as_simulated(simulation):
    name_pattern = r"S1A_IW_GRDH_1SDV(_\d{8}T\d{6}){2}_\d{6}_\w{6}_\w{4}_SIMULATED\.SAFE"
    assert re.fullmatch(name_pattern, simulation.product_path.name)
    assert "SIMULATED" in (simulation.product_path / "manifest.safe").read_text()


def test_simulate_scene_writes_tie_points_that_gdal_reads(simulation):
    with rasterio.open(next(simulation.product_path.glob("measurement/*"))) as raster:
        points, crs = raster.gcps
    rows, columns, *coordinates = np.transpose([(point.row, point.col, point.x, point.y) for point in points])
    assert crs.to_epsg() == 4326
    located = open_scene(simulation.product_path).geolocation.locate(rows - 0.5, columns - 0.5)
    np.testing.assert_allclose(located, coordinates, rtol=0, atol=1e-7)


def test_simulate_scene_is_deterministic_for_a_seed(tmp_path):
    for name, seed in {"first": 3, "second": 3, "other": 4}.items():
        simulate_scene(tmp_path / name, seed=seed, **SMALL)
    assert read_files(tmp_path / "first") == read_files(tmp_path / "second")
    assert read_files(tmp_path / "first") != read_files(tmp_path / "other")


def test_simulate_scene_replaces_its_previous_output(tmp_path):
    simulate_scene(tmp_path / "expected", seed=1, **SMALL)
    for seed in (0, 1):
        simulate_scene(tmp_path / "actual", seed=seed, **SMALL)
    assert read_files(tmp_path / "actual") == read_files(tmp_path / "expected")


def test_simulate_scene_replaces_a_foreign_file_only_with_overwrite(tmp_path):
    (tmp_path / "ais.csv").write_text("the user's reports")
    with pytest.raises(sarjax.SarjaxError, match="overwrite=True"):
        simulate_scene(tmp_path, **SMALL)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["the user's reports"]
    assert read_csv(simulate_scene(tmp_path, overwrite=True, **SMALL).ais_path)


def test_simulate_scene_calibrates_to_the_seas_sigma0_across_the_swath(tmp_path):
    scene = open_scene(simulate_scene(tmp_path, shape=(100, 26_300), ship_count=0).product_path)
    for column, vv_db, vh_db in ((0, -14.8, -23.8), (13_000, -17, -26), (26_000, -18.8, -27.8)):
        mean_db = 10 * np.log10(scene.read_calibrated(0, column, 100, 300).mean((0, 1)))
        np.testing.assert_allclose(mean_db, [vv_db, vh_db], atol=0.15)


def test_simulate_scene_gives_both_bands_the_same_texture(tmp_path):
    scene = open_scene(simulate_scene(tmp_path, shape=(600, 600), ship_count=0, texture_shape=4).product_path)
    intensity = scene.read_calibrated(0, 0, 600, 600).reshape(-1, 2)
    vv, vh = (intensity / intensity.mean(0)).T
    assert np.mean(vv**2) == pytest.approx((1 + 1 / 4.4) * (1 + 1 / 4), rel=0.02)  # the K distribution's second moment
    assert np.mean(vv * vh) == pytest.approx(1 + 1 / 4, rel=0.02)


def test_simulate_scene_has_no_data_only_in_the_border(tmp_path):
    values = open_scene(simulate_scene(tmp_path, border_width=70, **SMALL).product_path).read(0, 0, 200, 300)
    assert not values[..., :70].any()
    assert values[..., 70:].all()


def test_simulate_scene_renders_a_ship_on_both_sides_of_a_strip_boundary(tmp_path, monkeypatch):
    monkeypatch.setattr("sarjax.scene.simulator.scene._STRIP_ROWS", 5)
    simulation = simulate_scene(tmp_path, shape=(100, 100), ship_count=1)
    (ship,) = simulation.ships
    bright_pixels = np.argwhere(open_scene(simulation.product_path).read_calibrated(0, 0, 100, 100)[..., 0] > 0.2)
    assert np.ptp(bright_pixels[:, 0]) > 5
    np.testing.assert_allclose(bright_pixels.mean(0), [ship.row, ship.col], atol=1)


def test_simulate_scene_needs_less_memory_than_one_band(tmp_path):
    tracemalloc.start()
    try:
        simulate_scene(tmp_path, shape=(20_000, 300))
        peak_bytes = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak_bytes < 20_000 * 300 * 2


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"seed": -1}, "seed must be a non-negative integer, got -1"),
        ({"shape": (99, 500)}, r"shape must be two integers from 100 to 30000, got \(99, 500\)"),
        ({"shape": (500.0, 500)}, "shape must be two integers"),
        ({"ship_count": -1}, "ship_count must be a non-negative integer"),
        ({"ship_count": 121}, "ship_count must be at most 120 for 1000×1200 pixels of sea, got 121"),
        ({"center": (0, -80)}, "center must be .* a latitude from -75 to 85"),
        ({"start_time": "noon"}, "start_time.*'noon'"),
        ({"orbit_direction": "north"}, "orbit_direction must be ascending or descending, got 'north'"),
        ({"texture_shape": 0}, "texture_shape must be positive"),
        ({"border_width": 1200}, "border_width must be from 0 to 1199, got 1200"),
        ({"processor_version": "new"}, "processor_version must be"),
    ],
)
def test_simulate_scene_rejects_an_invalid_parameter(tmp_path, parameters, message):
    with pytest.raises(sarjax.SarjaxError, match=message):
        simulate_scene(tmp_path / "output", **parameters)
    assert not (tmp_path / "output").exists()


def test_simulate_speckle_is_gamma_distributed():
    independent_pixels = simulate_speckle(np.random.default_rng(0), (400, 400))[::2, ::2].ravel()
    assert stats.kstest(independent_pixels, stats.gamma(4.4, scale=1 / 4.4).cdf).pvalue > 0.01


def test_simulate_speckle_correlates_only_adjacent_pixels():
    speckle = simulate_speckle(np.random.default_rng(0), (400, 400))
    correlations = [np.corrcoef(speckle[lag:].ravel(), speckle[:-lag].ravel())[0, 1] for lag in (1, 2)]
    np.testing.assert_allclose(correlations, [0.5, 0], atol=0.01)


def test_simulate_texture_is_gamma_distributed():
    independent_pixels = simulate_texture(np.random.default_rng(0), (501, 503), 2.5)[::5, ::5].ravel()
    assert stats.kstest(independent_pixels, stats.gamma(2.5, scale=1 / 2.5).cdf).pvalue > 0.01


@given(st.floats(-180, 180), st.floats(-75, 85), st.sampled_from(OrbitDirection))
def test_imaging_geometry_has_square_pixels_of_10_m_on_the_ellipsoid(longitude, latitude, direction):
    geometry = ImagingGeometry((16_700, 26_300), (longitude, latitude), 0, direction)
    for row, column in ((0, 0), (8000, 13_000), (16_699, 26_299)):
        points = convert_to_ecef(*geometry.locate_pixels([row, row + 1, row], [column, column, column + 1]))
        steps = points[1:] - points[0]
        np.testing.assert_allclose(steps @ steps.T, 100 * np.eye(2), atol=0.1)
        assert np.cross(steps[1], steps[0]) @ points[0] > 0  # the radar looks to the right


def test_simulate_scene_writes_an_orbit_that_agrees_with_the_geolocation_grid(simulation):
    annotation = etree.parse(next(simulation.product_path.glob("annotation/*.xml")))
    position, velocity = (
        np.array([float(component.text) for component in annotation.find(f".//orbit/{tag}")])
        for tag in ("position", "velocity")
    )
    tags = ("longitude", "latitude", "slantRangeTime", "incidenceAngle")
    first_row = annotation.findall(".//geolocationGridPoint[line='0']")
    longitude, latitude, range_time, incidence = np.array([[float(p.findtext(tag)) for p in first_row] for tag in tags])
    ground = convert_to_ecef(longitude, latitude)
    vertical = convert_to_ecef(longitude, latitude, height=1) - ground
    slant_range = np.linalg.norm(position - ground, axis=1)
    line_of_sight = (position - ground) / slant_range[:, None]
    np.testing.assert_allclose(slant_range, range_time * 299_792_458 / 2, atol=1)
    np.testing.assert_allclose(np.degrees(np.arccos((line_of_sight * vertical).sum(1))), incidence, atol=0.01)
    np.testing.assert_allclose(line_of_sight @ velocity, 0, atol=0.05)  # zero Doppler


@pytest.mark.parametrize("product_id", ["EA25", "6FF8", "3768"])
def test_imaging_geometry_resembles_a_real_products(real_data, product_id):
    annotation = read_real_annotation(real_data, product_id)
    tags = ("line", "pixel", "longitude", "latitude", "incidenceAngle")
    grid = np.array([[float(point.findtext(tag)) for tag in tags] for point in annotation.iter("geolocationGridPoint")])
    rows, columns, longitude, latitude, incidence = grid.T
    shape = int(rows.max()) + 1, int(columns.max()) + 1
    direction = OrbitDirection(annotation.findtext(".//pass").lower())
    geometry = ImagingGeometry(shape, (longitude.mean(), latitude.mean()), 0, direction)
    errors = convert_to_ecef(*geometry.locate_pixels(rows, columns)) - convert_to_ecef(longitude, latitude)
    assert np.linalg.norm(errors - errors.mean(0), axis=1).max() < 4000  # over a diagonal of 310 km
    np.testing.assert_allclose(geometry.compute_incidence(columns), incidence, atol=0.7)
    assert geometry.get_row_time(1) == pytest.approx(float(annotation.findtext(".//azimuthTimeInterval")), rel=0.03)


@given(st.integers(0, 2**32), st.integers(1, 60), st.integers(0, 300))
def test_create_ships_keeps_ships_apart_and_off_the_border(seed, ship_count, border_width):
    ships = create_ships(np.random.default_rng(seed), GEOMETRY, ship_count, border_width)
    pixels = np.array([(ship.row, ship.col) for ship in ships])
    distances = np.linalg.norm(pixels[:, None] - pixels, axis=-1) + 1e9 * np.eye(ship_count)
    assert distances.min() >= 59
    assert (pixels >= (29, border_width + 29)).all()
    assert (pixels <= 971).all()
    assert sum(ship.mmsi is None for ship in ships) == ship_count // 4


def test_compute_track_follows_the_ships_course_and_speed():
    ship = create_ship(heading_deg=30, speed_knots=10)
    longitude, latitude = compute_track(ship, GEOMETRY, ship.time + np.array([0, 360]))
    offset = project_locally((longitude[0], latitude[0]), longitude[1], latitude[1])[0]
    np.testing.assert_allclose(offset, 1852 * np.array([0.5, 0.75**0.5]), atol=1)


def test_compute_track_puts_a_moving_ship_at_zero_doppler_in_the_row_where_it_appears():
    ship = create_ship(heading_deg=GEOMETRY.heading + 90, speed_knots=12)
    rows = ship.row + np.arange(-100, 101)
    ship_positions = convert_to_ecef(*compute_track(ship, GEOMETRY, GEOMETRY.get_row_time(rows)))
    satellite_positions = np.array([GEOMETRY.compute_orbit_state(row)[0] for row in rows])
    closest_row = rows[np.linalg.norm(satellite_positions - ship_positions, axis=1).argmin()]
    assert closest_row == pytest.approx(ship.row, abs=1)
    assert np.linalg.norm(ship_positions[100] - convert_to_ecef(ship.longitude, ship.latitude)) > 400


def test_render_ship_gives_the_small_boat_a_radar_cross_section_of_1_m2():
    sigma0 = render_ship(np.random.default_rng(0), create_ship(visible=False), GEOMETRY)
    assert sigma0[0].sum() * 10 * 10 == pytest.approx(1)
