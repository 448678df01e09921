"""Synthetic predictions for the tests of fusion and of conformal prediction."""

import numpy as np
from scipy.special import softmax


def sample_calibrated_predictions(sample_count, seed):
    """Return [samples, 3] probabilities with unequal priors, and [samples] labels that are drawn from them."""
    rng = np.random.default_rng(seed)
    probabilities = softmax(rng.normal(size=(sample_count, 3)) * 1.5 + np.arange(3), 1)
    return probabilities, rng.multinomial(1, probabilities).argmax(1)
