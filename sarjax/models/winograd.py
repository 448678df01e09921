"""3×3 convolution by Winograd's algorithm F(4×4, 3×3) (Lavin and Gray 2016), with a quarter of the multiplications.

Each 6×6 input tile d and each filter g is transformed to 36 values. One matrix product for each of the 36 sums over
the channels, and the output transform gives 4×4 pixels: Y = Aᵀ · [(G·g·Gᵀ) ⊙ (Bᵀ·d·B)] · A. The transforms amplify
rounding errors, so the algorithm needs float32.
"""

import functools
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

# Bᵀ, G and Aᵀ of the paper.
_INPUT_TRANSFORM = np.array(
    [
        [4, 0, -5, 0, 1, 0],
        [0, -4, -4, 1, 1, 0],
        [0, 4, -4, -1, 1, 0],
        [0, -2, -1, 2, 1, 0],
        [0, 2, -1, -2, 1, 0],
        [0, 4, 0, -5, 0, 1],
    ]
)
_KERNEL_TRANSFORM = np.array([[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]]) / 24
_OUTPUT_TRANSFORM = np.array([[1, 1, 1, 1, 1, 0], [0, 1, -1, 2, -2, 0], [0, 1, 1, 4, 4, 0], [0, 1, -1, 8, -8, 1]])
_TILE_STRIDE = 4  # pixels


def convolve(x: Array, kernel: Array) -> Array:
    """Convolve `[batch, height, width, inputs]` with `[3, 3, inputs, outputs]`, with a stride and a padding of 1."""
    return _convolve_with_residuals(x, kernel)[0]


@jax.jit
def _convolve_with_residuals(x: Array, kernel: Array) -> tuple[Array, tuple[Array, Array]]:
    tiles = _transform_tiles(_INPUT_TRANSFORM, x, padding=1)
    products = jnp.einsum("abnyxi,abio->abnyxo", tiles, _transform_filters(_KERNEL_TRANSFORM, kernel))
    return _assemble_output(products, x.shape), (tiles, kernel)


@jax.jit
def _compute_vjp(residuals: tuple[Array, Array], y_grad: Array) -> tuple[Array, Array]:
    """Convolve with the flipped kernel for the input's gradient, and transpose the forward pass for the kernel's."""
    tiles, kernel = residuals
    flipped_filters = _transform_filters(_KERNEL_TRANSFORM[:, ::-1], kernel)
    y_grad_tiles = _transform_tiles(_INPUT_TRANSFORM, y_grad, padding=1)
    x_grad = _assemble_output(jnp.einsum("abnyxo,abio->abnyxi", y_grad_tiles, flipped_filters), y_grad.shape)
    products_grad = _transform_tiles(_OUTPUT_TRANSFORM.T, y_grad, padding=0)
    filters_grad = jnp.einsum("abnyxi,abnyxo->abio", tiles, products_grad)
    return x_grad, _transform_filters(_KERNEL_TRANSFORM.T, filters_grad)


convolve_with_custom_vjp = jax.custom_vjp(convolve)
"""`convolve` with a faster gradient. It does not support forward-mode differentiation."""
convolve_with_custom_vjp.defvjp(_convolve_with_residuals, _compute_vjp)


def _transform_tiles(matrix: np.ndarray, x: Array, padding: int) -> Array:
    """Cut feature maps into tiles and transform each, to `[6, 6, batch, tile rows, tile columns, channels]`."""
    tile_size = matrix.shape[1]

    def slice_taps(x: Array, axis: int) -> list[Array]:
        length = x.shape[axis] - tile_size + 1
        return [lax.slice_in_dim(x, start, start + length, _TILE_STRIDE, axis) for start in range(tile_size)]

    margins = [(padding, padding + -size % _TILE_STRIDE) for size in x.shape[1:3]]
    padded = lax.optimization_barrier(jnp.pad(x, [(0, 0), *margins, (0, 0)]))
    transformed_rows = _apply_transform(matrix, slice_taps(padded, 1), 0)
    return _apply_transform(matrix, slice_taps(transformed_rows, 3), 1)


def _assemble_output(products: Array, shape: tuple[int, ...]) -> Array:
    """Apply the output transform to tiles, and join them to feature maps with the height and width of `shape`."""
    batch_size, height, width, _ = shape
    transformed_columns = _apply_transform(_OUTPUT_TRANSFORM, list(products.swapaxes(0, 1)), 4)
    y = _apply_transform(_OUTPUT_TRANSFORM, list(transformed_columns), 2)
    return y.reshape(batch_size, _TILE_STRIDE * y.shape[1], _TILE_STRIDE * y.shape[3], -1)[:, :height, :width]


def _transform_filters(matrix: np.ndarray, filters: Array) -> Array:
    """Compute matrix · filters · matrixᵀ over the first two axes, as one product with the Kronecker square."""
    transformed = jnp.asarray(np.kron(matrix, matrix), jnp.float32) @ filters.reshape(matrix.shape[1] ** 2, -1)
    return transformed.reshape(len(matrix), len(matrix), *filters.shape[2:])


def _apply_transform(matrix: np.ndarray, arrays: Sequence[Array], axis: int) -> Array:
    """Compute Σⱼ matrix[i, j] · arrays[j], with the index i along a new `axis`."""
    other_axes = tuple(other for other in range(arrays[0].ndim + 1) if other != axis)
    columns = [np.expand_dims(column, other_axes).astype(np.float32) for column in matrix.T]
    terms = [jnp.expand_dims(array, axis) * column for array, column in zip(arrays, columns, strict=True)]
    return lax.optimization_barrier(functools.reduce(jnp.add, terms))  # XLA would otherwise recompute it for each use
