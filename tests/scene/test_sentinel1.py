"""The SAFE reader on simulated products. Tests with `real_data` use ESA's XML as their reference."""

import json
import re
import shutil
from xml.etree import ElementTree

import numpy as np
import pytest
import tifffile
from lxml import etree

import sarjax
from sarjax.detection.artifacts import compute_ambiguity_offsets
from sarjax.formats.archives import File, list_zip
from sarjax.scene.opening import open_scene
from sarjax.scene.sentinel1 import index_product_files, read_acquisition, read_gain, read_looks
from sarjax.scene.simulator import simulate_scene
from tests.helpers import write_files
from tests.scene.helpers import find_real_product, read_real_annotation

START_TIME = "2024-03-05T17:20:00"
START_TIMESTAMP = 1_709_659_200


@pytest.fixture
def product(tmp_path):
    return simulate_empty_sea(tmp_path, shape=(100, 500), start_time=START_TIME)


def simulate_empty_sea(directory, **parameters):
    return simulate_scene(directory, ship_count=0, **parameters).product_path


def map_raster(product, band):
    """Return a band's digital numbers as a writable array."""
    return tifffile.memmap(next(product.glob(f"measurement/*-{band}-*")))


def edit_xml(product, pattern, old, new):
    for path in product.glob(pattern):
        path.write_text(re.sub(old, new, path.read_text(), flags=re.DOTALL))


def detect_pixels(product):
    return [(target["row"], target["col"]) for target in sarjax.detect(product, land=None)]


def zip_product(product):
    return shutil.make_archive(product.with_suffix(""), "zip", product.parent, product.name)


def convert_to_cloud_layout(product):
    for path in list(product.rglob("*s1a-iw-grd-*")):
        prefix, _, rest = path.name.partition("s1a-iw-grd-")
        path.rename(path.with_name(f"{prefix}iw-{rest[:2]}{path.suffix}"))
    return product


