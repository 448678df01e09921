"""Sliding-window CFAR thresholds for K-distributed sea clutter, computed on blocks of pixels.

The window moves by whole blocks, so the pixels of a scene are read once and all later arrays are 64 times smaller.
The level and texture of the clutter are estimated from the mean and variance of the log intensity, which are robust
to a few bright pixels.
"""

import functools
import math

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, Real

BLOCK_SIZE = 8
"""The height and width of a block, in pixels."""
GUARD_BLOCKS = 3
"""The radius of the guard region, which is excluded from a block's clutter estimate."""
WINDOW_BLOCKS = 8
"""The radius of the clutter window."""
HALO_BLOCKS = 2 * WINDOW_BLOCKS + 1
"""The radius that a threshold depends on: one window for each of the two passes, and the dilation between them."""
IW_LOOKS = 4.4
"""The equivalent number of looks of a Sentinel-1 IW GRD product."""
SUFFICIENT_CLUTTER_PIXELS = 1000
"""With fewer clutter pixels in its window, a threshold is raised to allow for the error of the variance estimate."""
MIN_CLUTTER_PIXELS = 250
"""With fewer clutter pixels in its window, a threshold is infinite."""
CENSORING_THRESHOLD = 15 * math.log(10) / 10
"""15 dB as a natural logarithm. A pixel this far above the local mean is never treated as clutter."""
VARIANCES = np.linspace(0.05, 3.0, 60)
"""The variances of log intensity at which threshold offsets are tabulated."""


@functools.partial(jax.jit, static_argnames="power")
def compute_block_statistics(
    values: Real[ArrayLike, "bands rows columns"], power: int = 1
) -> Float[Array, "4 bands block_rows block_columns"]:
    """Compute the statistics of the log intensity, log(values ** power), in each block.

    Args:
        values: Pixels of shape `[bands, rows, columns]`, where both sizes are multiples of `BLOCK_SIZE`. 0 is no-data.
        power: The exponent that converts `values` to intensity: 1 for intensity, 2 for amplitude.

    Returns:
        An array of shape `[4, bands, block rows, block columns]`: the count of valid pixels, and the sum, the sum of
        squares and the maximum of their log intensity.
    """
    band_count, row_count, column_count = jnp.shape(values)

    def reduce_block_row(block_row: Array) -> Array:
        pixels = block_row.astype(jnp.float32)
        is_valid = pixels > 0
        logs = jax.lax.optimization_barrier(power * jnp.log(jnp.where(is_valid, pixels, 1)))
        summands = (is_valid.astype(jnp.float32), logs, logs * logs)
        column_sums = jnp.stack([functools.reduce(jnp.add, list(summand)) for summand in summands])
        maxima = functools.reduce(jnp.maximum, list(pixels)).reshape(-1, BLOCK_SIZE).max(-1)
        return jnp.concatenate([column_sums.reshape(3, -1, BLOCK_SIZE).sum(-1), power * jnp.log(maxima)[None]])

    statistics = jax.lax.map(reduce_block_row, jnp.reshape(values, (-1, BLOCK_SIZE, column_count)), batch_size=8)
    return statistics.swapaxes(0, 1).reshape(4, band_count, row_count // BLOCK_SIZE, column_count // BLOCK_SIZE)


@jax.jit
def compute_thresholds(
    statistics: Float[ArrayLike, "4 bands rows columns"], tables: Float[ArrayLike, "rates variances"]
) -> tuple[Float[Array, "bands rows columns"], Float[Array, "rates bands rows columns"]]:
    """Compute the clutter level and the detection thresholds of each block, with censoring.

    A first pass finds the bright blocks. The second pass excludes them and their neighbours from the clutter, so that
    one ship does not mask the next. Where dense traffic leaves fewer than `SUFFICIENT_CLUTTER_PIXELS`, only the bright
    blocks are excluded.

    Args:
        statistics: The result of `compute_block_statistics`, of shape `[4, bands, block rows, block columns]`.
        tables: For each false-alarm rate, the offset of the threshold from the mean log intensity at each of
            `VARIANCES`. The first row also selects the bright blocks.

    Returns:
        The mean log intensity of the clutter, of shape `[bands, block rows, block columns]`, and the thresholds in log
        intensity, of shape `[rates, bands, block rows, block columns]`. A threshold is infinite if its window has
        fewer than `MIN_CLUTTER_PIXELS`.
    """
    sums, maxima, tables = jnp.asarray(statistics)[:3], jnp.asarray(statistics)[3], jnp.asarray(tables)
    mean, offsets = _estimate_clutter(_sum_clutter_window(sums), tables[:1])
    bright_mask = (maxima > mean + jnp.minimum(offsets[0], CENSORING_THRESHOLD)).astype(jnp.float32)
    sums_without_neighbors = _sum_clutter_window(jnp.where(_sum_box(bright_mask, 1) == 0, sums, 0))
    sums_with_neighbors = _sum_clutter_window(jnp.where(bright_mask == 0, sums, 0))
    is_sufficient = sums_without_neighbors[0] >= SUFFICIENT_CLUTTER_PIXELS
    mean, offsets = _estimate_clutter(jnp.where(is_sufficient, sums_without_neighbors, sums_with_neighbors), tables)
    return mean, mean + offsets


def _estimate_clutter(sums: Array, tables: Array) -> tuple[Array, Array]:
    """Return the mean log intensity, and each table's threshold offset, interpolated linearly in the variance."""
    count, total, sum_of_squares = sums
    mean = total / jnp.maximum(count, 1)
    variance = sum_of_squares / jnp.maximum(count, 1) - mean * mean
    position = jnp.clip((variance - VARIANCES[0]) / (VARIANCES[1] - VARIANCES[0]), 0, len(VARIANCES) - 1.001)
    index = position.astype(jnp.int32)
    offsets = jnp.stack([table[index] + (position - index) * jnp.diff(table)[index] for table in tables])
    excess_standard_error = jnp.maximum(jax.lax.rsqrt(jnp.maximum(count, 1)) - SUFFICIENT_CLUTTER_PIXELS**-0.5, 0)
    small_sample_factor = 1 + 6 * excess_standard_error
    return mean, jnp.where(count >= MIN_CLUTTER_PIXELS, small_sample_factor * offsets, jnp.inf)


def _sum_clutter_window(x: Array) -> Array:
    return _sum_box(x, WINDOW_BLOCKS) - _sum_box(x, GUARD_BLOCKS)


def _sum_box(x: Array, radius: int) -> Array:
    """Sum over a square window by adding shifted copies, because differences of cumulative sums lose precision."""
    sums = jnp.pad(x, [(0, 0)] * (x.ndim - 2) + [(radius, radius)] * 2)
    for axis in (-2, -1):
        sums = jax.lax.optimization_barrier(sums)
        shifted = (jax.lax.slice_in_dim(sums, i, i + x.shape[axis], axis=axis) for i in range(2 * radius + 1))
        sums = functools.reduce(jnp.add, shifted)
    return jax.lax.optimization_barrier(sums)
