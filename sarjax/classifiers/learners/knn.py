"""The learner `knn`: k-nearest neighbours with scikit-learn's parameter names. Unlike its class, it takes weights."""

import enum

import numpy as np
from ml_collections import ConfigDict
from scipy.spatial.distance import cdist

from sarjax.classifiers.learners.arrays import Arrays, Settings, TrainingExamples
from sarjax.config import require_setting

_PSEUDOCOUNT = 0.5  # votes for every class, which keep the log loss finite
_MIN_DISTANCE = 1e-12


class KnnMetric(enum.StrEnum):
    """The values of `config.knn.metric`."""

    EUCLIDEAN = "euclidean"
    MANHATTAN = "manhattan"
    CHEBYSHEV = "chebyshev"
    COSINE = "cosine"


class KnnWeights(enum.StrEnum):
    """The values of `config.knn.weights`."""

    UNIFORM = "uniform"
    DISTANCE = "distance"


def validate_knn(config: ConfigDict) -> None:
    """Raise `SarjaxError` if a value in the complete section `config.knn` is invalid."""
    require_setting(config, "knn.n_neighbors", config.knn.n_neighbors > 0, "at least 1")
    require_setting(config, "knn.weights", config.knn.weights in KnnWeights, " or ".join(KnnWeights))
    require_setting(config, "knn.metric", config.knn.metric in KnnMetric, f"one of {', '.join(KnnMetric)}")


def fit_knn(examples: TrainingExamples, settings: Settings) -> Arrays:
    """Return the training set as `x`, `y` and, if it has sample weights, `weights`."""
    arrays = {"x": examples.x, "y": examples.y}
    if examples.weights is not None:
        arrays["weights"] = examples.weights
    return arrays


def predict_knn(arrays: Arrays, x: np.ndarray, settings: Settings) -> np.ndarray:
    """Return the [samples, classes] smoothed votes. Before smoothing, the votes of a sample sum to k."""
    scipy_metric = "cityblock" if settings["metric"] == KnnMetric.MANHATTAN else settings["metric"]
    distances = cdist(x, arrays["x"], scipy_metric)
    neighbors = distances.argsort(1, kind="stable")[:, : settings["n_neighbors"]]
    votes = arrays["weights"][neighbors] if "weights" in arrays else np.ones(neighbors.shape)
    if settings["weights"] == KnnWeights.DISTANCE:
        votes = votes / np.maximum(np.take_along_axis(distances, neighbors, 1), _MIN_DISTANCE)
    votes = votes / votes.mean(1, keepdims=True)
    one_hot_labels = np.eye(arrays["y"].max() + 1)[arrays["y"][neighbors]]
    return (one_hot_labels * votes[..., None]).sum(1) + _PSEUDOCOUNT
