import numpy as np
import pytest

from sarjax.evaluation.comparison import ExperimentResult, compare_results

CHIP_COUNT = 2000
Y_TRUE = np.arange(CHIP_COUNT) % 2


def create_result(experiment, seed, accuracy):
    y_pred = np.where(np.arange(CHIP_COUNT) < CHIP_COUNT * accuracy, Y_TRUE, 1 - Y_TRUE)
    probabilities = 0.1 + 0.8 * np.eye(2)[y_pred]
    scores = {"simulated": False, "split": "", "parameters": 1, "train_seconds": 1}
    name, cluster_ids = f"{experiment}{seed}", np.arange(CHIP_COUNT)
    return ExperimentResult(name, experiment, experiment, seed, "test set", Y_TRUE, probabilities, cluster_ids, scores)


def create_three_seeds(experiment, mean_accuracy, seed_std):
    return [create_result(experiment, seed, mean_accuracy + seed_std * (seed - 1)) for seed in range(3)]


def list_significant_rows(rows):
    return [row["name"] for row in rows if row["difference"] and row["difference"]["accuracy"]["significant"]]


def test_compare_results_finds_no_significant_difference_between_seeds():
    rows = compare_results([create_result("a", 0, 0.9), create_result("a", 1, 0.7)], merge_seeds=False)
    assert list_significant_rows(rows) == []


@pytest.mark.parametrize(("seed_std", "expected"), [(0.002, ["b"]), (0.05, [])])
def test_compare_results_finds_a_difference_significant_only_beyond_the_seed_variance(seed_std, expected):
    results = create_three_seeds("a", 0.85, seed_std) + create_three_seeds("b", 0.8, seed_std)
    assert list_significant_rows(compare_results(results, merge_seeds=True)) == expected


def test_compare_results_gives_the_student_t_interval_over_seeds():
    (row,) = compare_results(create_three_seeds("a", 0.5, seed_std=0.1), merge_seeds=True)
    half_width = 4.303 * 0.1 / 3**0.5  # the 97.5th percentile of t with 2 degrees of freedom, times s / √n
    np.testing.assert_allclose(row["interval"]["accuracy"], [0.5 - half_width, 0.5 + half_width], atol=0.04)
