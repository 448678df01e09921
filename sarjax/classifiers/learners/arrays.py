"""The inputs and the fitted state of learners and fusions, and the storage of that state without pickle."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

type Arrays = dict[str, np.ndarray]
"""A fitted model. The keys are stored in runs."""

type Settings = Mapping[str, Any]
"""The section of a config that belongs to a learner or to the fusion."""


class TrainingExamples(NamedTuple):
    """The training set of a learner or a fusion.

    Attributes:
        x: [samples, features] for a learner, [samples, learners, classes] for a fusion.
        y: [samples] class indices. For a learner backend, every index from 0 to the maximum occurs.
        weights: [samples] sample weights, or None for equal weights.
        seed: The random seed of the fit.
    """

    x: np.ndarray
    y: np.ndarray
    weights: np.ndarray | None
    seed: int

    @property
    def class_count(self) -> int:
        """The largest class index plus 1."""
        return int(self.y.max()) + 1

    @property
    def fit_params(self) -> dict[str, np.ndarray]:
        """The keyword arguments that pass the sample weights, if any, to a scikit-learn estimator's `fit`."""
        return {} if self.weights is None else {"sample_weight": self.weights}


def save_arrays(path: Path, arrays: Arrays) -> None:
    """Write `arrays` to a compressed `.npz` file."""
    np.savez_compressed(path, allow_pickle=False, **arrays)


def load_arrays(path: Path) -> Arrays:
    """Read every array of an `.npz` file."""
    with np.load(path, allow_pickle=False) as arrays:
        return dict(arrays)
