"""An adapter from a user's scikit-learn-style estimator to a learner backend."""

import inspect
from collections.abc import Collection
from typing import TypeGuard

import numpy as np

from sarjax.classifiers.learners.arrays import Arrays, Settings, TrainingExamples
from sarjax.errors import SarjaxError

_ATTRIBUTE_PREFIX = "fitted."  # separates the estimator's attributes from the other stored arrays
_ROUND_TRIP_SAMPLE_COUNT = 64


def is_estimator_class(value: object) -> TypeGuard[type]:
    """Return whether `value` is a class with the methods `fit` and `predict_proba`."""
    return isinstance(value, type) and hasattr(value, "fit") and hasattr(value, "predict_proba")


class CustomLearner:
    """The backend of a registered estimator, which stores the estimator's attributes as arrays.

    Args:
        estimator_class: A class with `fit(x, y)` and `predict_proba(x)`, whose fitted state is arrays and scalars.
    """

    def __init__(self, estimator_class: type) -> None:
        self._estimator_class = estimator_class

    def list_options(self) -> Collection[str]:
        """Return the parameter names of the estimator's constructor."""
        return inspect.signature(self._estimator_class).parameters

    def fit(self, examples: TrainingExamples, settings: Settings) -> Arrays:
        """Fit the estimator and return its attributes, other than the constructor's parameters.

        Raises:
            SarjaxError: If an estimator that is restored from these arrays predicts differently.
        """
        options = self.list_options()
        defaults = {"random_state": examples.seed} if "random_state" in options else {}
        estimator = self._estimator_class(**{**defaults, **settings})
        estimator.fit(examples.x, examples.y, **examples.fit_params)
        state = {name: value for name, value in vars(estimator).items() if name not in options}
        arrays = {_ATTRIBUTE_PREFIX + name: np.asarray(value) for name, value in state.items() if _is_storable(value)}
        x = examples.x[:_ROUND_TRIP_SAMPLE_COUNT]
        try:
            is_restorable = np.allclose(self.predict(arrays, x, settings), estimator.predict_proba(x), atol=1e-6)
        except Exception:  # the user's code can fail in any way if an attribute is missing
            is_restorable = False
        if not is_restorable:
            unstored_names = ", ".join(name for name, value in state.items() if not _is_storable(value))
            raise SarjaxError(
                f"{self._estimator_class.__name__} cannot be saved without pickle: "
                f"keep {unstored_names or 'its state'} as arrays or numbers"
            )
        return arrays

    def predict(self, arrays: Arrays, x: np.ndarray, settings: Settings) -> np.ndarray:
        """Restore the estimator from `arrays` and return its [samples, classes] probabilities."""
        estimator = self._estimator_class(**settings)
        for name, value in arrays.items():
            if name.startswith(_ATTRIBUTE_PREFIX):
                vars(estimator)[name.removeprefix(_ATTRIBUTE_PREFIX)] = value if value.ndim else value.item()
        return estimator.predict_proba(x)


def _is_storable(value: object) -> bool:
    return isinstance(value, int | float | str) or (hasattr(value, "__array__") and np.asarray(value).dtype != object)
