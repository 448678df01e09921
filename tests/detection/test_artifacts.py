"""Measurements, confidences, flags and searched areas of `detect` on synthetic scenes."""

import json

import numpy as np
import pytest
import rasterio.warp
from scipy.ndimage import gaussian_filter

import sarjax
from sarjax.detection.components import ConnectedComponent
from sarjax.detection.detector.ellipses import Ellipses
from sarjax.detection.detector.heatmaps import Detections
from sarjax.detection.merge import merge_candidates
from tests.helpers import encode_image, write_files

ROWS, COLUMNS = np.mgrid[:700, :603]


def create_hull_mask(row, column, length, width, degrees=0, spacing=(10, 10)):
    """Create the mask of a rectangle whose size is in metres, rotated clockwise from the columns."""
    dy, dx = (ROWS - row) * spacing[0], (COLUMNS - column) * spacing[1]
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    return (np.abs(dx * sin - dy * cos) <= length / 2) & (np.abs(dx * cos + dy * sin) <= width / 2)


def add_object(sea, mask, contrast=200, blur=0.7):
    return (sea * (1 + contrast * gaussian_filter(mask.astype(float), blur))).astype(np.float32)


def get_pixels(targets):
    return np.array([(target["row"], target["col"]) for target in targets])


def count_targets_near(targets, pixel, radius=4):
    return np.sum(np.linalg.norm(get_pixels(targets) - pixel, axis=1) <= radius)


def create_quay_polygon(first_column, last_column):
    x = 500_000 + 10 * np.array([first_column, last_column, last_column, first_column, first_column])
    y = [5_001_000, 5_001_000, 4_990_000, 4_990_000, 5_001_000]
    return [np.transpose(rasterio.warp.transform("EPSG:32626", "EPSG:4326", x, y)).tolist()]


@pytest.mark.parametrize("spacing", [(10, 10), (10, 5), (14, 4)])
@pytest.mark.parametrize("degrees", [0, 55, 90, 160])
def test_detect_measures_size_and_axis_at_any_pixel_spacing(sea, geotiff, spacing, degrees):
    mask = create_hull_mask(300, 300, 200, 30, degrees, spacing)
    (ship,) = sarjax.detect(geotiff(add_object(sea, mask, blur=np.divide(7, spacing)), pixel=spacing), land=None)
    assert ship["length_m"] == pytest.approx(200, abs=18)
    assert ship["width_m"] == pytest.approx(30, abs=4)
    assert abs((ship["axis_deg"] - degrees + 90) % 180 - 90) < 4
    assert ship["confidence"] > 0.5


@pytest.mark.parametrize("diameter", [60, 150, 400, 2000, 4000])
def test_detect_reports_a_round_iceberg_of_any_size_as_one_target(sea, geotiff, diameter):
    large_sea = np.tile(sea, (1, 2, 2))[:, :1000, :1000]
    mask = np.hypot(*(np.mgrid[:1000, :1000] - 500)) <= diameter / 20
    (iceberg,) = sarjax.detect(geotiff(add_object(large_sea, mask, contrast=40)), land=None)
    np.testing.assert_allclose(get_pixels([iceberg]), [(500, 500)], atol=3)
    assert iceberg["length_m"] == pytest.approx(diameter, rel=0.05, abs=25)
    assert iceberg["width_m"] == pytest.approx(diameter, rel=0.05, abs=25)
    assert iceberg["area_m2"] == pytest.approx(np.pi * diameter**2 / 4, rel=0.15, abs=3000)


def test_detect_finds_each_target_of_a_dense_field_once(sea, geotiff):
    mask = np.zeros(ROWS.shape, bool)
    pixels = [(row, column) for row in range(200, 500, 25) for column in range(150, 450, 25)]
    for row, column in pixels:
        mask[row - 2 : row + 3, column - 1 : column + 2] = True
    targets = sarjax.detect(geotiff(add_object(sea, mask)), land=None)
    assert [count_targets_near(targets, pixel) for pixel in pixels] == [1] * len(targets)


def test_detect_finds_a_ship_in_a_narrow_channel_and_partitions_the_area(sea, geotiff, tmp_path):
    quays = {"type": "MultiPolygon", "coordinates": [create_quay_polygon(-9, 290), create_quay_polygon(310, 700)]}
    write_files(tmp_path, {"land.json": json.dumps(quays)})
    is_quay = (COLUMNS < 290) | (COLUMNS >= 310)
    values = add_object(sea * np.where(is_quay, 25, 1), create_hull_mask(350, 300, 200, 30), 1000)
    values[:, :100] = 0
    targets = sarjax.detect(geotiff(values), tmp_path / "t.geojson", land=tmp_path / "land.json", land_buffer=0)
    assert len(targets) == 1
    assert count_targets_near(targets, (350, 300)) == 1
    searched = json.loads((tmp_path / "t.geojson").read_text())["searched"]
    assert searched["unit"] == "km²"
    assert searched["no_data"] == pytest.approx(6.03, abs=0.01)
    assert searched["sea"] + searched["unjudged"] == pytest.approx(6 * 0.08, rel=0.01)  # one column of whole blocks
    assert searched["land"] == pytest.approx(6 * 5.95, rel=0.01)


