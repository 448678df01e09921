"""The interface of trained classifiers, which map `Chips` to class probabilities."""

import abc
import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from ml_collections import ConfigDict

from sarjax.chips import Chips
from sarjax.data.input_spec import InputSpec
from sarjax.errors import SarjaxError
from sarjax.evaluation.prediction import Prediction
from sarjax.training.history import EpochMetrics

if TYPE_CHECKING:
    import flax.linen as nn
    from flax.typing import VariableDict


@dataclasses.dataclass(frozen=True)
class ModelSummary:
    """The facts about a model that scores and reports show. The field names are keys in fold files.

    Attributes:
        parameters: The number of parameters of all its networks, or None if it has none.
        history: The metrics of each training epoch of its first network.
        features: The number of features that its learners take, or None if it has no such learners.
        importance: Each feature's fraction of the total gain of the tree learners, in descending order.
    """

    parameters: int | None = None
    history: list[EpochMetrics] = dataclasses.field(default_factory=list)
    features: int | None = None
    importance: dict[str, float] = dataclasses.field(default_factory=dict)


class Classifier(abc.ABC):
    """A trained network or ensemble, as `sarjax.load` returns it.

    The methods that take chips first convert them to the bands and the pixel spacing of the training chips.

    Attributes:
        domain: The input specification: the classes, bands, radiometry and pixel spacing of the training chips.
        allow_simulated: Whether to accept real chips although the classifier was trained on simulated ones.
    """

    domain: InputSpec
    allow_simulated = False

    @property
    def classes(self) -> list[str]:
        """The class names, in the order of the columns of `predict_proba`."""
        return list(self.domain.classes)

    @property
    def networks(self) -> Sequence[Network]:
        """The trained networks: the classifier itself if it is one, or those of an ensemble's members."""
        return []

    @property
    def feature_names(self) -> list[str] | None:
        """The names of the columns of `embed`, or None if they are the activations of a network."""
        return None

    @property
    def out_of_fold_probabilities(self) -> np.ndarray | None:
        """An ensemble's [training chips, classes] probabilities, each row from the member that held that chip out."""
        return None

    def predict_proba(self, chips: Chips) -> np.ndarray:
        """Compute class probabilities.

        Args:
            chips: The chips to classify. Their labels are ignored.

        Returns:
            [chips, classes] probabilities, in the order of `classes`.

        Raises:
            SarjaxError: If `validate_chips` rejects the chips.
        """
        return self.compute_prediction(chips).probabilities

    def predict(self, chips: Chips) -> np.ndarray:
        """Predict the most probable class of each chip.

        Args:
            chips: The chips to classify. Their labels are ignored.

        Returns:
            [chips] class names.

        Raises:
            SarjaxError: If `validate_chips` rejects the chips.
        """
        return np.array(self.classes, object)[self.predict_proba(chips).argmax(1)]

    def compute_prediction(self, chips: Chips) -> Prediction:
        """Compute class probabilities, and for an ensemble also those of each learner and any conformal p-values.

        Args:
            chips: The chips to classify. Their labels are ignored.

        Returns:
            The prediction, with a row for each chip.

        Raises:
            SarjaxError: If `validate_chips` rejects the chips.
        """
        if not len(chips):
            return Prediction(np.zeros((0, len(self.classes))))
        return self._compute_prediction(self.validate_chips(chips))

    def embed(self, chips: Chips) -> np.ndarray:
        """Compute the feature vectors that the last stage of the classifier takes.

        Args:
            chips: One or more chips.

        Returns:
            [chips, features] values. `feature_names` names the columns of an ensemble's.

        Raises:
            SarjaxError: If `chips` is empty, or `validate_chips` rejects it.
        """
        if not len(chips):
            raise SarjaxError("there are no chips to embed")
        return self._compute_embeddings(self.validate_chips(chips))

    def validate_chips(self, chips: Chips) -> Chips:
        """Check chips against `domain`, and convert them to it.

        Args:
            chips: The chips to check.

        Returns:
            The chips with the bands and the pixel spacing of the training chips.

        Raises:
            SarjaxError: If their bands or radiometry differ, their pixels are too coarse, or they are real while the
                training chips were simulated and `allow_simulated` is False.
        """
        return self.domain.validate_chips(chips, self.allow_simulated)

    @abc.abstractmethod
    def summarize(self) -> ModelSummary:
        """Return the size, the training history and the feature importances of the classifier."""

    @abc.abstractmethod
    def save(self, directory: Path) -> None:
        """Write the classifier to a new directory, as the `model` directory of a run holds it."""

    @abc.abstractmethod
    def _compute_prediction(self, chips: Chips) -> Prediction:
        """Classify one or more validated chips."""

    @abc.abstractmethod
    def _compute_embeddings(self, chips: Chips) -> np.ndarray:
        """Embed one or more validated chips."""


class Network(Classifier):
    """A classifier that is one Flax module, as the elements of `Classifier.networks` are.

    Attributes:
        config: The resolved config that it was trained with.
        model: The Flax module.
        variables: Its parameters and batch statistics, as `model.apply` takes them.
    """

    config: ConfigDict
    model: nn.Module
    variables: VariableDict

    @abc.abstractmethod
    def images(self, chips: Chips) -> np.ndarray:
        """Preprocess chips as in training.

        Args:
            chips: The chips to preprocess.

        Returns:
            [chips, size, size, bands] float32 images, as `model.apply` takes them.
        """

    @abc.abstractmethod
    def compute_saliency_maps(self, chips: Chips, class_indices: np.ndarray) -> np.ndarray:
        """Compute Grad-CAM saliency maps over the `images` of the chips.

        Args:
            chips: The chips to explain.
            class_indices: [chips] indices into `classes`: the class to explain for each chip.

        Returns:
            [chips, rows, columns] values from 0 to 1.
        """

    @abc.abstractmethod
    def compute_outputs(self, chips: Chips) -> tuple[np.ndarray, np.ndarray]:
        """Compute probabilities and embeddings in one forward pass, without validating the chips.

        Args:
            chips: Chips that have at least the bands of `domain`.

        Returns:
            [chips, classes] probabilities and [chips, features] embeddings.
        """