@pytest.mark.parametrize(
    "get_path",
    [lambda product: product, lambda product: product / "manifest.safe", zip_product, convert_to_cloud_layout],
    ids=["directory", "manifest", "zip", "cloud layout"],
)
def test_open_scene_calibrates_a_product_in_each_layout(product, get_path):
    edit_xml(product, "annotation/calibration/*-vh-*", r"e\+02", "e+03")  # so that the two tables differ
    expected = []
    for band, digital_number in {"vv": 60_000, "vh": 300}.items():  # their squares overflow 16 bits
        map_raster(product, band)[0, 400] = digital_number
        calibration = ElementTree.parse(next(product.glob(f"annotation/calibration/*-{band}-*")))
        gain = float(calibration.findtext(".//sigmaNought").split()[400 // 40])
        expected.append((digital_number / gain) ** 2)
    scene = open_scene(get_path(product))
    assert scene.name == product.stem
    assert scene.polarisations == ("VV", "VH")
    np.testing.assert_allclose(scene.read_calibrated(0, 400, 1, 1)[0, 0], expected, rtol=1e-5)


def test_open_scene_reads_the_annotation(product):
    scene = open_scene(product)
    assert scene.spacing == (10, 10)
    assert scene.looks == 4.4
    assert scene.get_row_time(0) == START_TIMESTAMP
    assert scene.get_row_time(99) - START_TIMESTAMP == pytest.approx(990 / 6800, rel=0.01)  # the beam moves at 6.8 km/s


def test_open_scene_reads_the_swaths_of_a_full_width_product(tmp_path):
    acquisition = open_scene(simulate_empty_sea(tmp_path, shape=(100, 26_300))).acquisition
    assert acquisition.swaths == [(0, 9049, 1717), (9050, 17_949, 1452), (17_950, 26_299, 1686)]
    assert acquisition.wavelength == pytest.approx(0.0555, rel=1e-3)
    assert acquisition.speed == pytest.approx(7590)


@pytest.mark.parametrize(("direction", "heading"), [("ascending", 350), ("descending", 190)])
def test_compute_heading_follows_the_orbit_direction(tmp_path, direction, heading):
    scene = open_scene(simulate_empty_sea(tmp_path, shape=(100, 100), orbit_direction=direction))
    assert scene.compute_heading(np.array([50]), np.array([50])) == pytest.approx([heading], abs=0.5)


@pytest.mark.parametrize("center", [(-30, 45), (180, -60), (20, 85)], ids=["Atlantic", "antimeridian", "Arctic"])
def test_open_scene_geolocates_a_product(tmp_path, center):
    simulation = simulate_scene(tmp_path, shape=(300, 400), ship_count=12, center=center)
    rows, columns, *coordinates = np.transpose([(s.row, s.col, s.longitude, s.latitude) for s in simulation.ships])
    geolocation = open_scene(simulation.product_path).geolocation
    np.testing.assert_allclose(geolocation.locate(rows, columns), coordinates, rtol=0, atol=1e-6)
    np.testing.assert_allclose(geolocation.find_pixels(*coordinates), [rows, columns], atol=0.01)


def test_open_scene_opens_only_the_requested_band(product):
    next(product.glob("annotation/calibration/*-vv-*")).unlink()
    assert open_scene(product, bands="vh").polarisations == ("VH",)


def test_open_scene_rejects_bands_that_the_product_lacks(product):
    with pytest.raises(sarjax.SarjaxError, match=r"has the bands VV\+VH.*bands='hh'"):
        open_scene(product, bands="hh")


def test_open_scene_uses_the_tie_points_of_a_product_without_xml(product):
    expected = open_scene(product).geolocation.locate(50, 250)
    shutil.rmtree(product / "annotation")
    scene = open_scene(product)
    assert scene.radiometry == "uncalibrated_db"
    np.testing.assert_allclose(scene.geolocation.locate(50, 250), expected, rtol=0, atol=1e-6)


def test_read_acquisition_returns_none_without_the_orbit(product):
    edit_xml(product, "annotation/*.xml", "<orbitList.*</orbitList>", "")
    assert read_acquisition(etree.parse(next(product.glob("annotation/*.xml"))).getroot()) is None


@pytest.mark.parametrize(
    ("pattern", "message"),
    [
        ("measurement/*", "its rasters are missing"),
        ("annotation/*-vh-*", "-vh-.*annotation or calibration XML is missing"),
        ("annotation/calibration/*-vv-*", "-vv-.*annotation or calibration XML is missing"),
    ],
)
def test_open_scene_rejects_a_product_with_a_missing_file(product, pattern, message):
    for path in product.glob(pattern):
        path.unlink()
    with pytest.raises(sarjax.SarjaxError, match=f"{product.name}.*{message}"):
        open_scene(product)


@pytest.mark.parametrize(
    ("pattern", "old", "new", "message"),
    [
        ("annotation/*.xml", "<numberOfLines>100", "<numberOfLines>16683", "100×500, but its XML says 16683×500"),
        ("annotation/*.xml", "</product>", "", "cannot be read as XML"),
        ("annotation/*.xml", "<latitude>", "<latitude>north ", "cannot be read as a Sentinel-1 annotation"),
        ("annotation/calibration/*", "sigmaNought", "betaNought", "cannot be read as a Sentinel-1 calibration"),
    ],
)
def test_open_scene_rejects_inconsistent_xml(product, pattern, old, new, message):
    edit_xml(product, pattern, old, new)
    with pytest.raises(sarjax.SarjaxError, match=f"{product.name}.*{message}"):
        open_scene(product)


def test_open_scene_rejects_an_empty_raster_file(product):
    next(product.glob("measurement/*")).write_bytes(b"")
    with pytest.raises(sarjax.SarjaxError, match=f"{product.name}.*empty"):
        open_scene(zip_product(product))


def test_open_scene_rejects_a_directory_of_two_products(product):
    shutil.copytree(product, product.with_stem("copy"))
    with pytest.raises(sarjax.SarjaxError, match="contains 2 Sentinel-1 products"):
        open_scene(product.parent)


def test_open_scene_rejects_an_slc_product(tmp_path):
    annotation = "<product><adsHeader><productType>SLC</productType></adsHeader></product>"
    with pytest.raises(sarjax.SarjaxError, match="SLC"):
        open_scene(write_files(tmp_path, {"annotation/iw1-vv.xml": annotation}))


@pytest.mark.parametrize(("version", "expected"), [("002.84", True), ("002.90", False), ("003.71", False)])
def test_open_scene_expects_border_noise_from_an_old_processor(tmp_path, version, expected):
    product = simulate_empty_sea(tmp_path, shape=(100, 100), processor_version=version)
    assert open_scene(product).has_border_noise is expected


def test_detect_finds_a_ship_beside_border_noise(tmp_path):
    product = simulate_empty_sea(tmp_path, shape=(600, 900), border_width=200, processor_version="002.36")
    for band in ("vv", "vh"):
        digital_numbers = map_raster(product, band)
        digital_numbers[:, 200:403] = np.random.default_rng(0).integers(1, 12, (600, 203))
        digital_numbers[299:302, 429:432] = 5 * np.median(digital_numbers[:, 500:])
    assert detect_pixels(product) == [(300, 430)]


def test_detect_does_not_mistake_calm_sea_for_border_noise(tmp_path):
    product = simulate_empty_sea(tmp_path, shape=(600, 900), border_width=200, processor_version="002.36")
    digital_numbers = map_raster(product, "vv")
    digital_numbers[299:302, 429:432] = 6 * np.median(digital_numbers[:, 500:])
    digital_numbers[:] = np.round(digital_numbers / 4.5)  # from -17 dB to -30 dB
    assert (300, 430) in detect_pixels(product)


def test_detect_flags_and_keeps_azimuth_ambiguities_of_a_ship_and_of_masked_land(tmp_path):
    product = simulate_empty_sea(tmp_path, shape=(1200, 1000))
    offset = 464  # rows: λ·R·PRF / 2v = 5.55 cm × 875 km × 1452 Hz / (2 × 7590 m/s)
    contrast_db_and_flags = {
        (600, 500): (40, ""),
        (600 + offset, 500): (16, "ghost"),
        (600 - offset, 500): (16, "ghost"),
        (600, 800): (40, None),  # on land, so it is not a target
        (600 - offset, 800): (16, "ghost"),
        (600 + offset, 650): (16, ""),
    }
    for band in ("vv", "vh"):
        digital_numbers = map_raster(product, band)
        sea_amplitude = np.median(digital_numbers[:50])
        for (row, column), (contrast_db, _) in contrast_db_and_flags.items():
            digital_numbers[row - 5 : row + 6, column - 1 : column + 2] = sea_amplitude * 10 ** (contrast_db / 20)
    shore = open_scene(product).geolocation.locate([570, 570, 630, 630, 570], [770, 830, 830, 770, 770])
    (tmp_path / "land.json").write_text(json.dumps({"type": "Polygon", "coordinates": [np.transpose(shore).tolist()]}))

    targets = sarjax.detect(product, land=tmp_path / "land.json")

    flags = {(target["row"], target["col"]): target["flags"] for target in targets}
    for pixel, (_, expected_flags) in contrast_db_and_flags.items():
        assert flags.get(pixel) == expected_flags, pixel
    assert all(target["confidence"] < 0.5 for target in targets if target["flags"])


@pytest.mark.parametrize("product_id", ["EA25", "6FF8", "BB15", "3768"])
def test_read_gain_reproduces_real_calibration_vectors(real_data, product_id):
    path = find_real_product(real_data, product_id)
    files = index_product_files(path, list_zip(File.from_path(path)))
    calibrations = [file for name, file in files.items() if "/calibration-" in name]
    assert calibrations
    for calibration in calibrations:
        gain = read_gain(calibration)
        for vector in ElementTree.fromstring(calibration.read()).findall(".//calibrationVector")[::12]:
            columns, expected = (np.array(vector.findtext(tag).split(), float) for tag in ("pixel", "sigmaNought"))
            np.testing.assert_allclose(gain((int(vector.findtext("line")), columns)), expected)


@pytest.mark.parametrize(("product_id", "looks"), [("EA25", 4.4), ("BB15", 10.6)], ids=["IW", "EW"])
def test_read_looks_gives_the_looks_of_each_real_mode(real_data, product_id, looks):
    assert read_looks(read_real_annotation(real_data, product_id)) == looks


@pytest.mark.parametrize("product_id", ["EA25", "BB15"], ids=["IW", "EW"])
def test_read_acquisition_gives_the_ambiguity_offset_of_the_real_azimuth_fm_rate(real_data, product_id):
    annotation = read_real_annotation(real_data, product_id)
    fm_rate = -float(annotation.findtext(".//azimuthFmRatePolynomial").split()[0])
    delay = float(annotation.findtext(".//prf")) / fm_rate
    row_count = delay / float(annotation.findtext(".//azimuthTimeInterval"))
    expected = row_count * float(annotation.findtext(".//azimuthPixelSpacing"))
    assert compute_ambiguity_offsets(read_acquisition(annotation), 0) == pytest.approx([expected], rel=0.03)


@pytest.mark.parametrize(("product_id", "expected"), [("3768", True), ("6FF8", False)], ids=["2015", "2021"])
def test_open_scene_reads_the_processor_version_of_a_real_manifest(real_data, product, product_id, expected):
    path = find_real_product(real_data, product_id)
    manifest = index_product_files(path, list_zip(File.from_path(path)))["manifest.safe"]
    (product / "manifest.safe").write_bytes(manifest.read())
    assert open_scene(product).has_border_noise is expected


@pytest.mark.parametrize(
    ("product_id", "message"),
    [("EA25", "1000×1000, but its XML says"), ("6FF8", "empty"), ("BB15", "empty"), ("3768", "missing")],
)
def test_open_scene_rejects_a_real_product_whose_rasters_were_removed(real_data, product_id, message):
    with pytest.raises(sarjax.SarjaxError, match=f"{product_id}.*{message}"):
        open_scene(find_real_product(real_data, product_id))
