import numpy as np
import pytest
from scipy.special import softmax
from sklearn.tree import DecisionTreeClassifier

from sarjax.classifiers.fusion import DecisionTreeFusion, LogLinearPool
from sarjax.classifiers.learners.arrays import TrainingExamples
from tests.classifiers.calibrated_predictions import sample_calibrated_predictions


@pytest.fixture
def examples():
    """The predictions of one base learner."""
    probabilities, labels = sample_calibrated_predictions(400, seed=0)
    return TrainingExamples(probabilities[:, None], labels, None, seed=0)


def test_decision_tree_fusion_matches_scikit_learn_with_additive_smoothing(examples):
    x = examples.x[:, 0]
    tree = DecisionTreeClassifier(min_samples_leaf=0.1, random_state=0).fit(x, examples.y)
    leaf_sizes = tree.tree_.n_node_samples[tree.apply(x), None]
    expected = (leaf_sizes * tree.predict_proba(x) + 4 / 3) / (leaf_sizes + 4)
    np.testing.assert_allclose(DecisionTreeFusion.fit(examples, {"min_leaf": 0.1})(examples.x), expected)


def test_decision_tree_fusion_predicts_no_zero_probability(examples):
    assert DecisionTreeFusion.fit(examples, {"min_leaf": 0.1})(examples.x).min() > 0


def test_log_linear_pool_recovers_the_weights_of_an_overconfident_and_an_uninformative_learner():
    probabilities, labels = sample_calibrated_predictions(4000, seed=0)
    uninformative, _ = sample_calibrated_predictions(4000, seed=1)
    overconfident = softmax(1.5 * np.log(probabilities), 1)
    pool = LogLinearPool.fit(TrainingExamples(np.stack([overconfident, uninformative], 1), labels, None, seed=0), {})
    np.testing.assert_allclose(pool.arrays["weights"], [1 / 1.5, 0], atol=0.04)
