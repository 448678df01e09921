import numpy as np
import pytest
from scipy.special import softmax

from sarjax.classifiers.conformal import compute_p_values
from sarjax.evaluation.prediction import Prediction
from tests.classifiers.calibrated_predictions import sample_calibrated_predictions


def sample_biased_predictions(sample_count, seed):
    probabilities, labels = sample_calibrated_predictions(sample_count, seed)
    return softmax(3 * np.log(probabilities) - [4, 0, 0], 1), labels


def test_p_values_give_the_nominal_coverage_for_every_class_of_a_biased_model():
    calibration_probabilities, calibration_labels = sample_biased_predictions(6000, seed=0)
    probabilities, labels = sample_biased_predictions(20_000, seed=1)
    p_values = compute_p_values(
        np.stack([probabilities] * 3),
        calibration_scores=calibration_probabilities[range(6000), calibration_labels],
        calibration_labels=calibration_labels,
        calibration_folds=np.arange(6000) % 3,
    )
    prediction_sets = Prediction(probabilities, p_values=p_values).compute_sets(0.9)
    coverages = [prediction_sets[labels == label, label].mean() for label in range(3)]
    assert coverages == pytest.approx([0.9] * 3, abs=0.025)


@pytest.mark.parametrize(("coverage", "is_in_set"), [(0.99, True), (0.9, False)])
def test_p_values_exclude_a_class_only_with_enough_calibration_chips_for_the_coverage(coverage, is_in_set):
    probabilities = np.array([[0.001, 0.999]])
    p_values = compute_p_values(
        probabilities[None],
        calibration_scores=np.full(100, 0.9),
        calibration_labels=np.repeat([0, 1], 50),
        calibration_folds=np.zeros(100, int),
    )
    assert Prediction(probabilities, p_values=p_values).compute_sets(coverage).tolist() == [[is_in_set, True]]
