import jax
import numpy as np
from scipy import ndimage

from sarjax.ops import bilateral_filter, lee_filter

IMAGES = np.random.default_rng(0).random((3, 21, 17, 2)).astype(np.float32)


def test_lee_filter_matches_its_formula():
    mean, mean_square = (ndimage.uniform_filter(x, 5, axes=(1, 2)) for x in (IMAGES, IMAGES**2))
    variance = mean_square - mean**2
    expected = mean + variance / (variance + IMAGES.var((1, 2), keepdims=True)) * (IMAGES - mean)
    np.testing.assert_allclose(jax.jit(lee_filter)(IMAGES), expected, atol=1e-5)


def test_lee_filter_preserves_a_constant_image():
    constant = np.full((1, 9, 9, 2), -21.3, np.float32)
    np.testing.assert_allclose(lee_filter(constant), constant, rtol=1e-6)


def test_bilateral_filter_equals_a_gaussian_filter_for_a_large_sigma_value():
    expected = ndimage.gaussian_filter(IMAGES, 1.5, radius=2, axes=(1, 2))
    np.testing.assert_allclose(bilateral_filter(IMAGES, sigma_value=1e4), expected, atol=1e-5)


def test_bilateral_filter_preserves_edges():
    edge = np.repeat([0.0, 1.0], 32).reshape(8, 8, 1)
    np.testing.assert_allclose(bilateral_filter(edge), edge, atol=1e-6)
