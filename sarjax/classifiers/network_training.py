"""The model type `network`: one Flax module, trained on preprocessed chips."""

import dataclasses
import functools
import logging
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import jax
import numpy as np
from flax.typing import VariableDict

from sarjax import registry
from sarjax.bands import format_bands
from sarjax.chips import Chips
from sarjax.classifiers.classification import compute_balanced_weights, create_classifier_type
from sarjax.classifiers.initial_weights import find_imagenet_weights, is_run_path, load_initial_weights
from sarjax.classifiers.model_type import ExperimentInputs, FitInputs, ValidatedConfig
from sarjax.classifiers.network import NetworkClassifier, get_prediction_batch_size
from sarjax.config import require_setting
from sarjax.data.pipeline import ImageStore, count_steps_per_epoch, create_example_batch, iter_training_batches
from sarjax.data.preprocessing import preprocess_chips
from sarjax.data.splits import split_holdout
from sarjax.models import HogSiam
from sarjax.training.executor import get_executor
from sarjax.training.loop import TrainingLoopConfig, ValidationMetrics, run_training_loop, run_training_loops
from sarjax.training.settings import (
    build_step_config,
    infer_variable_shapes,
    list_code_names,
    validate_network_settings,
)
from sarjax.training.step import Batch
from sarjax.training.transfer import replace_leaves

log = logging.getLogger(__name__)

# The largest training set and network for which an ensemble's networks are trained concurrently.
_MAX_CONCURRENT_CHIPS = 5_000
_MAX_CONCURRENT_PARAMETERS = 1_000_000

_PREPROCESSING_BATCH_SIZE = 1024


def validate_network(inputs: ExperimentInputs, test_description: str = "the test chips") -> ValidatedConfig:
    """Check that the network of a config can be trained, and open the weights of `train.init`.

    Args:
        inputs: The experiment.
        test_description: A phrase for `inputs.test_chips`, for the message about leakage.

    Raises:
        SarjaxError: If a setting is invalid, the initial weights do not fit, or were trained on the test chips.
    """
    config, input_spec = inputs.config, inputs.input_spec
    bands = input_spec.polarisations
    validate_network_settings(config, len(input_spec.classes), len(bands))
    if config.train.best_by != "log_loss":
        has_validation = config.train.validation_fraction or inputs.has_validation_split
        require_setting(config, "train.validation_fraction", has_validation, "above 0 to use config.train.best_by")
    if len(bands) > 2 and isinstance(build_step_config(config, 2).model, HogSiam):
        log.warning("HOG-Siam uses %s, and ignores %s", format_bands(bands[:2]), format_bands(bands[2:]))
    parent_run, weight_hashes = None, {}
    if is_run_path(config.train.init):
        parent_run = inputs.open_parent_run(config.train.init)
        parent_run.require_no_leakage(inputs.test_chips, "train.init", test_description)
        weight_hashes["train.init"] = parent_run.digest
    elif config.train.init:
        weight_hashes["train.init"] = find_imagenet_weights(config).digest
    load_initial_weights(config, input_spec, parent_run)  # raises if they do not fit the model
    return ValidatedConfig(config, registry.compute_source_hashes(*list_code_names(config)), weight_hashes, parent_run)


def fit_network(inputs: FitInputs) -> NetworkClassifier:
    """Train one network."""
    result = run_training_loop(_build_loop_config(inputs, inputs.directory))
    return NetworkClassifier(inputs.config, inputs.input_spec, *result)


def fit_member_networks(member_inputs: Sequence[FitInputs], log_directories: Sequence[Path]) -> list[NetworkClassifier]:
    """Train the networks of an ensemble, concurrently if they are small.

    Args:
        member_inputs: The inputs of each network. They share a config and an input specification.
        log_directories: The directory for the metrics and the TensorBoard logs of each network.
    """
    first_inputs = member_inputs[0]
    loop_configs = (
        _build_loop_config(inputs, log_directories[index], index) for index, inputs in enumerate(member_inputs)
    )
    if _should_train_concurrently(first_inputs):
        results = run_training_loops(list(loop_configs))
    else:
        results = [run_training_loop(loop_config) for loop_config in loop_configs]
    return [NetworkClassifier(first_inputs.config, first_inputs.input_spec, *result) for result in results]


def _should_train_concurrently(inputs: FitInputs) -> bool:
    """Return whether the network is small: its operations cannot fill several cores, and it needs little memory."""
    if jax.default_backend() != "cpu" or jax.device_count() > 1 or len(inputs.training.chips) > _MAX_CONCURRENT_CHIPS:
        return False
    input_spec = inputs.input_spec
    shapes = infer_variable_shapes(inputs.config, len(input_spec.classes), len(input_spec.polarisations))
    return sum(leaf.size for leaf in jax.tree.leaves(shapes)) <= _MAX_CONCURRENT_PARAMETERS


