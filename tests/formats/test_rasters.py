"""Tests that every encoding of raster values is read correctly or rejected, both as a chip and as a scene."""

from typing import NamedTuple

import numpy as np
import pytest
import rasterio
import tifffile
from PIL import Image

import sarjax
from sarjax.scene.opening import open_scene
from tests.helpers import create_db_pixels, write_geotiff

DB = np.moveaxis(create_db_pixels(0, (24, 30)), -1, 0)
LINEAR = 10 ** (DB / 10)
DUAL_POL = ("VV", "VH")
GRAY = np.arange(240, dtype=np.uint8).reshape(12, 20)


class DecodedImage(NamedTuple):
    polarisations: tuple[str, ...]
    decibels: np.ndarray  # [bands, rows, columns]


def read_as_chip(path, **options):
    chips = sarjax.read(path, **options)
    return DecodedImage(chips.polarisations, np.moveaxis(chips.pixels[0], -1, 0))


def read_as_scene(path, **options):
    scene = open_scene(path, **options)
    return DecodedImage(
        scene.polarisations, np.moveaxis(10 * np.log10(scene.read_calibrated(0, 0, *scene.shape)), -1, 0)
    )


@pytest.fixture(params=[read_as_chip, read_as_scene], ids=["chip", "scene"])
def reader(request):
    return request.param


@pytest.mark.parametrize(
    ("values", "names", "options"),
    [
        (np.round(100 * DB).astype("i2"), DUAL_POL, {"scales": [0.01] * 2}),
        (np.round(200 * (DB + 50)).astype("u2"), DUAL_POL, {"scales": [0.005] * 2, "offsets": [-50] * 2}),
        (np.round(1e7 * LINEAR).astype("i4"), DUAL_POL, {"scales": [1e-7] * 2}),
        (np.stack([DB[0], LINEAR[1]]), DUAL_POL, {}),
        (np.sqrt(LINEAR), DUAL_POL, {"units": ["amplitude"] * 2}),
        (np.sqrt(LINEAR[::-1]), ("sigma0_amplitude_vh", "sigma0_amplitude_vv"), {}),
        (np.stack([DB[0] - DB[1], DB[1], 0 * DB[0] + 1, DB[0]]), ("VV/VH", "VHdB", "dataMask", "VVdB"), {}),
        (np.stack([*(9e4 * LINEAR), *LINEAR]), ("Intensity_VV", "Intensity_VH", "Sigma0_VV", "Sigma0_VH"), {}),
        (np.stack([*(2 * LINEAR), 0 * DB[0] + 60]), ("Gamma0_VV", "Gamma0_VH", "incidenceAngleFromEllipsoid"), {}),
    ],
    ids=["scale", "offset", "linear scale", "mixed units", "unit tag", "amplitude", "ratio", "calibrated", "gamma"],
)
def test_reader_converts_declared_encoding_to_sigma0(tmp_path, reader, values, names, options, caplog):
    image = reader(write_geotiff(tmp_path / "a.tif", values, names, **options))
    assert image.polarisations == DUAL_POL
    np.testing.assert_allclose(image.decibels, DB, atol=0.01)
    assert caplog.text.count("read VV+VH as ") == 1


