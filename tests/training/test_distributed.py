"""Tests multi-host training with two processes on this machine, each with a separate run directory."""

import contextlib
import json
import signal
import socket
import subprocess

import numpy as np
import pytest

import sarjax
from tests.helpers import TINY_CONFIG_PATH, build_command, create_tiny_network_config
from tests.training.helpers import load_weights, wait_for_epoch


@contextlib.contextmanager
def start_two_hosts(directory, *arguments, secondary_arguments=()):
    """Yield two `sarjax train` processes, whose run directories are `host0` and `host1` in `directory`."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        coordinator = f"127.0.0.1:{server.getsockname()[1]}"
    arguments = ["train", *arguments, "--json", "--coordinator", coordinator, "--processes", 2]
    processes = [
        subprocess.Popen(
            build_command(*arguments, *extra_arguments, "--process-id", index, "--workdir", directory / f"host{index}"),
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )
        for index, extra_arguments in enumerate([(), secondary_arguments])
    ]
    try:
        yield processes
    finally:
        for process in processes:
            process.kill()


def wait_for_exit(processes):
    """Return a `CompletedProcess` for each process."""
    results = []
    for process in processes:
        stdout, stderr = process.communicate(timeout=250)
        results.append(subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr))
    return results


def test_train_on_two_hosts_resumes_without_shared_storage_and_matches_one_process(tmp_path, cli):
    arguments = ["--config", TINY_CONFIG_PATH, "--config.model.dropout=0", "--config.train.epochs=6"]
    arguments += ["--config.train.learning_rate=0.001", "--config.train.checkpoint_seconds=0"]
    with start_two_hosts(tmp_path, *arguments) as processes:
        wait_for_epoch(processes[0], tmp_path / "host0")
        processes[1].terminate()
        assert [result.returncode for result in wait_for_exit(processes)] == [128 + signal.SIGTERM] * 2

    with start_two_hosts(tmp_path, *arguments) as processes:
        primary, secondary = wait_for_exit(processes)
    for result in (primary, secondary):
        assert result.returncode == 0, result.stderr
        assert "resuming from step" in result.stderr
    assert secondary.stdout == ""
    assert not (tmp_path / "host1").exists()

    expected_scores = json.loads(cli("train", *arguments, "--json", "--workdir", tmp_path / "single").stdout)
    assert json.loads(primary.stdout)["log_loss"] == pytest.approx(expected_scores["log_loss"], rel=1e-3)
    np.testing.assert_allclose(load_weights(tmp_path / "host0"), load_weights(tmp_path / "single"), atol=1e-3)


@pytest.mark.parametrize(
    ("argument", "message"), [("--config.seed=1", "config.seed differs"), ("--data=missing.csv", "missing.csv")]
)
def test_train_on_two_hosts_reports_the_error_of_one_host_on_both(tmp_path, argument, message):
    with start_two_hosts(tmp_path, "--config", TINY_CONFIG_PATH, secondary_arguments=[argument]) as processes:
        results = wait_for_exit(processes)
    for result in results:
        assert result.returncode == 1
        assert message in result.stderr
        assert "Traceback" not in result.stderr


def test_train_on_two_hosts_supports_a_recommended_ensemble(tmp_path):
    arguments = ["--config", "ship_type", "--config.model.widths=4,8", "--config.train.epochs=1"]
    arguments += ["--config.fusion.folds=2", "--config.data.simulated_chips=40"]
    with start_two_hosts(tmp_path, *arguments) as processes:
        for result in wait_for_exit(processes):
            assert result.returncode == 0, result.stderr
    assert len(sarjax.load(tmp_path / "host0").networks) == 2


def test_train_rejects_a_bucket_url_as_the_run_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(sarjax.SarjaxError, match="gs://bucket/run: is not on this machine"):
        sarjax.train(create_tiny_network_config(), None, "gs://bucket/run")
    assert not list(tmp_path.iterdir())
