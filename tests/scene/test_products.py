"""Imitations of other tools' exports. Each contains one ship of +10 dB in VV and +2 dB in VH."""

import json
import shutil

import numpy as np
import pytest
import tifffile

import sarjax
from tests.helpers import create_tiny_ensemble_config, write_files, write_geotiff

ROW, COLUMN = 300, 200
HYP3_NAME = "S1A_IW_20220612T173329_DVP_RTC10_G_{}uned_1A2B"
BROWSER_NAME = "2022-06-12-00_00_2022-06-12-23_59_Sentinel-1_IW_VV+VH_{}.tiff"


@pytest.fixture
def sigma0(sea):
    sea[:, ROW - 8 : ROW + 9, COLUMN - 2 : COLUMN + 3] = np.array([10, 10**0.2])[:, None, None]
    return sea


def detect_ship(scene, **options):
    """Return the only target, after checking its position and its calibration."""
    (target,) = sarjax.detect(scene, land=None, **options)
    assert (target["row"], target["col"]) == (ROW, COLUMN)
    assert (target["peak_vv_db"], target["peak_vh_db"]) == pytest.approx((10, 2), abs=0.11)
    return target


def locate_pixels(rows, columns):
    """Return the longitude and latitude in a slightly curved ascending pass."""
    return 3 + columns * 1.47e-4 - rows * 3e-5, 54 + rows * 8.8e-5 + columns * 1.8e-5 + columns**2 * 1e-9


def format_dimap(*elements):
    bands = [("Sigma0_VH", "false"), ("Sigma0_VH_db", "true"), ("Sigma0_VV", "false")]
    band_elements = "".join(
        f"<Spectral_Band_Info><BAND_INDEX>{index}</BAND_INDEX><BAND_NAME>{name}</BAND_NAME><VIRTUAL_BAND>{is_virtual}"
        "</VIRTUAL_BAND><PHYSICAL_UNIT>intensity</PHYSICAL_UNIT></Spectral_Band_Info>"
        for index, (name, is_virtual) in enumerate(bands)
    )
    declaration = '<?xml version="1.0" encoding="ISO-8859-1"?>'
    return f"{declaration}<Dimap_Document>{''.join(elements)}{band_elements}</Dimap_Document>"


def create_envi_files(stem, values):
    row_count, column_count = values.shape
    header = f"ENVI\nsamples = {column_count}\nlines = {row_count}\nbands = 1\ndata type = 4\nbyte order = 1\n"
    return {f"{stem}.img": values.astype(">f4").tobytes(), f"{stem}.hdr": header}


@pytest.fixture
def dimap_directory(sigma0, tmp_path):
    """A BEAM-DIMAP product without terrain correction: `a.dim` and `a.data`."""
    elements, files = [], {}
    for index, name, values in ((0, "Sigma0_VH", sigma0[1]), (2, "Sigma0_VV", sigma0[0])):  # band 1 is virtual
        files |= create_envi_files(f"a.data/{name}", values)
        elements.append(
            f'<Data_File><DATA_FILE_PATH href="a.data/{name}.hdr"/><BAND_INDEX>{index}</BAND_INDEX></Data_File>'
        )
    rows, columns = np.mgrid[:701:100, :604:67]
    longitude, latitude = locate_pixels(rows, columns)
    grids = {"longitude": longitude, "latitude": latitude, "incident_angle": 30 + (columns + 0.5) / 100}
    for index, (name, values) in enumerate(grids.items(), 3):
        files |= create_envi_files(f"a.data/{name}", values)
        index_element = f"<TIE_POINT_GRID_INDEX>{index}</TIE_POINT_GRID_INDEX>"
        elements.append(
            f'<Tie_Point_Grid_File><TIE_POINT_GRID_FILE_PATH href="a.data/{name}.hdr"/>{index_element}'
            f"</Tie_Point_Grid_File><Tie_Point_Grid_Info>{index_element}"
            f"<TIE_POINT_GRID_NAME>{name}</TIE_POINT_GRID_NAME><OFFSET_X>0.5</OFFSET_X><OFFSET_Y>0.5</OFFSET_Y>"
            "<STEP_X>67</STEP_X><STEP_Y>100</STEP_Y></Tie_Point_Grid_Info>"
        )
    return write_files(tmp_path, files | {"a.dim": format_dimap(*elements)})


