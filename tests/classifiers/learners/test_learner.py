import numpy as np
import pytest
from ml_collections import ConfigDict
from scipy.special import softmax
from scipy.stats import spearmanr
from sklearn.ensemble import RandomForestClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import SVC

import sarjax
from sarjax.classifiers.learners.arrays import TrainingExamples, load_arrays, save_arrays
from sarjax.classifiers.learners.learner import LEARNERS, Learner, get_learner_settings, validate_learner
from sarjax.classifiers.learners.mlp import MLP
from sarjax.config import fill_defaults
from tests.helpers import create_tiny_ensemble_config


def sample_clusters(labels, seed, separation=4):
    """Draw 150 samples from unit Gaussians, one for each class."""
    rng = np.random.default_rng(seed)
    y = rng.choice(labels, 150)
    return (rng.normal(size=(150, 4)) + separation * np.eye(4)[y]).astype(np.float32), y


def fit_learner(name, x, y, class_count=3, sample_weights=None, **overrides):
    settings = get_learner_settings(name, create_tiny_ensemble_config()) | overrides
    return Learner.fit(name, settings, TrainingExamples(x, y, sample_weights, seed=0), class_count)


@pytest.mark.parametrize("labels", [(0, 2), (0, 1, 3)], scope="class")
@pytest.mark.parametrize("name", LEARNERS, scope="class")
class TestLearnerWithAbsentClasses:
    @pytest.fixture(scope="class")
    @classmethod
    def learner(cls, name, labels):
        return fit_learner(name, *sample_clusters(labels, seed=0), class_count=4)

    def test_learner_separates_the_present_classes(self, learner, labels):
        x, y = sample_clusters(labels, seed=1)
        assert np.mean(learner.predict(x).argmax(1) == y) > 0.85

    def test_learner_assigns_all_probability_to_the_present_classes(self, learner, labels):
        x, _ = sample_clusters(labels, seed=1)
        np.testing.assert_allclose(learner.predict(x)[:, labels].sum(1), 1)

    def test_learner_predicts_identically_after_saving_and_loading(self, learner, labels, tmp_path):
        save_arrays(tmp_path / "learner.npz", learner.arrays)
        restored = Learner(learner.name, learner.settings, load_arrays(tmp_path / "learner.npz"))
        x, _ = sample_clusters(labels, seed=1)
        np.testing.assert_array_equal(restored.predict(x), learner.predict(x))


@pytest.mark.parametrize("name", LEARNERS)
def test_learner_raises_the_probability_of_a_class_with_larger_sample_weights(name):
    x, y = sample_clusters((0, 0, 0, 1), seed=0, separation=0.5)
    x_test, _ = sample_clusters((0, 1), seed=1, separation=0.5)
    unweighted = fit_learner(name, x, y, class_count=2).predict(x_test)
    weighted = fit_learner(name, x, y, class_count=2, sample_weights=0.5 + 3.0 * y).predict(x_test)
    assert weighted[:, 1].mean() > unweighted[:, 1].mean() + 0.03


@pytest.fixture
def overlapping_clusters():
    """`x` and `y` of a training set with three classes, and `x` of a test set."""
    return *sample_clusters((0, 1, 2), seed=0, separation=1), sample_clusters((0, 1, 2), seed=1, separation=1)[0]


def test_random_forest_matches_scikit_learn(overlapping_clusters):
    x, y, x_test = overlapping_clusters
    expected = RandomForestClassifier(200, min_samples_leaf=2, random_state=0).fit(x, y).predict_proba(x_test)
    np.testing.assert_allclose(fit_learner("random_forest", x, y).predict(x_test), expected)


def test_knn_matches_scikit_learn_with_additive_smoothing(overlapping_clusters):
    x, y, x_test = overlapping_clusters
    votes = 15 * KNeighborsClassifier(15).fit(x, y).predict_proba(x_test)
    np.testing.assert_allclose(fit_learner("knn", x, y).predict(x_test), (votes + 0.5) / 16.5)


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "chebyshev", "cosine"])
def test_knn_matches_scikit_learn_with_distance_weights(overlapping_clusters, metric):
    x, y, x_test = overlapping_clusters
    settings = {"n_neighbors": 4, "weights": "distance", "metric": metric}
    votes = 4 * KNeighborsClassifier(**settings).fit(x.astype(float), y).predict_proba(x_test.astype(float))
    np.testing.assert_allclose(fit_learner("knn", x, y, **settings).predict(x_test), (votes + 0.5) / 5.5, rtol=1e-5)


