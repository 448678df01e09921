"""The detector's training batches: random affine crops, with copy-paste and intensity augmentation.

A batch depends only on the seed and the step, so a resumed run sees the same data. Changing the order of the random
draws in this module changes the result of every training run.
"""

import dataclasses
import functools
import itertools
from collections.abc import Iterator, Sequence

import numpy as np
from PIL import Image
from scipy import ndimage

from sarjax.detection.detector.ellipses import Ellipses
from sarjax.detection.detector.heatmaps import encode_targets

_INSHORE_SAMPLING_WEIGHT = 5  # inshore images are rare, and contain most of the hard cases
_ARBITRARY_ROTATION_PROBABILITY = 0.5  # otherwise right angles, which keep side lobes along the rows and columns
_SHIP_CROP_PROBABILITY = 0.75  # that a crop is positioned around a ship, rather than anywhere
_PASTE_PROBABILITY = 0.2
_SPECKLE_PROBABILITY = 0.3

_MIN_PASTE_ASPECT_RATIO = 1.8
_MAX_PASTE_BACKGROUND_RATIO = 0.4  # the mean amplitude under the copy, relative to the ship's
_SPECKLE_VARIANTS = ((1, 0.6), (2, 1.0), (4, 0.8))  # the number of looks, and the smoothing σ in pixels


@dataclasses.dataclass(frozen=True)
class TrainingImage:
    """An annotated image.

    Attributes:
        image: 8-bit greyscale amplitudes.
        ships: Its ships.
        is_inshore: Whether it shows a port or a shore.
    """

    image: Image.Image
    ships: Ellipses
    is_inshore: bool


def iter_training_batches(
    examples: Sequence[TrainingImage], slots: np.ndarray, size: int, scales: Sequence[float], seed: int, first_step: int
) -> Iterator[dict[str, np.ndarray]]:
    """Generate augmented batches without end.

    Args:
        examples: The images, which are sampled in proportion to the square root of their ship count.
        slots: The indices, within the global batch, of the examples that this process generates.
        size: The height and width of a crop in pixels.
        scales: The minimum and maximum zoom factors.
        seed: The run's random seed.
        first_step: The training step of the first batch.

    Yields:
        `image`, [slots, size, size, 1] float16 amplitudes; `label`, the results of `encode_targets`; and `slot`.
    """
    weights = np.array([np.sqrt(max(len(example.ships.centers), 1)) for example in examples])
    weights[[example.is_inshore for example in examples]] *= _INSHORE_SAMPLING_WEIGHT
    cumulative_probabilities = np.cumsum(weights) / weights.sum()
    for step in itertools.count(first_step):
        images, labels = [], []
        for slot in slots:
            rng = np.random.default_rng([seed, step, slot])
            example = examples[int(np.searchsorted(cumulative_probabilities[:-1], rng.random()))]
            image, ships = sample_affine_crop(example, size, scales, rng)
            if rng.random() < _PASTE_PROBABILITY:
                image, ships = paste_adjacent_ship(image, ships, rng)
            images.append(jitter_intensity(image, rng)[..., None].astype(np.float16))
            labels.append(encode_targets(ships, size))
        yield {"image": np.stack(images), "label": np.stack(labels), "slot": slots}


def sample_affine_crop(
    example: TrainingImage, size: int, scales: Sequence[float], rng: np.random.Generator
) -> tuple[np.ndarray, Ellipses]:
    """Crop an image after a random rotation, zoom and reflection.

    Args:
        example: The image and its ships.
        size: The height and width of the crop in pixels.
        scales: The minimum and maximum zoom factors.
        rng: The source of randomness.

    Returns:
        [size, size] amplitudes from 0 to 1, with 0 outside the image, and all the ships in the crop's coordinates.
    """
    matrix = _sample_linear_map(scales, rng)
    centers = example.ships.centers
    if len(centers) and rng.random() < _SHIP_CROP_PROBABILITY:
        crop_point = size * rng.uniform(0.1, 0.9, 2)
        image_point = centers[rng.integers(len(centers))]
    else:
        crop_point = np.full(2, size / 2)
        image_point = rng.uniform(0.1, 0.9, 2) * (example.image.height, example.image.width)
    shift = crop_point - matrix @ image_point
    return _warp_image(example.image, matrix, shift, size), example.ships.transform(matrix, shift)


