"""The training driver, with each model type."""

import json
import shutil

import jax
import numpy as np
import pytest
from sklearn.metrics import recall_score

import sarjax
from sarjax.config import from_json
from tests.helpers import ROOT, create_tiny_ensemble_config, create_tiny_network_config, read_csv

CHIPS = sarjax.simulate(48, "easy_ship_type", seed=3)
FIXTURES = ROOT / "tests" / "runs" / "format2"


def read_json(path):
    return json.loads(path.read_text())


def create_network_config(settings):
    return sarjax.override(create_tiny_network_config(), settings)


def create_detector_config(settings):
    return sarjax.override(from_json(read_json(FIXTURES / "detector" / "run.json")["config"]), settings)


def test_train_follows_a_predefined_split_and_reports_shared_groups(tmp_path, caplog):
    splits = np.repeat(["test", "validation", "train"], [8, 8, 32])
    chips = CHIPS.replace(splits=splits, groups=["shared" if index in (0, 1, 40) else "" for index in range(48)])
    scores = sarjax.train(create_tiny_network_config(), chips, tmp_path)
    for name in ("train", "validation", "test"):
        assert set(read_json(tmp_path / "split.json")[name]["ids"]) == set(chips.ids[splits == name])
    assert read_csv(tmp_path / "metrics.csv")[0]["validation_loss"]
    assert scores["groups_on_both_sides"] == 1
    assert scores["chips_of_training_groups"] == 2
    assert "1 groups cross the split" in caplog.text


def test_train_refuses_a_predefined_training_split_of_one_class(tmp_path):
    chips = CHIPS.replace(splits=np.where(CHIPS.labels == "cargo", "train", "test"))
    with pytest.raises(sarjax.SarjaxError, match=r"two or more classes.*config\.data\.given_split=False"):
        sarjax.train(create_tiny_network_config(), chips, tmp_path)


def test_train_counts_a_class_without_test_chips_as_zero_and_warns(tmp_path, caplog):
    chips = sarjax.simulate(41, "iceberg")
    chips = chips.replace(labels=[*chips.labels[:40], "tug"])
    scores = sarjax.train(create_tiny_ensemble_config("knn"), chips, tmp_path)
    assert scores["classes_without_chips"] == ["tug"]
    assert scores["macro_f1"] <= 2 / 3
    assert "No chip of the class tug was scored" in caplog.text


@pytest.mark.parametrize(("key", "value"), [("seed", -1), ("seed", 1_000_000), ("data.pixel_size", -1.0)])
def test_train_names_an_invalid_setting_of_a_classifier(tmp_path, key, value):
    with pytest.raises(sarjax.SarjaxError, match=f"config.{key} must be .*, got {value}"):
        sarjax.train(create_network_config({key: value}), CHIPS, tmp_path)


@pytest.mark.parametrize("key", ["seed", "data.split_seed"])
def test_train_refuses_a_negative_seed_of_a_detector(tmp_path, key):
    with pytest.raises(sarjax.SarjaxError, match=f"config.{key} must be at least 0, got -1"):
        sarjax.train(create_detector_config({key: -1}), FIXTURES / "detector_data", tmp_path)


def test_train_fine_tunes_on_other_bands_and_classes_with_a_frozen_backbone(network_run, tmp_path):
    chips = sarjax.simulate(24, "iceberg")
    chips = chips.replace(pixels=[pixels[..., :1] for pixels in chips.pixels], polarisations=["HH"])
    sarjax.train(create_network_config({"train.init": str(network_run), "train.freeze": True}), chips, tmp_path)
    initial, tuned = (jax.device_get(sarjax.load(run).variables) for run in (network_run, tmp_path))
    for collection in initial.keys() | tuned.keys():
        jax.tree.map(np.testing.assert_array_equal, initial[collection]["conv1"], tuned[collection]["conv1"])
    expected_kernel = initial["params"]["conv0"]["kernel"].sum(2)
    np.testing.assert_allclose(tuned["params"]["conv0"]["kernel"][:, :, 0], expected_kernel, atol=1e-6)
    assert tuned["params"]["classifier"]["kernel"].shape == (16, 2)


