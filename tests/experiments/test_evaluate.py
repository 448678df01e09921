"""The selection of test data by `evaluate`, and the directory that it writes."""

import shutil

import numpy as np
import pytest

import sarjax
from tests.helpers import ROOT, create_tiny_ensemble_config, write_manifest

FIXTURES = ROOT / "tests" / "runs" / "format2"


def test_evaluate_writes_a_run_that_compare_accepts(network_run, tmp_path):
    chips = sarjax.simulate(48, "easy_ship_type", seed=3)
    scores = sarjax.evaluate(network_run, chips, tmp_path)
    assert scores["accuracy"] == np.mean(sarjax.load(network_run).predict(chips) == chips.labels)
    assert sarjax.compare(tmp_path)[0]["log_loss"] == pytest.approx(scores["log_loss"])
    assert (tmp_path / "report.html").exists()


def test_evaluate_skips_training_chips_that_were_rounded_and_renamed(network_run, manifest):
    chips, test_chip_count = sarjax.read(manifest), sarjax.evaluate(network_run)["chips"]
    rounded_pixels = [(10 * np.log10(10 ** (pixels / 10))).astype(np.float16) for pixels in chips.pixels]
    scores = sarjax.evaluate(network_run, chips.replace(pixels=rounded_pixels, ids=range(48), groups=None))
    assert scores["chips"] == test_chip_count
    assert scores["skipped"] == {"used in training": 48 - test_chip_count}


def test_evaluate_refuses_a_test_split_whose_pixels_were_replaced(tmp_path):
    manifest = write_manifest(tmp_path, sarjax.simulate(24))
    sarjax.train(create_tiny_ensemble_config("knn"), manifest, tmp_path / "run")
    write_manifest(tmp_path, sarjax.simulate(24, seed=1))
    with pytest.raises(sarjax.SarjaxError, match="has changed since training"):
        sarjax.evaluate(tmp_path / "run")


def test_evaluate_names_the_classes_of_the_run_if_the_data_has_none_of_them(network_run):
    chips = sarjax.simulate(4).replace(labels=["tug"] * 4)
    with pytest.raises(sarjax.SarjaxError, match="The run's classes are cargo"):
        sarjax.evaluate(network_run, chips)


@pytest.mark.parametrize(("include_training", "image_count"), [(False, 2), (True, 12)])
def test_evaluate_skips_the_training_images_of_a_detector_by_default(include_training, image_count):
    scores = sarjax.evaluate(FIXTURES / "detector", FIXTURES / "detector_data", include_training=include_training)
    assert scores["chips"] == image_count


def test_evaluate_scores_a_detector_on_only_the_predefined_test_split(tmp_path):
    for split, name in {"val": "2", "test": "8"}.items():  # the two images that it was not trained on
        for directory, suffix in {"images": "png", "labels": "txt"}.items():
            (tmp_path / directory / split).mkdir(parents=True)
            shutil.copy(FIXTURES / "detector_data" / directory / f"{name}.{suffix}", tmp_path / directory / split)
    assert sarjax.evaluate(FIXTURES / "detector", tmp_path)["skipped"] == {"not in the data's own test split": 1}
