"""Speckle filters."""

import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float


def lee_filter(
    images: Float[ArrayLike, "*batch height width bands"], size: int = 5
) -> Float[Array, "*batch height width bands"]:
    """Reduce speckle with Lee's filter for additive noise. Speckle is additive in dB.

    With the mean m and variance v of the window around a pixel x, and the variance V of the whole band:

        result = m + v / (v + V) · (x − m)

    Each band is filtered separately, with symmetric padding at the edges.

    Args:
        images: An array of shape `[..., height, width, bands]`, in dB or a linear rescaling of dB.
        size: The height and width of the window in pixels, an odd number.

    Returns:
        The filtered images, of the same shape.

    References:
        Lee (1980), Digital Image Enhancement and Noise Filtering by Use of Local Statistics.
    """
    pixels = jnp.asarray(images)
    windows = _stack_windows(pixels, size)
    mean = windows.mean(0)
    variance = windows.var(0)
    total_variance = variance + pixels.var((-3, -2), keepdims=True)
    return mean + variance / jnp.where(total_variance > 0, total_variance, 1) * (pixels - mean)


def bilateral_filter(
    images: Float[ArrayLike, "*batch height width bands"],
    size: int = 5,
    sigma_space: float = 1.5,
    sigma_value: float = 0.15,
) -> Float[Array, "*batch height width bands"]:
    """Smooth images with the edge-preserving bilateral filter.

    Each pixel p becomes the weighted mean of the pixels q in its window, with the weights

        w(p, q) = exp(−‖p − q‖² / (2 · sigma_space²) − (x[p] − x[q])² / (2 · sigma_value²))

    Each band is filtered separately, with symmetric padding at the edges.

    Args:
        images: An array of shape `[..., height, width, bands]`.
        size: The height and width of the window in pixels, an odd number.
        sigma_space: The standard deviation of the spatial Gaussian, in pixels.
        sigma_value: The standard deviation of the Gaussian of value differences. The default suits values in [0, 1].

    Returns:
        The filtered images, of the same shape.

    References:
        Tomasi and Manduchi (1998), Bilateral Filtering for Gray and Color Images.
    """
    pixels = jnp.asarray(images)
    windows = _stack_windows(pixels, size)
    squared_offsets = (jnp.arange(size) - size // 2) ** 2
    squared_distances = (squared_offsets[:, None] + squared_offsets).reshape(-1, *[1] * pixels.ndim)
    weights = jnp.exp(-squared_distances / (2 * sigma_space**2) - (windows - pixels) ** 2 / (2 * sigma_value**2))
    return (weights * windows).sum(0) / weights.sum(0)


def _stack_windows(images: Array, size: int) -> Array:
    """Return the window around each pixel, along a new first axis of length `size * size`."""
    height, width = images.shape[-3:-1]
    padding = (size // 2, size // 2)
    padded = jnp.pad(images, [(0, 0)] * (images.ndim - 3) + [padding, padding, (0, 0)], "symmetric")
    return jnp.stack([padded[..., dy : dy + height, dx : dx + width, :] for dy in range(size) for dx in range(size)])