def paste_adjacent_ship(image: np.ndarray, ships: Ellipses, rng: np.random.Generator) -> tuple[np.ndarray, Ellipses]:
    """Paste a copy of a random ship alongside it, to simulate ships that are moored together.

    Args:
        image: [size, size] amplitudes.
        ships: Its ships.
        rng: The source of randomness.

    Returns:
        The image and its ships. They are unchanged unless the ship is elongated and the copy lies on dark water.
    """
    candidates = np.flatnonzero(ships.is_within(0, len(image)))
    if not candidates.size:
        return image, ships
    index = rng.choice(candidates)
    center, covariance = ships.centers[index], ships.covariances[index]
    variances, axes = np.linalg.eigh(covariance)
    width, length = dimensions = np.sqrt(12 * variances)
    lateral_offset = rng.choice([-1, 1]) * (rng.uniform(1.05, 1.8) * width + 4)
    longitudinal_offset = rng.uniform(-0.4, 0.4) * length
    shift = np.round(axes @ [lateral_offset, longitudinal_offset])

    pixel_offsets = np.moveaxis(np.indices(image.shape), 0, -1) + 0.5 - center
    source_mask = (np.abs(pixel_offsets @ axes) <= 0.55 * dimensions + 1).all(-1)
    pasted_pixels = ndimage.shift(image * source_mask, shift, order=0)
    destination_mask = pasted_pixels > 0
    if (
        length < _MIN_PASTE_ASPECT_RATIO * width
        or not destination_mask.any()
        or image[destination_mask].mean() > _MAX_PASTE_BACKGROUND_RATIO * image[source_mask].mean()
    ):
        return image, ships
    ships = Ellipses(np.vstack([ships.centers, center + shift]), np.vstack([ships.covariances, covariance[None]]))
    return np.maximum(image, pasted_pixels * rng.uniform(0.7, 1.1)), ships


def jitter_intensity(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Apply a random gamma and gain to [size, size] amplitudes, sometimes add sea clutter, and clip the result at 1."""
    size, valid_mask = len(image), image > 0
    gamma, gain = np.exp(rng.normal(0, 0.18)), np.exp(rng.normal(0.08, 0.2))
    image = image**gamma * gain
    if rng.random() < _SPECKLE_PROBABILITY:
        top, left = rng.integers(size, size=2)
        speckle = _generate_speckle(2 * size, int(rng.integers(len(_SPECKLE_VARIANTS))))
        clutter_amplitude = rng.uniform(0.02, 0.13)
        image = np.sqrt(image**2 + valid_mask * clutter_amplitude**2 * speckle[top : top + size, left : left + size])
    return np.minimum(image, 1)


def _sample_linear_map(scales: Sequence[float], rng: np.random.Generator) -> np.ndarray:
    """Return a random [2, 2] matrix: a reflection or none, a slightly anisotropic zoom, and then a rotation."""
    is_arbitrary_rotation = rng.random() < _ARBITRARY_ROTATION_PROBABILITY
    angle = rng.uniform(0, 2 * np.pi) if is_arbitrary_rotation else rng.integers(4) * np.pi / 2
    rotation = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    min_scale, max_scale = scales
    scale = rng.triangular(min_scale, np.clip(1, min_scale, max_scale), max_scale + 1e-9)  # the limits must differ
    axis_scales = scale * np.exp(rng.normal(0, 0.07, 2))
    return rotation * axis_scales * [1, rng.choice([-1, 1])]


def _warp_image(image: Image.Image, matrix: np.ndarray, shift: np.ndarray, size: int) -> np.ndarray:
    """Resample an 8-bit image under p ↦ matrix·p + shift, where p is a (row, column), and scale it to 0..1."""
    inverse = np.linalg.inv(matrix)
    top, left = -inverse @ shift
    # Pillow takes the inverse map, in (x, y) order.
    coefficients = (inverse[1, 1], inverse[1, 0], left, inverse[0, 1], inverse[0, 0], top)
    warped = image.transform((size, size), Image.Transform.AFFINE, coefficients, Image.Resampling.BILINEAR)
    return np.asarray(warped, np.float32) / 255


@functools.cache
def _generate_speckle(size: int, variant: int) -> np.ndarray:
    """Return [size, size] spatially correlated speckle intensities of mean 1, for an index of `_SPECKLE_VARIANTS`."""
    look_count, sigma = _SPECKLE_VARIANTS[variant]
    noise = np.random.default_rng(variant).standard_normal((2 * look_count, size, size))  # real and imaginary parts
    intensity = ndimage.gaussian_filter(noise, sigma, axes=(1, 2)) ** 2
    return (intensity.mean(0) / intensity.mean()).astype(np.float32)
