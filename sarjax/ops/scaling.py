"""Min-max scaling of single chips, as in the preprocessing of the ship-type and iceberg papers."""

import jax
import numpy as np


def stretch[Images: (np.ndarray, jax.Array)](images: Images) -> Images:
    """Scale each band of each image linearly to the range [0, 1].

    With the minimum and maximum over the pixels of that band:

        result = (x − min) / (max − min)

    A constant band becomes 0.

    Args:
        images: An array of shape `[..., height, width, bands]`.

    Returns:
        An array of the same shape. NumPy input gives NumPy output, so chips of many sizes need no compilation.
    """
    bands = images.swapaxes(-1, -3).copy()  # NumPy reduces contiguous pixels many times faster
    minimum, maximum = bands.min((-2, -1)), bands.max((-2, -1))
    minimum, maximum = minimum[..., None, None, :], maximum[..., None, None, :]
    return (images - minimum) / (maximum - minimum + (maximum == minimum))


def to_display(pixels: np.ndarray) -> np.ndarray:
    """Scale `[..., height, width, bands]` pixels as `stretch` does, to floats with integer values from 0 to 255."""
    return np.round(255 * stretch(pixels))
