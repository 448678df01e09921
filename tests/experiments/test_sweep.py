import json

import numpy as np
import pytest

import sarjax
from tests.helpers import create_tiny_ensemble_config


def read_json(path):
    return json.loads(path.read_text())


def test_sweep_averages_seeds_on_one_test_split_and_reuses_finished_runs(cli, tmp_path):
    arguments = ["sweep", "--config", "iceberg_features", "--config.learners=knn", "--config.data.simulated_chips=40"]
    arguments += ["--grid", "knn.n_neighbors=1,9", "--seeds", 0, 1, "--workdir", tmp_path, "--json"]
    rows = json.loads(cli(*arguments).stdout)
    assert [row["name"] for row in rows] == ["iceberg_features,n_neighbors=1", "iceberg_features,n_neighbors=9"]
    assert [row["seeds"] for row in rows] == [2, 2]
    assert r"iceberg\_features,n\_neighbors=9" in (tmp_path / "comparison.tex").read_text()

    runs = sorted(tmp_path.glob("*/seed*"))
    test_splits = {frozenset(read_json(run / "split.json")["test"]["ids"]) for run in runs}
    assert len(test_splits) == 1
    losses = [read_json(run / "scores.json")["log_loss"] for run in runs[:2]]
    assert rows[0]["log_loss"] == pytest.approx(np.mean(losses))
    assert rows[0]["std"]["log_loss"] == pytest.approx(np.std(losses, ddof=1))

    repeated = cli(*arguments)
    assert json.loads(repeated.stdout) == rows
    assert repeated.stderr.count("result is reused") == 4


def test_sweep_refuses_the_seed_as_a_grid_key(tmp_path):
    with pytest.raises(sarjax.SarjaxError, match="grid must not contain seed"):
        sarjax.sweep(create_tiny_ensemble_config("knn"), None, tmp_path, grid={"seed": [0, 1]})


def test_sweep_refuses_two_trials_of_one_name(tmp_path):
    with pytest.raises(sarjax.SarjaxError, match="two trials are named iceberg_features"):
        sarjax.sweep([create_tiny_ensemble_config("knn"), create_tiny_ensemble_config("svm")], None, tmp_path)
