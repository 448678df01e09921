"""Histograms of oriented gradients (HOG)."""

import math
from functools import partial

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, Real

_EPSILON = 1e-5  # as in scikit-image
_L2_HYS_LIMIT = 0.2
_CPU_BATCH_SIZE = 256  # the intermediates of this many images fit in a CPU's cache


@partial(jax.jit, static_argnames=("bins", "cell", "block", "signed"))
def hog(
    images: Real[ArrayLike, "*batch height width"],
    *,
    bins: int = 6,
    cell: int = 16,
    block: int = 2,
    signed: bool = True,
) -> Float[Array, "*batch features"]:
    """Compute histograms of oriented gradients (HOG) with L2-Hys block normalisation.

    With the central differences gy and gx, each pixel adds √(gy² + gx²) / cell² to the bin of atan2(gy, gx) in the
    histogram of its cell. The histograms of each block of cells are concatenated, scaled to unit length, clipped at
    0.2, and scaled to unit length again. Blocks overlap, with a stride of one cell.

    Args:
        images: Single-band images of shape `[..., height, width]`. Pixels beyond the last whole cell are ignored.
        bins: The number of orientation bins.
        cell: The height and width of a cell, in pixels.
        block: The height and width of a block, in cells.
        signed: Whether the bins span 360°. If false they span 180°, and the result equals `skimage.feature.hog`.

    Returns:
        A float32 array of shape `[..., features]`, where `features` is
        `(height // cell - block + 1) * (width // cell - block + 1) * block**2 * bins`: 216 for a 64×64 image with
        the defaults.

    Raises:
        ValueError: If the height or the width is below `cell * block`, as happens if the last axis holds bands.

    References:
        Dalal and Triggs (2005), Histograms of Oriented Gradients for Human Detection.
    """
    *batch_shape, height, width = jnp.shape(images)
    if min(height, width) < cell * block:
        raise ValueError(
            f"images must have shape [..., height, width] with both at least cell * block = {cell * block}, "
            f"got {jnp.shape(images)}"
        )
    flat_images = jnp.asarray(images, jnp.float32).reshape(math.prod(batch_shape), height, width)
    compute_histograms = partial(_compute_cell_histograms, bin_count=bins, cell_size=cell, signed=signed)
    image_count = flat_images.shape[0]  # symbolic under `jax.export`
    if jax.default_backend() == "cpu" and isinstance(image_count, int) and image_count > _CPU_BATCH_SIZE:
        histograms = jax.lax.map(compute_histograms, flat_images, batch_size=_CPU_BATCH_SIZE)
    else:
        histograms = jax.vmap(compute_histograms)(flat_images)
    row_count, column_count = height // cell - block + 1, width // cell - block + 1
    blocks = jnp.concatenate(
        [histograms[:, dy : dy + row_count, dx : dx + column_count] for dy in range(block) for dx in range(block)], -1
    )
    clipped = jnp.minimum(_normalize_l2(blocks), _L2_HYS_LIMIT)
    return _normalize_l2(clipped).reshape(*batch_shape, math.prod(blocks.shape[1:]))


def _compute_cell_histograms(image: Array, bin_count: int, cell_size: int, signed: bool) -> Array:
    """Return the `[cell rows, cell columns, bins]` histograms of one `[height, width]` image."""
    row_count, column_count = image.shape[0] // cell_size, image.shape[1] // cell_size
    whole_cells = (slice(row_count * cell_size), slice(column_count * cell_size))
    gy = jnp.pad(image[2:] - image[:-2], ((1, 1), (0, 0)))[whole_cells]
    gx = jnp.pad(image[:, 2:] - image[:, :-2], ((0, 0), (1, 1)))[whole_cells]
    gy, gx = jax.lax.optimization_barrier((gy, gx))  # a fused pad prevents XLA from vectorising its consumers
    squared_magnitude = gx * gx + gy * gy
    # The inner `where` keeps the derivative of the square root finite at 0.
    magnitude = jnp.where(squared_magnitude > 0, jnp.sqrt(jnp.where(squared_magnitude > 0, squared_magnitude, 1)), 0)
    bin_index = _compute_orientation_bins(gy, gx, bin_count, signed)
    magnitude, bin_index = jax.lax.optimization_barrier((magnitude, bin_index))
    magnitude, bin_index = magnitude.reshape(row_count, cell_size, -1), bin_index.reshape(row_count, cell_size, -1)
    bins = jnp.arange(bin_count, dtype=bin_index.dtype)[:, None, None]
    row_votes = (jnp.where(bin_index[:, row] == bins, magnitude[:, row], 0) for row in range(cell_size))
    column_sums = sum(row_votes, jnp.zeros(()))  # [bins, cell rows, pixel columns]
    cell_sums = column_sums.reshape(bin_count, row_count, column_count, cell_size).sum(-1)
    return cell_sums.transpose(1, 2, 0) / cell_size**2


def _compute_orientation_bins(gy: Array, gx: Array, bin_count: int, signed: bool) -> Array:
    """Return the bin of atan2(gy, gx) by counting the bin edges below it, which is faster and exact on the edges."""
    in_lower_half = (gy < 0) | ((gy == 0) & (gx < 0))
    gy, gx = jnp.where(in_lower_half, -gy, gy), jnp.where(in_lower_half, -gx, gx)
    bin_index = jnp.zeros(gy.shape, jnp.int32)
    for edge in range(1, bin_count):
        degrees = edge * (360 if signed else 180) / bin_count
        cos, sin = math.cos(math.radians(degrees % 180)), math.sin(math.radians(degrees % 180))
        scale = max(abs(cos), sin)  # with the rounding, this makes the coefficients exact at multiples of 45°
        is_past_edge = round(cos / scale, 12) * gy >= round(sin / scale, 12) * gx
        if signed:
            is_past_edge = is_past_edge & in_lower_half if degrees >= 180 else is_past_edge | in_lower_half
        bin_index += is_past_edge
    return bin_index


def _normalize_l2(x: Array) -> Array:
    return x * jax.lax.rsqrt(jnp.sum(x * x, -1, keepdims=True) + _EPSILON**2)
