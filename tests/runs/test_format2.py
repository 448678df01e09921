"""Run directories of format 2 open unchanged, and new runs serialise the same keys."""

import json
import shutil

import numpy as np
import pytest

import sarjax
from sarjax import registry
from sarjax.config import from_json
from sarjax.runs.directory import RunDirectory, get_default_directory
from tests.helpers import ROOT, read_csv

FIXTURES = ROOT / "tests" / "runs" / "format2"
EXPECTED = json.loads((FIXTURES / "expected.json").read_text())


@pytest.fixture(scope="module")
def chips():
    with np.load(FIXTURES / "chips.npz") as arrays:
        columns = {"labels": arrays["labels"], "incidence": arrays["incidence"], "spacing": [10] * 32}
        return sarjax.Chips(arrays["pixels"], ("VV", "VH"), "sigma0_db", simulated=True, **columns)


def read_json(path):
    return json.loads(path.read_text())


def read_config(name):
    return from_json(read_json(FIXTURES / name / "run.json")["config"])


def list_json_keys(value, prefix=""):
    """Return the dotted path of every key. The elements of a list share one path."""
    if isinstance(value, list):
        return {key for item in value for key in list_json_keys(item, prefix)}
    if not isinstance(value, dict):
        return set()
    return {key for name, item in value.items() for key in (prefix + name, *list_json_keys(item, f"{prefix}{name}."))}


def list_stored_keys(run):
    """Return the keys of each JSON file and the array names of each .npz file, by relative path."""
    keys = {}
    for path in run.rglob("*.json"):
        keys[path.relative_to(run)] = {key for key in list_json_keys(read_json(path)) if not key.startswith("files.")}
    for path in run.rglob("*.npz"):
        with np.load(path) as arrays:
            keys[path.relative_to(run)] = set(arrays)
    return keys


@pytest.mark.parametrize("name", ["network", "ensemble", "stack"])
def test_load_gives_the_stored_probabilities(chips, name):
    probabilities = sarjax.load(FIXTURES / name).predict_proba(chips[:3])
    np.testing.assert_allclose(probabilities, EXPECTED["probabilities"][name], atol=1e-4)


def test_load_gives_the_stored_conformal_p_values(chips):
    np.testing.assert_allclose(
        sarjax.load(FIXTURES / "stack").compute_prediction(chips[:3]).p_values, EXPECTED["p_values"]
    )


def test_load_accepts_the_stored_hash_of_custom_code(chips):
    with registry.load_code_files([FIXTURES / "custom_code.py"]):
        probabilities = sarjax.load(FIXTURES / "custom").predict_proba(chips[:3])
    np.testing.assert_allclose(probabilities, EXPECTED["probabilities"]["custom"], atol=1e-4)


@pytest.mark.parametrize("name", ["network", "ensemble", "stack"])
def test_evaluate_gives_the_stored_log_loss(chips, name):
    expected = read_json(FIXTURES / name / "scores.json")["log_loss"]
    assert sarjax.evaluate(FIXTURES / name, chips)["log_loss"] == pytest.approx(expected, abs=1e-3)


def test_evaluate_gives_the_stored_detection_scores():
    expected = read_json(FIXTURES / "detector" / "scores.json")["detection"]
    assert sarjax.evaluate(FIXTURES / "detector", FIXTURES / "detector_data")["detection"] == expected


def test_detect_gives_the_stored_target():
    image = FIXTURES / "detector_data" / "images" / "0.png"
    (target,) = sarjax.detect(image, detector=FIXTURES / "detector", min_confidence=0.5)
    (expected,) = EXPECTED["targets"]
    assert {key: target[key] for key in expected} == pytest.approx(expected, abs=2e-3)


@pytest.mark.parametrize("name", ["network", "folds", "evaluation"])
def test_compare_gives_the_stored_log_loss(name):
    expected = read_json(FIXTURES / name / "scores.json")["log_loss"]
    assert sarjax.compare(FIXTURES / name)[0]["log_loss"] == pytest.approx(expected)


@pytest.mark.parametrize("name", EXPECTED["default_directories"])
def test_get_default_directory_gives_the_stored_name(name):
    directory = get_default_directory(RunDirectory.open(FIXTURES / name).metadata)
    assert directory.name == EXPECTED["default_directories"][name]


@pytest.mark.parametrize("name", ["network", "ensemble", "stack", "detector"])
def test_train_reuses_a_finished_run(chips, tmp_path, name):
    data = FIXTURES / "detector_data" if name == "detector" else chips
    assert sarjax.train(read_config(name), data, shutil.copytree(FIXTURES / name, tmp_path / "run"))["reused"]


def test_train_rebuilds_the_scores_of_a_detector_without_a_timing_file(tmp_path):
    run = shutil.copytree(FIXTURES / "detector", tmp_path / "run")
    (run / "scores.json").unlink()
    sarjax.train(read_config("detector"), FIXTURES / "detector_data", run)
    assert read_json(run / "scores.json") == read_json(FIXTURES / "detector/scores.json") | {"train_seconds": 0}


def test_train_resumes_an_interrupted_run(chips, tmp_path, caplog):
    run = shutil.copytree(FIXTURES / "interrupted", tmp_path / "run")
    sarjax.train(read_config("interrupted"), chips, run)
    resumed, expected = (
        [float(row["validation_loss"]) for row in read_csv(path / "metrics.csv")]
        for path in (run, FIXTURES / "network")
    )
    assert "resuming from step 2" in caplog.text
    assert resumed == pytest.approx(expected, rel=1e-3)


def test_crossval_rebuilds_its_scores_from_the_stored_folds(chips, tmp_path):
    run = shutil.copytree(FIXTURES / "folds", tmp_path / "run")
    (run / "scores.json").unlink()
    scores, expected = sarjax.crossval(read_config("folds"), chips[:12], run), read_json(FIXTURES / "folds/scores.json")
    assert scores["log_loss"] == pytest.approx(expected["log_loss"])
    assert scores["train_seconds"] == expected["train_seconds"]  # no fold was trained again


@pytest.mark.parametrize("name", ["network", "ensemble"])
def test_train_writes_every_stored_key(chips, tmp_path, name):
    sarjax.train(read_config(name), chips, tmp_path)
    written = list_stored_keys(tmp_path)
    for path, expected in list_stored_keys(FIXTURES / name).items():
        assert written[path] >= expected, path


def test_crossval_writes_every_stored_key(chips, tmp_path):
    sarjax.crossval(read_config("folds"), chips[:12], tmp_path)
    written = list_stored_keys(tmp_path)
    for path, expected in list_stored_keys(FIXTURES / "folds").items():
        assert written[path] >= expected, path
