"""The cluster bootstrap of classification metrics.

The metrics are functions of sums over chips, so a resample is a weighted sum of per-cluster sufficient statistics.
"""

import numpy as np

BOOTSTRAP_METRICS = ("accuracy", "weighted_f1", "macro_f1", "log_loss")
RESAMPLE_COUNT = 2000


def bootstrap_metrics(y_true: np.ndarray, probabilities: np.ndarray, cluster_ids: np.ndarray) -> np.ndarray:
    """Compute the metrics on resamples of the clusters, drawn with replacement.

    The seed is fixed, so two calls with equal `cluster_ids` use the same resamples and their results are paired.

    Args:
        y_true: [chips] class indices.
        probabilities: [chips, classes] predictions.
        cluster_ids: [chips] indices from 0. Chips that are not independent, such as those of one group, share one.

    Returns:
        [`RESAMPLE_COUNT`, metrics], in the order of `BOOTSTRAP_METRICS`.
    """
    rng = np.random.default_rng(0)
    statistics = compute_cluster_statistics(y_true, probabilities, cluster_ids)
    cluster_count = len(statistics)
    totals = [
        np.bincount(rng.integers(cluster_count, size=cluster_count), minlength=cluster_count) @ statistics
        for _ in range(RESAMPLE_COUNT)
    ]
    is_absent_class = np.bincount(y_true, minlength=probabilities.shape[1]) == 0
    return compute_metrics_from_totals(np.array(totals), is_absent_class)


def compute_cluster_statistics(y_true: np.ndarray, probabilities: np.ndarray, cluster_ids: np.ndarray) -> np.ndarray:
    """Sum the sufficient statistics of the metrics within every cluster.

    Returns:
        [clusters, 3 × classes + 1]: the support, the predictions and the true positives of every class, then the sum of
        the log loss.
    """
    identity = np.eye(probabilities.shape[1])
    true_one_hot, predicted_one_hot = identity[y_true], identity[probabilities.argmax(1)]
    losses = -np.log((true_one_hot * probabilities).sum(1, keepdims=True).clip(np.finfo(float).eps))
    chip_statistics = np.hstack([true_one_hot, predicted_one_hot, true_one_hot * predicted_one_hot, losses])
    statistics = np.zeros((cluster_ids.max() + 1, chip_statistics.shape[1]))
    np.add.at(statistics, cluster_ids, chip_statistics)
    return statistics


def compute_metrics_from_totals(totals: np.ndarray, is_absent_class: np.ndarray) -> np.ndarray:
    """Compute the metrics from sums of the rows of `compute_cluster_statistics`.

    Args:
        totals: [resamples, 3 × classes + 1].
        is_absent_class: [classes] mask of the classes that the whole test set lacks, which count as 0 in the macro F1.
            A class that only a resample lacks, in its labels and its predictions, is left out of that mean.

    Returns:
        [resamples, metrics], in the order of `BOOTSTRAP_METRICS`.
    """
    support, predicted_counts, true_positives = np.split(totals[:, :-1], 3, 1)
    chip_counts = support.sum(1)
    f1 = 2 * true_positives / np.maximum(support + predicted_counts, 1)
    accuracy = true_positives.sum(1) / chip_counts
    weighted_f1 = (f1 * support).sum(1) / chip_counts
    macro_f1 = f1.sum(1) / ((support + predicted_counts > 0) | is_absent_class).sum(1)
    log_loss = totals[:, -1] / chip_counts
    return np.stack([accuracy, weighted_f1, macro_f1, log_loss], 1)
