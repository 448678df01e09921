"""The schema of an experiment's scores: the plain dicts that the API returns and `scores.json` stores."""

from typing import TypedDict

from sarjax.evaluation.detection import DetectionScores

SummaryMetrics = dict[str, float]
"""A value for every key of `SUMMARY_METRIC_TITLES`."""

SUMMARY_METRIC_TITLES = {
    "accuracy": "accuracy",
    "majority_accuracy": "majority baseline",
    "weighted_precision": "weighted precision",
    "weighted_recall": "weighted recall",
    "weighted_f1": "weighted F1",
    "macro_f1": "macro F1",
    "balanced_accuracy": "balanced accuracy",
    "log_loss": "log loss",
}
"""The keys of the metrics that summarise a classifier, with their titles in tables."""


class ClassScores(TypedDict):
    """The metrics of one class. `chips` is its support."""

    precision: float
    recall: float
    f1: float
    chips: int


class Coverage(TypedDict):
    """The performance of conformal prediction sets at one nominal coverage.

    Attributes:
        reached: The empirical coverage of every class: the fraction of its chips whose set contains it.
        mean_set_size: The mean number of classes in a set.
    """

    reached: dict[str, float]
    mean_set_size: float


class Scores(TypedDict, total=False):
    """The result of an experiment. A key is present only where it applies.

    Attributes:
        name: The name of the config.
        run: The run directory.
        reused: Whether the run directory already held this result, so that nothing was trained.
        simulated: Whether the training chips or the test chips are simulated.
        split: A description of how the test chips were chosen.
        chips: The number of test chips. If it is 0, there are no metrics.
        skipped: The number of chips that were not used, by reason.
        accuracy: The fraction of chips whose most probable class is correct.
        majority_accuracy: The accuracy of always predicting the test set's most frequent class.
        weighted_precision: The mean precision of the classes, weighted by their support.
        weighted_recall: The mean recall of the classes, weighted by their support.
        weighted_f1: The mean F1 score of the classes, weighted by their support.
        macro_f1: The unweighted mean F1 score of the classes.
        balanced_accuracy: The unweighted mean recall of the classes.
        log_loss: The mean cross-entropy, in nats.
        classes: The class names.
        classes_without_chips: The classes that have no test chip. Each counts as 0 in `macro_f1` and
            `balanced_accuracy`.
        per_class: The precision, recall, F1 score and support of every class.
        confusion: The confusion matrix, with true classes as rows, in the order of `classes`.
        learners: The summary metrics of every base learner of an ensemble.
        sources: The summary metrics of every data set, if there are several.
        coverage: The performance of the conformal prediction sets, by nominal coverage.
        folds: The summary metrics of every fold of a cross-validation.
        std: The standard deviation of the summary metrics over the folds.
        detection: A detector's metrics, which replace the classification metrics, for the subsets "all", "offshore"
            and "ports and shores".
        groups_on_both_sides: The number of groups that have both training chips and test chips.
        chips_of_training_groups: The number of test chips in those groups.
        copies_of_training_chips: The number of test chips that are duplicates of training chips.
        parameters: The number of network parameters, or None if there is no network.
        features: The number of input features of an ensemble's base learners.
        train_seconds: The mean duration of one fit.
        training_accuracy: The accuracy of every base learner and of the fusion on their training chips, averaged over
            the folds.
    """

    name: str
    run: str
    reused: bool
    simulated: bool
    split: str
    chips: int
    skipped: dict[str, int]

    accuracy: float
    majority_accuracy: float
    weighted_precision: float
    weighted_recall: float
    weighted_f1: float
    macro_f1: float
    balanced_accuracy: float
    log_loss: float

    classes: list[str]
    classes_without_chips: list[str]
    per_class: dict[str, ClassScores]
    confusion: list[list[int]]
    learners: dict[str, SummaryMetrics]
    sources: dict[str, SummaryMetrics]
    coverage: dict[str, Coverage]
    folds: list[SummaryMetrics]
    std: SummaryMetrics

    detection: dict[str, DetectionScores]

    groups_on_both_sides: int
    chips_of_training_groups: int
    copies_of_training_chips: int

    parameters: int | None
    features: int
    train_seconds: float
    training_accuracy: dict[str, float]