@pytest.mark.parametrize("settings", [{"C": 30, "gamma": 2.0}, {"kernel": "linear"}, {"kernel": "poly", "coef0": 1}])
def test_svm_ranks_samples_like_scikit_learn(settings):
    x, y = sample_clusters((0, 1), seed=0, separation=2)
    x_test, _ = sample_clusters((0, 1), seed=1, separation=2)
    margins = SVC(**{"gamma": "auto", **settings}).fit(x, y).decision_function(x_test)
    probabilities = fit_learner("svm", x, y, class_count=2, **settings).predict(x_test)
    assert spearmanr(probabilities[:, 1], margins).statistic > 0.999


class TestSubsampledSvm:
    @pytest.fixture(scope="class")
    @classmethod
    def examples(cls):
        """3,000 samples, of which the first 2% are of class 1."""
        y = (np.arange(3000) < 60).astype(int)
        return TrainingExamples(np.random.default_rng(0).normal(size=(3000, 2)) + 2.5 * y[:, None], y, None, seed=0)

    @pytest.fixture(scope="class")
    @classmethod
    def learner(cls, examples):
        settings = get_learner_settings("svm", fill_defaults(sarjax.load_config("ship_type"))) | {"max_chips": 300}
        return Learner.fit("svm", settings, examples, class_count=2)

    def test_svm_stores_at_most_about_max_chips_vectors(self, learner):
        assert len(learner.arrays["x"]) <= 350

    def test_svm_preserves_the_prior_of_a_rare_class(self, learner, examples):
        assert learner.predict(examples.x)[:, 1].mean() == pytest.approx(0.02, abs=0.015)

    def test_svm_recognizes_a_rare_class(self, learner, examples):
        assert learner.predict(examples.x[:60])[:, 1].mean() > 0.4


class TestBinaryMlp:
    @pytest.fixture(scope="class")
    @classmethod
    def learner(cls):
        return fit_learner("mlp", *sample_clusters((0, 1), seed=0), class_count=2)

    def test_mlp_has_one_output_unit(self, learner):
        assert learner.arrays["output_kernel"].shape == (96, 1)

    def test_mlp_arrays_are_the_parameters_of_the_flax_module(self, learner):
        x, _ = sample_clusters((0, 1), seed=0)
        params = {
            layer: {name: learner.arrays[f"{layer}_{name}"] for name in ("kernel", "bias")}
            for layer in ("hidden", "output")
        }
        expected = softmax(MLP(2, 96, 0.2).apply({"params": params}, x), 1)
        np.testing.assert_allclose(learner.predict(x), expected, atol=1e-6)


@pytest.mark.parametrize(
    ("name", "section", "message"),
    [
        ("knn", {"n_neighbors": 0}, r"config\.knn\.n_neighbors must be at least 1, got 0"),
        ("knn", {"weights": "rank"}, r"config\.knn\.weights must be uniform or distance, got 'rank'"),
        ("knn", {"metric": "l3"}, r"config\.knn\.metric must be one of euclidean, manhattan, .*, got 'l3'"),
        ("svm", {"kernel": "sigmoid"}, r"config\.svm\.kernel must be one of rbf, linear, poly, got 'sigmoid'"),
        ("svm", {"max_chips": -1}, r"config\.svm\.max_chips must be .*, got -1"),
        ("svm", {"kernal": "rbf"}, r"config\.svm\.kernal: there is no such setting\. Did you mean config\.svm\.kernel"),
        ("smv", {}, r"config\.learners must be a subset of mlp, .*, network, got 'smv'.*Did you mean svm"),
    ],
)
def test_validate_learner_names_the_invalid_setting(name, section, message):
    with pytest.raises(sarjax.SarjaxError, match=message):
        validate_learner(name, ConfigDict({name: section}))
