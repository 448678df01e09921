import json

import numpy as np
import py7zr
import pytest

import sarjax
from tests.helpers import format_kaggle_json, write_zip

CHIPS = sarjax.simulate(3, "iceberg").replace(incidence=[35.25, np.nan, 35.25])
JSON_TEXT = format_kaggle_json(CHIPS)


@pytest.mark.parametrize("container", ["plain", "byte-order mark", "7z", "zip", "7z in zip"])
def test_kaggle_reader_reads_plain_and_archived_json(tmp_path, container):
    path = tmp_path / "train.json"
    path.write_text(JSON_TEXT, encoding="utf-8-sig" if container == "byte-order mark" else "utf-8")
    if "7z" in container:
        with py7zr.SevenZipFile(tmp_path / "train.json.7z", "w") as archive:
            archive.write(path, "data/processed/train.json")
        path = tmp_path / "train.json.7z"
    if "zip" in container:
        path = write_zip(tmp_path / "download.zip", {path.name: path.read_bytes()})
    chips = sarjax.read(path)
    assert chips.compute_digests() == CHIPS.compute_digests()
    assert list(chips.labels) == ["ship", "iceberg", "ship"]
    assert chips.polarisations == ("HH", "HV")
    assert list(chips.groups) == ["angle 35.2500", "", "angle 35.2500"]
    np.testing.assert_equal(chips.incidence, CHIPS.incidence)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (JSON_TEXT[:-5000], "cannot be read"),
        ('[{"id": 1}]', "record 1: must be an object with the keys"),
        ('[{"id": 1, "band_1": [1, 2], "band_2": [1, 2]}]', "must be square images of the same size, got 2 and 2"),
        ('[{"id": 1, "band_1": [1], "band_2": [1], "is_iceberg": 2}]', "is_iceberg must be 0 or 1, got 2"),
        ('[{"id": "' + "x" * (17 << 20), "exceeds the limit of 16 MB"),
    ],
    ids=["truncated", "missing keys", "not square", "invalid label", "oversized record"],
)
def test_kaggle_reader_names_an_invalid_file(tmp_path, text, message):
    (tmp_path / "train.json").write_text(text)
    with pytest.raises(sarjax.SarjaxError, match=f"train.json.*{message}"):
        sarjax.read(tmp_path / "train.json")


def test_kaggle_reader_agrees_with_the_json_module_on_real_records(real_data):
    path = real_data / "icebergs" / "raw_train.json"
    chips, record = sarjax.read(path), json.loads(path.read_text())[0]
    np.testing.assert_allclose(chips.pixels[0][..., 1].ravel(), record["band_2"], atol=1e-5)
    assert chips.ids[0] == record["id"]
    assert chips.labels[0] == "ship"
    assert chips.incidence[0] == 43.9239
