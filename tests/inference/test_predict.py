import shutil
from collections import Counter

import numpy as np
import pytest

import sarjax
from sarjax.data import reading
from sarjax.data.options import ReadOptions
from sarjax.training.step import predict_step
from tests.helpers import read_csv

COLUMNS = ["id", "label", "p_cargo", "p_fishing", "p_other type", "p_tanker"]
CHIP_BYTES = 64 * 64 * 2 * 4


@pytest.fixture(scope="module")
def chips(manifest):
    return sarjax.read(manifest)


@pytest.fixture(scope="module")
def classifier(network_run):
    return sarjax.load(network_run)


def test_iter_predictions_matches_the_classifier_in_memory(network_run, manifest, chips, classifier):
    rows = list(sarjax.iter_predictions(network_run, manifest))
    assert [row["id"] for row in rows] == list(chips.ids)
    assert [row["label"] for row in rows] == list(classifier.predict(chips))
    probabilities = [[row[column] for column in COLUMNS[2:]] for row in rows]
    np.testing.assert_allclose(probabilities, classifier.predict_proba(chips), atol=1e-7)


def test_iter_predictions_yields_before_it_reads_the_last_file(network_run, manifest, tmp_path, monkeypatch):
    monkeypatch.setattr(reading, "BATCH_BYTES", 20 * CHIP_BYTES)
    data = shutil.copytree(manifest.parent, tmp_path / "data")
    rows = sarjax.iter_predictions(network_run, data)
    assert next(rows)["id"] == "c0"
    (data / "chips" / "47_vv.tif").unlink()
    with pytest.raises(sarjax.SarjaxError, match=r"47_vv\.tif"):
        list(rows)


def test_stream_chips_limits_the_bytes_of_a_batch(manifest, monkeypatch):
    monkeypatch.setattr(reading, "BATCH_BYTES", 20 * CHIP_BYTES)
    assert list(map(len, reading.stream_chips([manifest], ReadOptions("vv,vh"), Counter()))) == [20, 20, 8]


def test_predict_writes_the_rows_of_iter_predictions(network_run, manifest, tmp_path):
    sarjax.predict(network_run, manifest, tmp_path / "p.csv")
    expected = [
        {key: str(value) for key, value in row.items()} for row in sarjax.iter_predictions(network_run, manifest)
    ]
    rows = read_csv(tmp_path / "p.csv")
    assert list(rows[0]) == COLUMNS
    assert rows == expected


def test_predict_names_an_invalid_format_in_python_spelling(network_run, manifest, tmp_path):
    with pytest.raises(sarjax.SarjaxError, match=r"^format must be one of table, kaggle, got 'json'$"):
        sarjax.predict(network_run, manifest, tmp_path / "p.csv", format="json")


def test_embed_writes_the_features_of_the_classifier(network_run, manifest, chips, classifier, tmp_path):
    sarjax.embed(network_run, manifest, tmp_path / "e.npz")
    with np.load(tmp_path / "e.npz") as arrays:
        np.testing.assert_array_equal(arrays["features"], classifier.embed(chips))
        assert arrays["ids"].tolist() == chips.ids.tolist()


def test_predict_proba_compiles_once_for_any_chip_count(classifier, chips):
    classifier.predict_proba(chips[:1])
    compilation_count = predict_step._cache_size()
    np.testing.assert_array_equal(classifier.predict_proba(chips[:45])[40], classifier.predict_proba(chips[40])[0])
    assert predict_step._cache_size() == compilation_count
