"""What the scores and the report need of a fitted classifier, which a cross-validation does not save."""

import dataclasses

import numpy as np

from sarjax.chips import Chips
from sarjax.classifiers.base import Classifier, ModelSummary
from sarjax.evaluation.prediction import Prediction
from sarjax.reports.diagnostics import (
    EmbeddingProjection,
    GradCamExample,
    compute_grad_cam_examples,
    project_embeddings,
)


@dataclasses.dataclass(frozen=True, kw_only=True)
class FoldResult(ModelSummary):
    """The result of one fit. The field names are the keys of `folds/N.json`.

    Attributes:
        seconds: The training time.
        prediction: The prediction for the test chips.
        training_accuracy: The accuracy of each learner and of the fusion on the training chips of a fold, for Table 4
            of the iceberg paper.
        looks: The Grad-CAM maps of the most confident misclassifications.
        sample: The t-SNE projection of a sample of the test chips.
    """

    seconds: float
    prediction: Prediction
    training_accuracy: dict[str, float] = dataclasses.field(default_factory=dict)
    looks: list[GradCamExample] = dataclasses.field(default_factory=list)
    sample: EmbeddingProjection | None = None


def collect_fold_result(
    classifier: Classifier,
    test_chips: Chips,
    prediction: Prediction,
    train_seconds: float,
    *,
    with_projection: bool = True,
) -> FoldResult:
    """Summarise a classifier, and compute its diagnostics.

    Args:
        classifier: The fitted classifier.
        test_chips: The chips that were held out.
        prediction: Its prediction for `test_chips`.
        train_seconds: Its training time.
        with_projection: Whether to project the embeddings. Those of different folds are not comparable, so a report
            shows only one projection.
    """
    return FoldResult(
        **vars(classifier.summarize()),
        seconds=train_seconds,
        prediction=prediction,
        looks=compute_grad_cam_examples(classifier, test_chips, prediction.probabilities),
        sample=project_embeddings(classifier, test_chips) if with_projection else None,
    )


def compute_learner_accuracies(classifier: Classifier, chips: Chips) -> dict[str, float]:
    """Return the accuracy of each learner of an ensemble, and under "fusion" that of the ensemble."""
    y_true, prediction = classifier.domain.indices(chips.labels), classifier.compute_prediction(chips)
    by_learner = prediction.learners | {"fusion": prediction.probabilities}
    return {name: float(np.mean(probabilities.argmax(1) == y_true)) for name, probabilities in by_learner.items()}
