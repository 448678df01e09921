"""Helpers of the training tests."""

import time

import jax
import numpy as np

import sarjax


def flatten_tree(tree):
    """Concatenate all leaves of a pytree to one vector."""
    return np.concatenate([np.ravel(leaf) for leaf in jax.tree.leaves(tree)])


def load_weights(run_directory):
    """Return all variables of a run's network as one vector."""
    return flatten_tree(sarjax.load(run_directory).variables)


def get_modification_time(path):
    return path.stat().st_mtime_ns if path.exists() else None


def wait_for_epoch(process, run_directory):
    """Block until the training `process` next writes `metrics.csv`. Fail if it exits before that."""
    path = run_directory / "metrics.csv"
    previous_time = get_modification_time(path)
    while get_modification_time(path) in (None, previous_time):
        assert process.poll() is None, process.stderr.read()
        time.sleep(0.005)
