"""The model type `detector`: a ship detector, trained on whole images with bounding boxes."""

import tempfile
from collections.abc import Sequence
from pathlib import Path

import jax
from ml_collections import ConfigDict

from sarjax import registry
from sarjax.chips import Chips
from sarjax.classifiers.base import ModelSummary
from sarjax.classifiers.model_type import (
    DataSource,
    Evaluation,
    ExperimentInputs,
    FitInputs,
    ModelType,
    ParentRun,
    SavedModel,
    ValidatedConfig,
)
from sarjax.config.model import build_model
from sarjax.data.annotated_images import AnnotatedImages, read_annotated_images
from sarjax.data.duplicates import ChipIndex
from sarjax.data.splits import Split, get_predefined_split, has_predefined_split, split_holdout
from sarjax.detection.detector.scoring import compute_scores_by_subset
from sarjax.detection.detector.ship_detector import BUILT_IN_DIRECTORY, WEIGHTS_FILE, ShipDetector
from sarjax.detection.detector.training import train_detector, validate_detector_settings
from sarjax.errors import SarjaxError, format_option
from sarjax.evaluation.scores import Scores
from sarjax.utils.files import compute_file_digest

_BUILT_IN = "built_in"


def _read_images(config: ConfigDict, source: DataSource) -> AnnotatedImages:
    if not source.paths:
        raise SarjaxError(
            f"{config.name} needs {format_option('data')}: a directory of images with COCO, Pascal VOC or YOLO boxes"
        )
    options = {key: value for key, value in source.options.items() if key != "prefer"}  # a detector takes any bands
    return read_annotated_images(source.paths, config.data.classes, **options)


def _split_images(config: ConfigDict, chips: Chips) -> tuple[Split, str]:
    """Split the images into training and test sets. A detector uses no validation split."""
    if config.data.given_split and has_predefined_split(chips):
        split = get_predefined_split(chips)
        training, test = split.train, split.test
    else:
        training, test = split_holdout(
            chips, config.data.test_fraction, config.data.split_seed, fraction_name="config.data.test_fraction"
        )
    return Split(training, chips[:0], test), f"a split of {len(training)} training and {len(test)} test images"


def _validate_experiment(inputs: ExperimentInputs[ShipDetector]) -> ValidatedConfig[ShipDetector]:
    config, parent_run, weight_hashes = inputs.config, None, {}
    if config.train.init == _BUILT_IN:
        weight_hashes["train.init"] = compute_file_digest(BUILT_IN_DIRECTORY / WEIGHTS_FILE)
    elif config.train.init:
        parent_run = inputs.open_parent_run(config.train.init)
        parent_run.require_no_leakage(inputs.test_chips, "train.init", "the test images")
        weight_hashes["train.init"] = parent_run.digest
    validate_detector_settings(config, _load_initial_detector(config, parent_run))
    return ValidatedConfig(config, registry.compute_source_hashes(config.model.name), weight_hashes, parent_run)


def _load_initial_detector(config: ConfigDict, parent_run: ParentRun[ShipDetector] | None) -> ShipDetector | None:
    if config.train.init == _BUILT_IN:
        return ShipDetector.load_built_in()
    return parent_run.model if parent_run else None


def _fit_detector(inputs: FitInputs[ShipDetector, AnnotatedImages]) -> ShipDetector:
    initial_detector = _load_initial_detector(inputs.config, inputs.parent_run)
    detector = train_detector(inputs.config, inputs.training, inputs.directory, initial_detector)
    # Saving rounds the kernels to half precision, and the scores must describe the saved weights.
    with tempfile.TemporaryDirectory() as temporary_directory:
        directory = Path(temporary_directory, "model")
        detector.save(directory)
        return ShipDetector.load(detector.model, directory)


def _load_detector(saved_model: SavedModel) -> ShipDetector:
    model_settings = saved_model.config.model
    registry.require_unchanged_code(model_settings.name, saved_model.code_hashes, saved_model.directory)
    return ShipDetector.load(build_model(model_settings.to_dict(), 1), saved_model.directory)


def _evaluate_detector(
    detector: ShipDetector, images: AnnotatedImages, training_indexes: Sequence[ChipIndex]
) -> Evaluation:
    parameter_count = sum(leaf.size for leaf in jax.tree.leaves(detector.variables["params"]))
    return Evaluation(Scores(detection=compute_scores_by_subset(detector, images)), ModelSummary(parameter_count))


DETECTOR = ModelType(
    read_training_data=_read_images,
    split=_split_images,
    validate=_validate_experiment,
    fit=_fit_detector,
    save=ShipDetector.save,
    load=_load_detector,
    read_test_data=_read_images,
    evaluate=_evaluate_detector,
    has_unindexed_annotations=True,
)
