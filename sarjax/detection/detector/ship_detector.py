"""A trained ship detector, built in or from a run: loading, saving, and inference with test-time augmentation."""

import dataclasses
import functools
import math
from pathlib import Path

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from flax.traverse_util import flatten_dict, unflatten_dict
from flax.typing import VariableDict
from jax import Array

from sarjax.data.resampling import resize_image
from sarjax.detection.detector.heatmaps import (
    Detections,
    average_heatmaps,
    decode_heatmaps,
    flip_heatmaps,
    upsample_heatmaps,
)
from sarjax.errors import wrap_read_errors
from sarjax.models.ship_finder import STRIDE, ShipFinder
from sarjax.ops.precision import with_full_precision
from sarjax.training.forward import forward

WEIGHTS_FILE = "weights.npz"
BUILT_IN_DIRECTORY = Path(__file__).parent

MIN_SCORE = 0.05
"""The lowest score of a detection that is reported at all."""
CONFIDENCE_THRESHOLD = 0.5
"""The lowest score of a detection that counts as a ship."""

_PADDING_MULTIPLE = 128  # pixels, so that images of many sizes share a few compiled shapes


@dataclasses.dataclass(frozen=True, eq=False)
class ShipDetector:
    """A detection network and its weights.

    Attributes:
        model: `ShipFinder`, or a module with the same output, which `heatmaps` describes.
        variables: Its Flax variables.
    """

    model: nn.Module
    variables: VariableDict

    @classmethod
    def load_built_in(cls) -> ShipDetector:
        """Load the weights that are distributed with sarjax, which were trained on SSDD."""
        return cls.load(ShipFinder(), BUILT_IN_DIRECTORY)

    @classmethod
    def load(cls, model: nn.Module, directory: Path) -> ShipDetector:
        """Load the weights of `model` from a directory that `save` wrote.

        Raises:
            SarjaxError: If the file of weights is missing or corrupt.
        """
        path = directory / WEIGHTS_FILE
        with wrap_read_errors(path, "weights"), np.load(path, allow_pickle=False) as archive:
            arrays = {name: array.astype(np.float32) for name, array in archive.items()}
        return cls(model, jax.device_put(unflatten_dict(arrays, sep="/")))

    def save(self, directory: Path) -> None:
        """Create `directory`, and write the weights to it. Convolution kernels are stored as float16."""
        arrays = flatten_dict(jax.device_get(self.variables), sep="/")
        arrays = {name: array.astype(np.float16) if array.ndim == 4 else array for name, array in arrays.items()}
        directory.mkdir()
        np.savez_compressed(directory / WEIGHTS_FILE, allow_pickle=False, **arrays)

    def predict_heatmaps(self, images: np.ndarray, flips: bool) -> np.ndarray:
        """Run the network on a batch.

        Args:
            images: [batch, rows, columns] amplitudes from 0 to 1.
            flips: Whether to average the outputs over the four reflections of each image.

        Returns:
            [batch, rows / STRIDE, columns / STRIDE, 6] outputs.
        """
        images = images.astype(np.float32)
        signs = [(1, 1), (-1, 1), (1, -1), (-1, -1)] if flips else [(1, 1)]
        outputs = []
        for row_sign, column_sign in signs:
            maps = _apply_model(self.model, self.variables, images[:, ::row_sign, ::column_sign])
            outputs.append(flip_heatmaps(np.asarray(maps), row_sign, column_sign))
        return np.mean(outputs, 0)

    def detect(self, image: np.ndarray) -> Detections:
        """Detect the ships in one image, averaging over four reflections and two scales.

        At half the scale, a large ship gives one peak rather than several, and an isolated bright pixel gives none.

        Args:
            image: [rows, columns] amplitudes from 0 to 1, of any size and pixel spacing.

        Returns:
            The detections that score at least `MIN_SCORE`, in the image's pixels.
        """
        padded = np.pad(image, [(0, -size % _PADDING_MULTIPLE) for size in image.shape]).astype(np.float32)
        downsampled = resize_image(padded[..., None], len(padded) // 2, padded.shape[1] // 2)[..., 0]
        full_scale_maps = self.predict_heatmaps(padded[None], flips=True)[0]
        half_scale_maps = self.predict_heatmaps(downsampled[None], flips=True)[0]
        maps = average_heatmaps(full_scale_maps, upsample_heatmaps(half_scale_maps))
        row_count, column_count = (math.ceil(size / STRIDE) for size in image.shape)
        return decode_heatmaps(maps[:row_count, :column_count], MIN_SCORE)


@functools.partial(jax.jit, static_argnums=0)
@with_full_precision
def _apply_model(model: nn.Module, variables: VariableDict, images: Array) -> Array:
    return forward(model, variables, jnp.expand_dims(images, -1)).logits
