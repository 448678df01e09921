"""Class-conditional cross-conformal prediction (Vovk 2015)."""

import numpy as np


def compute_p_values(
    probabilities: np.ndarray,
    calibration_scores: np.ndarray,
    calibration_labels: np.ndarray,
    calibration_folds: np.ndarray,
) -> np.ndarray:
    """Compute the conformal p-value of every class for every chip.

    The p-value of class c is (1 + m) / (1 + n). Of the n calibration chips of class c, m have a conformity score that
    is at most the chip's probability of c. A calibration chip is compared only with the member that held it out.

    Args:
        probabilities: [members, chips, classes] predictions of every ensemble member.
        calibration_scores: [calibration chips] conformity scores: the out-of-fold probability of the true class.
        calibration_labels: [calibration chips] class indices.
        calibration_folds: [calibration chips] index of the member that held the chip out.

    Returns:
        [chips, classes] p-values in (0, 1].
    """
    member_count, chip_count, class_count = probabilities.shape
    ranks = np.ones((chip_count, class_count))
    for member in range(member_count):
        for label in range(class_count):
            scores = np.sort(calibration_scores[(calibration_folds == member) & (calibration_labels == label)])
            ranks[:, label] += scores.searchsorted(probabilities[member, :, label], "right")
    return ranks / (np.bincount(calibration_labels, minlength=class_count) + 1)