@pytest.mark.parametrize("step", [16, 4], ids=["tie points", "more than libgeotiff reads"])
def test_detect_reads_a_snap_geotiff_without_terrain_correction(sigma0, tmp_path, step):
    rows, columns = np.mgrid[:701:step, :604:step]
    tie_points = np.stack([columns + 0.5, rows + 0.5, 0 * rows, *locate_pixels(rows, columns), 0 * rows], -1).ravel()
    geo_keys = (1, 1, 0, 3, 1024, 0, 1, 2, 1025, 0, 1, 1, 2048, 0, 1, 4326)
    tags = [
        (33922, "d", len(tie_points), tie_points.tolist()),
        (33550, "d", 3, (1e-4, 1e-4, 0)),
        (34735, "H", 16, geo_keys),
        (65000, "s", 0, format_dimap()),
    ]
    layout = {"byteorder": ">", "planarconfig": "separate", "photometric": "minisblack", "metadata": None}
    tifffile.imwrite(tmp_path / "a.tif", sigma0[::-1], extratags=tags, **layout)
    target = detect_ship(tmp_path / "a.tif", bands="vv,vh")
    assert (target["longitude"], target["latitude"]) == pytest.approx(locate_pixels(ROW, COLUMN), abs=2e-5)


@pytest.mark.parametrize("name", ["a.dim", "a.data", "."])
def test_detect_reads_beam_dimap_without_terrain_correction(dimap_directory, name):
    target = detect_ship(dimap_directory / name)
    assert (target["longitude"], target["latitude"]) == pytest.approx(locate_pixels(ROW, COLUMN), abs=2e-5)
    assert target["incidence_deg"] == pytest.approx(32, abs=0.02)


def test_read_reads_beam_dimap_as_a_chip(dimap_directory):
    assert sarjax.read(dimap_directory).pixels[0][ROW, COLUMN] == pytest.approx([10, 2])


@pytest.mark.parametrize(
    ("unit_code", "encode"), [("gp", np.asarray), ("ga", np.sqrt), ("gd", lambda values: 10 * np.log10(values))]
)
def test_detect_reads_hyp3_as_files_directory_and_zip(sigma0, tmp_path, unit_code, encode):
    name = HYP3_NAME.format(unit_code)
    directory = write_files(tmp_path / name, {f"{name}.png": "", f"{name}_rgb.png": "", f"{name}_VV.tif.xml": "<a/>"})
    gamma0, incidence = sigma0 / np.cos(0.75, dtype="f4"), np.full_like(sigma0[:1], 0.75)  # radians
    rasters = {"VV": encode(gamma0[:1]), "VH": encode(gamma0[1:]), "inc_map": incidence, "ls_map": incidence}
    for suffix, values in rasters.items():
        write_geotiff(directory / f"{name}_{suffix}.tif", values, nodata=0)
    archive = shutil.make_archive(directory, "zip", tmp_path, name)
    for scene in (directory, archive, sorted(directory.glob("*.tif")), sorted(directory.glob("*_V?.tif"))):
        assert detect_ship(scene)["incidence_deg"] == 42.97


def test_detect_reads_an_earth_engine_zip(sigma0, tmp_path):
    sigma0_db = 10 * np.log10(sigma0)
    sigma0_db[:, :, :50] = -np.inf
    directory = tmp_path / "download"
    directory.mkdir()
    for band, values in {"VV": sigma0_db[:1], "VH": sigma0_db[1:], "angle": np.full((1, 7, 6), 38.5, "f4")}.items():
        write_geotiff(directory / f"download.{band}.tif", values)
    assert detect_ship(shutil.make_archive(directory, "zip", directory))["incidence_deg"] == 38.5


