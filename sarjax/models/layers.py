"""The base class of the classifiers, and the layers that the networks share."""

import functools
from collections.abc import Collection
from typing import NamedTuple

import flax.linen as nn
import jax.numpy as jnp
from jax import Array, lax

from sarjax.models.kernels import convolve

Outputs = tuple[Array, dict[str, Array]]
"""A classifier's logits `[batch, classes]`, and its intermediates by name, which include `embedding`."""
Moments = tuple[Array, Array]
"""The mean and the variance of each channel over a batch."""

# PyTorch's default. With batch normalisation, the scale of the weights sets Adam's effective step size, so published
# learning rates depend on it.
fan_in_uniform = nn.initializers.variance_scaling(1 / 3, "fan_in", "uniform")
Dense = functools.partial(nn.Dense, kernel_init=fan_in_uniform)

MOMENTUM = 0.9
"""The decay of the running statistics of batch normalisation."""
_EPSILON = 1e-5


class Network(nn.Module):
    """The base class of the built-in classifiers.

    A subclass maps images `[batch, height, width, bands]` to the logits `[batch, num_classes]` and a dict of
    intermediates, which includes `embedding` `[batch, features]`:

        variables = model.init(key, images)
        logits, intermediates = model.apply(variables, images)

    With `train=True`, pass `mutable=["batch_stats"]` and `rngs={"dropout": key}` to `apply`. On CPU, that mode uses
    custom VJPs, so it does not support forward-mode differentiation.

    Attributes:
        num_classes: The number of classes.
        axis_name: The `pmap` axis over which batch statistics are averaged in training, or None.
    """

    num_classes: int
    axis_name: str | None = None


class LayerOptions(NamedTuple):
    """The options that all layers of a forward pass share.

    Attributes:
        train: Whether the layers are in training mode.
        axis_name: The `pmap` axis over which batch statistics are averaged in training, or None.
    """

    train: bool = False
    axis_name: str | None = None

    def create_conv(self, features: int, size: int = 1, stride: int = 1, groups: int = 1, *, name: str) -> "ConvNorm":
        """Create a `ConvNorm` layer with these options."""
        return ConvNorm(features, size, stride, groups, self.train, self.axis_name, name=name)


class ConvNorm(nn.Module):
    """A convolution without a bias, padded by `size // 2` as in PyTorch, followed by batch normalisation.

    Attributes:
        features: The number of output channels.
        size: The height and width of the kernel.
        stride: The stride along both spatial axes.
        groups: The number of channel groups.
        train: Whether to use and update batch statistics.
        axis_name: The `pmap` axis over which batch statistics are averaged, or None.
    """

    features: int
    size: int = 1
    stride: int = 1
    groups: int = 1
    train: bool = False
    axis_name: str | None = None

    @nn.compact
    def __call__(self, x: Array) -> Array:
        shape = (self.size, self.size, x.shape[-1] // self.groups, self.features)
        kernel = self.param("kernel", fan_in_uniform, shape)
        y = convolve(x, kernel, self.stride, self.groups, train=self.train)
        return _apply_batch_norm(self, y, compute_moments(y, self.axis_name) if self.train else None)


class Norm(nn.Module):
    """Batch normalisation by precomputed `batch_moments`, or by the running statistics if those are None."""

    @nn.compact
    def __call__(self, x: Array, batch_moments: Moments | None) -> Array:
        return _apply_batch_norm(self, x, batch_moments)


class Conv(nn.Module):
    """A convolution with a bias.

    Attributes:
        features: The number of output channels.
        size: The height and width of the kernel.
        stride: The stride along both spatial axes.
        groups: The number of channel groups.
        padding: The number of zeros to add at each edge. The default is `size // 2`.
        train: Whether to use the custom VJPs of `convolve`.
    """

    features: int
    size: int = 3
    stride: int = 1
    groups: int = 1
    padding: int | None = None
    train: bool = False

    @nn.compact
    def __call__(self, x: Array) -> Array:
        shape = (self.size, self.size, x.shape[-1] // self.groups, self.features)
        kernel = self.param("kernel", nn.initializers.he_uniform(), shape)
        bias = self.param("bias", nn.initializers.zeros, (self.features,))
        return convolve(x, kernel, self.stride, self.groups, self.padding, train=self.train) + bias


def relu(x: Array) -> Array:
    """Compute max(x, 0). Unlike `maximum`, `where` is vectorised on CPU, which makes prediction 20% faster."""
    return jnp.where(x <= 0, 0, x)


def gelu(x: Array) -> Array:
    """Compute the exact GELU, x · Φ(x), with erf. Flax's version uses erfc, which is several times slower on CPU."""
    return x * (0.5 + 0.5 * lax.erf(x * 0.5**0.5))


def compute_moments(x: Array, axis_name: str | None) -> Moments:
    """Compute the float32 mean and variance of each channel of `[..., channels]`, over all devices of `axis_name`."""
    pixels = _flatten_pixels(x)
    mean, mean_square = pixels.mean(0), (pixels * pixels).mean(0)
    if axis_name is not None:
        mean, mean_square = lax.pmean((mean, mean_square), axis_name)
    return mean, jnp.maximum(mean_square - mean * mean, 0)


def require_choice(name: str, value: object, choices: Collection[object]) -> None:
    """Raise `ValueError` if the `value` of a network's field `name` is not one of `choices`."""
    if value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(str, choices))}, got {value!r}")


def _flatten_pixels(x: Array) -> Array:
    """Return `[pixels, channels]` in float32, because bfloat16 is too imprecise for a variance."""
    return x.reshape(-1, x.shape[-1]).astype(jnp.float32)


def _apply_batch_norm(layer: nn.Module, x: Array, batch_moments: Moments | None) -> Array:
    """Normalise `x`, and create and update the variables of `nn.BatchNorm` in the scope of `layer`."""
    shape = x.shape[-1:]
    scale = layer.param("scale", nn.initializers.ones, shape)
    bias = layer.param("bias", nn.initializers.zeros, shape)
    running_mean = layer.variable("batch_stats", "mean", jnp.zeros, shape)
    running_variance = layer.variable("batch_stats", "var", jnp.ones, shape)
    mean, variance = batch_moments or (running_mean.value, running_variance.value)
    if batch_moments and not layer.is_initializing():
        running_mean.value = MOMENTUM * running_mean.value + (1 - MOMENTUM) * mean
        running_variance.value = MOMENTUM * running_variance.value + (1 - MOMENTUM) * variance
    gain = scale * lax.rsqrt(variance + _EPSILON)
    offset = bias - mean * gain
    return (_flatten_pixels(x) * gain + offset).astype(x.dtype).reshape(x.shape)
