"""Compares the values, gradients and statistics of the optimised layers and kernels with those of Flax's layers."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.stats

from sarjax.models import kernels, layers
from tests.helpers import create_random_variables


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def assert_trees_close(actual, expected):
    for actual_leaf, expected_leaf in zip(jax.tree.leaves(actual), jax.tree.leaves(expected), strict=True):
        np.testing.assert_allclose(actual_leaf, expected_leaf, atol=2e-4 * np.abs(expected_leaf).max() + 1e-6)


def compute_gradients_and_outputs(apply_layer, *args):
    """Return the gradients of a fixed projection of the layer's output, the output, and the updated statistics."""

    def project_output(args):
        y, batch_stats = apply_layer(*args)
        return (y * np.cos(np.arange(y.size)).reshape(y.shape)).sum(), (y, batch_stats)

    return jax.jit(jax.grad(project_output, has_aux=True))(args)


@pytest.mark.parametrize(
    ("input_count", "features", "size", "stride", "groups", "train"),
    [
        (8, 32, 1, 2, 1, True),
        (32, 8, 1, 1, 1, True),
        (1, 64, 7, 2, 1, True),
        (8, 8, 3, 1, 8, True),
        (8, 8, 3, 2, 1, True),
        (8, 8, 3, 2, 8, True),
        (64, 64, 3, 1, 1, True),
        (2, 8, 11, 4, 1, True),
        (8, 32, 1, 1, 1, False),
        (16, 8, 3, 1, 1, False),
        (8, 8, 7, 1, 8, False),
    ],
)
def test_conv_norm_matches_flax_on_every_backend(monkeypatch, rng, input_count, features, size, stride, groups, train):
    x = rng.normal(1, 1, (6, 12, 15, input_count)).astype(np.float32)
    layer = layers.ConvNorm(features, size, stride, groups, train)
    variables = create_random_variables(layer, x.shape)

    def apply_conv_norm(params, x):
        return layer.apply(variables | {"params": params}, x, mutable=["batch_stats"])

    def apply_flax_layers(params, x):
        conv = nn.Conv(features, (size, size), stride, size // 2, feature_group_count=groups, use_bias=False)
        y = conv.apply({"params": {"kernel": params["kernel"]}}, x)
        norm_variables = variables | {"params": {name: params[name] for name in ("scale", "bias")}}
        return nn.BatchNorm(not train, momentum=0.9).apply(norm_variables, y, mutable=["batch_stats"])

    expected = compute_gradients_and_outputs(apply_flax_layers, variables["params"], x)
    for on_cpu in (True, False):
        monkeypatch.setattr(kernels, "on_cpu", lambda on_cpu=on_cpu: on_cpu)
        assert_trees_close(compute_gradients_and_outputs(apply_conv_norm, variables["params"], x), expected)


def test_norm_with_concatenated_moments_matches_batch_norm_of_the_concatenated_maps(rng):
    maps = [rng.normal(1, 2, (4, 3, 3, channel_count)).astype(np.float32) for channel_count in (5, 2)]
    batch_norm = nn.BatchNorm(False, momentum=0.9)
    variables = create_random_variables(batch_norm, (4, 3, 3, 7))

    def apply_norm(maps):
        moments = jax.tree.map(
            lambda *arrays: jnp.concatenate(arrays), *(layers.compute_moments(x, None) for x in maps)
        )
        return layers.Norm().apply(variables, jnp.concatenate(maps, -1), moments, mutable=["batch_stats"])

    def apply_batch_norm(maps):
        return batch_norm.apply(variables, jnp.concatenate(maps, -1), mutable=["batch_stats"])

    expected = compute_gradients_and_outputs(apply_batch_norm, maps)
    assert_trees_close(compute_gradients_and_outputs(apply_norm, maps), expected)


@pytest.mark.parametrize(("size", "stride"), [(1, 1), (2, 1), (3, 1), (4, 1), (5, 1), (4, 2)])
def test_convolve_matches_flax_on_small_feature_maps(rng, size, stride):
    x = rng.normal(size=(3, size, size, 16)).astype(np.float32)
    kernel = rng.normal(size=(3, 3, 16, 4)).astype(np.float32)
    expected = nn.Conv(4, (3, 3), stride, 1, use_bias=False).apply({"params": {"kernel": kernel}}, x)
    assert_trees_close(kernels.convolve(x, kernel, stride), expected)


def test_gelu_matches_the_exact_formula():
    x = np.linspace(-8, 8, 101, dtype=np.float32)
    np.testing.assert_allclose(layers.gelu(x), x * scipy.stats.norm.cdf(x), atol=2e-6)


@pytest.mark.parametrize(("size", "padding"), [(3, 1), (3, 0), (2, 0)])
@pytest.mark.parametrize("shape", [(3, 8, 8, 4), (1, 7, 10, 3)])
def test_max_pool_matches_the_value_and_gradient_of_flax_with_ties(rng, size, padding, shape):
    x = rng.integers(-3, 3, shape).astype(np.float32)
    expected, flax_vjp = jax.vjp(lambda x: nn.max_pool(x, (size, size), (2, 2), [(padding, padding)] * 2), x)
    y_grad = rng.normal(size=expected.shape).astype(np.float32)

    @jax.jit
    def compute_value_and_gradient(x):
        y, vjp = jax.vjp(lambda x: kernels.max_pool(x, size, padding, train=True), x)
        return y, vjp(y_grad)

    assert_trees_close(compute_value_and_gradient(x), (expected, flax_vjp(y_grad)))
