import json
import zipfile

import lxml.html
import numpy as np
import pytest
import rasterio.warp
import tifffile

import sarjax
from sarjax.data.input_spec import InputSpec
from sarjax.detection.cfar import run_cfar
from sarjax.detection.chip_extraction import extract_chips
from sarjax.scene.opening import open_scene
from sarjax.scene.simulator import simulate_scene
from scripts import composite
from tests.helpers import add_ship, read_csv, run_search
from tests.scene.helpers import find_real_product

# The rows and columns of the clear ships in the real VH crop, as labelled by a model.
CROP_SHIP_PIXELS = np.array(
    [
        [389, 562, 257, 318, 424, 329, 189, 130, 431, 561, 222, 146, 348, 682, 147, 298],
        [634, 908, 804, 532, 741, 842, 512, 891, 820, 773, 990, 588, 981, 939, 732, 706],
    ]
).T


def get_pixels(targets):
    return np.array([(target["row"], target["col"]) for target in targets])


def count_nearby_targets(targets, pixels, radius):
    return (np.linalg.norm(get_pixels(targets)[:, None] - pixels, axis=-1) < radius).sum(0).tolist()


@pytest.fixture
def crowded_scene(sea, geotiff):
    add_ship(sea, 512, 300, 21, 5)  # across the seam between strips
    add_ship(sea, 200, 300, 9, 41, 10_000)
    add_ship(sea, 200, 300, 1, 1, 1_000_000)
    add_ship(sea, 240, 310, 3, 5, 20)  # faint, and inside the clutter window of the bright ship
    for column in range(340, 400, 10):  # the side lobes of the bright ship's strongest scatterer
        add_ship(sea, 200, column, 3, 1, 1_000_000 / (np.pi * (column - 300)) ** 2)
    add_ship(sea, 600, 300, 5, 5, 10_000)
    add_ship(sea, 600, 340, 5, 5, 20)  # on a bright ship's row, but too bright for a side lobe
    add_ship(sea, 400, 106, 3, 5, 20)  # beside the no-data border
    sea[:, :, :101] = 0
    return geotiff(sea)


@pytest.fixture
def run_detect(cli, sea, geotiff, network_run):
    """A function that runs `sarjax detect` with a classifier on a scene of two ships."""
    add_ship(sea, 300, 200)
    add_ship(sea, 20, 590, 3, 5)
    scene = geotiff(sea)
    return lambda *arguments: cli("detect", scene, "--model", network_run, "--land", "none", "--output", *arguments)


def test_detect_locates_and_measures_a_target(sea, geotiff):
    add_ship(sea, 300, 200)
    (target,) = sarjax.detect(geotiff(10 * np.log10(sea[::-1]), ("Sigma0_VH", "Sigma0_VV")), land=None)
    (longitude,), (latitude,) = rasterio.warp.transform("EPSG:32626", "EPSG:4326", [502_005], [4_996_995])
    assert (target["longitude"], target["latitude"]) == pytest.approx((longitude, latitude), abs=2e-5)
    assert (target["peak_vv_db"], target["peak_vh_db"]) == pytest.approx((3, -7), abs=0.3)
    assert target["contrast_db"] == pytest.approx(20.5, abs=0.3)
    assert target["axis_deg"] == pytest.approx(90, abs=0.3)
    assert (target["length_m"], target["width_m"]) == pytest.approx((210, 40), abs=20)


def test_detect_finds_ships_at_seams_borders_and_side_lobes_once(crowded_scene):
    expected = [(200, 300), (240, 310), (400, 106), (512, 300), (600, 300), (600, 340)]
    np.testing.assert_allclose(sorted(get_pixels(sarjax.detect(crowded_scene, land=None)).tolist()), expected, atol=1)


def test_run_cfar_does_not_depend_on_the_strip_height(crowded_scene):
    scene, land_mask = open_scene(crowded_scene), np.zeros((88, 76), bool)
    first, second = (run_cfar(scene, land_mask, 1e-9, strip_blocks).pixels for strip_blocks in (25, 128))
    assert set(zip(first.rows, first.columns, strict=True)) == set(zip(second.rows, second.columns, strict=True))


def test_extract_chips_frames_chips_like_the_models_training_data(sea, geotiff):
    add_ship(sea, 300, 200)
    scene = open_scene(geotiff(sea))
    targets, chips = run_search(scene, land=None).targets, sarjax.simulate(2, "iceberg")
    (fixed_size_chip,) = extract_chips(scene, targets, InputSpec.from_chips(chips)).pixels
    np.testing.assert_allclose(fixed_size_chip, np.moveaxis(10 * np.log10(sea[:, 263:338, 163:238]), 0, -1), atol=1e-4)
    (scaled_chip,) = extract_chips(scene, targets, InputSpec.from_chips(chips.replace(framed_by_length=True))).pixels
    assert len(scaled_chip) == pytest.approx(4 * 21 + 1, abs=8)


