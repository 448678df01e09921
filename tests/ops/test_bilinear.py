import jax
import numpy as np
import pytest

from sarjax.ops import dual_bilinear_pool, grouped_bilinear_pool


def compute_reference_pooling(a, b, group_size):
    """Evaluate equations 6 to 12 of Xie et al. (2023) for one pair of feature maps, in float64."""
    a, b = (x.reshape(-1, x.shape[-1]).T.astype(float) for x in (a, b))
    channel_count, pixel_count = a.shape
    groups = [slice(start, start + group_size) for start in range(0, channel_count, group_size)]
    products = np.concatenate([(a[group] @ b[group].T / pixel_count).ravel() for group in groups])
    roots = np.sign(products) * np.sqrt(np.abs(products))
    return roots / np.linalg.norm(roots)


@pytest.mark.parametrize(("batch_size", "group_size"), [(1, 8), (5, 4), (257, 8)])
def test_bilinear_pooling_matches_the_equations(batch_size, group_size):
    maps = np.random.default_rng(0).normal(size=(batch_size, 2, 5, 7, 32)).astype(np.float32)
    pooled_pairs = jax.jit(dual_bilinear_pool, static_argnums=1)(maps, group_size)
    for pooled, (a, b) in zip(pooled_pairs, [(0, 0), (1, 1), (0, 1)], strict=True):
        expected = [compute_reference_pooling(chip[a], chip[b], group_size) for chip in maps]
        np.testing.assert_allclose(pooled, expected, atol=2e-5)
        np.testing.assert_allclose(grouped_bilinear_pool(maps[:, a], maps[:, b], group_size), expected, atol=2e-5)


def test_grouped_bilinear_pool_has_a_finite_gradient_at_zero():
    assert np.isfinite(jax.grad(lambda x: grouped_bilinear_pool(x, x).sum())(np.zeros((2, 2, 8)))).all()


def test_grouped_bilinear_pool_rejects_a_group_size_that_does_not_divide_the_channels():
    with pytest.raises(ValueError, match="group_size=3 does not divide the 8 channels"):
        grouped_bilinear_pool(np.ones((2, 2, 8)), np.ones((2, 2, 8)), 3)