def write_browser_display_layer(directory, sigma0):
    values = np.stack([(np.log10(sigma0[0]) / 2 + 1).clip(0)] * 3)
    return write_geotiff(directory / BROWSER_NAME.format("VV_-_decibel_gamma0"), values)


def test_detect_reads_the_raw_layers_of_a_copernicus_browser_download(sigma0, tmp_path):
    for band, values in zip(("VV", "VH"), sigma0, strict=True):
        write_geotiff(tmp_path / BROWSER_NAME.format(f"{band}_(Raw)"), np.stack([values, np.ones_like(values)]))
    write_browser_display_layer(tmp_path, sigma0)
    detect_ship(tmp_path)


def test_detect_rejects_a_copernicus_browser_display_layer(sigma0, tmp_path):
    with pytest.raises(sarjax.SarjaxError, match="scaled for display"):
        sarjax.detect(write_browser_display_layer(tmp_path, sigma0), unit="linear")


def test_detect_rejects_a_16_bit_copernicus_browser_layer(sigma0, tmp_path):
    path = write_geotiff(tmp_path / BROWSER_NAME.format("VH_(Raw)"), (65535 * sigma0[1:].clip(0, 1)).astype("u2"))
    with pytest.raises(sarjax.SarjaxError, match="32-bit floats"):
        sarjax.detect(path)


@pytest.mark.parametrize("name", ["a.csv", "a.geojson"])
def test_detect_skips_and_counts_positions_without_coordinates(sigma0, geotiff, tmp_path, caplog, name):
    scene = geotiff(sigma0)
    ship = detect_ship(scene)
    point = {"type": "Point", "coordinates": [ship["longitude"], ship["latitude"]]}
    geometries = {3: point, 1: None, 2: None}
    features = [{"type": "Feature", "id": key, "geometry": geometry} for key, geometry in geometries.items()]
    files = {
        "a.csv": f"mmsi,lon,lat\n1,181,91\n2,,\n3,{ship['longitude']},{ship['latitude']}",
        "a.geojson": json.dumps({"type": "FeatureCollection", "features": features}),
    }
    (target,) = sarjax.detect(scene, positions=write_files(tmp_path, files) / name)
    assert target["id"] == "3"
    assert (target["row"], target["col"]) == (ROW, COLUMN)
    assert caplog.text.count("skipped: 2 (no position)") == 1


@pytest.mark.parametrize(
    ("chip_fields", "encode", "options"),
    [
        ({"polarisations": ["VH"]}, np.asarray, {}),
        ({"polarisations": None, "framed_by_length": True}, np.asarray, {}),
        (
            {"polarisations": ["VV"], "radiometry": "uncalibrated_db"},
            lambda values: (600 * np.sqrt(values)).astype("u2"),
            {},
        ),
        (
            {"polarisations": None, "radiometry": "display_8bit"},
            lambda values: (80 * np.sqrt(values)).astype("u1"),
            {"unit": "display"},
        ),
    ],
)
def test_detect_exports_the_chips_that_a_single_band_model_classified(
    sigma0, geotiff, tmp_path, chip_fields, encode, options
):
    chips = sarjax.simulate(24)
    chips = chips.replace(pixels=[pixels[..., :1] + 50 for pixels in chips.pixels], simulated=False, **chip_fields)
    run = sarjax.train(create_tiny_ensemble_config("svm"), chips, tmp_path / "run")["run"]
    scene = geotiff(encode(sigma0), pixel=(10, 5))
    (target,) = sarjax.detect(scene, model=run, land=None, chips=tmp_path / "chips", **options)
    exported_chips = sarjax.read(tmp_path / "chips")
    assert exported_chips.framed_by_length == chips.framed_by_length
    assert exported_chips.spacing.tolist() == [[10, 10]]
    assert sarjax.load(run).predict_proba(exported_chips)[0, 0] == pytest.approx(target["p_cargo"], abs=1e-4)
