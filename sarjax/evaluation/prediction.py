"""A classifier's prediction, and its columns in the tables that `predict`, `train` and `detect` write."""

import dataclasses
from typing import Any

import numpy as np

from sarjax.data.input_spec import InputSpec
from sarjax.errors import SarjaxError, format_option

_ROUNDING_TOLERANCE = 1e-12  # a p-value that equals 1 − coverage is excluded, however the subtraction rounds


@dataclasses.dataclass
class Prediction:
    """The output of a classifier for a set of chips. The fields are stored in the fold files of a cross-validation.

    Attributes:
        probabilities: [chips, classes].
        learners: The [chips, classes] probabilities of every base learner of an ensemble, by name.
        p_values: [chips, classes] conformal p-values, or None if the classifier has no calibration set.
    """

    probabilities: np.ndarray
    learners: dict[str, np.ndarray] = dataclasses.field(default_factory=dict)
    p_values: np.ndarray | None = None

    def compute_sets(self, coverage: float) -> np.ndarray:
        """Compute the conformal prediction sets.

        Args:
            coverage: The nominal coverage. For every class, about this fraction of its chips or more have it in their
                set.

        Returns:
            [chips, classes] mask of the classes in each chip's set.

        Raises:
            SarjaxError: If `coverage` is not between 0 and 1, or the prediction has no p-values.
        """
        if not 0 < coverage < 1:
            raise SarjaxError(f"{format_option('coverage')} must be between 0 and 1, such as 0.99, got {coverage}")
        if self.p_values is None:
            raise SarjaxError(
                f"{format_option('coverage')} needs a calibration set, but this run has no held-out predictions. "
                "Train an ensemble that keeps them, such as ship_type or iceberg"
            )
        return self.p_values > 1 - coverage + _ROUNDING_TOLERANCE


def list_prediction_columns(input_spec: InputSpec, coverage: float | None = None) -> list[str]:
    """Return the keys of the rows of `format_prediction_rows`, in order."""
    columns = ["label", *(f"p_{name}" for name in input_spec.classes)]
    if coverage is not None:
        columns.append("possible")
    if input_spec.simulated:
        columns.append("trained_on")
    return columns


def format_prediction_rows(
    prediction: Prediction, input_spec: InputSpec, coverage: float | None = None
) -> list[dict[str, Any]]:
    """Convert a prediction to one table row for each chip.

    Args:
        prediction: The classifier's prediction.
        input_spec: The classifier's classes, and whether it was trained on simulated chips.
        coverage: The nominal coverage of the conformal prediction sets, or None to omit them.

    Returns:
        Rows with the most probable class as `label`, and `p_CLASS` for every class. With `coverage`, `possible` is the
        prediction set joined by "|". After training on simulated chips, `trained_on` is "simulated".

    Raises:
        SarjaxError: If `Prediction.compute_sets` rejects `coverage`.
    """
    classes, columns = np.array(input_spec.classes, object), list_prediction_columns(input_spec, coverage)
    rows = [[classes[np.argmax(probabilities)], *probabilities] for probabilities in prediction.probabilities.tolist()]
    if coverage is not None and rows:
        for row, class_mask in zip(rows, prediction.compute_sets(coverage), strict=True):
            row.append("|".join(classes[class_mask]))
    if input_spec.simulated:
        rows = [[*row, "simulated"] for row in rows]
    return [dict(zip(columns, row, strict=True)) for row in rows]