def test_detect_command_exports_chips_that_reproduce_its_probabilities(run_detect, network_run, tmp_path):
    result = run_detect(tmp_path / "t.geojson", "--chips", tmp_path / "chips", "--page", tmp_path / "t.html")
    assert result.status == 0
    targets = [feature["properties"] for feature in json.loads((tmp_path / "t.geojson").read_text())["features"]]
    expected = sarjax.load(network_run).predict_proba(sarjax.read(tmp_path / "chips" / "labels.csv"))
    assert len(targets) == 2
    np.testing.assert_allclose([target["p_cargo"] for target in targets], expected[:, 0], atol=1e-6)
    (page_data,) = json.loads(lxml.html.parse(tmp_path / "t.html").find(".//script").text)
    assert len(page_data["rows"]) == 2


def test_detect_command_keeps_an_edited_chip_manifest(run_detect, tmp_path):
    arguments = tmp_path / "t.csv", "--chips", tmp_path / "chips"
    run_detect(*arguments)
    manifest = tmp_path / "chips" / "labels.csv"
    edited_text = manifest.read_text() + "reviewed\n"
    manifest.write_text(edited_text)
    assert run_detect(*arguments).status == 1
    assert manifest.read_text() == edited_text


def test_detect_command_classifies_the_positions_of_a_geojson_and_a_european_csv(run_detect, tmp_path):
    run_detect(tmp_path / "t.geojson")
    expected_label = json.loads((tmp_path / "t.geojson").read_text())["features"][1]["properties"]["label"]
    run_detect(tmp_path / "at.csv", "--positions", tmp_path / "t.geojson")
    ship = read_csv(tmp_path / "at.csv")[1]
    table = f"MMSI;LAT;LON\n007;{ship['latitude']};{ship['longitude']}\n8;1;1"
    (tmp_path / "ais.csv").write_text(table.replace(".", ","))

    result = run_detect(tmp_path / "at.csv", "--positions", tmp_path / "ais.csv")

    assert "1 (outside the scene)" in result.stderr
    (row,) = read_csv(tmp_path / "at.csv")
    assert row["id"] == "007"
    assert (row["row"], row["col"]) == ("300", "200")
    assert row["label"] == expected_label


@pytest.mark.parametrize(
    ("scene_options", "message"),
    [
        ({"names": ("HH", "HV")}, "polarisations differ"),
        ({"pixel": 40}, "spacing differs"),
        ({"names": ("a", "b")}, "--bands"),
    ],
)
def test_detect_command_rejects_a_scene_that_the_model_does_not_fit(
    cli, sea, geotiff, network_run, tmp_path, scene_options, message
):
    result = cli("detect", geotiff(sea, **scene_options), "--model", network_run, "--output", tmp_path / "t.csv")
    assert result.status == 1
    assert message in result.stderr
    assert not (tmp_path / "t.csv").exists()


def test_detect_finds_each_simulated_ship_once_in_k_distributed_clutter(tmp_path):
    simulation = simulate_scene(tmp_path, ship_count=40, texture_shape=4, border_width=200)
    pixels = np.array([(ship.row, ship.col) for ship in simulation.ships if ship.visible])
    targets = sarjax.detect(simulation.product_path, land=None)
    assert count_nearby_targets(targets, pixels, 15).count(1) >= 0.95 * len(pixels)
    assert len(targets) <= len(pixels) + 1


@pytest.mark.parametrize("is_denoised", [False, True])
def test_detect_finds_each_ship_of_a_real_crop_once(real_data, tmp_path, is_denoised):
    with zipfile.ZipFile(find_real_product(real_data, "EA25")) as archive:
        member = next(name for name in archive.namelist() if "measurement/s1a-iw-grd-vh" in name)
        path = archive.extract(member, tmp_path)
    if is_denoised:
        intensity = tifffile.imread(path).astype(np.float32) ** 2 / 600**2
        path = tmp_path / "denoised.tif"
        tifffile.imwrite(path, np.maximum(intensity - 0.9 * np.median(intensity), 1e-5))
    targets = sarjax.detect(path, min_confidence=0.5)
    assert count_nearby_targets(targets, CROP_SHIP_PIXELS, 12) == [1] * 16
    assert len(targets) <= 17


@pytest.mark.parametrize("texture_shape", [None, 4.0])
def test_detect_finds_the_real_ships_of_a_composite(real_data, tmp_path, texture_shape):
    ships, product = composite.read_grd_ships(real_data / "opensarship"), find_real_product(real_data, "EA25")
    positions = composite.write_composite(product, tmp_path, ships, texture_shape, crop=(2500, 4500))
    counts = composite.score_detections(get_pixels(sarjax.detect(tmp_path, land=None)), positions, ships)
    assert counts["detected"] >= 0.95 * len(ships)
    assert counts["false_alarms"] <= 1
