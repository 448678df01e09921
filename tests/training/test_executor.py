import logging
import sys

import numpy as np

import sarjax
from tests.helpers import create_tiny_network_config, run_process
from tests.training.run_one_step import MODELS, run_one_step


def test_executor_computes_the_same_update_on_four_devices_as_on_one(tmp_path):
    process = run_process([sys.executable, "-m", "tests.training.run_one_step", tmp_path], JAX_NUM_CPU_DEVICES="4")
    assert process.returncode == 0, process.stderr
    for name, model in MODELS.items():
        actual, expected = np.load(tmp_path / f"{name}.npz"), run_one_step(model)
        assert actual["device_count"] == 4
        assert expected["device_count"] == 1
        np.testing.assert_allclose(actual["metrics"], expected["metrics"], rtol=1e-4, atol=1e-5)
        np.testing.assert_allclose(actual["batch_stats"], expected["batch_stats"], rtol=1e-4, atol=1e-5)
        gradient_error = np.linalg.norm(actual["gradients"] - expected["gradients"])
        assert gradient_error < 5e-3 * np.linalg.norm(expected["gradients"])
        # Adam's first update is ±learning_rate for any gradient, so rounding decides its sign where that is near 0.
        assert np.mean(np.abs(actual["params"] - expected["params"]) < 1e-6) > 0.97


def test_executor_reuses_the_step_that_it_compiled_during_initialization(tmp_path, caplog):
    config = sarjax.override(create_tiny_network_config(), {"model.widths": (3,), "train.class_weights": True})
    with caplog.at_level(logging.DEBUG, "jax._src.dispatch"):  # `jax.log_compiles` applies only to this thread
        sarjax.train(config, workdir=tmp_path)
    assert sum("XLA compilation of jit(run_train_steps)" in message for message in caplog.messages) == 1