def _build_loop_config(inputs: FitInputs, log_directory: Path, member_index: int = 0) -> TrainingLoopConfig:
    config, input_spec, settings = inputs.config, inputs.input_spec, inputs.config.train
    chips, validation_chips = inputs.training.chips, inputs.validation_chips
    if not len(validation_chips):
        chips, validation_chips = split_holdout(
            chips,
            settings.validation_fraction,
            inputs.seed,
            config.data.grouped,
            fraction_name="config.train.validation_fraction",
        )
    steps_per_epoch = count_steps_per_epoch(len(chips), settings.batch_size)
    initial_weights = load_initial_weights(config, input_spec, inputs.parent_run, member_index)
    recipe = dataclasses.replace(build_step_config(config, len(input_spec.classes)), frozen=initial_weights.frozen)
    columns = _build_batch_columns(inputs, chips)
    get_images = functools.cache(lambda: _create_image_store(inputs, chips))  # filled while the step compiles

    def iter_batches(first_step: int) -> Iterator[Batch]:
        return _iter_batches(inputs, get_images(), columns, first_step)

    example_images = preprocess_chips(chips[:1], input_spec, **config.input)
    state = get_executor(recipe).create_state_and_compile(
        config.input.size,
        inputs.seed,
        steps_per_epoch * settings.epochs,
        len(input_spec.polarisations),
        create_example_batch(example_images, columns, settings.batch_size),
        get_images,
    )
    variables = replace_leaves(state.variables, initial_weights.leaves)
    params, batch_stats = variables.pop("params"), variables.pop("batch_stats")
    return TrainingLoopConfig(
        recipe,
        state._replace(params=params, batch_stats=batch_stats, other_collections=variables),
        epochs=settings.epochs,
        steps_per_epoch=steps_per_epoch,
        iter_batches=iter_batches,
        validate=_create_validator(inputs, validation_chips) if len(validation_chips) else None,
        checkpoint_directory=inputs.directory / "checkpoints",
        checkpoint_seconds=settings.checkpoint_seconds,
        log_directory=log_directory,
        simulated=input_spec.simulated,
    )


def _create_image_store(inputs: FitInputs, chips: Chips) -> ImageStore:
    batches = chips.iter_batches(_PREPROCESSING_BATCH_SIZE)
    images = (preprocess_chips(batch, inputs.input_spec, **inputs.config.input) for batch in batches)
    return ImageStore(images, len(chips))


def _build_batch_columns(inputs: FitInputs, chips: Chips) -> dict[str, np.ndarray]:
    """Return the arrays that a batch holds besides the images, with a row for each chip."""
    columns = {"label": inputs.input_spec.indices(chips.labels)}
    if inputs.config.train.class_weights:
        columns["weight"] = compute_balanced_weights(columns["label"]).astype(np.float32)
    ship_sizes = np.stack([chips.lengths, chips.widths], 1)
    if np.isfinite(ship_sizes).any():
        columns["ship_size"] = ship_sizes.astype(np.float32)
    return columns


def _iter_batches(
    inputs: FitInputs, images: ImageStore, columns: dict[str, np.ndarray], first_step: int
) -> Iterator[Batch]:
    settings, sampling_weights = inputs.config.train, None
    if settings.balanced_sampling:  # the rounding to float32 affects which chips are drawn
        sampling_weights = compute_balanced_weights(columns["label"]).astype(np.float32).astype(float)
    return iter_training_batches(
        images,
        columns,
        batch_size=settings.batch_size,
        epochs=settings.epochs,
        seed=inputs.seed,
        first_step=first_step,
        shard_index=jax.process_index(),
        shard_count=jax.process_count(),
        sampling_weights=sampling_weights,
    )


def _create_validator(inputs: FitInputs, chips: Chips) -> Callable[[VariableDict], ValidationMetrics]:
    from sarjax.evaluation.metrics import compute_summary_metrics  # imports scikit-learn, unlike prediction

    config, y_true = inputs.config, inputs.input_spec.indices(chips.labels)
    batches = _create_image_store(inputs, chips).create_batches(get_prediction_batch_size())

    def validate_variables(variables: VariableDict) -> ValidationMetrics:
        probabilities = NetworkClassifier(config, inputs.input_spec, variables).predict_batches(batches)
        metrics = compute_summary_metrics(y_true, probabilities)
        selection_metric = None if config.train.best_by == "log_loss" else metrics[config.train.best_by]
        return ValidationMetrics(metrics["log_loss"], metrics["accuracy"], selection_metric)

    return validate_variables


NETWORK = create_classifier_type(validate=validate_network, fit=fit_network, load=NetworkClassifier.load)
