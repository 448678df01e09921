import json
import os
import zipfile

import numpy as np
import pytest

import sarjax
from tests.helpers import create_band_files, create_db_pixels, encode_image, write_files, write_zip

IMAGE = np.random.default_rng(0).integers(0, 255, (200, 256), np.uint8)
VOC_ANNOTATION = (
    "<annotation><object><name>Iceberg</name>"
    "<bndbox><xmin>90</xmin><xmax>110</xmax><ymin>45</ymin><ymax>55</ymax></bndbox>"
    "</object></annotation>"
)
COCO_ANNOTATION = {
    "images": [{"id": 7, "file_name": "1.png"}],
    "categories": [{"id": 3, "name": "iceberg"}],
    "annotations": [{"image_id": 7, "category_id": 3, "bbox": [90, 45, 20, 10]}],
}


@pytest.mark.parametrize("layout", ["{split}/{label}", "set/{label}/{split}"])
def test_image_folder_infers_splits_and_labels_from_directories(tmp_path, layout):
    files = {
        f"{layout.format(split=split, label=label)}/0.png": encode_image(IMAGE + index)
        for index, (split, label) in enumerate([("Train", "cargo"), ("val", "tug"), ("test", "cargo")])
    }
    chips = sarjax.read(write_files(tmp_path, files))
    expected = [("test", "cargo"), ("train", "cargo"), ("validation", "tug")]
    assert sorted(zip(chips.splits, chips.labels, strict=True)) == expected


def test_image_folder_warns_that_nested_directories_define_no_labels(tmp_path, caplog):
    files = create_band_files("cargo/march/a", create_db_pixels(0)) | create_band_files("tug/b", create_db_pixels(1))
    chips = sarjax.read(write_files(tmp_path, files))
    assert list(chips.labels) == ["", ""]
    assert "define no classes" in caplog.text


GRADIENT = np.arange(200, dtype=np.uint8).reshape(10, 20)
DUAL_BAND_FILES = {
    "set/Cargo/1_VV.png": encode_image(GRADIENT),
    "set/Cargo/1_VH.png": encode_image(np.stack([GRADIENT // 2] * 3, -1)),
    "set/Other  Type/vv_2.png": encode_image(GRADIENT),
    "set/Other  Type/vh_2.png": encode_image(GRADIENT),
    "set/Cargo/unpaired_vv.png": encode_image(GRADIENT),
    "set/Cargo/.DS_Store": "hidden",
    "__MACOSX/set/Cargo/._1_VV.png": "hidden",
}


@pytest.mark.parametrize("is_zipped", [False, True])
def test_image_folder_pairs_band_files_and_ignores_hidden_files(tmp_path, is_zipped):
    if is_zipped:
        chips = sarjax.read(write_zip(tmp_path / "set.zip", DUAL_BAND_FILES))
    else:
        chips = sarjax.read(write_files(tmp_path, DUAL_BAND_FILES) / "set")
    assert list(chips.labels) == ["cargo", "other type"]
    assert chips.skipped == {"single-polarisation": 1}
    assert chips.radiometry == "display_8bit"
    np.testing.assert_array_equal(chips.pixels[0], np.stack([GRADIENT, GRADIENT // 2], -1))


def test_image_folder_does_not_use_the_root_directory_as_a_label(tmp_path):
    assert list(sarjax.read(write_files(tmp_path, DUAL_BAND_FILES) / "set/Cargo").labels) == [""]


def test_image_folder_reads_one_chip_from_the_path_of_one_band(tmp_path):
    assert list(sarjax.read(write_files(tmp_path, DUAL_BAND_FILES) / "set/Cargo/1_VH.png").ids) == ["1"]


@pytest.mark.parametrize(("label", "encoding"), [("货船", "utf-8"), ("散货船", "gb18030"), ("pétrolier", "cp1252")])
def test_image_folder_decodes_directory_names(tmp_path, label, encoding):
    write_files(tmp_path, {os.fsdecode(f"{label}/a.png".encode(encoding)): encode_image(IMAGE)})
    assert list(sarjax.read(tmp_path).labels) == [label]


@pytest.mark.parametrize(("label", "encoding"), [("货船", "utf-8"), ("散货船", "gb18030"), ("pétrolier", "cp437")])
def test_image_folder_decodes_zip_member_names_without_the_utf8_flag(tmp_path, label, encoding):
    encoded_name = f"{label}/a.png".encode(encoding)
    placeholder = "x" * len(encoded_name)
    archive = write_zip(tmp_path / "a.zip", {placeholder: encode_image(IMAGE)})
    archive.write_bytes(archive.read_bytes().replace(placeholder.encode(), encoded_name))
    assert not zipfile.ZipFile(archive).infolist()[0].flag_bits
    assert list(sarjax.read(archive).labels) == [label]


@pytest.mark.parametrize(
    "annotation_files",
    [
        {"labels/val/1.txt": f"1 {100 / 256} 0.25 0.1 0.1\n", "classes.txt": "ship\niceberg\n"},
        {"labels/val/1.txt": f"0 {90 / 256} .2 {110 / 256} .2 {110 / 256} .3\n", "data.yaml": "names: {0: iceberg}"},
        {"Annotations_val/1.xml": VOC_ANNOTATION},
        {"annotations/instances_val.json": json.dumps(COCO_ANNOTATION)},
    ],
    ids=["yolo", "yolo polygon", "voc", "coco"],
)
def test_image_folder_crops_a_labelled_chip_from_the_annotated_image(tmp_path, annotation_files):
    image_files = {"images/train/1.png": encode_image(IMAGE[::-1]), "images/val/1.png": encode_image(IMAGE)}
    chips = sarjax.read(write_files(tmp_path, image_files | annotation_files))
    assert list(chips.labels) == ["iceberg"]
    assert list(chips.groups) == ["images/val/1"]
    assert chips.skipped == {"no box": 1}
    np.testing.assert_array_equal(chips.pixels[0][..., 0], IMAGE[13:88, 63:138])


def test_image_folder_rejects_an_annotation_that_matches_two_images(tmp_path):
    files = {"a/1.png": encode_image(IMAGE), "b/1.png": encode_image(IMAGE), "labels/1.txt": "0 .5 .5 .1 .1"}
    with pytest.raises(sarjax.SarjaxError, match=r"1\.txt: could belong to a/1 or to b/1"):
        sarjax.read(write_files(tmp_path, files))


def test_image_folder_rejects_a_box_outside_its_image(tmp_path):
    files = {"1.png": encode_image(IMAGE), "1.txt": "0 .5 1.5 .1 .1"}
    with pytest.raises(sarjax.SarjaxError, match=r"1\.txt: .* x=128, y=300 lies outside the image of 200 rows"):
        sarjax.read(write_files(tmp_path, files))
