"""Convolution and max pooling, with faster implementations for the CPU. Accelerators run XLA's standard operations.

XLA's CPU backend is fast at matrix products, but slow at very small feature maps, depthwise convolutions and the
gradient of max pooling. Feature maps have shape `[batch, height, width, channels]`, and kernels have shape
`[size, size, input channels / groups, output channels]`.
"""

import functools
import math
from collections.abc import Sequence
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from sarjax.models import winograd


def on_cpu() -> bool:
    """Return whether JAX's default backend is the CPU."""
    return jax.default_backend() == "cpu"


def convolve(
    x: Array, kernel: Array, stride: int = 1, groups: int = 1, padding: int | None = None, *, train: bool = False
) -> Array:
    """Convolve feature maps with a square kernel, by the fastest implementation for the backend and the shapes.

    Args:
        x: Feature maps of shape `[batch, height, width, channels]`.
        kernel: Weights of shape `[size, size, channels / groups, output channels]`.
        stride: The stride along both spatial axes.
        groups: The number of channel groups.
        padding: The number of zeros to add at each edge. The default is `size // 2`.
        train: Whether to use the faster custom VJPs on CPU, which do not support forward-mode differentiation.

    Returns:
        Feature maps of shape `[batch, output height, output width, output channels]`.
    """
    size, _, input_count, output_count = kernel.shape
    padding = size // 2 if padding is None else padding
    is_depthwise = 1 < groups == output_count == x.shape[-1]
    if not on_cpu() or (groups > 1 and not is_depthwise):
        return _convolve_with_xla(x, kernel, stride, [(padding, padding)] * 2, feature_group_count=groups)
    if is_depthwise:
        convolve_depthwise = _convolve_depthwise_with_custom_vjp if train else _convolve_depthwise_with_barrier
        return convolve_depthwise(x, kernel, stride, padding)
    if size == 1:
        x = lax.slice(x, (0, 0, 0, 0), x.shape, (1, stride, stride, 1))
        return (x.reshape(-1, input_count) @ kernel[0, 0]).reshape(*x.shape[:-1], output_count)
    if stride == padding == 1 and _should_use_winograd(x, kernel):
        return (winograd.convolve_with_custom_vjp if train else winograd.convolve)(x, kernel)
    if max(x.shape[1:3]) <= size + 1:  # XLA's convolution is 100 times slower on such small feature maps
        return convolve(_extract_patches(x, size, stride, padding), kernel.reshape(1, 1, -1, output_count))
    return (_convolve_dense_with_custom_vjp if train else _convolve_dense)(x, kernel, stride, padding)


def max_pool(x: Array, size: int, padding: int = 0, *, train: bool = False) -> Array:
    """Apply max pooling with a stride of 2.

    Args:
        x: Feature maps of shape `[batch, height, width, channels]`.
        size: The height and width of the window: 2 or 3.
        padding: The number of pixels of −∞ to add at each edge: 0 or 1.
        train: Whether to use the faster custom VJP on CPU, which does not support forward-mode differentiation.

    Returns:
        Feature maps of shape `[batch, output height, output width, channels]`.
    """
    if on_cpu():
        return (_reduce_max_with_custom_vjp if train else _reduce_max)(x, size, padding)
    return nn.max_pool(x, (size, size), (2, 2), [(padding, padding)] * 2)


def _convolve_with_xla(
    x: Array, kernel: Array, stride: int, padding: Sequence[tuple[int, int]], **options: Any
) -> Array:
    layout = ("NHWC", "HWIO", "NHWC")
    return lax.conv_general_dilated(x, kernel, (stride, stride), padding, dimension_numbers=layout, **options)


def _should_use_winograd(x: Array, kernel: Array) -> bool:
    """Return whether the algorithm applies and pays off: on fewer channels or pixels, its transforms dominate."""
    return len(kernel) == 3 and x.dtype == jnp.float32 and x.shape[-1] >= 16 and min(x.shape[1:3]) >= 4


def _extract_patches(x: Array, size: int, stride: int, padding: int) -> Array:
    """Flatten each window into the channel axis (im2col).

    A product with a one-hot matrix selects the pixels, because it compiles faster than slices and their gradients.
    """
    height, width = x.shape[1:3]
    pixel_indices = np.pad(np.arange(height * width).reshape(height, width), padding, constant_values=-1)
    window_indices = np.lib.stride_tricks.sliding_window_view(pixel_indices, (size, size))[::stride, ::stride]
    selection = (window_indices[..., None] == np.arange(height * width)).astype(x.dtype)
    patches = jnp.einsum("yxijp,npc->nyxijc", selection, x.reshape(x.shape[0], height * width, -1))
    return patches.reshape(*patches.shape[:3], -1)


