import os
import time
import zipfile

import numpy as np
import pytest

import sarjax
from sarjax.data.options import ReadOptions
from sarjax.data.readers import discovery, opensarship
from tests.helpers import (
    PRODUCT,
    create_band_files,
    create_db_pixels,
    create_opensarship_files,
    encode_image,
    format_kaggle_json,
    write_files,
    write_zip,
)

IMAGE = np.random.default_rng(0).integers(0, 255, (200, 256), np.uint8)
CLASS_FILES = create_band_files("cargo/a", create_db_pixels(0)) | create_band_files("tug/b", create_db_pixels(1))
PRODUCTS = [PRODUCT.format("DV", f"{index:04d}") for index in range(12)]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("preview.png", encode_image(np.zeros((3000, 9, 3), np.uint8))),
        ("cargo/a.png", encode_image(IMAGE)),
        ("cargo/a.xml", "<metadata><mmsi>1</mmsi></metadata>"),
        ("cargo/a.txt", "observed on Monday"),
        ("ais.csv", "MMSI,LAT,LON\n" + "1,2,3\n" * 100_000),
        ("labels.csv", "name,kind\na,cargo"),
        ("meta.json", '{"info": {}}'),
        ("more.tar.gz", "?"),
        ("tug/c.bmp", "?"),
    ],
    ids=lambda value: value if len(value) < 12 else "",
)
def test_discovery_ignores_and_reports_an_unrelated_file(tmp_path, caplog, name, content):
    chips = sarjax.read(write_files(tmp_path, CLASS_FILES | {name: content}))
    assert list(chips.ids) == ["cargo/a", "tug/b"]
    assert list(chips.labels) == ["cargo", "tug"]
    assert chips.skipped == {}
    assert f"not read: {name}" in caplog.text


def test_discovery_reads_a_kaggle_file_beside_a_plot(tmp_path):
    files = {"train.json": format_kaggle_json(sarjax.simulate(2, "iceberg")), "plot.png": encode_image(IMAGE)}
    assert len(sarjax.read(write_files(tmp_path, files))) == 2


def test_discovery_reports_a_directory_that_cannot_be_listed(tmp_path, monkeypatch):
    def scan_directory(path, original_scandir=os.scandir):
        if str(path).endswith("tug"):
            raise PermissionError(13, "Permission denied", str(path))
        return original_scandir(path)

    write_files(tmp_path, CLASS_FILES)
    monkeypatch.setattr(os, "scandir", scan_directory)
    with pytest.raises(sarjax.SarjaxError, match="tug: Permission denied"):
        sarjax.read(tmp_path)


def test_discovery_rejects_a_zip_that_exceeds_the_expansion_limit(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("a_vv.tif", b"0")
        archive.filelist[0].file_size = 1 << 31
    with pytest.raises(sarjax.SarjaxError, match=r"a\.zip: .*2048 MB"):
        sarjax.read(tmp_path / "a.zip")


def test_discovery_never_extracts_zip_members(tmp_path):
    (tmp_path / "input").mkdir()
    files = create_band_files("../outside", create_db_pixels()) | create_band_files("a", create_db_pixels())
    chips = sarjax.read(write_zip(tmp_path / "input" / "a.zip", files))
    assert list(chips.ids) == ["a"]
    assert [path.name for path in tmp_path.rglob("*")] == ["input", "a.zip"]


@pytest.fixture
def scene_directory(tmp_path):
    """One zip archive with one chip for each of `PRODUCTS`."""
    for product in PRODUCTS:
        write_zip(tmp_path / f"{product}.zip", create_opensarship_files(product, [("Cargo", 1, create_db_pixels())]))
    return tmp_path


@pytest.fixture
def decoded_products(monkeypatch):
    """The products that two threads have decoded so far. The first is delayed, so that it finishes out of order."""
    products = []

    def read_scene(scene, label_source, original_read_scene=opensarship.read_scene):
        if scene.product == PRODUCTS[0]:
            time.sleep(0.1)
        products.append(scene.product)
        return original_read_scene(scene, label_source)

    monkeypatch.setattr(discovery, "THREAD_COUNT", 2)
    monkeypatch.setattr(opensarship, "read_scene", read_scene)
    return products


def test_read_path_yields_scenes_in_file_order(scene_directory, decoded_products):
    records = discovery.read_path(scene_directory, ReadOptions(), ())
    assert [record.chip.id.partition("/")[0] for record in records] == PRODUCTS


def test_read_path_decodes_a_bounded_number_of_scenes_ahead(scene_directory, decoded_products):
    records = discovery.read_path(scene_directory, ReadOptions(), ())
    next(records)
    records.close()
    assert len(decoded_products) <= 2 * discovery.THREAD_COUNT
