"""Flips and translations of chips. They keep the range and azimuth axes, and transform all bands together."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray


def flips(images: Float[ArrayLike, "*batch height width bands"]) -> Float[Array, "4 *batch height width bands"]:
    """Stack the four flips of images, for test-time augmentation.

    Args:
        images: An array of shape `[..., height, width, bands]`.

    Returns:
        An array of shape `[4, ..., height, width, bands]`: the images unchanged, flipped vertically, flipped
        horizontally, and flipped along both axes.
    """
    return jnp.stack([jnp.flip(images, axes) for axes in ((), -3, -2, (-3, -2))])


def augment(
    key: PRNGKeyArray, image: Float[ArrayLike, "height width bands"], *, flip: bool = True, shift: int = 0
) -> Float[Array, "height width bands"]:
    """Flip and translate one image at random. Use `jax.vmap` over keys and images for a batch.

    Args:
        key: A JAX random key.
        image: An array of shape `[height, width, bands]`.
        flip: Whether to flip each spatial axis with probability 0.5, which draws uniformly from `flips`.
        shift: The maximum translation in pixels. Each axis gets an integer offset that is uniform in
            `[-shift, shift]`, and the vacated pixels are filled by reflection.

    Returns:
        The transformed image, with the shape and type of `image`.
    """
    augmented = jnp.asarray(image)
    for axis, (flip_sample, shift_sample) in enumerate(jax.random.uniform(key, (2, 2))):
        last_index = augmented.shape[axis] - 1
        indices = jnp.arange(last_index + 1) + (shift_sample * (2 * shift + 1)).astype(int) - shift
        indices = last_index - jnp.abs(last_index - jnp.abs(indices))  # reflect at both edges
        indices = jnp.where(flip & (flip_sample < 0.5), last_index - indices, indices)
        augmented = jnp.take(augmented, indices, axis, mode="clip")
    return augmented