def _pad_feature_maps(x: Array, padding: int, fill_value: float) -> Array:
    padded = jnp.pad(x, ((0, 0), (padding, padding), (padding, padding), (0, 0)), constant_values=fill_value)
    return lax.optimization_barrier(padded)  # a fused pad prevents XLA from vectorising its consumers


def _slice_taps(x: Array, size: int, stride: int, padding: int, fill_value: float) -> list[Array]:
    """Return one strided slice of `x` for each tap (offset within the window), in row-major order."""
    padded = _pad_feature_maps(x, padding, fill_value)
    batch_size, height, width, channel_count = padded.shape
    row_count, column_count, strides = height - size + 1, width - size + 1, (1, stride, stride, 1)
    return [
        lax.slice(padded, (0, dy, dx, 0), (batch_size, row_count + dy, column_count + dx, channel_count), strides)
        for dy in range(size)
        for dx in range(size)
    ]


def _convolve_dense(x: Array, kernel: Array, stride: int, padding: int) -> Array:
    return _convolve_with_xla(x, kernel, stride, [(padding, padding)] * 2)


def _compute_dense_vjp(stride: int, padding: int, residuals: tuple[Array, Array], y_grad: Array) -> tuple[Array, Array]:
    """Compute both gradients as NHWC convolutions, because inside a loop XLA runs other layouts 30 times slower."""
    x, kernel = residuals
    size = len(kernel)
    remainders = [(length + 2 * padding - size) % stride for length in x.shape[1:3]]  # pixels after the last window
    flipped_kernel = lax.optimization_barrier(kernel[::-1, ::-1].swapaxes(2, 3))
    y_padding = [(size - 1 - padding, size - 1 - padding + remainder) for remainder in remainders]
    x_grad = _convolve_with_xla(y_grad, flipped_kernel, 1, y_padding, lhs_dilation=(stride, stride))
    images, filters = lax.optimization_barrier((x.transpose(3, 1, 2, 0), y_grad.transpose(1, 2, 0, 3)))
    x_padding = [(padding, padding - remainder) for remainder in remainders]
    kernel_grad = _convolve_with_xla(images, filters, 1, x_padding, rhs_dilation=(stride, stride))
    return x_grad, lax.optimization_barrier(kernel_grad).transpose(1, 2, 0, 3)


_convolve_dense_with_custom_vjp = jax.custom_vjp(_convolve_dense, nondiff_argnums=(2, 3))
_convolve_dense_with_custom_vjp.defvjp(
    lambda x, kernel, *options: (_convolve_dense(x, kernel, *options), (x, kernel)), _compute_dense_vjp
)


def _convolve_depthwise(x: Array, kernel: Array, stride: int, padding: int) -> Array:
    taps = _slice_taps(x, len(kernel), stride, padding, fill_value=0)
    return functools.reduce(jnp.add, map(jnp.multiply, taps, kernel.reshape(-1, kernel.shape[-1])))


@functools.partial(jax.jit, static_argnums=(2, 3))
def _convolve_depthwise_with_barrier(x: Array, kernel: Array, stride: int, padding: int) -> Array:
    """Materialise the result, which XLA would otherwise recompute for each of the three reads by a layer norm."""
    return lax.optimization_barrier(_convolve_depthwise(x, kernel, stride, padding))


