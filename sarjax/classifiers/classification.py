"""What the network and the ensemble share as model types: the reading, splitting and scoring of labelled chips."""

import dataclasses
import logging
from collections.abc import Callable, Sequence

import numpy as np
from ml_collections import ConfigDict

from sarjax.chips import Chips
from sarjax.classifiers.base import Classifier
from sarjax.classifiers.model_type import (
    ClassifiedChips,
    DataSource,
    Evaluation,
    ExperimentInputs,
    FitInputs,
    LabelledChips,
    ModelType,
    SavedModel,
    ValidatedConfig,
)
from sarjax.config import require_setting
from sarjax.data.duplicates import ChipIndex, find_indexed_chips, find_shared_groups
from sarjax.data.input_spec import convert_to_display
from sarjax.data.reading import read
from sarjax.data.selection import apply_label_settings, get_protocol, select_classes, select_training_chips
from sarjax.data.simulator import simulate
from sarjax.data.splits import Split, get_predefined_split, has_predefined_split, split_holdout
from sarjax.errors import SarjaxError, format_option
from sarjax.evaluation.scores import Scores

log = logging.getLogger(__name__)

_MAX_SEED = 999_999  # an ensemble seeds its members with 1000 * seed + index, which must fit in 32 bits


def create_classifier_type(
    *,
    validate: Callable[[ExperimentInputs], ValidatedConfig],
    fit: Callable[[FitInputs], Classifier],
    load: Callable[[SavedModel], Classifier],
) -> ModelType[Classifier, LabelledChips]:
    """Complete the functions of one type of classifier to a `ModelType`.

    Args:
        validate: Checks the settings that are specific to the type.
        fit: Trains a classifier on chips that are already converted to the input specification.
        load: Restores what the classifier's `save` wrote.
    """

    def validate_experiment(inputs: ExperimentInputs) -> ValidatedConfig:
        config = inputs.config
        require_setting(config, "seed", config.seed <= _MAX_SEED, f"from 0 to {_MAX_SEED}")
        require_setting(config, "data.pixel_size", config.data.pixel_size >= 0, "a number of metres, or 0")
        return validate(inputs)

    def fit_classifier(inputs: FitInputs) -> Classifier:
        training = LabelledChips(inputs.input_spec.convert_chips(inputs.training.chips))
        validation_chips = inputs.input_spec.convert_chips(inputs.validation_chips)
        return fit(dataclasses.replace(inputs, training=training, validation_chips=validation_chips))

    def load_classifier(saved_model: SavedModel) -> Classifier:
        classifier = load(saved_model)
        classifier.allow_simulated = saved_model.allow_simulated
        return classifier

    return ModelType(
        read_training_data=read_training_data,
        split=_split_chips,
        validate=validate_experiment,
        fit=fit_classifier,
        save=lambda classifier, directory: classifier.save(directory),
        load=load_classifier,
        read_test_data=_read_test_data,
        select_test_chips=_select_test_chips,
        evaluate=_evaluate_classifier,
    )


def read_chips(config: ConfigDict, source: DataSource) -> Chips:
    """Read or simulate all the chips of a source, with their original labels."""
    settings = config.data
    if isinstance(source.data, Chips):
        chips = source.data
    elif source.paths:
        options = {**source.options, "stretch": settings.stretch}
        if settings.protocol:
            options["label"] = get_protocol(settings).label
        chips = read(*source.paths, **options)
    else:
        chips = simulate(settings.simulated_chips, settings.simulator, settings.split_seed)
    return convert_to_display(chips) if settings.stretch else chips


def read_training_data(config: ConfigDict, source: DataSource) -> LabelledChips:
    """Read the chips of the classes that `config.data` selects, under the class names that it sets."""
    return LabelledChips(select_training_chips(read_chips(config, source), config.data, str(source)))


def describe_grouping(config: ConfigDict, chips: Chips) -> str:
    """Return "grouped" if a split of these chips keeps groups together, and otherwise "random"."""
    return "grouped" if config.data.grouped and any(chips.groups) else "random"


def compute_balanced_weights(labels: np.ndarray) -> np.ndarray:
    """Return [chips] sample weights with a mean of 1, which give every class that occurs the same total."""
    from sklearn.utils.class_weight import compute_sample_weight  # slow to import, and not needed to predict

    return compute_sample_weight("balanced", labels)


def _split_chips(config: ConfigDict, chips: Chips) -> tuple[Split, str]:
    settings = config.data
    if settings.given_split and has_predefined_split(chips):
        split, method = get_predefined_split(chips), "the data's own split"
        if len(label_counts := split.train.count_labels()) < 2:
            raise SarjaxError(
                f"the predefined training split must have two or more classes, got {label_counts or 'none'}. "
                f"To ignore that split, set {format_option('config.data.given_split', False)}"
            )
    else:
        training, test = split_holdout(
            chips,
            settings.test_fraction,
            settings.split_seed,
            settings.grouped,
            fraction_name="config.data.test_fraction",
        )
        split, method = Split(training, chips[:0], test), f"a {describe_grouping(config, chips)} split"
    if missing_classes := sorted(set(chips.labels) - set(split.train.labels)):
        log.warning("no chip of the class %s is among the training chips", " or ".join(missing_classes))
    validation_text = f", {len(split.validation)} validation" if len(split.validation) else ""
    return split, f"{method} of {len(split.train)} training{validation_text} and {len(split.test)} test chips"


def _read_test_data(config: ConfigDict, source: DataSource) -> LabelledChips:
    return LabelledChips(apply_label_settings(read_chips(config, source), config.data))


def _select_test_chips(classifier: Classifier, chips: Chips) -> Chips:
    chips = select_classes(classifier.validate_chips(chips), classifier.classes)
    if not len(chips):
        raise SarjaxError(
            f"no chip is left to score; skipped {chips.skipped}. The run's classes are {', '.join(classifier.classes)}"
        )
    return chips


def _evaluate_classifier(
    classifier: Classifier, dataset: LabelledChips, training_indexes: Sequence[ChipIndex]
) -> Evaluation:
    from sarjax.evaluation.metrics import compute_scores  # imports scikit-learn, which prediction does not need

    chips = dataset.chips
    prediction = classifier.compute_prediction(chips)
    metrics = Scores()
    if len(chips):
        y_true = classifier.domain.indices(chips.labels)
        metrics.update(compute_scores(y_true, prediction, classifier.domain.classes, chips.sources))
        metrics.update(_measure_leakage(training_indexes, chips))
    return Evaluation(metrics, classifier.summarize(), ClassifiedChips(classifier, chips, prediction))


def _measure_leakage(training_indexes: Sequence[ChipIndex], test_chips: Chips) -> Scores:
    shares_group = find_shared_groups(training_indexes, test_chips)
    return Scores(
        groups_on_both_sides=len(set(test_chips.groups[shares_group])),
        chips_of_training_groups=int(shares_group.sum()),
        copies_of_training_chips=int(find_indexed_chips(training_indexes, test_chips).sum()),
    )
