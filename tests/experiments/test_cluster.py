"""Cross-validation and sweeps on a Dask cluster."""

import shutil

import pytest

import sarjax
from tests.helpers import ROOT, TINY_CONFIG_PATH, create_tiny_ensemble_config, create_tiny_network_config, read_csv


def test_crossval_gives_the_same_predictions_on_a_cluster(cluster, manifest, tmp_path, monkeypatch):
    config = sarjax.override(create_tiny_ensemble_config("lightgbm"), {"data.folds": 2})
    sarjax.crossval(config, manifest, tmp_path / "local")
    monkeypatch.chdir(manifest.parent)
    sarjax.crossval(config, manifest.name, tmp_path / "remote", cluster=cluster)
    assert (tmp_path / "remote/predictions.csv").read_bytes() == (tmp_path / "local/predictions.csv").read_bytes()


def test_sweep_on_a_cluster_loads_custom_code_and_continues_after_a_failed_trial(
    cluster, manifest, cli, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    shutil.copy(ROOT / "tests/custom_code.py", "custom.py")
    arguments = ["sweep", "--config", TINY_CONFIG_PATH, "--code", "custom.py", "--config.train.loss=focal"]
    arguments += ["--grid", "train.batch_size=0,8", "--seeds", 0, "--data", manifest, "--workdir", "sweep"]
    result = cli(*arguments, "--cluster", cluster)
    assert result.status
    assert "batch_size=0/seed0: config.train.batch_size must be at least 1" in result.stderr
    (finished_run,) = tmp_path.glob("sweep/*/seed0")
    rows = read_csv(finished_run / "predictions.csv")
    assert rows
    assert sarjax.evaluate(finished_run)["chips"] == len(rows)


def test_crossval_names_an_invalid_scheduler_address(tmp_path):
    with pytest.raises(sarjax.SarjaxError, match="nowhere://scheduler: cannot connect to a Dask scheduler"):
        sarjax.crossval(create_tiny_network_config(), workdir=tmp_path, cluster="nowhere://scheduler")
