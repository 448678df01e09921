import numpy as np
import pytest

from sarjax.evaluation.metrics import compute_summary_metrics


def test_compute_summary_metrics_matches_a_worked_example_with_an_absent_class():
    y_true = np.array([0, 0, 0, 1])
    probabilities = np.array([[0.8, 0.2, 0], [0.8, 0.2, 0], [0.4, 0.6, 0], [0.25, 0.5, 0.25]])
    assert compute_summary_metrics(y_true, probabilities) == pytest.approx(
        {
            "accuracy": 3 / 4,
            "weighted_precision": 3 / 4 * 1 + 1 / 4 * 1 / 2,
            "weighted_recall": 3 / 4,
            "weighted_f1": 3 / 4 * 4 / 5 + 1 / 4 * 2 / 3,
            "macro_f1": (4 / 5 + 2 / 3 + 0) / 3,
            "balanced_accuracy": (2 / 3 + 1 + 0) / 3,
            "log_loss": -np.log(0.8 * 0.8 * 0.4 * 0.5) / 4,
            "majority_accuracy": 3 / 4,
        }
    )
