"""Cross-validation of a classifier. Every step that depends on the data is fitted within the fold."""

import dataclasses
import functools
import logging
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Unpack

import numpy as np
from ml_collections import ConfigDict

from sarjax.chips import Chips
from sarjax.classifiers.classification import describe_grouping
from sarjax.classifiers.model_type import Data, DataSource
from sarjax.data.options import ReadArguments
from sarjax.data.splits import Split, assign_folds
from sarjax.errors import SarjaxError
from sarjax.evaluation.metrics import compute_scores, compute_subset_metrics
from sarjax.evaluation.prediction import Prediction
from sarjax.evaluation.scores import SUMMARY_METRIC_TITLES, Scores
from sarjax.experiments.experiment import Experiment, resolve_config
from sarjax.experiments.fold_result import FoldResult, collect_fold_result, compute_learner_accuracies
from sarjax.experiments.results import (
    describe_model,
    describe_test_set,
    has_results,
    read_scores,
    write_predictions_and_report,
    write_scores,
)
from sarjax.runs.cluster import iter_cluster_results, require_shared_directory
from sarjax.runs.directory import RunDirectory, get_default_directory, lock_run_directory
from sarjax.runs.metadata import Task, format_differences
from sarjax.runs.model_types import ModelRole, get_model_type, require_role
from sarjax.utils.files import StrPath, remove_path, write_json
from sarjax.utils.text import SplitName

log = logging.getLogger(__name__)


def crossval(
    config: ConfigDict,
    data: Data = None,
    workdir: StrPath | None = None,
    *,
    cluster: str | None = None,
    **options: Unpack[ReadArguments],
) -> Scores:
    """Cross-validate a classifier on `config.data.folds` stratified folds. No model is saved.

    A predefined test split is left out, so that it stays unseen by model selection. The folds that `workdir` already
    holds are not run again.

    Args:
        config: The recipe of a network or an ensemble, as `load_config` returns it.
        data: `Chips`, one or more paths to read, or None for simulated chips.
        workdir: The run directory. By default, a directory in `checkpoints/` that is named after the experiment.
        cluster: The address of a Dask scheduler whose workers fit the folds. By default, this process fits them.
        **options: The options of `read`, if `data` holds paths.

    Returns:
        The scores of the pooled out-of-fold predictions, with the metrics of each fold under `folds`, their standard
        deviations under `std`, and the run directory under `run`.

    Raises:
        SarjaxError: If the config or the data is invalid, a fold fails on the cluster, or `workdir` is locked or holds
            other files or another experiment.
    """
    config, source = resolve_config(config), DataSource(data, options)
    require_role(config, ModelRole.CLASSIFIER, config.name)
    folds = _Folds.prepare(config, source)
    metadata = folds.experiment.metadata
    with lock_run_directory(Path(workdir or get_default_directory(metadata)), metadata) as run:
        if has_results(run):
            return read_scores(run, reused=True)
        indices = range(config.data.folds)
        pending_indices = [index for index in indices if not run.is_intact(_get_result_name(index))]
        if cluster:
            new_results = _fit_on_cluster(cluster, config, source, run, pending_indices)
        else:
            new_results = ((index, folds.fit(run, index)) for index in pending_indices)
        for index, result in new_results:
            write_json(run.path / _get_result_name(index), result, indent=None)
            run.mark_finished(_get_result_name(index))
            remove_path(_get_fold_directory(run, index))
        _write_pooled_results(run, folds, [run.read_json(_get_result_name(index), FoldResult) for index in indices])
        return read_scores(run, reused=False)


@dataclasses.dataclass(frozen=True)
class _Folds:
    """An experiment, its chips, and the [chips] index of the fold that holds each chip out."""

    experiment: Experiment
    chips: Chips
    fold_indices: np.ndarray

    @classmethod
    def prepare(cls, config: ConfigDict, source: DataSource) -> _Folds:
        dataset, settings = get_model_type(config).read_training_data(config, source), config.data
        chips = dataset.chips
        if settings.given_split:
            chips = chips.drop_by_reason(np.where(chips.splits == SplitName.TEST, "in the data's own test split", ""))
        fold_indices = assign_folds(chips, settings.folds, settings.split_seed, settings.grouped)
        split = Split(chips[:0], chips[:0], chips)
        return cls(Experiment.prepare(Task.CROSSVAL, config, source, dataset.select(chips), split), chips, fold_indices)

    def fit(self, run: RunDirectory, index: int) -> FoldResult:
        log.info("fold %d of %d", index + 1, self.fold_indices.max() + 1)
        start_time, holdout_mask = time.monotonic(), self.fold_indices == index
        split = Split(self.chips[~holdout_mask], self.chips[:0], self.chips[holdout_mask])
        input_spec = run.metadata.domain.fit_statistics(split.train)
        classifier = self.experiment.fit(split, input_spec, _get_fold_directory(run, index))
        train_seconds = time.monotonic() - start_time
        prediction = classifier.compute_prediction(split.test)
        result = collect_fold_result(classifier, split.test, prediction, train_seconds, with_projection=index == 0)
        if not result.features:
            return result
        return dataclasses.replace(result, training_accuracy=compute_learner_accuracies(classifier, split.train))


