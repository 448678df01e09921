import json
import shutil

import numpy as np
import pytest

import sarjax
from sarjax.features.extraction import FeatureExtractor
from tests.helpers import create_tiny_ensemble_config, read_csv

CHIPS = sarjax.simulate(300, "iceberg")
SHUFFLED_CHIPS = CHIPS.replace(labels=np.random.default_rng(0).permutation(CHIPS.labels))


def assert_chance_level(scores):
    assert scores["accuracy"] < 0.58  # 2.8 standard errors above 0.5, on 300 chips
    assert scores["log_loss"] > 0.67


@pytest.fixture(scope="module")
def feature_run(tmp_path_factory):
    """The scores, the restored classifier and the test chips of a run of `iceberg_features`."""
    directory = tmp_path_factory.mktemp("features")
    scores = sarjax.train(create_tiny_ensemble_config(), CHIPS, directory)
    test_ids = json.loads((directory / "split.json").read_text())["test"]["ids"]
    return scores, sarjax.load(directory), CHIPS[np.isin(CHIPS.ids, test_ids)]


def test_ensemble_separates_ships_from_icebergs_with_three_learners(feature_run):
    scores, _, _ = feature_run
    assert scores["accuracy"] > 0.9
    assert list(scores["learners"]) == ["mlp", "lightgbm", "catboost"]


def test_ensemble_gives_the_same_log_loss_after_loading(feature_run):
    scores, ensemble, chips = feature_run
    true_class_probabilities = ensemble.predict_proba(chips)[range(len(chips)), ensemble.domain.indices(chips.labels)]
    assert -np.log(true_class_probabilities).mean() == pytest.approx(scores["log_loss"])


def test_ensemble_has_the_incidence_as_the_last_of_49_features(feature_run):
    _, ensemble, chips = feature_run
    assert ensemble.feature_names[48:] == ["incidence"]
    np.testing.assert_allclose(ensemble.embed(chips)[:, 48], chips.incidence, rtol=1e-6)


def test_ensemble_selects_features_without_leaking_test_labels(tmp_path, monkeypatch):
    """Among 3,000 columns of noise, a selection that saw a test fold would find some that fit its random labels."""
    noise = dict(zip(CHIPS.ids, np.random.default_rng(1).normal(size=(300, 3000)), strict=True))
    extract_features = FeatureExtractor.__call__

    def extract_with_noise(self, chips):
        embedding = np.stack([noise[chip_id] for chip_id in chips.ids])
        return extract_features(self, chips).with_embedding("noise", embedding)

    monkeypatch.setattr(FeatureExtractor, "__call__", extract_with_noise)
    scores = sarjax.crossval(create_tiny_ensemble_config("lightgbm", "svm"), SHUFFLED_CHIPS, tmp_path)
    assert scores["features"] == 300 + 49
    assert_chance_level(scores)


@pytest.mark.parametrize("missing_fraction", [1.0, 0.45])
def test_ensemble_cannot_exploit_an_incidence_that_is_missing_in_one_class(tmp_path, missing_fraction):
    is_missing = (SHUFFLED_CHIPS.labels == "ship") & (np.arange(300) % 100 < 100 * missing_fraction)
    chips = SHUFFLED_CHIPS.replace(incidence=np.where(is_missing, np.nan, CHIPS.incidence))
    config = create_tiny_ensemble_config("lightgbm")
    config.lightgbm.num_iterations = 100
    assert_chance_level(sarjax.crossval(config, chips, tmp_path))


@pytest.mark.parametrize("driver", [sarjax.train, sarjax.crossval])
def test_ensemble_refuses_embeddings_of_a_run_that_was_trained_on_its_chips(tmp_path, network_run, manifest, driver):
    config = create_tiny_ensemble_config("lightgbm")
    config.embedding.run = str(network_run)
    with pytest.raises(sarjax.SarjaxError, match=r"embedding\.run.*would leak"):
        driver(config, manifest, tmp_path)


def test_ensemble_copies_the_network_of_a_parent_run_without_training_one(tmp_path, network_run, monkeypatch):
    monkeypatch.delattr("sarjax.classifiers.network_training.fit_member_networks")
    parent_run, chips = shutil.copytree(network_run, tmp_path / "parent"), sarjax.simulate(60, seed=9)
    config = create_tiny_ensemble_config("lightgbm")
    config.embedding.run = str(parent_run)
    assert sarjax.crossval(config, chips, tmp_path / "folds")["features"] == 16 + 49
    sarjax.train(config, chips, tmp_path / "run")
    shutil.rmtree(parent_run)
    expected = sarjax.load(network_run).embed(chips)
    np.testing.assert_allclose(sarjax.load(tmp_path / "run").embed(chips)[:, :16], expected)


@pytest.mark.parametrize(
    ("recipe", "bands", "feature_count"),
    [("ship_type", ("VV", "VH"), 569), ("ship_type", None, 261), ("iceberg", ("VV", "VH", "HH", "HV"), 913)],
)
def test_recommended_recipes_train_on_any_bands(tmp_path, recipe, bands, feature_count):
    chips, band_count = sarjax.simulate(40, "iceberg"), len(bands) if bands else 1
    pixels = [np.dstack([chip, chip[::-1]])[..., :band_count] for chip in chips.pixels]
    chips = chips.replace(pixels=pixels, polarisations=bands)
    settings = {"train.epochs": 2, "fusion.folds": 2, "model.widths": (4, 8), "input.size": 32}
    scores = sarjax.train(sarjax.override(sarjax.load_config(recipe), settings), chips, tmp_path)
    ensemble = sarjax.load(tmp_path)
    assert scores["features"] == feature_count
    assert len(ensemble.feature_names) == feature_count
    assert ensemble.embed(chips).shape[1] == feature_count
    logits, _ = ensemble.model.apply(ensemble.variables, ensemble.images(chips[:3]))
    assert logits.shape == (3, 2)
    for member in ("member0", "member1"):
        assert len(read_csv(tmp_path / "networks" / member / "metrics.csv")) == 2
        assert any((tmp_path / "networks" / member / "tensorboard").iterdir())


def test_ensemble_of_only_a_network_embeds_without_feature_names(tmp_path):
    sarjax.train(create_tiny_ensemble_config("network"), None, tmp_path)
    ensemble = sarjax.load(tmp_path)
    assert ensemble.feature_names is None
    assert ensemble.embed(CHIPS[:2]).shape == (2, 16)
