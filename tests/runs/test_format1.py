"""Run directories of format 1, which the first release wrote. All were trained on simulated chips."""

import json
import shutil

import numpy as np
import pytest

import sarjax
from sarjax.data.preprocessing import preprocess_chips
from sarjax.runs.directory import RunDirectory
from tests.helpers import ROOT, create_tiny_network_config, read_csv

FIXTURES = ROOT / "tests" / "runs" / "format1"


def read_json(path):
    return json.loads(path.read_text())


@pytest.fixture
def run_with_other_hashes(tmp_path):
    """A run whose exact hashes do not match its test chips, as on a machine with other rounding errors."""
    run = shutil.copytree(FIXTURES / "network", tmp_path / "run")
    split = read_json(run / "split.json")
    split["test"]["digests"] = ["0" * len(digest) for digest in split["test"]["digests"]]
    (run / "split.json").write_text(json.dumps(split))
    return run


@pytest.mark.parametrize("name", ["network", "ensemble", "stack"])
def test_load_gives_the_stored_probabilities(name):
    pixels = np.load(FIXTURES / "chips.npy")
    chips = sarjax.Chips(pixels, ("VV", "VH"), "sigma0_db", incidence=[33, np.nan, 41], simulated=True)
    expected = read_json(FIXTURES / "answers.json")[name]
    np.testing.assert_allclose(sarjax.load(FIXTURES / name).predict_proba(chips), expected, atol=1e-4)


@pytest.mark.parametrize("name", ["network", "ensemble", "stack"])
def test_evaluate_gives_the_stored_log_loss(name):
    expected = read_json(FIXTURES / name / "scores.json")["log_loss"]
    assert sarjax.evaluate(FIXTURES / name)["log_loss"] == pytest.approx(expected, abs=1e-3)


def test_evaluate_accepts_test_chips_that_reproduce_the_stored_predictions(run_with_other_hashes):
    expected = read_json(FIXTURES / "network" / "scores.json")["log_loss"]
    assert sarjax.evaluate(run_with_other_hashes)["log_loss"] == pytest.approx(expected, abs=1e-3)


def test_evaluate_rejects_test_chips_that_give_other_predictions(run_with_other_hashes):
    path = run_with_other_hashes / "run.json"
    metadata = read_json(path)
    metadata["config"]["seed"] += 1  # the simulator then draws other pixels under the same ids and labels
    path.write_text(json.dumps(metadata))
    with pytest.raises(sarjax.SarjaxError, match="has changed since training"):
        sarjax.evaluate(run_with_other_hashes)


@pytest.mark.parametrize("name", ["network", "ensemble", "stack"])
def test_compare_gives_the_stored_accuracy(name):
    assert sarjax.compare(FIXTURES / name)[0]["accuracy"] == read_json(FIXTURES / name / "scores.json")["accuracy"]


def test_compare_gives_the_stored_log_loss_of_a_cross_validation():
    expected = read_json(FIXTURES / "folds" / "scores.json")["log_loss"]
    assert sarjax.compare(FIXTURES / "folds")[0]["log_loss"] == pytest.approx(expected)


def test_compare_rejects_truncated_predictions(tmp_path):
    path = shutil.copytree(FIXTURES / "network", tmp_path / "run") / "predictions.csv"
    path.write_text("".join(path.read_text().splitlines(keepends=True)[:3]))
    with pytest.raises(sarjax.SarjaxError, match=r"predictions\.csv: is damaged"):
        sarjax.compare(path.parent)


def test_open_does_not_write_the_migrated_metadata(tmp_path):
    run = shutil.copytree(FIXTURES / "network", tmp_path / "run")
    RunDirectory.open(run)
    assert (run / "run.json").read_bytes() == (FIXTURES / "network" / "run.json").read_bytes()


def test_train_resumes_an_interrupted_run_to_the_result_of_the_first_release(tmp_path):
    run = shutil.copytree(FIXTURES / "stopped", tmp_path / "run")
    metadata = read_json(run / "run.json")
    # The fingerprint depends on the rounding errors of the processor.
    metadata["data"]["fingerprint"] = sarjax.simulate(32, "easy_ship_type").compute_fingerprint()
    (run / "run.json").write_text(json.dumps(metadata))
    settings = {"name": "stopped", "data.simulated_chips": 32, "train.validation_fraction": 0.25}
    sarjax.train(sarjax.override(create_tiny_network_config(), settings), None, run)
    for resumed, expected in zip(read_csv(run / "metrics.csv"), read_csv(FIXTURES / "unbroken.csv"), strict=True):
        assert float(resumed["validation_loss"]) == pytest.approx(float(expected["validation_loss"]), rel=1e-3)


def test_images_resamples_slc_chips_with_the_slant_range_spacing_of_training():
    chip = sarjax.simulate(1).replace(framed_by_length=True)
    slant_range_chip, ground_range_chip = (chip.replace(spacing=[(13.9, spacing)]) for spacing in (2.329562, 3.8))
    classifier = sarjax.load(FIXTURES / "network")
    expected = preprocess_chips(slant_range_chip, classifier.domain, **classifier.config.input)
    np.testing.assert_array_equal(classifier.images(ground_range_chip), expected)
