import numpy as np
import pytest
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, cross_val_score

import sarjax

CHIPS = sarjax.simulate(60, "iceberg")


@pytest.fixture
def estimator():
    return clone(sarjax.Estimator("iceberg_features", {"learners": ("knn",), "fusion.method": "pool"}))


def test_estimator_takes_chips_in_cross_val_score(estimator):
    assert cross_val_score(estimator, CHIPS, CHIPS.labels, cv=2).min() > 0.7


def test_estimator_takes_arrays_and_integer_labels_in_a_grid_search(estimator):
    x, y = np.stack(CHIPS.pixels), (CHIPS.labels == "iceberg").astype(int)
    search = GridSearchCV(estimator, {"knn__n_neighbors": [3, 1000]}, cv=2).fit(x, y)
    assert search.best_params_ == {"knn__n_neighbors": 3}
    assert search.classes_.tolist() == [0, 1]
    assert np.mean(search.predict(x) == y) > 0.8
