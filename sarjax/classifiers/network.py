"""A trained Flax module as a `Classifier`."""

import dataclasses
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import jax
import numpy as np
from flax.typing import VariableDict
from ml_collections import ConfigDict

from sarjax import registry
from sarjax.chips import Chips
from sarjax.classifiers.base import ModelSummary, Network
from sarjax.classifiers.model_type import SavedModel
from sarjax.config.model import build_model
from sarjax.data.input_spec import InputSpec
from sarjax.data.preprocessing import preprocess_chips
from sarjax.evaluation.prediction import Prediction
from sarjax.training.checkpoints import restore_tree, save_tree
from sarjax.training.history import EpochMetrics
from sarjax.training.saliency import compute_grad_cam
from sarjax.training.step import predict_step
from sarjax.utils.files import read_json, write_json

_CONCURRENT_BATCH_COUNT = 3  # one batch leaves cores idle between its operations
_WEIGHTS_DIRECTORY = "weights"
_HISTORY_FILE = "history.json"


@dataclasses.dataclass(eq=False)
class NetworkClassifier(Network):
    """The implementation of `Network`.

    Attributes:
        history: The metrics of each training epoch.
    """

    config: ConfigDict
    domain: InputSpec
    variables: VariableDict = dataclasses.field(repr=False)
    history: list[EpochMetrics] = dataclasses.field(default_factory=list, repr=False)

    def __post_init__(self) -> None:
        self.model = build_model(self.config.model.to_dict(), len(self.domain.classes))
        self.variables = jax.device_put(self.variables)
        self._code_hash = "".join(registry.compute_source_hashes(self.config.model.name).values())

    @property
    def networks(self) -> Sequence[Network]:
        return [self]

    def images(self, chips: Chips) -> np.ndarray:
        return self._preprocess(self.domain.convert_chips(chips))

    def compute_saliency_maps(self, chips: Chips, class_indices: np.ndarray) -> np.ndarray:
        images = self.images(chips)
        return np.asarray(compute_grad_cam(self.model, self.variables, images, class_indices, self._code_hash))

    def compute_outputs(self, chips: Chips) -> tuple[np.ndarray, np.ndarray]:
        return self._run_forward(self._iter_image_batches(self.domain.convert_chips(chips)), keep_embeddings=True)

    def predict_batches(self, batches: Iterable[np.ndarray]) -> np.ndarray:
        """Compute [images, classes] probabilities of preprocessed batches of up to `get_prediction_batch_size`."""
        return self._run_forward(batches, keep_embeddings=False)[0]

    def summarize(self) -> ModelSummary:
        return ModelSummary(sum(leaf.size for leaf in jax.tree.leaves(self.variables["params"])), self.history)

    def save(self, directory: Path) -> None:
        save_tree(directory / _WEIGHTS_DIRECTORY, self.variables)
        write_json(directory / _HISTORY_FILE, self.history)

    @classmethod
    def load(cls, saved_model: SavedModel) -> NetworkClassifier:
        """Restore what `save` wrote.

        Raises:
            SarjaxError: If the module is custom code that is not registered or has changed.
        """
        directory, config = saved_model.directory, saved_model.config
        registry.require_unchanged_code(config.model.name, saved_model.code_hashes, directory)
        history = read_json(directory / _HISTORY_FILE, list[EpochMetrics])
        return cls(config, saved_model.input_spec, restore_tree(directory / _WEIGHTS_DIRECTORY), history)

    def _compute_prediction(self, chips: Chips) -> Prediction:
        return Prediction(self.predict_batches(self._iter_image_batches(chips)))

    def _compute_embeddings(self, chips: Chips) -> np.ndarray:
        return self._run_forward(self._iter_image_batches(chips), keep_embeddings=True)[1]

    def _preprocess(self, chips: Chips) -> np.ndarray:
        return preprocess_chips(chips, self.domain, **self.config.input).astype(np.float32)

    def _iter_image_batches(self, chips: Chips) -> Iterable[np.ndarray]:
        return map(self._preprocess, chips.iter_batches(get_prediction_batch_size()))

    def _run_forward(self, batches: Iterable[np.ndarray], keep_embeddings: bool) -> tuple[np.ndarray, np.ndarray]:
        """Return probabilities and embeddings, which have no columns without `keep_embeddings`."""

        def predict_batch(images: np.ndarray) -> tuple[jax.Array, jax.Array | np.ndarray]:
            flips, images = self.config.predict.flips, np.asarray(images, np.float32)
            probabilities, embeddings = predict_step(self.model, flips, self.variables, images, code=self._code_hash)
            return probabilities, embeddings if keep_embeddings else np.zeros((len(images), 0))

        probabilities, embeddings = map_batches(predict_batch, batches, get_prediction_batch_size())
        probabilities = probabilities.astype(float)
        return probabilities / probabilities.sum(1, keepdims=True), embeddings


def get_prediction_batch_size() -> int:
    """Return the batch size for inference on the default JAX backend."""
    return 24 if jax.default_backend() == "cpu" else 256


def map_batches(function: Callable[[np.ndarray], Any], batches: Iterable[np.ndarray], batch_size: int) -> Any:
    """Apply a jitted function to several batches at a time, and concatenate its results.

    Args:
        function: Maps a batch to a pytree of arrays that have a row for each element.
        batches: One or more batches. They are consumed lazily.
        batch_size: The length that shorter batches are padded to, so that `function` compiles once.

    Returns:
        The pytree of NumPy arrays, without the rows of the padding.
    """

    def apply_padded(batch: np.ndarray) -> Any:
        padding = [(0, batch_size - len(batch))] + [(0, 0)] * (batch.ndim - 1)
        return jax.tree.map(lambda result: np.asarray(result)[: len(batch)], function(np.pad(batch, padding)))

    with ThreadPoolExecutor(_CONCURRENT_BATCH_COUNT) as executor:
        results = list(executor.map(apply_padded, batches, buffersize=_CONCURRENT_BATCH_COUNT))
    return jax.tree.map(lambda *arrays: np.concatenate(arrays), *results)
