import csv
import io

import numpy as np
import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import sarjax
from tests.helpers import create_band_files, create_db_pixels, encode_tiff, read_csv, write_files

HEADER = ["id", "vv", "vh", "label", "group", "incidence"]
ROWS = [
    ["007", "chips/à_vv.tif", "chips/à_vh.tif", "Pétrolier", "1", "34.5"],
    ["1e3", "chips/b_vv.tif", "chips/b_vh.tif", "NA", "", ""],
]
VARIATIONS = [
    *("upper-case header", "padded cells", "empty rows", "title row"),
    *("decimal comma", "backslashes", "quoted cells", "empty columns"),
]


@pytest.fixture(scope="module")
def chip_directory(tmp_path_factory):
    files = (
        create_band_files("chips/à", create_db_pixels(0))
        | create_band_files("chips/b", create_db_pixels(1))
        | {"both.tif": encode_tiff(create_db_pixels(2))}
    )
    return write_files(tmp_path_factory.mktemp("chips"), files)


@pytest.fixture(scope="module")
def csv_path(chip_directory):
    return chip_directory / "manifest.csv"


def format_manifest(delimiter, line_ending, variations):
    rows = [[cell.upper() if "upper-case header" in variations else cell for cell in HEADER], *map(list, ROWS)]
    if "decimal comma" in variations:
        rows[1][5] = "34,5"
    if "backslashes" in variations:
        rows = [[cell.replace("/", "\\") for cell in row] for row in rows]
    if "padded cells" in variations:
        rows = [[f" {cell} " for cell in row] for row in rows]
    if "empty columns" in variations:
        rows = [[*row, "", ""] for row in rows]
    if "empty rows" in variations:
        rows = [[], rows[0], [""] * 6, *rows[1:], []]
    if "title row" in variations:
        rows = [["Ships, March; checked"], *rows]
    quoting = csv.QUOTE_ALL if "quoted cells" in variations else csv.QUOTE_MINIMAL
    buffer = io.StringIO()
    csv.writer(buffer, delimiter=delimiter, lineterminator=line_ending, quoting=quoting).writerows(rows)
    return buffer.getvalue()


@given(
    delimiter=st.sampled_from(",;\t"),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    line_ending=st.sampled_from(["\n", "\r\n", "\r"]),
    variations=st.sets(st.sampled_from(VARIATIONS)),
)
def test_manifest_reads_the_same_in_every_spreadsheet_dialect(csv_path, delimiter, encoding, line_ending, variations):
    csv_path.write_bytes(format_manifest(delimiter, line_ending, variations).encode(encoding))
    chips = sarjax.read(csv_path)
    assert list(chips.ids) == ["007", "1e3"]
    assert list(chips.labels) == ["pétrolier", "na"]
    assert list(chips.groups) == ["1", ""]
    assert chips.incidence[0] == 34.5
    np.testing.assert_array_equal(chips.pixels[1], create_db_pixels(1))


def test_manifest_reads_a_multi_band_file_and_skips_a_single_band(csv_path):
    csv_path.write_text("file,vv,vh\nboth.tif,,\n,chips/b_vv.tif,\n")
    chips = sarjax.read(csv_path, bands="vv,vh")
    assert list(chips.ids) == ["both"]
    assert chips.skipped == {"single-polarisation": 1}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("name,label\na,b", "no header row"),
        ("vv,vh\nchips/b_vv.tif,missing.tif", "line 2.*missing.tif: no such file"),
        ("vv,vh,incidence\nchips/b_vv.tif,chips/b_vh.tif,34,5", "line 2: cells do not match"),
        ("vv,vh,incidence\nchips/b_vv.tif,chips/b_vh.tif,steep", "line 2: incidence: 'steep'"),
        ("vv,vh,Label,label\n", "two columns named 'label'"),
        ("id,vv,label\n1,chips/b_vv.tif,a\n1,chips/b_vv.tif,b", "line 3.*also on line 2"),
        ("vv,vh\nchips/b_vh.tif,chips/b_vv.tif\n", "line 2.*b_vh.tif: expected the single band VV, got VH"),
    ],
)
def test_manifest_error_names_the_file_and_the_line(csv_path, text, message):
    csv_path.write_text(text)
    with pytest.raises(sarjax.SarjaxError, match=f"manifest.csv.*{message}"):
        sarjax.read(csv_path)


