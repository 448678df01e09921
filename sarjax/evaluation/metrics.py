"""Classification metrics of predicted probabilities against true class indices."""

import warnings
from collections.abc import Sequence
from typing import cast

import numpy as np
from sklearn import metrics

from sarjax.evaluation.prediction import Prediction
from sarjax.evaluation.scores import ClassScores, Coverage, Scores, SummaryMetrics

_COVERAGE_LEVELS = (0.9, 0.95, 0.99)


def compute_summary_metrics(
    y_true: np.ndarray, probabilities: np.ndarray, *, ignore_absent_classes: bool = False
) -> SummaryMetrics:
    """Compute the metrics of `SUMMARY_METRIC_TITLES`.

    Args:
        y_true: [chips] class indices.
        probabilities: [chips, classes] predictions.
        ignore_absent_classes: Whether the macro F1 and the balanced accuracy omit absent classes, as scikit-learn's do.
            By default such a class counts as 0, because the test set gives no evidence that it is recognised.
    """
    y_pred, all_classes = probabilities.argmax(1), np.arange(probabilities.shape[1])
    precision, recall, f1, support = _compute_class_metrics(y_true, y_pred, len(all_classes))
    values = {
        "accuracy": np.mean(y_true == y_pred),
        "weighted_precision": np.average(precision, weights=support),
        "weighted_recall": np.average(recall, weights=support),
        "weighted_f1": np.average(f1, weights=support),
        "macro_f1": f1[np.union1d(y_true, y_pred) if ignore_absent_classes else all_classes].mean(),
        "balanced_accuracy": recall[np.unique(y_true) if ignore_absent_classes else all_classes].mean(),
        "log_loss": metrics.log_loss(y_true, probabilities, labels=all_classes),
        "majority_accuracy": support.max() / len(y_true),
    }
    return {name: float(value) for name, value in values.items()}


def compute_subset_metrics(y_true: np.ndarray, probabilities: np.ndarray, mask: np.ndarray) -> SummaryMetrics:
    """Compute the summary metrics of the chips that `mask` selects, such as a fold, ignoring classes that they lack."""
    return compute_summary_metrics(y_true[mask], probabilities[mask], ignore_absent_classes=True)


def compute_scores(y_true: np.ndarray, prediction: Prediction, classes: Sequence[str], sources: np.ndarray) -> Scores:
    """Compute all classification scores of a test set.

    Args:
        y_true: [chips] class indices.
        prediction: The classifier's prediction for these chips.
        classes: The class names.
        sources: [chips] names of the data sets that the chips come from.

    Returns:
        The summary metrics, the per-class metrics and the confusion matrix. Where they apply, also the metrics of every
        base learner and of every data set, and the empirical coverage of the conformal prediction sets.
    """
    probabilities = prediction.probabilities
    y_pred = probabilities.argmax(1)
    class_metrics = _compute_class_metrics(y_true, y_pred, len(classes))
    per_class = {
        name: ClassScores(precision=float(precision), recall=float(recall), f1=float(f1), chips=int(support))
        for name, precision, recall, f1, support in zip(classes, *class_metrics, strict=True)
    }
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # scikit-learn warns of a single class
        confusion = metrics.confusion_matrix(y_true, y_pred, labels=range(len(classes)))
    scores = cast(Scores, compute_summary_metrics(y_true, probabilities)) | Scores(
        chips=len(y_true),
        classes=list(classes),
        classes_without_chips=[name for name, class_scores in per_class.items() if not class_scores["chips"]],
        per_class=per_class,
        confusion=confusion.tolist(),
    )
    if prediction.learners:
        scores["learners"] = {
            name: compute_summary_metrics(y_true, learner_probabilities)
            for name, learner_probabilities in prediction.learners.items()
        }
    if len(source_names := sorted(set(sources))) > 1:
        scores["sources"] = {
            name: compute_subset_metrics(y_true, probabilities, sources == name) for name in source_names
        }
    if prediction.p_values is not None:
        scores["coverage"] = {
            str(level): _measure_coverage(y_true, prediction.compute_sets(level), classes) for level in _COVERAGE_LEVELS
        }
    return scores


def _compute_class_metrics(y_true: np.ndarray, y_pred: np.ndarray, class_count: int) -> tuple[np.ndarray, ...]:
    """Return the [classes] precision, recall, F1 and support."""
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # scikit-learn warns of many small classes
        return metrics.precision_recall_fscore_support(
            y_true, y_pred, labels=range(class_count), average=None, zero_division=0
        )


def _measure_coverage(y_true: np.ndarray, prediction_sets: np.ndarray, classes: Sequence[str]) -> Coverage:
    return Coverage(
        reached={classes[label]: float(prediction_sets[y_true == label, label].mean()) for label in np.unique(y_true)},
        mean_set_size=float(prediction_sets.sum(1).mean()),
    )
