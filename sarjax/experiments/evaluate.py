"""The evaluation driver of every model type: select the test data, and score a saved model on it."""

import dataclasses
from pathlib import Path
from typing import Any, NamedTuple, Unpack

import numpy as np

from sarjax.classifiers.model_type import Data, Dataset, DataSource
from sarjax.data.duplicates import find_indexed_chips
from sarjax.data.options import ReadArguments
from sarjax.data.readers.discovery import parse_tfds_name
from sarjax.data.reading import log_skipped
from sarjax.errors import SarjaxError, format_option
from sarjax.evaluation.scores import Scores
from sarjax.experiments.experiment import describe_provenance
from sarjax.experiments.results import describe_test_set, has_results, log_score_warnings, read_scores, write_results
from sarjax.runs.directory import RunDirectory, lock_run_directory
from sarjax.runs.loading import restore_model
from sarjax.runs.metadata import (
    EVALUATED_MODEL_DATA_KEY,
    EVALUATED_MODEL_KEY,
    SCORES_FILE,
    SPLIT_FILE,
    RunMetadata,
    SplitIndex,
    Task,
    get_library_versions,
)
from sarjax.runs.migration import matches_legacy_test_split
from sarjax.runs.model_types import ModelRole, get_model_type, require_role
from sarjax.utils.files import StrPath
from sarjax.utils.text import SplitName


class _TestSet(NamedTuple):
    dataset: Dataset
    source: DataSource
    description: str


def evaluate(
    run: StrPath,
    data: Data = None,
    workdir: StrPath | None = None,
    *,
    include_training: bool = False,
    allow_simulated: bool = False,
    weights: StrPath | None = None,
    **options: Unpack[ReadArguments],
) -> Scores:
    """Score a trained classifier or detector on its test split, or on other data.

    Args:
        run: The run directory that `train` wrote.
        data: `Chips` or one or more paths to read. By default, the run's test split is read again from its paths.
        workdir: A directory for the scores, the predictions and a report, which `compare` accepts. Only a classifier
            takes it. By default, nothing is written.
        include_training: Whether to score all of `data`. By default, the chips that the model was trained on are
            skipped, and if `data` has a predefined test split, so is everything outside it.
        allow_simulated: Whether a classifier that was trained on simulated chips may be scored on real ones.
        weights: The directory that holds an ensemble's ImageNet weights on this machine.
        **options: The options of `read`, if `data` holds paths.

    Returns:
        The scores. `run` is `workdir` if there is one, and otherwise the evaluated run.

    Raises:
        SarjaxError: If the model cannot be loaded, its test split is missing or has changed, `data` is incompatible
            with it or leaves nothing to score, or `workdir` cannot be used.
    """
    trained_run = RunDirectory.open(run)
    config = trained_run.metadata.resolved_config
    if workdir is not None:
        require_role(config, ModelRole.CLASSIFIER, run)
    model = restore_model(trained_run, allow_simulated=allow_simulated, weights=weights)
    split_index = trained_run.read_json(SPLIT_FILE, SplitIndex)
    if data is None:
        test_set = _read_test_split(trained_run, model, split_index)
    else:
        test_set = _read_other_data(trained_run, model, split_index, DataSource(data, options), include_training)
    model_type = get_model_type(config)
    scores = describe_test_set(trained_run.metadata, test_set.dataset.chips, test_set.description)

    if workdir is None:
        evaluation = model_type.evaluate(model, test_set.dataset, split_index.training_indexes)
        scores = scores | evaluation.metrics | Scores(run=str(run))
        log_score_warnings(scores)
        return scores
    with lock_run_directory(Path(workdir), _build_metadata(trained_run, test_set)) as output_run:
        if has_results(output_run):
            return read_scores(output_run, reused=True)
        evaluation = model_type.evaluate(model, test_set.dataset, split_index.training_indexes)
        write_results(output_run, scores | evaluation.metrics, evaluation, _read_train_seconds(trained_run))
        return read_scores(output_run, reused=False)