@functools.partial(jax.jit, static_argnums=(0, 1))  # so that layers of the same shape are traced once
def _compute_depthwise_vjp(
    stride: int, padding: int, residuals: tuple[Array, Array], y_grad: Array
) -> tuple[Array, Array]:
    x, kernel = residuals
    size, (batch_size, row_count, column_count, channel_count) = len(kernel), y_grad.shape
    margin = size - 1 - padding
    dilation = [(margin, margin + (length + 2 * padding - size) % stride, stride - 1) for length in x.shape[1:3]]
    dilated_y_grad = lax.pad(y_grad, jnp.zeros((), y_grad.dtype), [(0, 0, 0), *dilation, (0, 0, 0)])
    x_grad = _convolve_depthwise(dilated_y_grad, kernel[::-1, ::-1], 1, 0)

    # XLA materialises the operand of a reduction, so chunks of the batch are first added in one fused pass.
    rows = stride * jnp.arange(row_count)[:, None, None, None] + jnp.arange(size)[:, None]
    columns = stride * jnp.arange(column_count)[:, None, None] + jnp.arange(size)
    chunk_count, padded = math.gcd(batch_size, 8), _pad_feature_maps(x, padding, 0)
    products = []
    for x_chunk, y_grad_chunk in zip(jnp.split(padded, chunk_count), jnp.split(y_grad, chunk_count), strict=True):
        windows = x_chunk.at[:, rows, columns].get(mode="promise_in_bounds", wrap_negative_indices=False)
        products.append(windows * y_grad_chunk[:, :, :, None, None])
    partial_sums = lax.optimization_barrier(functools.reduce(jnp.add, products))
    return x_grad, partial_sums.reshape(-1, size * size * channel_count).sum(0).reshape(kernel.shape)


_convolve_depthwise_with_custom_vjp = jax.custom_vjp(_convolve_depthwise, nondiff_argnums=(2, 3))
_convolve_depthwise_with_custom_vjp.defvjp(
    lambda x, kernel, *options: (_convolve_depthwise(x, kernel, *options), (x, kernel)), _compute_depthwise_vjp
)


def _reduce_max(x: Array, size: int, padding: int) -> Array:
    return functools.reduce(jnp.maximum, _slice_taps(x, size, 2, padding, -jnp.inf))


def _reduce_max_with_residuals(x: Array, size: int, padding: int) -> tuple[Array, tuple[Array, Array]]:
    """Return the maxima, a bit mask of the first tap that attains each, and an empty array with the size of `x`."""
    taps = _slice_taps(x, size, 2, padding, -jnp.inf)
    maxima = functools.reduce(jnp.maximum, taps)
    argmax_bits = jnp.zeros(maxima.shape, jnp.int32)
    for index in reversed(range(len(taps))):
        argmax_bits = jnp.where(taps[index] == maxima, 1 << index, argmax_bits)
    return maxima, (lax.optimization_barrier(argmax_bits), x[:0, :, :, :0])


def _compute_max_pool_vjp(size: int, padding: int, residuals: tuple[Array, Array], y_grad: Array) -> tuple[Array]:
    """Gather each input pixel's gradient from the windows that contain it, which on CPU is faster than a scatter.

    The gradient is accumulated in the layout `[batch, height / 2, 2, width / 2, 2, channels]`.
    """
    argmax_bits, empty_input = residuals
    height, width = empty_input.shape[1:3]
    batch_size, channel_count = y_grad.shape[0], y_grad.shape[-1]
    margins = ((0, 0), (1, 2), (1, 2), (0, 0))
    y_grad, argmax_bits = lax.optimization_barrier((jnp.pad(y_grad, margins), jnp.pad(argmax_bits, margins)))
    row_count, column_count = (height + 1) // 2, (width + 1) // 2
    phases = jnp.arange(2) + padding
    x_grad = jnp.zeros((), y_grad.dtype)
    offsets = [offset for offset in (-1, 0, 1) if any(0 <= phase + padding - 2 * offset < size for phase in (0, 1))]
    for dy in offsets:
        for dx in offsets:
            tap_row, tap_column = (phases - 2 * dy)[:, None, None, None], (phases - 2 * dx)[:, None]
            is_in_window = (tap_row >= 0) & (tap_row < size) & (tap_column >= 0) & (tap_column < size)
            tap = jnp.where(is_in_window, tap_row * size + tap_column, size * size)
            windows = np.s_[:, 1 + dy : 1 + dy + row_count, None, 1 + dx : 1 + dx + column_count, None]
            # A product with the bit, because XLA would compile `where` to a branch.
            x_grad += y_grad[windows] * ((argmax_bits[windows] >> tap) & 1).astype(y_grad.dtype)
    x_grad = lax.optimization_barrier(x_grad).reshape(batch_size, 2 * row_count, 2 * column_count, channel_count)
    return (x_grad[:, :height, :width],)


_reduce_max_with_custom_vjp = jax.custom_vjp(_reduce_max, nondiff_argnums=(1, 2))
_reduce_max_with_custom_vjp.defvjp(_reduce_max_with_residuals, _compute_max_pool_vjp)