@pytest.mark.parametrize("encoding", ["utf-8", "gb18030"])
def test_manifest_decodes_chinese_labels(csv_path, encoding):
    labels = ["货船", "渔船", "客船"]
    rows = "".join(f"{index},chips/b_vv.tif,{label}\n" for index, label in enumerate(labels))
    csv_path.write_text(f"id,vv,label\n{rows}", encoding=encoding)
    assert list(sarjax.read(csv_path).labels) == labels


def test_manifest_warns_about_labels_that_differ_only_in_punctuation(csv_path, caplog):
    csv_path.write_text("id,vv,label\n1,chips/b_vv.tif,Cargo\n2,chips/b_vv.tif,cargo\n3,chips/b_vv.tif,cargo.\n")
    assert list(sarjax.read(csv_path).labels) == ["cargo", "cargo", "cargo."]
    assert "the labels 'cargo' and 'cargo.' differ only in punctuation" in caplog.text


def test_manifest_reads_a_workbook_with_column_aliases(chip_directory, caplog):
    workbook = openpyxl.Workbook()
    workbook.active.append(["Notes on this set"])
    sheet = workbook.create_sheet("chips")
    sheet.append(["Chip ID", "VV path", "vh_path", "Class", "MMSI", "Set", "Length (m)", "Flag"])
    sheet.append([1, "chips/b_vv.tif", "chips/b_vh.tif", "Tug", 477207300, "Val", 31.5, "HK"])
    sheet.append([2, "chips/à_vv.tif", "chips/à_vh.tif", "Tug", "0", "train", 0, "HK"])
    workbook.save(chip_directory / "manifest.xlsx")
    chips = sarjax.read(chip_directory / "manifest.xlsx")
    assert list(chips.ids) == ["1", "2"]
    assert list(chips.labels) == ["tug", "tug"]
    assert list(chips.groups) == ["477207300", ""]
    assert list(chips.splits) == ["validation", "train"]
    np.testing.assert_equal(chips.lengths, [31.5, np.nan])
    assert "columns of manifest.xlsx that are not used: flag" in caplog.text


def test_manifest_file_names_define_the_splits(tmp_path):
    image_files = create_band_files("a", create_db_pixels(0)) | create_band_files("b", create_db_pixels(1))
    manifests = {"train.csv": "vv,vh\na_vv.tif,a_vh.tif", "labels_test.csv": "vv,vh\nb_vv.tif,b_vh.tif"}
    chips = sarjax.read(write_files(tmp_path, image_files | manifests))
    assert dict(zip(chips.ids, chips.splits, strict=True)) == {"a": "train", "b": "test"}


def test_manifest_of_real_slc_chips_preserves_their_relative_brightness(real_data):
    chips, rows = sarjax.read(real_data / "slc"), read_csv(real_data / "slc" / "labels.csv")
    assert len(chips) == 603
    assert chips.polarisations == ("VV",)
    assert chips.radiometry == "uncalibrated_db"
    for index in (0, 300):
        amplitude = np.abs(np.load(real_data / "slc" / rows[index]["vv"]))
        valid_mask = amplitude > 0
        np.testing.assert_allclose(chips.pixels[index][valid_mask, 0], 20 * np.log10(amplitude[valid_mask]), atol=1e-4)


def test_manifest_in_a_real_directory_provides_labels_and_groups(real_data):
    chips = sarjax.read(real_data / "vessels")
    assert chips.count_labels() == {"cargo": 175, "fishing": 145, "passenger": 100}
    assert chips.summarize().groups == 353
    assert chips.radiometry == "display_8bit"