@pytest.mark.parametrize(
    ("values", "name", "options", "message"),
    [
        (DB, "a", {"unit": "linear"}, "negative values look like dB"),
        (DB, "a", {"unit": "dn"}, "negative values look like dB"),
        (LINEAR, "a", {"unit": "db"}, "linear or scaled for display"),
        ((DB / 40 + 1).clip(0, 1), "a_decibel", {}, "scaled for display"),
        ((DB / 40 + 1).clip(0, 1), "a_decibel", {"unit": "linear"}, "name or tags declare db"),
        (np.round(100 * DB).astype("i2"), "a", {"unit": "db"}, "need a scale"),
        (np.round(1e4 * LINEAR).astype("u2"), "a", {"unit": "linear"}, "uncalibrated"),
        (np.sqrt(LINEAR) * 1j, "a", {"unit": "linear"}, "complex values are amplitudes"),
        (np.sqrt(LINEAR), "a_amplitude", {"unit": "linear"}, "name or tags declare amplitude"),
        (LINEAR, "a_beta0", {}, "β⁰"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_reader_rejects_unit_that_values_contradict(tmp_path, reader, values, name, options, message):
    with pytest.raises(sarjax.SarjaxError, match=f"{name}.tif: .*{message}"):
        reader(write_geotiff(tmp_path / f"{name}.tif", values, DUAL_POL), **options)


def test_reader_names_contradicted_unit_in_python_spelling(tmp_path, reader):
    with pytest.raises(sarjax.SarjaxError, match="got unit='linear', but"):
        reader(write_geotiff(tmp_path / "a.tif", DB, DUAL_POL), unit="linear")


@pytest.mark.parametrize("bands", ["vv,vh", "vh,vv"])
def test_reader_never_renames_named_bands(tmp_path, reader, bands):
    path = write_geotiff(tmp_path / "a.tif", DB[::-1], ("VH", "VV"))
    np.testing.assert_allclose(reader(path, bands=bands).decibels, DB, atol=1e-4)


def test_reader_selects_among_named_bands(tmp_path, reader):
    image = reader(write_geotiff(tmp_path / "a.tif", DB[::-1], ("VH", "VV")), bands="vv")
    assert image.polarisations == ("VV",)
    assert image.decibels == pytest.approx(DB[:1], abs=1e-4)


def test_reader_assigns_bands_to_unnamed_bands_in_order(tmp_path, reader):
    path = write_geotiff(tmp_path / "a.tif", DB[::-1])
    np.testing.assert_allclose(reader(path, bands="vh,vv").decibels, DB, atol=1e-4)


def test_reader_rejects_swapped_bands(tmp_path, reader):
    with pytest.raises(sarjax.SarjaxError, match=r"a\.tif: .* 10 dB brighter .* swapped"):
        reader(write_geotiff(tmp_path / "a.tif", DB[::-1]), bands="vv,vh")


def test_reader_rejects_file_name_that_contradicts_band_name(tmp_path, reader):
    with pytest.raises(sarjax.SarjaxError, match="is named VH, but contains VV"):
        reader(write_geotiff(tmp_path / "a_vh.tif", DB[:1], DUAL_POL))


def test_reader_sorts_all_quad_pol_bands(tmp_path, reader):
    image = reader(write_geotiff(tmp_path / "a.tif", np.vstack([DB + 1, DB[::-1]]), ("HH", "HV", "VH", "VV")))
    assert image.polarisations == ("VV", "VH", "HH", "HV")
    assert image.decibels == pytest.approx(np.vstack([DB, DB + 1]), abs=1e-4)


@pytest.mark.parametrize("values", [DB, np.moveaxis(LINEAR, 0, -1).astype(float)], ids=["bands first", "bands last"])
def test_reader_accepts_numpy_arrays(tmp_path, reader, values):
    np.save(tmp_path / "a.npy", values)
    np.testing.assert_allclose(reader(tmp_path / "a.npy", bands="vv,vh").decibels, DB, atol=1e-4)


def test_read_rejects_pickled_array(tmp_path):
    np.save(tmp_path / "a.npy", np.array([[{}]]), allow_pickle=True)
    with pytest.raises(sarjax.SarjaxError, match=r"a\.npy: cannot be read"):
        sarjax.read(tmp_path)


@pytest.fixture
def raster_with_incidence(tmp_path):
    angles = np.broadcast_to(np.linspace(30, 32.9, 30, dtype="f4"), (1, 24, 30))
    return write_geotiff(tmp_path / "a.tif", np.vstack([DB, angles]), (*DUAL_POL, "angle"))


def test_read_takes_median_of_incidence_band(raster_with_incidence):
    assert sarjax.read(raster_with_incidence).incidence.tolist() == [31.45]


def test_open_scene_samples_incidence_band(raster_with_incidence):
    incidence = open_scene(raster_with_incidence).get_incidence(np.array([3, 9]), np.array([0, 20]))
    np.testing.assert_allclose(incidence, [30, 32])


VALID_MASK = np.tile(np.arange(20) >= 5, (12, 1))


@pytest.fixture(params=["no-data value", "mask band", "alpha band"])
def masked_raster(request, tmp_path):
    """An 8-bit raster of `GRAY` in which the pixels outside `VALID_MASK` are marked as missing."""
    path = tmp_path / "a_vv.tif"
    values = np.where(VALID_MASK, GRAY, np.uint8(255))
    if request.param == "alpha band":
        alpha = VALID_MASK.astype("u1") * 255
        tifffile.imwrite(path, np.dstack([values, alpha]), photometric="minisblack", extrasamples=[2])
    else:
        write_geotiff(path, values[None], nodata=255 if request.param == "no-data value" else None)
    if request.param == "mask band":
        with rasterio.open(path, "r+") as dataset:
            dataset.write_mask(VALID_MASK)
    return path


def test_read_replaces_masked_pixels_by_median(masked_raster):
    expected = np.where(VALID_MASK, GRAY, np.median(GRAY[VALID_MASK]))
    np.testing.assert_array_equal(sarjax.read(masked_raster).pixels[0][..., 0], expected)


def test_open_scene_replaces_masked_pixels_by_zero(masked_raster):
    expected = (VALID_MASK * GRAY.astype(float)) ** 2
    np.testing.assert_array_equal(open_scene(masked_raster, unit="dn").read(0, 0, 12, 20)[0], expected)


def test_read_applies_palette(tmp_path):
    image = Image.fromarray(255 - GRAY).convert("P")
    image.putpalette(np.arange(255, -1, -1).repeat(3).tolist())
    image.save(tmp_path / "a.png")
    np.testing.assert_array_equal(sarjax.read(tmp_path / "a.png").pixels[0][..., 0], GRAY)


def test_read_inverts_min_is_white_tiff(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", 255 - GRAY, photometric="miniswhite")
    np.testing.assert_array_equal(sarjax.read(tmp_path / "a.tif").pixels[0][..., 0], GRAY)
