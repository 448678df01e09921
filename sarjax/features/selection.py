"""Feature selection by the mutual information between a continuous feature and the class.

The k-nearest-neighbour estimator (Ross 2014) is that of scikit-learn's `mutual_info_classif`. This implementation is
faster, because in one dimension a sort finds every neighbour without a search tree.
"""

import numpy as np
from scipy.special import digamma

from sarjax.utils.threads import map_and_concatenate

_CHUNK_VALUE_COUNT = 1 << 16


def select_informative_features(
    features: np.ndarray, labels: np.ndarray, feature_count: int, seed: int = 0
) -> np.ndarray:
    """Find the features that have the most mutual information with the class.

    Args:
        features: [samples, features].
        labels: [samples] class labels.
        feature_count: How many features to select, at most.
        seed: The seed of the noise that breaks ties.

    Returns:
        The indices of the selected columns, in ascending order.
    """
    if features.shape[1] <= feature_count:
        return np.arange(features.shape[1])
    information = compute_mutual_information(features, labels, seed=seed)
    return np.sort(np.argsort(-information, kind="stable")[:feature_count])


def compute_mutual_information(
    features: np.ndarray, labels: np.ndarray, neighbor_count: int = 3, seed: int = 0
) -> np.ndarray:
    """Estimate the mutual information between every feature and the class.

    The estimate is ψ(N) + ⟨ψ(k) − ψ(N_class)⟩ − ⟨ψ(m)⟩, clipped at 0, where m counts the samples of any class that are
    closer to a sample than its k-th neighbour of the same class. A class of one sample has no neighbour and is ignored.

    Args:
        features: [samples, features].
        labels: [samples] class labels.
        neighbor_count: k.
        seed: The seed of the noise that breaks ties, such as a ReLU's zeros.

    Returns:
        [features], in nats.
    """
    _, class_indices, class_sizes = np.unique(labels, return_inverse=True, return_counts=True)
    rows = np.argsort(class_indices, kind="stable")
    rows, class_sizes = rows[class_sizes[class_indices[rows]] > 1], class_sizes[class_sizes > 1]
    if not len(rows):
        return np.zeros(features.shape[1])
    neighbor_counts = np.minimum(neighbor_count, class_sizes - 1)
    constant_term = digamma(len(rows)) + np.average(
        digamma(neighbor_counts) - digamma(class_sizes), weights=class_sizes
    )
    digamma_table = digamma(np.arange(len(rows) + 1).clip(1))
    jitter = 1e-10 * np.random.default_rng(seed).standard_normal(len(rows))
    chunk_size = max(_CHUNK_VALUE_COUNT // len(rows), 1)

    def estimate_chunk(start: int) -> np.ndarray:
        x = features[rows, start : start + chunk_size].T.astype(float, order="C")
        max_magnitudes = np.abs(x).max(1, keepdims=True)
        x = x / np.where(max_magnitudes > 0, max_magnitudes, 1) + jitter
        x_by_class = [np.sort(class_x) for class_x in np.split(x, np.cumsum(class_sizes)[:-1], 1)]
        radii = np.concatenate(list(map(_compute_kth_neighbor_distances, x_by_class, neighbor_counts, strict=True)), 1)
        x = np.concatenate(x_by_class, 1)
        radii -= 4 * np.finfo(float).eps * (np.abs(x) + radii)  # excludes the k-th neighbour itself
        counts_in_radius = [
            sorted_x.searchsorted(upper, "right") - sorted_x.searchsorted(lower)
            for sorted_x, lower, upper in zip(np.sort(x), x - radii, x + radii, strict=True)
        ]
        return constant_term - digamma_table[np.maximum(counts_in_radius, 0)].mean(1)

    return map_and_concatenate(estimate_chunk, range(0, features.shape[1], chunk_size)).clip(0)


def _compute_kth_neighbor_distances(sorted_x: np.ndarray, k: int) -> np.ndarray:
    """Return the distance from every value of [features, samples] to its k-th nearest neighbour in its sorted row.

    A value and its k nearest neighbours fill one of the k + 1 windows of length k + 1 that contain the value.
    """
    sample_count = sorted_x.shape[1]
    padded = np.pad(sorted_x, ((0, 0), (k, k)), constant_values=(-np.inf, np.inf))
    distances = np.full_like(sorted_x, np.inf)
    for offset in range(k + 1):
        window_min = padded[:, offset : offset + sample_count]
        window_max = padded[:, offset + k : offset + k + sample_count]
        np.minimum(distances, np.maximum(sorted_x - window_min, window_max - sorted_x), out=distances)
    return distances
