"""The scikit-learn interface to the classifier recipes."""

import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
from ml_collections import ConfigDict
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from sarjax.bands import POLARISATIONS, Radiometry
from sarjax.chips import Chips
from sarjax.classifiers.base import Classifier
from sarjax.classifiers.classification import read_chips
from sarjax.classifiers.model_type import DataSource, LabelledChips
from sarjax.config import load_config, override
from sarjax.data.splits import Split
from sarjax.experiments.experiment import Experiment, resolve_config
from sarjax.runs.metadata import Task
from sarjax.runs.model_types import ModelRole, require_role
from sarjax.utils.files import StrPath

ChipsLike = Chips | np.ndarray | Sequence[Any]
"""`Chips`, a sequence of `Chips`, or [chips, rows, columns, bands] pixels."""


class Estimator(ClassifierMixin, BaseEstimator):
    """A network or an ensemble recipe as a scikit-learn classifier.

    `X` is `Chips`, or an array of shape [chips, rows, columns, bands].

    Args:
        config: A config, or a recipe's name or path as `load_config` takes it.
        settings: Overrides of the config by dotted key, as in `{"train.epochs": 5}`.
        polarisations: The bands of an array `X`. By default, two bands are VV and VH, and a single band is unnamed.
        radiometry: The unit of an array `X`: "sigma0_db", "uncalibrated_db" or "display_8bit".

    Attributes:
        classes_: After `fit`, the sorted class labels.
        classifier_: After `fit`, the trained `Classifier`. Its class names are zero-padded indices into `classes_`.
    """

    def __init__(
        self,
        config: StrPath | ConfigDict = "ship_type_fast",
        settings: Mapping[str, Any] | None = None,
        polarisations: Sequence[str] | None = None,
        radiometry: str = Radiometry.SIGMA0_DB.value,
    ) -> None:
        self.config = config
        self.settings = settings
        self.polarisations = polarisations
        self.radiometry = radiometry

    def set_params(self, **params: Any) -> Self:
        """Set parameters of the constructor, or settings of the config.

        Args:
            **params: A key that is not a parameter names a setting, with `__` for each dot, as in `train__epochs`.

        Returns:
            This estimator.
        """
        parameter_names = self.get_params(deep=False)
        super().set_params(**{key: value for key, value in params.items() if key in parameter_names})
        if settings := {key.replace("__", "."): value for key, value in params.items() if key not in parameter_names}:
            self.settings = {**(self.settings or {}), **settings}
        return self

    def fit(self, X: ChipsLike, y: ArrayLike | None = None, groups: ArrayLike | None = None) -> Self:
        """Train on all of `X`, without a test split or a run directory.

        Args:
            X: The training chips.
            y: [chips] labels of any sortable type. By default, those of the `Chips`.
            groups: [chips] groups, which inner splits keep together. By default, those of the `Chips`.

        Returns:
            This estimator.

        Raises:
            SarjaxError: If the config or the chips are invalid, or the recipe is a detector.
        """
        recipe = self.config if isinstance(self.config, ConfigDict) else load_config(self.config)
        config = resolve_config(override(recipe, self.settings or {}))
        require_role(config, ModelRole.CLASSIFIER, config.name)
        chips = self._convert_to_chips(X)
        self.classes_, class_indices = np.unique(chips.labels if y is None else y, return_inverse=True)
        labels = [f"{index:06d}" for index in class_indices]  # these sort as `classes_` does, whatever its type
        source = DataSource(chips.replace(labels=labels, groups=chips.groups if groups is None else groups), {})
        chips = read_chips(config, source)
        split = Split(chips, chips[:0], chips[:0])
        experiment = Experiment.prepare(Task.TRAIN, config, source, LabelledChips(chips), split)
        with tempfile.TemporaryDirectory() as directory:
            self.classifier_: Classifier = experiment.fit(split, experiment.metadata.domain, Path(directory))
        return self

    def predict_proba(self, X: ChipsLike) -> np.ndarray:
        """Compute class probabilities.

        Args:
            X: The chips to classify.

        Returns:
            [chips, classes] probabilities, in the order of `classes_`.

        Raises:
            NotFittedError: If `fit` has not been called.
            SarjaxError: If the chips are incompatible with the training chips.
        """
        check_is_fitted(self)
        return self.classifier_.predict_proba(self._convert_to_chips(X))

    def predict(self, X: ChipsLike) -> np.ndarray:
        """Predict the most probable class of each chip.

        Args:
            X: The chips to classify.

        Returns:
            [chips] elements of `classes_`.

        Raises:
            NotFittedError: If `fit` has not been called.
            SarjaxError: If the chips are incompatible with the training chips.
        """
        class_indices = self.predict_proba(X).argmax(1)
        return self.classes_[class_indices]

    def _convert_to_chips(self, X: ChipsLike) -> Chips:
        if isinstance(X, Chips):
            return X
        if isinstance(X[0], Chips):  # scikit-learn indexes a fold's chips one by one
            return Chips.from_records([chip for chips in X for chip in chips.iter_chips()], simulated=X[0].simulated)
        band_count = np.atleast_3d(X[0]).shape[-1]
        default_bands = POLARISATIONS[:band_count] if band_count > 1 else None
        return Chips(X, self.polarisations or default_bands, self.radiometry)
