import numpy as np
import pytest

import sarjax
from tests.helpers import PRODUCT, create_db_pixels, create_opensarship_files, write_files, write_zip

VV_VH_PRODUCT = PRODUCT.format("DV", "AAA0")
VV_PRODUCT = PRODUCT.format("SV", "AAA1")
HH_HV_PRODUCT = PRODUCT.format("DH", "AAA2")
SHIPS = [  # with VH first, as the data set stores it
    ("Cargo", 412000001, create_db_pixels(0)[..., ::-1]),
    ("Other Type", 0, create_db_pixels(1, (13, 13))[..., ::-1]),
]


@pytest.fixture(params=["version 1", "version 2", "extracted and renamed", "nested zip"])
def scene_path(request, tmp_path):
    """One scene with `SHIPS`, in each layout that users have."""
    files = create_opensarship_files(VV_VH_PRODUCT, SHIPS, f"{VV_VH_PRODUCT}/" if request.param == "version 1" else "")
    if request.param == "extracted and renamed":
        return write_files(tmp_path / "my scene", files)
    path = write_zip(tmp_path / f"{VV_VH_PRODUCT}(1).zip", files | {"__MACOSX/Patch_Cal/._Cargo_x1_y1.tif": "hidden"})
    if request.param == "nested zip":
        return write_zip(tmp_path / "all.zip", {f"all/{path.name}": path.read_bytes()})
    return path


@pytest.fixture(scope="module")
def real_chips(real_data):
    return sarjax.read(real_data / "opensarship")


def test_opensarship_reader_decodes_calibrated_pixels(scene_path):
    chips = sarjax.read(scene_path)
    assert chips.polarisations == ("VV", "VH")
    assert chips.radiometry == "sigma0_db"
    assert chips.framed_by_length
    np.testing.assert_allclose(chips.pixels[0], create_db_pixels(0), atol=1e-4)


def test_opensarship_reader_attaches_the_ship_metadata(scene_path):
    chips = sarjax.read(scene_path)
    assert list(chips.ids) == [f"{VV_VH_PRODUCT}/Cargo_x100_y7", f"{VV_VH_PRODUCT}/Other Type_x101_y7"]
    assert list(chips.labels) == ["cargo", "other type"]
    assert list(chips.groups) == ["412000001", ""]
    assert chips.incidence.tolist() == [34.5, 34.5]
    assert chips.lengths.tolist() == [190, 190]


def test_opensarship_reader_provides_elaborated_labels(scene_path):
    assert list(sarjax.read(scene_path, label="elaborated").labels) == ["bulk carrier"] * 2


def test_opensarship_reader_projects_slc_spacing_to_ground_range(tmp_path):
    for name, product in {"grd": VV_VH_PRODUCT, "slc": VV_VH_PRODUCT.replace("GRDH", "SLC_")}.items():
        write_zip(tmp_path / f"{name}.zip", create_opensarship_files(product, SHIPS[:1]))
    expected = [[14, 2.3], [14, 2.3 / np.sin(np.radians(34.5))]]
    np.testing.assert_allclose(sarjax.read(tmp_path).spacing, expected, atol=0.01)


@pytest.fixture
def mixed_directory(tmp_path):
    """Scenes of three polarisation modes, one of which is present twice."""
    for name, product, ships in [
        ("a", HH_HV_PRODUCT, [("Cargo", 1, create_db_pixels(3))]),
        ("b", VV_VH_PRODUCT, SHIPS),
        ("b copy", VV_VH_PRODUCT, SHIPS),
        ("c", VV_PRODUCT, [("Cargo", 2, create_db_pixels(4)[..., 0])] * 3),
    ]:
        write_zip(tmp_path / f"{name}.zip", create_opensarship_files(product, ships))
    return tmp_path


def test_opensarship_reader_counts_skipped_chips_by_reason(mixed_directory):
    chips = sarjax.read(mixed_directory)
    assert len(chips) == 2
    assert chips.skipped == {"duplicate": 2, "single-polarisation": 3, "other polarisations": 1}


def test_opensarship_reader_selects_the_requested_bands(mixed_directory):
    assert sarjax.read(mixed_directory, bands="hh,hv").polarisations == ("HH", "HV")


@pytest.mark.parametrize("band_order", [[0, 1], [1, 0]])
def test_opensarship_reader_puts_hh_first_for_either_stored_order(tmp_path, band_order):
    files = create_opensarship_files(HH_HV_PRODUCT, [("Cargo", 1, create_db_pixels(3)[..., band_order])])
    np.testing.assert_allclose(sarjax.read(write_files(tmp_path, files)).pixels[0], create_db_pixels(3), atol=1e-4)


@pytest.mark.parametrize("name", ["Ship.xml", "Patch_Cal/Cargo_x100_y7.tif"])
def test_opensarship_reader_names_a_truncated_member(tmp_path, name):
    files = create_opensarship_files(VV_VH_PRODUCT, SHIPS)
    with pytest.raises(sarjax.SarjaxError, match=f"scene.zip!{name}"):
        sarjax.read(write_zip(tmp_path / "scene.zip", files | {name: files[name][:400]}))


def test_opensarship_reader_finds_the_real_dual_polarisation_chips(real_chips):
    assert len(real_chips) == 134
    assert real_chips.skipped == {"single-polarisation": 180}
    assert list(real_chips.count_labels().items())[:3] == [("cargo", 80), ("tanker", 26), ("other type", 24)]


def test_opensarship_reader_puts_vv_first_in_real_chips(real_chips):
    assert all(pixels[..., 0].mean() > pixels[..., 1].mean() for pixels in real_chips.pixels)


def test_opensarship_reader_finds_the_ship_record_of_every_real_chip(real_chips):
    assert all(real_chips.groups)
    assert np.isfinite(real_chips.incidence).all()
    index = [chip_id.endswith("2D00/Cargo_x4674_y3400") for chip_id in real_chips.ids].index(True)
    assert real_chips.groups[index] == "477207300"
    assert real_chips.incidence[index] == 34.00937


def test_opensarship_reader_includes_every_real_chip_for_a_single_band(real_data, real_chips):
    vv_chips = sarjax.read(real_data / "opensarship", bands="vv")
    assert len(vv_chips) == 314
    assert vv_chips.polarisations == ("VV",)
    assert vv_chips.skipped == {}
    np.testing.assert_array_equal(vv_chips[vv_chips.ids == real_chips.ids[0]].pixels[0], real_chips.pixels[0][..., :1])
