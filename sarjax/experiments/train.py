"""The training driver of every model type: read, split, validate, lock, fit, save, evaluate and write the results."""

import logging
import time
from pathlib import Path
from typing import Any, Unpack

from ml_collections import ConfigDict

from sarjax.classifiers.model_type import Data, DataSource
from sarjax.data.duplicates import ChipIndex
from sarjax.data.options import ReadArguments
from sarjax.data.splits import Split
from sarjax.evaluation.scores import Scores
from sarjax.experiments.experiment import Experiment, resolve_config
from sarjax.experiments.results import describe_test_set, has_results, read_scores, write_results
from sarjax.runs.directory import RunDirectory, get_default_directory
from sarjax.runs.loading import restore_model
from sarjax.runs.metadata import MODEL_DIRECTORY, SPLIT_FILE, TIMING_FILE, SplitIndex, Task
from sarjax.runs.model_types import get_model_type
from sarjax.runs.multi_host import lock_run_on_primary_host
from sarjax.training import distributed
from sarjax.utils.files import StrPath, atomic_write, remove_path, write_json

log = logging.getLogger(__name__)


def train(
    config: ConfigDict, data: Data = None, workdir: StrPath | None = None, **options: Unpack[ReadArguments]
) -> Scores:
    """Train a network, an ensemble or a detector, save it, and score it on a test split.

    If `workdir` already holds the same experiment, an interrupted run is resumed and a finished one is reused.

    Args:
        config: A recipe, as `load_config` returns it.
        data: `Chips`, one or more paths to read, or None for simulated chips. A detector needs the paths of images
            with bounding boxes.
        workdir: The run directory. By default, a directory in `checkpoints/` that is named after the experiment.
        **options: The options of `read`, if `data` holds paths.

    Returns:
        The test scores, as in the run's `scores.json`, with the run directory under `run`, and under `reused` whether
        the model was already trained. In multi-host training, the processes other than 0 get only `run`.

    Raises:
        SarjaxError: If the config or the data is invalid, or `workdir` is locked or holds other files or another
            experiment.
    """
    with distributed.propagate_errors_to_hosts():
        config, source = resolve_config(config), DataSource(data, options)
        model_type = get_model_type(config)
        dataset = model_type.read_training_data(config, source)
        split, split_description = model_type.split(config, dataset.chips)
        experiment = Experiment.prepare(Task.TRAIN, config, source, dataset, split)
    directory = Path(workdir or get_default_directory(experiment.metadata))
    with lock_run_on_primary_host(directory, experiment.metadata) as (run, is_trained):
        if run is None:  # not the primary host
            if not is_trained:
                experiment.fit(split, experiment.metadata.domain, directory)
            return Scores(run=str(directory))
        if not run.is_intact(SPLIT_FILE):
            _write_split(run, experiment, split)
        if is_trained and has_results(run):
            run.get_verified_path(MODEL_DIRECTORY)  # a run with a damaged model must not count as finished
            return read_scores(run, reused=True)
        model = restore_model(run) if is_trained else _fit_and_save_model(run, experiment, split)
        remove_path(directory / "checkpoints")
        training_indexes = run.read_json(SPLIT_FILE, SplitIndex).training_indexes
        evaluation = model_type.evaluate(model, dataset.select(split.test), training_indexes)
        scores = describe_test_set(run.metadata, split.test, split_description) | evaluation.metrics
        train_seconds = run.read_json(TIMING_FILE, float) if run.is_intact(TIMING_FILE) else 0.0
        write_results(run, scores, evaluation, train_seconds, split.train)
        return read_scores(run, reused=is_trained)


def _write_split(run: RunDirectory, experiment: Experiment, split: Split) -> None:
    parent_run = experiment.validated.parent_run
    split_index = SplitIndex(
        train=ChipIndex.from_chips(split.train),
        test=ChipIndex.from_chips(split.test),
        validation=ChipIndex.from_chips(split.validation),
        inherited=parent_run.training_indexes if parent_run else [],
    )
    write_json(run.path / SPLIT_FILE, split_index, indent=None)
    run.mark_finished(SPLIT_FILE)


def _fit_and_save_model(run: RunDirectory, experiment: Experiment, split: Split) -> Any:
    log.info("training on %d examples and testing on %d, in %s", len(split.train), len(split.test), run.path)
    model_type, start_time = get_model_type(experiment.validated.config), time.monotonic()
    model = experiment.fit(split, run.metadata.domain, run.path)
    remove_path(run.path / MODEL_DIRECTORY)  # left by a process that was killed before it recorded the checksums
    with atomic_write(run.path / MODEL_DIRECTORY) as temporary_path:
        model_type.save(model, temporary_path)
    write_json(run.path / TIMING_FILE, time.monotonic() - start_time)
    run.mark_finished(MODEL_DIRECTORY, TIMING_FILE)
    return model
