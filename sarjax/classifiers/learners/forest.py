"""The learner `random_forest`, which scikit-learn fits."""

from collections.abc import Collection

import numpy as np

from sarjax.classifiers.learners.arrays import Arrays, Settings, TrainingExamples
from sarjax.classifiers.learners.trees import flatten_trees, predict_trees


def fit_forest(examples: TrainingExamples, settings: Settings) -> Arrays:
    """Return the arrays of `flatten_trees`, and the [features] impurity-based `importance`."""
    from sklearn.ensemble import RandomForestClassifier

    forest = RandomForestClassifier(random_state=examples.seed, n_jobs=-1).set_params(**settings)
    forest.fit(examples.x, examples.y, examples.weights)
    trees = [estimator.tree_ for estimator in forest.estimators_]
    return flatten_trees(trees, [tree.value[:, 0] for tree in trees]) | {"importance": forest.feature_importances_}


def predict_forest(arrays: Arrays, x: np.ndarray, settings: Settings) -> np.ndarray:
    """Return the [samples, classes] probabilities."""
    return predict_trees(arrays, x)


def list_forest_options() -> Collection[str]:
    """Return the parameter names of `RandomForestClassifier`."""
    from sklearn.ensemble import RandomForestClassifier

    return RandomForestClassifier().get_params()