def test_detect_counts_sea_without_a_cfar_threshold_as_unjudged(sea, geotiff):
    sea[:, 40:] = sea[:, :, 40:] = 0
    assert sarjax.detect(geotiff(sea), land=None, unit="linear").searched["unjudged"] > 0


def test_detect_does_not_mask_the_caspian_sea(sea, geotiff):
    values = add_object(sea, create_hull_mask(300, 300, 150, 25))
    assert len(sarjax.detect(geotiff(values, crs="EPSG:32639", origin=(500_000, 4_650_000)))) == 1


@pytest.mark.parametrize("tilt", [0, 12])
def test_detect_flags_interference_but_not_a_ship_that_it_crosses(sea, geotiff, tilt):
    lines = sum(create_hull_mask(row, 300, 4000, 20, 90 + tilt) for row in (200, 300, 400))
    values = add_object(sea, create_hull_mask(300, 300, 150, 25), 3000)
    values[1] += 0.03 * lines * np.random.default_rng(0).exponential(size=lines.shape)
    targets = sarjax.detect(geotiff(values), land=None)
    (ship,) = [target for target in targets if not target["flags"]]
    np.testing.assert_allclose(get_pixels([ship]), [(300, 300)], atol=2)
    assert {target["flags"] for target in targets} == {"", "interference"}


def test_detect_is_invariant_to_the_origin_of_the_scene(sea, geotiff):
    values = add_object(sea, create_hull_mask(255, 256, 180, 30, 30) | create_hull_mask(512, 384, 90, 15, 100))
    full, cropped = (sarjax.detect(geotiff(values[:, offset:, offset:]), land=None) for offset in (0, 37))
    np.testing.assert_allclose(get_pixels(cropped), get_pixels(full) - 37, atol=1)
    for actual, expected in zip(cropped, full, strict=True):
        assert actual["confidence"] == pytest.approx(expected["confidence"], abs=0.03)
        assert actual["length_m"] == pytest.approx(expected["length_m"], abs=6)


@pytest.mark.parametrize("image_format", ["png", "jpeg"])
def test_detect_separates_adjacent_ships_in_an_8_bit_image(sea, tmp_path, image_format):
    mask = create_hull_mask(300, 300, 400, 70, 20) | create_hull_mask(304, 311, 400, 70, 20)
    image = (255 * 0.08 * np.sqrt(add_object(sea, mask)[0] / 0.02)).clip(0, 255).astype(np.uint8)
    write_files(tmp_path, {f"a.{image_format}": encode_image(np.dstack([image] * 3), image_format)})
    ships = sarjax.detect(tmp_path / f"a.{image_format}", min_confidence=0.5)
    np.testing.assert_allclose(get_pixels(ships), [(300, 300), (304, 311)], atol=3)


def test_detect_gives_an_empty_position_no_confidence_and_no_class(sea, geotiff, network_run, tmp_path):
    scene = geotiff(add_object(sea, create_hull_mask(300, 300, 150, 25)))
    longitudes, latitudes = rasterio.warp.transform("EPSG:32626", "EPSG:4326", [503_050, 501_500], [4_997_000] * 2)
    write_files(tmp_path, {"p.csv": f"lon,lat\n{longitudes[0]},{latitudes[0]}\n{longitudes[1]},{latitudes[1]}"})
    ship, empty = sarjax.detect(scene, positions=tmp_path / "p.csv", model=network_run)
    assert ship["confidence"] > 0.5
    assert ship["label"]
    assert empty["confidence"] < 0.1
    assert empty["label"] is None
    assert empty["p_cargo"] is None


def test_merge_candidates_joins_components_and_adds_no_target_for_a_weak_detection():
    def create_component(row):
        return ConnectedComponent(np.add(np.argwhere(np.ones((3, 3))), [row - 1, 49.0]), np.full(9, 20.0))

    centers = np.array([[50.0, 50], [200, 50], [400, 50], [500, 50]])
    detections = Detections(Ellipses(centers, np.array([np.diag([36.0, 2])] * 4)), np.array([0.9, 0.6, 0.3, 0.2]))
    targets = merge_candidates([create_component(row) for row in (43, 57, 300, 400)], detections)
    confidences_by_row = sorted((target.row + 0.5, target.confidence) for target in targets)
    assert confidences_by_row == [(50, 0.9), (200, 0.6), (300, 0), (400, 0.3)]
