"""Runs one train step on all devices of this process: python -m tests.training.run_one_step OUTPUT_DIRECTORY"""

import sys
from pathlib import Path

import jax
import numpy as np

from sarjax.models import HogSiam
from sarjax.training.executor import get_executor
from sarjax.training.step import Recipe, initialize_state_unoptimized
from tests.custom_code import Net
from tests.training.helpers import flatten_tree

MODELS = {"built_in": HogSiam(3, levels=(1,)), "custom": Net(3, dropout=0.0)}


def run_one_step(model):
    """Return the device count, and the parameters, statistics, gradients and metrics after one step as vectors."""
    recipe = Recipe(model, flip=True, shift=2)
    scales = np.arange(1, 9, dtype=np.float32)[:, None, None, None]  # so that each device has other batch statistics
    images = np.random.default_rng(0).random((8, 32, 32, 2), np.float32) * scales
    batch = {"image": images, "label": np.arange(8) % 3, "slot": np.arange(8)}
    executor = get_executor(recipe)
    state = executor.replicate_to_devices(initialize_state_unoptimized(recipe, 32, 0, 10))
    state, metrics = executor.run(state, [batch])
    state = executor.copy_to_host(state)
    return {
        "device_count": jax.device_count(),
        "params": flatten_tree(state.params),
        "batch_stats": flatten_tree(state.batch_stats),
        "gradients": flatten_tree(state.opt_state[0].mu),  # after one step, Adam's first moment is proportional to them
        "metrics": flatten_tree(metrics),
    }


if __name__ == "__main__":
    from sarjax.cli.process import configure

    configure()  # enables the compilation cache
    for name, model in MODELS.items():
        np.savez(Path(sys.argv[1], name), **run_one_step(model))