def _read_test_split(run: RunDirectory, model: Any, split_index: SplitIndex) -> _TestSet:
    """Read the run's data again, and select its test split, which must not have changed."""
    config, provenance, test_index = run.metadata.resolved_config, run.metadata.data, split_index.test
    if not test_index.ids:
        raise SarjaxError(f"{run.path}: was trained on all its data, so it has no test split. {_format_data_advice()}")
    model_type, source = get_model_type(config), _locate_training_data(run)
    dataset = model_type.read_test_data(config, source)
    indices_by_id = {chip_id: index for index, chip_id in enumerate(dataset.chips.ids)}
    chips = dataset.chips[[indices_by_id[chip_id] for chip_id in test_index.ids if chip_id in indices_by_id]]
    is_unchanged = test_index.matches_exactly(chips) or matches_legacy_test_split(run.path, model, test_index, chips)
    if is_unchanged and model_type.has_unindexed_annotations:
        is_unchanged = dataset.compute_fingerprint() == provenance.fingerprint
    if not is_unchanged:
        raise SarjaxError(
            f"{', '.join(provenance.paths) or 'the simulated data'}: has changed since training. "
            f"To score it as it is, pass it as {format_option('data')}"
        )
    return _TestSet(dataset.select(chips.replace(skipped=provenance.skipped)), source, "the run's test split")


def _locate_training_data(run: RunDirectory) -> DataSource:
    provenance = run.metadata.data
    if provenance.in_memory or not all(parse_tfds_name(path) or Path(path).exists() for path in provenance.paths):
        location = ", ".join(provenance.paths) or "chips in memory"
        raise SarjaxError(f"{run.path}: cannot find its data ({location}). {_format_data_advice()}")
    return DataSource(provenance.paths or None, {**provenance.options, "prefer": run.metadata.domain.polarisations})


def _format_data_advice() -> str:
    return f"Pass the test data as {format_option('data')}"


def _read_other_data(
    run: RunDirectory, model: Any, split_index: SplitIndex, source: DataSource, include_training: bool
) -> _TestSet:
    config = run.metadata.resolved_config
    model_type = get_model_type(config)
    source = DataSource(source.data, {"prefer": run.metadata.domain.polarisations, **source.options})
    dataset = model_type.read_test_data(config, source)
    chips = model_type.select_test_chips(model, dataset.chips)
    if not include_training:
        is_training_chip = find_indexed_chips(split_index.training_indexes, chips)
        chips = chips.drop_by_reason(np.where(is_training_chip, "used in training", ""))
        if config.data.given_split and SplitName.TEST in chips.splits:
            is_test_chip = chips.splits == SplitName.TEST
            chips = chips.drop_by_reason(np.where(is_test_chip, "", "not in the data's own test split"))
    if not len(chips):
        raise SarjaxError(
            f"{run.path}: nothing is left to score; skipped {chips.skipped}. "
            f"To score the training data, pass {format_option('include_training', True)}"
        )
    log_skipped(chips.skipped)
    return _TestSet(dataset.select(chips), source, "the data given")


def _build_metadata(trained_run: RunDirectory, test_set: _TestSet) -> RunMetadata:
    """Describe an evaluation as a run whose identity includes the evaluated model and its training data."""
    metadata = trained_run.metadata
    hashes = {EVALUATED_MODEL_KEY: trained_run.model_digest, EVALUATED_MODEL_DATA_KEY: metadata.data.fingerprint}
    return dataclasses.replace(
        metadata,
        task=Task.EVALUATE,
        data=describe_provenance(test_set.dataset, test_set.source),
        weights=metadata.weights | hashes,
        versions=get_library_versions(),
        files={},
    )


def _read_train_seconds(run: RunDirectory) -> float:
    return run.read_json(SCORES_FILE, Scores)["train_seconds"] if run.is_intact(SCORES_FILE) else 0.0