def _get_result_name(index: int) -> str:
    return f"folds/{index}.json"


def _get_fold_directory(run: RunDirectory, index: int) -> Path:
    """Return the directory for the checkpoints and logs of a fold, which is deleted when the fold is finished."""
    return run.path / "folds" / str(index)


def _fit_on_cluster(
    address: str, config: ConfigDict, source: DataSource, run: RunDirectory, indices: Sequence[int]
) -> Iterator[tuple[int, FoldResult]]:
    indices_by_name = {f"fold {index + 1}": index for index in indices}
    tasks = {
        name: functools.partial(_fit_on_worker, config, source, run.path, index)
        for name, index in indices_by_name.items()
    }
    for name, result in iter_cluster_results(address, tasks):
        log.info("%s is finished", name)
        yield indices_by_name[name], result


def _fit_on_worker(config: ConfigDict, source: DataSource, directory: Path, index: int) -> FoldResult:
    require_shared_directory(directory)
    folds, run = _Folds.prepare(config, source), RunDirectory.open(directory)
    if differences := format_differences(run.metadata.identity, folds.experiment.metadata.identity):
        raise SarjaxError(f"a worker reads another experiment from the same paths ({differences} differs)")
    return folds.fit(run, index)


def _write_pooled_results(run: RunDirectory, folds: _Folds, results: Sequence[FoldResult]) -> None:
    chips, fold_indices, input_spec = folds.chips, folds.fold_indices, run.metadata.domain
    prediction = _pool_predictions([result.prediction for result in results], fold_indices)
    y_true = input_spec.indices(chips.labels)
    description = f"{len(results)} {describe_grouping(folds.experiment.validated.config, chips)}, stratified folds"
    scores = describe_test_set(run.metadata, chips, description)
    scores.update(compute_scores(y_true, prediction, input_spec.classes, chips.sources))
    scores.update(_compute_fold_metrics(y_true, prediction.probabilities, fold_indices))
    scores.update(describe_model(results[0], float(np.mean([result.seconds for result in results]))))
    if training_accuracy := _average_training_accuracy(results):
        scores["training_accuracy"] = training_accuracy
    write_predictions_and_report(run, scores, chips, prediction, results, fold_indices=fold_indices)
    write_scores(run, scores)


def _pool_predictions(predictions: Sequence[Prediction], fold_indices: np.ndarray) -> Prediction:
    """Concatenate the predictions of the folds, and restore the order of the chips."""
    inverse_order = np.argsort(np.argsort(fold_indices, kind="stable"))

    def pool_arrays(arrays: Sequence[np.ndarray]) -> np.ndarray:
        return np.concatenate(arrays)[inverse_order]

    p_values = [fold.p_values for fold in predictions if fold.p_values is not None]
    return Prediction(
        pool_arrays([fold.probabilities for fold in predictions]),
        {name: pool_arrays([fold.learners[name] for fold in predictions]) for name in predictions[0].learners},
        pool_arrays(p_values) if p_values else None,
    )


def _compute_fold_metrics(y_true: np.ndarray, probabilities: np.ndarray, fold_indices: np.ndarray) -> Scores:
    folds = [compute_subset_metrics(y_true, probabilities, fold_indices == index) for index in np.unique(fold_indices)]
    std = {key: float(np.std([metrics[key] for metrics in folds], ddof=1)) for key in SUMMARY_METRIC_TITLES}
    return Scores(folds=folds, std=std)


def _average_training_accuracy(results: Sequence[FoldResult]) -> dict[str, float]:
    """Average the training accuracy of each learner that every fold has recorded."""
    return {
        name: float(np.mean([result.training_accuracy[name] for result in results]))
        for name in results[0].training_accuracy
        if all(name in result.training_accuracy for result in results)
    }
