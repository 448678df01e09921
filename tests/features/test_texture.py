import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from sarjax.features.texture import compute_texture_features, list_texture_feature_names

FEATURE_NAMES = list_texture_feature_names(("VV", "VH"))


def generate_speckle_db(seed, image_count=1):
    return np.random.default_rng(seed).normal(-20, 3, (image_count, 30, 30, 2)).astype(np.float32)


@pytest.fixture(scope="module")
def images():
    """Enough images for several chunks."""
    return generate_speckle_db(seed=0, image_count=10)


@pytest.fixture(scope="module")
def features(images):
    """The features of the last image, by name."""
    return dict(zip(FEATURE_NAMES, compute_texture_features(images)[-1], strict=True))


@pytest.fixture(scope="module")
def contrast_db(images):
    """The VH band of the last image, minus its median."""
    return images[-1, ..., 1] - np.median(images[-1, ..., 1])


def test_texture_mixed_derivative_matches_scipy(features, contrast_db):
    mixed_derivative = 4 * ndimage.gaussian_filter(contrast_db, 2, order=(1, 1))
    expected = np.log(np.quantile(np.abs(mixed_derivative), 0.95))
    assert features["VH high twist, scale 2"] == pytest.approx(expected, abs=0.01)


def test_texture_gradient_skewness_matches_scipy(features, contrast_db):
    gradient_x = ndimage.gaussian_filter(10 ** (contrast_db / 40) - 1, 1, order=(0, 1))
    expected = np.mean(gradient_x**3) / np.mean(gradient_x**2) ** 1.5
    assert features["VH slope across skew, scale 1"] == pytest.approx(expected, abs=1e-3)


@given(st.integers(0, 10**6), st.floats(-30, 30))
def test_texture_is_invariant_to_a_calibration_offset(seed, offset_db):
    images = generate_speckle_db(seed)
    features, shifted_features = compute_texture_features(np.concatenate([images, images + offset_db]))
    np.testing.assert_allclose(shifted_features, features, atol=2e-3)


@given(st.integers(0, 10**6))
def test_texture_changes_only_signs_under_a_horizontal_flip(seed):
    images = generate_speckle_db(seed)
    features, flipped_features = compute_texture_features(np.concatenate([images, images[:, :, ::-1]]))
    signs = [-1 if "slant" in name or "slope across skew" in name else 1 for name in FEATURE_NAMES]
    np.testing.assert_allclose(flipped_features * signs, features, atol=2e-3)


def test_texture_is_finite_for_a_constant_image():
    assert np.isfinite(compute_texture_features(np.zeros((1, 24, 24, 1)))).all()