@pytest.mark.parametrize("key", ["train.class_weights", "train.balanced_sampling"])
def test_train_with_balancing_raises_the_probability_of_a_rare_class(tmp_path, key):
    chips = sarjax.simulate(80, seed=1).replace(labels=np.where(np.arange(80) % 11 == 0, "rare", "usual"))

    def compute_rare_probability(is_balanced):
        config = create_network_config({key: is_balanced, "train.epochs": 8})
        run = sarjax.train(config, chips, tmp_path / str(is_balanced))["run"]
        return sarjax.load(run).predict_proba(CHIPS)[:, 0].mean()

    assert compute_rare_probability(is_balanced=False) < 0.2
    assert compute_rare_probability(is_balanced=True) > 0.3


def test_train_keeps_the_epoch_with_the_best_selection_metric(tmp_path):
    chips = CHIPS.replace(splits=np.repeat(["test", "validation", "train"], [4, 16, 28]))
    sarjax.train(create_network_config({"train.best_by": "balanced_accuracy", "train.epochs": 8}), chips, tmp_path)
    best_score = max(float(row["validation_score"]) for row in read_csv(tmp_path / "metrics.csv"))
    assert recall_score(chips.labels[4:20], sarjax.load(tmp_path).predict(chips[4:20]), average="macro") == best_score


def test_train_stretches_simulated_chips(tmp_path):
    sarjax.train(sarjax.override(create_tiny_ensemble_config("knn"), {"data.stretch": True}), None, tmp_path)
    assert sarjax.load(tmp_path).domain.radiometry == "display_8bit"


@pytest.fixture(scope="module")
def detector_run(tmp_path_factory):
    """The experiment of the frozen detector, trained for one epoch on a copy of its data."""
    directory = tmp_path_factory.mktemp("detector")
    data = shutil.copytree(FIXTURES / "detector_data", directory / "data")
    sarjax.train(create_detector_config({"train.epochs": 1}), data, directory / "run")
    return directory / "run"


@pytest.mark.parametrize("key", ["task", "domain", "code", "weights"])
def test_train_writes_the_metadata_of_the_frozen_detector(detector_run, key):
    assert read_json(detector_run / "run.json")[key] == read_json(FIXTURES / "detector" / "run.json")[key]


def test_train_writes_the_files_of_the_frozen_detector(detector_run):
    files, expected = (read_json(run / "run.json")["files"] for run in (detector_run, FIXTURES / "detector"))
    assert set(files) == {*expected, "timing.json"}


@pytest.mark.parametrize("name", ["train", "validation", "test"])
def test_train_writes_the_split_of_the_frozen_detector(detector_run, name):
    split, expected = (read_json(run / "split.json") for run in (detector_run, FIXTURES / "detector"))
    assert split[name]["ids"] == expected[name]["ids"]


def test_train_writes_the_score_keys_of_the_frozen_detector(detector_run):
    assert list(read_json(detector_run / "scores.json")) == list(read_json(FIXTURES / "detector" / "scores.json"))


def test_evaluate_refuses_the_test_split_of_a_detector_whose_boxes_have_changed(detector_run, tmp_path):
    run = shutil.copytree(detector_run, tmp_path / "run")
    data = shutil.copytree(FIXTURES / "detector_data", tmp_path / "data")
    sarjax.train(create_detector_config({"train.epochs": 1}), data, run)  # records the new location of the data
    assert sarjax.evaluate(run)["detection"] == read_json(run / "scores.json")["detection"]
    image_id = read_json(run / "split.json")["test"]["ids"][0]
    (data / f"{image_id.replace('images', 'labels')}.txt").write_text("0 0.5 0.5 0.2 0.2")
    with pytest.raises(sarjax.SarjaxError, match="has changed since training"):
        sarjax.evaluate(run)
