"""The table of learner backends, the validation of their settings, and the common interface of a fitted learner."""

import dataclasses
from collections.abc import Callable, Collection
from typing import NamedTuple

import numpy as np
from ml_collections import ConfigDict

from sarjax import registry
from sarjax.classifiers.learners import boosters, forest, knn, mlp, svm
from sarjax.classifiers.learners.arrays import Arrays, Settings, TrainingExamples
from sarjax.classifiers.learners.custom import CustomLearner, is_estimator_class
from sarjax.config.defaults import LEARNER_SETTINGS
from sarjax.config.ensemble_parts import NETWORK_LEARNER
from sarjax.errors import SarjaxError, format_suggestion, get_first_line

_PREDICT_BATCH_SIZE = 1024  # bounds memory: KNN and SVM compute a distance to every training sample


class LearnerBackend(NamedTuple):
    """The functions that implement a learner.

    Attributes:
        fit: Returns the fitted state. The examples contain at least two classes.
        predict: Maps that state and [samples, features] to [samples, classes] scores that are proportional to the
            probabilities.
        list_options: Returns the valid names of settings. If it is None, they are the keys of `LEARNER_SETTINGS`.
        validate: Raises `SarjaxError` for an invalid value, given a config that holds the learner's complete section.
            If it is None, the library validates the values when it fits.
    """

    fit: Callable[[TrainingExamples, Settings], Arrays]
    predict: Callable[[Arrays, np.ndarray, Settings], np.ndarray]
    list_options: Callable[[], Collection[str]] | None = None
    validate: Callable[[ConfigDict], None] | None = None


LEARNERS = {
    "mlp": LearnerBackend(mlp.fit_mlp, mlp.predict_mlp),
    "lightgbm": LearnerBackend(boosters.fit_lightgbm, boosters.predict_lightgbm, boosters.list_lightgbm_options),
    "catboost": LearnerBackend(boosters.fit_catboost, boosters.predict_catboost, boosters.list_catboost_options),
    "xgboost": LearnerBackend(boosters.fit_xgboost, boosters.predict_xgboost, boosters.list_xgboost_options),
    "random_forest": LearnerBackend(forest.fit_forest, forest.predict_forest, forest.list_forest_options),
    "knn": LearnerBackend(knn.fit_knn, knn.predict_knn, validate=knn.validate_knn),
    "svm": LearnerBackend(svm.fit_svm, svm.predict_svm, validate=svm.validate_svm),
}
"""The built-in backends, by their names in `config.learners`."""


def get_backend(name: str) -> LearnerBackend:
    """Return the backend of a built-in or a registered learner.

    Raises:
        SarjaxError: If `name` is neither.
    """
    if name in LEARNERS:
        return LEARNERS[name]
    estimator_class = registry.get_registry().get(name)
    if not is_estimator_class(estimator_class):
        raise SarjaxError(
            f"config.learners must be a subset of {', '.join([*LEARNERS, NETWORK_LEARNER])}, got {name!r}. "
            f"For a custom learner, {registry.REGISTRATION_HINT}{format_suggestion(name, LEARNERS)}"
        )
    adapter = CustomLearner(estimator_class)
    return LearnerBackend(adapter.fit, adapter.predict, adapter.list_options)


def get_learner_settings(name: str, config: ConfigDict) -> Settings:
    """Return the section `config[name]`, merged over sarjax's defaults for that learner.

    LightGBM and CatBoost get no such defaults: a setting that their section omits has the library's default.
    """
    defaults = {} if name in ("lightgbm", "catboost") else LEARNER_SETTINGS.get(name, {})
    return defaults | config[name].to_dict()


def validate_learner(name: str, config: ConfigDict) -> None:
    """Check a learner's name and its section `config[name]` before training starts.

    Raises:
        SarjaxError: If the learner or one of its settings does not exist, or if a value is invalid.
    """
    backend = get_backend(name)
    valid_options = backend.list_options() if backend.list_options else LEARNER_SETTINGS[name]
    if unknown_options := set(config[name]) - set(valid_options):
        key = f"config.{name}.{min(unknown_options)}"
        suggestion = format_suggestion(key, (f"config.{name}.{option}" for option in valid_options))
        raise SarjaxError(f"{key}: there is no such setting{suggestion}")
    if backend.validate:
        backend.validate(ConfigDict({name: get_learner_settings(name, config)}))


@dataclasses.dataclass
class Learner:
    """A fitted base learner.

    Attributes:
        name: A key of `LEARNERS`, or the name of a registered estimator.
        settings: The result of `get_learner_settings`.
        arrays: The backend's fitted state, and `seen`: a [classes] mask of the classes in the training set.
    """

    name: str
    settings: Settings
    arrays: Arrays

    def __post_init__(self) -> None:
        self._backend = get_backend(self.name)

    @classmethod
    def fit(cls, name: str, settings: Settings, examples: TrainingExamples, class_count: int) -> Learner:
        """Fit a learner.

        Args:
            name: A key of `LEARNERS`, or the name of a registered estimator.
            settings: The result of `get_learner_settings`.
            examples: The training set. A rare class can be absent from it.
            class_count: The number of classes, including the absent ones.

        Raises:
            SarjaxError: If the backend rejects the settings or the examples.
        """
        present_classes, y = np.unique(examples.y, return_inverse=True)
        try:
            arrays = get_backend(name).fit(examples._replace(y=y), settings) if len(present_classes) > 1 else {}
        except SarjaxError, OSError:
            raise
        except Exception as error:  # each library has its own exception types for an invalid setting
            raise SarjaxError(f"the learner {name} cannot be trained: {get_first_line(error)}") from error
        return cls(name, settings, arrays | {"seen": np.isin(np.arange(class_count), present_classes)})

    def predict(self, x: np.ndarray) -> np.ndarray:
        """Map [samples, features] to [samples, classes] probabilities. A class that was absent in training gets 0."""
        class_mask = self.arrays["seen"]
        scores = np.tile(class_mask.astype(float), (len(x), 1))
        if class_mask.sum() > 1:
            for start in range(0, len(x), _PREDICT_BATCH_SIZE):
                rows = slice(start, start + _PREDICT_BATCH_SIZE)
                scores[rows, class_mask] = self._backend.predict(self.arrays, x[rows], self.settings)
        return scores / scores.sum(1, keepdims=True)
