import contextlib
import json
import os
import random
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest
from sklearn.metrics import log_loss

import sarjax
from sarjax.classifiers import network_training
from sarjax.data.splits import split_holdout
from sarjax.training import loop
from sarjax.training.checkpoints import find_latest_step, restore_tree
from sarjax.training.signals import TrainingInterrupted
from tests.helpers import (
    TINY_CONFIG_PATH,
    build_command,
    create_tiny_ensemble_config,
    create_tiny_network_config,
    read_csv,
    run_process,
)
from tests.training.helpers import flatten_tree, load_weights, wait_for_epoch

KILL_COUNT = int(os.environ.get("SARJAX_KILLS", "2"))


def interrupt_training(arguments, run_directory, signal_number, delay_seconds=0, **environment):
    """Start a command, signal it `delay_seconds` after it completes an epoch, and return its `CompletedProcess`."""
    command = build_command(*arguments, "--workdir", run_directory)
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=os.environ | environment) as process:
        wait_for_epoch(process, run_directory)
        time.sleep(delay_seconds)
        process.send_signal(signal_number)
        return subprocess.CompletedProcess(command, process.wait(60), stderr=process.stderr.read())


@pytest.fixture(scope="module")
def scores(tmp_path_factory):
    """The result of training for 12 epochs."""
    config = sarjax.override(create_tiny_network_config(), {"train.epochs": 12, "data.simulated_chips": 160})
    return sarjax.train(config, workdir=tmp_path_factory.mktemp("run"))


def test_train_exceeds_the_accuracy_of_the_majority_class(scores):
    assert scores["accuracy"] > scores["majority_accuracy"] + 0.3


def test_train_writes_the_decreasing_loss_of_each_epoch(scores):
    rows = read_csv(Path(scores["run"], "metrics.csv"))
    assert [int(row["epoch"]) for row in rows] == list(range(1, 13))
    assert float(rows[-1]["loss"]) < float(rows[0]["loss"]) - 0.3


def test_train_logs_each_epoch_to_tensorboard(scores):
    (event_file,) = Path(scores["run"], "tensorboard").iterdir()
    assert event_file.read_bytes().count(b"simulated/loss") == 12


def test_train_keeps_the_best_epoch_on_a_validation_set_from_the_training_split(tmp_path):
    config = sarjax.override(create_tiny_network_config(), {"train.epochs": 6, "train.validation_fraction": 0.3})
    sarjax.train(config, workdir=tmp_path)
    training_chips, _ = split_holdout(sarjax.simulate(48, "easy_ship_type"), 0.25, 0)
    _, validation_chips = split_holdout(training_chips, 0.3, 0)
    expected = min(float(row["validation_loss"]) for row in read_csv(tmp_path / "metrics.csv"))
    probabilities = sarjax.load(tmp_path).predict_proba(validation_chips)
    assert log_loss(validation_chips.labels, probabilities) == pytest.approx(expected)


def test_train_stops_at_a_non_finite_loss_and_keeps_the_last_finite_checkpoint(tmp_path, monkeypatch):
    iter_training_batches = network_training.iter_training_batches

    def iter_batches_with_nan(*args, **kwargs):
        for step, batch in enumerate(iter_training_batches(*args, **kwargs)):
            yield batch | {"image": batch["image"] * np.float16(np.nan if step == 7 else 1)}

    monkeypatch.setattr(network_training, "iter_training_batches", iter_batches_with_nan)
    config = sarjax.override(create_tiny_network_config(), {"train.checkpoint_seconds": 0})
    with pytest.raises(sarjax.SarjaxError, match=r"not finite.*checkpoint of step 5 is kept"):
        sarjax.train(config, workdir=tmp_path)
    assert np.isfinite(flatten_tree(restore_tree(tmp_path / "checkpoints" / "5")["state"])).all()
    with pytest.raises(sarjax.SarjaxError, match="did not finish"):
        sarjax.load(tmp_path)


def test_train_resumes_to_the_same_weights_after_it_is_killed(tmp_path, cli):
    """With `checkpoint_seconds=0`, most kills interrupt a save. SARJAX_KILLS=20 is the long version of this test."""
    arguments = ["train", "--config", TINY_CONFIG_PATH, "--config.train.validation_fraction=0.2"]
    arguments += [f"--config.train.epochs={100 + 10 * KILL_COUNT}"]
    reference_directory, run_directory = tmp_path / "reference", tmp_path / "interrupted"
    assert cli(*arguments, "--workdir", reference_directory).status == 0

    result = interrupt_training(arguments, run_directory, signal.SIGTERM)
    assert result.returncode == 128 + signal.SIGTERM
    assert "Traceback" not in result.stderr
    assert find_latest_step(run_directory / "checkpoints"), "SIGTERM must save a checkpoint"

    rng, checkpointing_arguments = random.Random(0), [*arguments, "--config.train.checkpoint_seconds=0"]
    for _ in range(KILL_COUNT):
        result = interrupt_training(checkpointing_arguments, run_directory, signal.SIGKILL, rng.uniform(0, 0.3))
        assert result.returncode == -signal.SIGKILL

    assert "resuming from step" in cli(*arguments, "--workdir", run_directory).stderr
    assert np.array_equal(load_weights(run_directory), load_weights(reference_directory))
    assert read_csv(run_directory / "metrics.csv") == read_csv(reference_directory / "metrics.csv")


def test_run_training_loops_resumes_concurrent_networks_to_the_weights_of_sequential_training(tmp_path, monkeypatch):
    config = create_tiny_ensemble_config("network")
    concurrent_directory, sequential_directory = tmp_path / "concurrent", tmp_path / "sequential"
    with monkeypatch.context() as patch:
        patch.setattr(loop, "defer_signals", lambda: contextlib.nullcontext([signal.SIGTERM]))
        with pytest.raises(TrainingInterrupted):
            sarjax.train(config, workdir=concurrent_directory)
    saved_steps = [find_latest_step(directory / "checkpoints") for directory in concurrent_directory.glob("*/member*")]
    assert sum(map(bool, saved_steps)) == 4  # three folds and the refit
    sarjax.train(config, workdir=concurrent_directory)

    monkeypatch.setattr(network_training, "_MAX_CONCURRENT_PARAMETERS", 0)
    sarjax.train(config, workdir=sequential_directory)
    assert np.array_equal(load_weights(concurrent_directory), load_weights(sequential_directory))
    actual, expected = sarjax.load(concurrent_directory), sarjax.load(sequential_directory)
    assert np.array_equal(actual.out_of_fold_probabilities, expected.out_of_fold_probabilities)


def test_run_is_portable_between_directories_and_device_counts(tmp_path, cli):
    arguments = ["train", "--config", TINY_CONFIG_PATH, "--config.train.epochs=150", "--json"]
    interrupted = interrupt_training(arguments, tmp_path / "a", signal.SIGINT, JAX_NUM_CPU_DEVICES="4")
    assert interrupted.returncode == 128 + signal.SIGINT

    resumed = cli(*arguments, "--workdir", (tmp_path / "a").rename(tmp_path / "b"))
    assert "resuming from step" in resumed.stderr

    command = build_command("evaluate", (tmp_path / "b").rename(tmp_path / "c"), "--json")
    scores = json.loads(run_process(command, JAX_NUM_CPU_DEVICES="4").stdout)
    assert scores["log_loss"] == pytest.approx(json.loads(resumed.stdout)["log_loss"], rel=1e-5)
