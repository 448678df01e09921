"""Experiments with a registered model, loss, optimiser or learner."""

import json

import jax
import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.tree import DecisionTreeClassifier

import sarjax
from sarjax import registry
from tests import custom_code
from tests.helpers import (
    ROOT,
    TINY_CONFIG_PATH,
    build_command,
    create_tiny_ensemble_config,
    create_tiny_network_config,
    read_csv,
    run_process,
)

SOURCE = (ROOT / "tests" / "custom_code.py").read_text()
CUSTOM_SETTINGS = {"model.name": "Net", "model.width": 6, "train.loss": "compute_squared_error"}


@pytest.fixture(autouse=True)
def isolated_registry():
    with registry.load_code_files([]):
        yield


@pytest.fixture(scope="module")
def custom_run(tmp_path_factory, manifest):
    """A run with the model and the loss of `custom_code.py`."""
    directory = tmp_path_factory.mktemp("custom")
    with registry.load_code_files([write_code_file(directory, SOURCE)]):
        sarjax.train(sarjax.override(create_tiny_network_config(), CUSTOM_SETTINGS), manifest, directory / "run")
    return directory / "run"


def write_code_file(directory, source):
    (directory / "custom.py").write_text(source)
    return directory / "custom.py"


def build_train_arguments(code_file, manifest, run):
    overrides = [f"--config.{key}={value}" for key, value in CUSTOM_SETTINGS.items()]
    return [
        "train",
        "--config",
        TINY_CONFIG_PATH,
        *overrides,
        "--code",
        code_file,
        "--data",
        manifest,
        "--workdir",
        run,
    ]


def read_scores(run):
    return json.loads((run / "scores.json").read_text())


def test_train_builds_a_custom_module_with_its_options(custom_run):
    assert read_scores(custom_run)["parameters"] == 3 * 3 * 2 * 6 + 2 * 6 + (6 + 1) * 4


def test_evaluate_restores_a_custom_module_in_another_process(custom_run, tmp_path):
    process = run_process(build_command("evaluate", custom_run, "--code", write_code_file(tmp_path, SOURCE), "--json"))
    assert json.loads(process.stdout)["log_loss"] == read_scores(custom_run)["log_loss"]


def test_evaluate_asks_for_missing_custom_code(cli, custom_run):
    assert "needs the code of Net: give its file with --code" in cli("evaluate", custom_run).stderr


def test_compare_needs_no_custom_code(cli, custom_run, network_run):
    rows = json.loads(cli("compare", custom_run, network_run, "--json").stdout)
    assert [row["name"] for row in rows] == ["run", "network"]


def test_train_reuses_a_run_whose_code_has_new_comments(cli, custom_run, manifest, tmp_path):
    source = SOURCE.replace("        return nn.Dense", "        # a comment\n        return nn.Dense")
    code_file = write_code_file(tmp_path, f"# a comment that shifts every line\n{source}")
    assert json.loads(cli(*build_train_arguments(code_file, manifest, custom_run), "--json").stdout)["reused"]


def test_train_refuses_a_run_whose_code_has_changed(cli, custom_run, manifest, tmp_path):
    code_file = write_code_file(tmp_path, SOURCE.replace(".max((1, 2))", ".mean((1, 2))"))
    assert "the code of Net differs" in cli(*build_train_arguments(code_file, manifest, custom_run)).stderr


def test_evaluate_refuses_a_run_whose_code_has_changed(cli, custom_run, tmp_path):
    code_file = write_code_file(tmp_path, SOURCE.replace(".max((1, 2))", ".mean((1, 2))"))
    assert "has changed since training" in cli("evaluate", custom_run, "--code", code_file).stderr


def test_train_recompiles_for_another_loss_of_the_same_name(tmp_path):
    sarjax.register(custom_code.Net)
    config, losses = sarjax.override(create_tiny_network_config(), {"model.name": "Net", "train.loss": "scaled"}), []
    for factor in (1.0, 100.0):

        def compute_scaled_loss(logits, labels, factor=factor):
            return factor * custom_code.compute_squared_error(logits, labels)

        sarjax.register(compute_scaled_loss, name="scaled")
        sarjax.train(config, workdir=tmp_path / str(factor))
        losses.append(float(read_csv(tmp_path / str(factor) / "metrics.csv")[0]["loss"]))
    assert losses[1] == pytest.approx(100 * losses[0], rel=0.01)


@pytest.fixture
def zero_optimizer_config(isolated_registry):
    sarjax.register(custom_code.Net)
    sarjax.register(custom_code.zero_optimizer, name="zero")
    return sarjax.override(create_tiny_network_config(), {"model.name": "Net", "train.optimizer": "zero"})


def test_train_accepts_any_optax_transformation(zero_optimizer_config, tmp_path):
    sarjax.train(zero_optimizer_config, workdir=tmp_path)
    variables = jax.device_get(sarjax.load(tmp_path).variables)
    assert not variables["params"]["Dense_0"]["bias"].any()
    assert variables["batch_stats"]["BatchNorm_0"]["mean"].all()


def test_crossval_accepts_custom_code(zero_optimizer_config, tmp_path):
    scores = sarjax.crossval(sarjax.override(zero_optimizer_config, {"data.folds": 2}), workdir=tmp_path)
    assert len(scores["folds"]) == 2


def test_train_passes_settings_to_a_scikit_learn_learner(tmp_path):
    sarjax.register(LogisticRegression)
    config = sarjax.override(create_tiny_ensemble_config("LogisticRegression"), {"LogisticRegression.tol": 1e9})
    sarjax.train(config, workdir=tmp_path)
    prediction = sarjax.load(tmp_path).compute_prediction(sarjax.simulate(4, "iceberg"))
    np.testing.assert_allclose(prediction.learners["LogisticRegression"], 0.5, atol=0.02)


def test_train_refuses_a_learner_that_needs_pickle(tmp_path):
    sarjax.register(DecisionTreeClassifier)
    with pytest.raises(sarjax.SarjaxError, match=r"cannot be saved without pickle: keep .*tree_"):
        sarjax.train(create_tiny_ensemble_config("DecisionTreeClassifier"), workdir=tmp_path)


@pytest.mark.parametrize(
    ("loss", "message"),
    [(lambda logits, labels: logits.sum(), "one loss for each chip"), (lambda logits: logits, "TypeError")],
)
def test_train_refuses_an_invalid_loss_before_it_writes(tmp_path, loss, message):
    sarjax.register(loss, name="invalid")
    with pytest.raises(sarjax.SarjaxError, match=f"train.loss.*{message}"):
        sarjax.train(sarjax.override(create_tiny_network_config(), {"train.loss": "invalid"}), workdir=tmp_path / "run")
    assert not (tmp_path / "run").exists()
