import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st

import sarjax
from tests.helpers import create_band_files, create_db_pixels, encode_image, encode_tiff, write_files

DB_PIXELS = create_db_pixels(0, (12, 17))
LINEAR_PIXELS = 10 ** (DB_PIXELS / 10)
NOISE_IMAGE = np.random.default_rng(0).integers(0, 255, (64, 64), np.uint8)
BAND_FILES = create_band_files("a", DB_PIXELS)
GDAL_METADATA_TAG = 42112


def convert_from_db(decibels, unit):
    amplitude = 10 ** (decibels / 20)
    return {"db": decibels, "linear": amplitude**2, "amplitude": amplitude, "complex": amplitude * 1j}[unit]


@given(
    shape=st.tuples(st.integers(5, 30), st.integers(5, 30)),
    unit=st.sampled_from(["db", "linear", "amplitude", "complex"]),
    dtype=st.sampled_from(["f4", "f8"]),
    layout=st.sampled_from(["file per band", "bands last", "bands first", "pages"]),
    compression=st.sampled_from([None, "zlib", "lzw"]),
    is_vh_first=st.booleans(),
)
def test_read_image_returns_the_same_chip_for_every_encoding_of_sigma0(
    tmp_path_factory, shape, unit, dtype, layout, compression, is_vh_first
):
    expected, directory = create_db_pixels(1, shape), tmp_path_factory.mktemp("chip")
    values = convert_from_db(expected.astype(dtype), unit)
    values, bands = (values[..., ::-1], "VH,VV") if is_vh_first else (values, "VV,VH")
    if layout == "file per band":
        write_files(directory, create_band_files("a", values, bands.split(",")))
    elif layout == "pages":
        for band_index in (0, 1):
            tifffile.imwrite(directory / "a.tif", values[..., band_index], append=True)
    else:
        stored_values = values if layout == "bands last" else np.moveaxis(values, -1, 0)
        write_files(directory, {"a.TIFF": encode_tiff(stored_values, compression=compression)})
    chips = sarjax.read(directory, bands=bands, unit=None if unit in ("db", "linear") else "amplitude")
    assert list(chips.ids) == ["a"]
    assert chips.radiometry == "sigma0_db"
    np.testing.assert_allclose(chips.pixels[0], expected, atol=1e-4)


@pytest.mark.parametrize(
    ("values", "nodata"),
    [
        *((DB_PIXELS, nodata) for nodata in (np.nan, -np.inf, -9999, 0)),
        *((LINEAR_PIXELS, nodata) for nodata in (0, np.inf, -1e-3)),
    ],
)
def test_read_image_fills_nodata_with_the_band_median(tmp_path, values, nodata):
    values = values.copy()
    values[:, :10] = nodata
    expected = DB_PIXELS.copy()
    expected[:, :10] = np.median(DB_PIXELS[:, 10:], (0, 1))
    chips = sarjax.read(write_files(tmp_path, create_band_files("a", values)))
    np.testing.assert_allclose(chips.pixels[0], expected, atol=1e-4)


def test_read_image_orders_bands_by_their_descriptions(tmp_path):
    items = "".join(
        f'<Item name="DESCRIPTION" sample="{index}" role="description">Sigma0_{band}</Item>'
        for index, band in enumerate(("HV", "HH"))
    )
    tag = (GDAL_METADATA_TAG, "s", 0, f"<GDALMetadata>{items}</GDALMetadata>")
    chips = sarjax.read(write_files(tmp_path, {"a.tif": encode_tiff(DB_PIXELS[..., ::-1], extratags=[tag])}))
    assert chips.polarisations == ("HH", "HV")
    np.testing.assert_array_equal(chips.pixels[0], DB_PIXELS)


def test_read_image_converts_digital_numbers_to_display_values(tmp_path):
    digital_numbers = np.array([[10, 100, 10_000]], np.uint16)[..., None].repeat(2, -1)
    chips = sarjax.read(write_files(tmp_path, create_band_files("a", digital_numbers)), unit="dn")
    assert chips.radiometry == "display_8bit"
    assert chips.pixels[0][0, :, 0].tolist() == [0, 85, 255]


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"a.tif": encode_tiff(DB_PIXELS)}, "a.tif.*bands.*vv,vh"),
        (create_band_files("a", (LINEAR_PIXELS * 9000).astype(np.uint16)), r"a_vv.tif.*\bunit\b"),
        (create_band_files("a", LINEAR_PIXELS * 9000), r"a_vv.tif.*\bunit\b"),
        (BAND_FILES | {"a_vh.tif": encode_tiff(DB_PIXELS[:5, :, 1])}, "a_vv.tif has shape.*a_vh.tif"),
        (BAND_FILES | {"a_vh.tif": encode_tiff(DB_PIXELS[..., 1])[:500]}, "a_vh.tif: cannot be read"),
        (BAND_FILES | {"a_vh.tiff": b""}, "same band"),
        ({"a_vv.png": encode_image(NOISE_IMAGE)[:-400]}, "a_vv.png: cannot be read"),
        ({"a_vv.jpg": encode_image(NOISE_IMAGE, "jpeg")[:-400]}, "a_vv.jpg: cannot be read"),
        ({"a_vv.tif": '<VRTDataset rasterXSize="1" rasterYSize="1"/>'}, "a_vv.tif: cannot be read"),
        ({"a.tif": encode_tiff(np.zeros((3000, 9), np.uint8), compression="zlib")}, "a.tif.*limit of 2048"),
        ({"a.zip": b"PK\3\4 truncated"}, "a.zip: cannot be read"),
        ({"notes.md": b"nothing"}, "contains no chips"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_read_image_names_an_ambiguous_or_corrupt_file(tmp_path, files, message):
    with pytest.raises(sarjax.SarjaxError, match=message):
        sarjax.read(write_files(tmp_path, files))
