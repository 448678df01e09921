import numpy as np
import pytest

import sarjax
from sarjax.experiments.experiment import Experiment
from tests.helpers import create_tiny_ensemble_config, create_tiny_network_config, read_csv


@pytest.fixture(scope="module")
def resumed_run(tmp_path_factory):
    """A cross-validation that was interrupted in its second fold: its directory, scores and sequence of fits."""
    directory, fitted_folds, fit = tmp_path_factory.mktemp("folds"), [], Experiment.fit

    def fit_with_one_interrupt(self, split, input_spec, fold_directory):
        fitted_folds.append(fold_directory.name)
        if fitted_folds == ["0", "1"]:
            raise KeyboardInterrupt
        return fit(self, split, input_spec, fold_directory)

    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr(Experiment, "fit", fit_with_one_interrupt)
        with pytest.raises(KeyboardInterrupt):
            sarjax.crossval(create_tiny_ensemble_config("knn"), workdir=directory)
        return directory, sarjax.crossval(create_tiny_ensemble_config("knn"), workdir=directory), fitted_folds


def test_crossval_resumes_at_the_interrupted_fold(resumed_run):
    _, _, fitted_folds = resumed_run
    assert fitted_folds == ["0", "1", "1", "2"]


def test_crossval_scores_each_chip_once(resumed_run):
    directory, scores, _ = resumed_run
    rows = read_csv(directory / "predictions.csv")
    assert [row["id"] for row in rows] == list(sarjax.simulate(80, "iceberg").ids)
    assert scores["accuracy"] == np.mean([row["label"] == row["truth"] for row in rows])
    assert scores["accuracy"] > 0.7


def test_crossval_reports_the_sample_standard_deviation_of_the_folds(resumed_run):
    _, scores, _ = resumed_run
    assert scores["std"]["accuracy"] == pytest.approx(np.std([fold["accuracy"] for fold in scores["folds"]], ddof=1))


def test_crossval_accepts_a_class_of_one_chip(tmp_path):
    chips = sarjax.simulate(40, "iceberg")
    chips = chips.replace(labels=["tug", *chips.labels[1:]])
    class_scores = sarjax.crossval(create_tiny_ensemble_config("lightgbm", "svm"), chips, tmp_path)["per_class"]["tug"]
    assert class_scores["chips"] == 1
    assert class_scores["recall"] == 0


def test_crossval_leaves_out_a_predefined_test_split(tmp_path):
    chips = sarjax.simulate(48, "easy_ship_type", seed=3).replace(
        splits=np.repeat(["test", "validation", "train"], [8, 8, 32]),
        groups=["shared" if index in (0, 1, 40) else "" for index in range(48)],
    )
    sarjax.crossval(create_tiny_ensemble_config("knn"), chips, tmp_path)
    assert {row["id"] for row in read_csv(tmp_path / "predictions.csv")} == set(chips.ids[8:])


def test_crossval_refuses_initial_weights_that_were_trained_on_its_chips(network_run, manifest, tmp_path):
    config = sarjax.override(create_tiny_network_config(), {"train.init": str(network_run)})
    with pytest.raises(sarjax.SarjaxError, match=r"train\.init.*would leak"):
        sarjax.crossval(config, manifest, tmp_path)
