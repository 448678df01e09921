import numpy as np
import pytest
from sklearn.feature_selection import mutual_info_classif

from sarjax.features.selection import compute_mutual_information, select_informative_features


@pytest.mark.parametrize("class_sizes", [(150, 131), (90, 60, 41)])
def test_compute_mutual_information_matches_scikit_learn(class_sizes):
    rng = np.random.default_rng(0)
    labels = rng.permutation(np.repeat(range(len(class_sizes)), class_sizes))
    features = rng.normal(size=(len(labels), 260)) + labels[:, None] * np.linspace(0, 3, 260)
    expected = mutual_info_classif(features, labels)
    np.testing.assert_allclose(compute_mutual_information(features, labels), expected, atol=1e-4)


@pytest.fixture
def tied_data():
    """The features are two constants, rectified noise and the label. The third class has one sample."""
    labels = np.append(np.repeat([0, 1], 500), 2)
    rectified_noise = np.maximum(np.random.default_rng(0).normal(size=1001), 0)
    return np.stack([np.zeros(1001), np.full(1001, 7.0), rectified_noise, labels], 1), labels


def test_compute_mutual_information_is_unbiased_by_ties_and_a_singleton_class(tied_data):
    np.testing.assert_allclose(compute_mutual_information(*tied_data), [0, 0, 0, np.log(2)], atol=0.03)


def test_select_informative_features_selects_the_informative_column(tied_data):
    assert select_informative_features(*tied_data, feature_count=1).tolist() == [3]
