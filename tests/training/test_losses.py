import jax
import numpy as np
import optax
import pytest
from scipy.special import softmax

import sarjax
from sarjax.training.losses import add_label_smoothing, compute_size_loss, cross_entropy, focal
from tests.helpers import create_tiny_network_config

LOGITS = np.random.default_rng(0).normal(size=(6, 3)).astype(np.float32)
LABELS = np.arange(6) % 3
SIZES = np.array([[130 * np.exp(0.1), 20 * np.exp(0.8)], [np.nan, 0]], np.float32)  # standardised: 0.25, 2 and unknown


def test_cross_entropy_matches_scipy():
    expected = -np.log(softmax(LOGITS, -1)[range(len(LABELS)), LABELS])
    np.testing.assert_allclose(cross_entropy(LOGITS, LABELS), expected, rtol=1e-5)


def test_focal_matches_its_formula():
    p = softmax(LOGITS, 1)[range(6), LABELS]
    np.testing.assert_allclose(focal(LOGITS, LABELS), -((1 - p) ** 2) * np.log(p), rtol=1e-5)


def test_add_label_smoothing_matches_optax():
    expected = optax.softmax_cross_entropy(LOGITS, optax.smooth_labels(np.eye(3)[LABELS], 0.2))
    np.testing.assert_allclose(add_label_smoothing(cross_entropy, 0.2)(LOGITS, LABELS), expected, rtol=1e-5)


def test_compute_size_loss_is_the_huber_loss_of_the_known_sizes():
    quadratic_term, linear_term = 0.25**2 / 2, 0.5 * (2 - 0.25)
    assert compute_size_loss(np.zeros((2, 2)), SIZES) == pytest.approx(2 * (quadratic_term + linear_term) / 4, rel=1e-4)


def test_compute_size_loss_has_zero_gradient_for_unknown_sizes():
    np.testing.assert_array_equal(jax.grad(compute_size_loss)(np.ones((2, 2), np.float32), SIZES)[1], 0)


def test_size_head_learns_lengths_without_using_them_as_an_input(tmp_path):
    chips = sarjax.simulate(200)
    chips = chips.replace(lengths=np.where(np.arange(200) % 3, chips.lengths, np.nan))
    overrides = {"model.sizes": True, "model.widths": (8, 16, 16), "train.epochs": 12}
    sarjax.train(sarjax.override(create_tiny_network_config(), overrides), chips, tmp_path)
    classifier, test_chips = sarjax.load(tmp_path), sarjax.simulate(60, seed=1)
    _, intermediates = jax.jit(classifier.model.apply)(classifier.variables, classifier.images(test_chips))
    assert np.corrcoef(intermediates["ship_size"][:, 0], np.log(test_chips.lengths))[0, 1] > 0.5
    permuted_chips = test_chips.replace(lengths=test_chips.lengths[::-1])
    np.testing.assert_array_equal(classifier.predict_proba(test_chips), classifier.predict_proba(permuted_chips))
