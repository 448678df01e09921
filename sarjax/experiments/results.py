"""The results of a finished run: `scores.json`, and for classified chips `predictions.csv` and the report."""

import logging
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from sarjax.chips import Chips
from sarjax.classifiers.base import ModelSummary
from sarjax.classifiers.model_type import Evaluation
from sarjax.evaluation.prediction import Prediction
from sarjax.evaluation.scores import Scores
from sarjax.experiments.fold_result import FoldResult, collect_fold_result
from sarjax.reports.score_tables import describe_data, list_score_warnings
from sarjax.runs.directory import RunDirectory
from sarjax.runs.metadata import PREDICTIONS_FILE, SCORES_FILE, RunMetadata
from sarjax.runs.predictions import write_predictions
from sarjax.utils.files import write_json

log = logging.getLogger(__name__)


def describe_test_set(metadata: RunMetadata, chips: Chips, split_description: str) -> Scores:
    """Return the leading keys of every run's scores, which say what was scored."""
    return Scores(
        name=metadata.config["name"],
        simulated=metadata.domain.simulated or chips.simulated,
        split=split_description,
        chips=len(chips),
        skipped=dict(chips.skipped),
    )


def describe_model(summary: ModelSummary, train_seconds: float) -> Scores:
    """Return the keys of the scores that give the size and the training time of a model."""
    scores = Scores(parameters=summary.parameters, train_seconds=train_seconds)
    if summary.features:
        scores["features"] = summary.features
    return scores


def write_results(
    run: RunDirectory, scores: Scores, evaluation: Evaluation, train_seconds: float, training_chips: Chips | None = None
) -> None:
    """Write the results of evaluating one model, which finishes the run.

    Args:
        run: The locked run.
        scores: The description of the test set, and the metrics.
        evaluation: The evaluation that the metrics come from.
        train_seconds: The training time of the model.
        training_chips: The chips that it was trained on, if the report is to show their out-of-fold predictions.
    """
    scores = scores | describe_model(evaluation.summary, train_seconds)
    if evaluation.classified_chips:
        classifier, chips, prediction = evaluation.classified_chips
        fold_result = collect_fold_result(classifier, chips, prediction, train_seconds)
        probabilities = classifier.out_of_fold_probabilities
        out_of_fold = None if training_chips is None or probabilities is None else (training_chips, probabilities)
        write_predictions_and_report(run, scores, chips, prediction, [fold_result], out_of_fold=out_of_fold)
    write_scores(run, scores)


def write_predictions_and_report(
    run: RunDirectory,
    scores: Scores,
    chips: Chips,
    prediction: Prediction,
    fold_results: Sequence[FoldResult],
    *,
    fold_indices: np.ndarray | None = None,
    out_of_fold: tuple[Chips, np.ndarray] | None = None,
) -> None:
    """Write `predictions.csv`, the HTML report and its figures.

    Args:
        run: The locked run.
        scores: Its complete scores.
        chips: The test chips.
        prediction: The prediction for `chips`.
        fold_results: The result of each fold, or of the one model.
        fold_indices: [chips] folds of a cross-validation.
        out_of_fold: An ensemble's training chips, and their [chips, classes] out-of-fold probabilities.
    """
    from sarjax.reports.report import ChipPredictions, Report, write_report  # imports Matplotlib, which is slow

    metadata = run.metadata
    if len(chips):
        write_predictions(run.path / PREDICTIONS_FILE, chips, prediction, metadata.domain, fold_indices)
    facts = {
        "Data": ", ".join(Path(path).name for path in metadata.data.paths),
        **describe_data(metadata.data),
        "Evaluated on": scores["split"],
        "Parameters": f"{scores['parameters']:,}" if scores["parameters"] else "",
    }
    report = Report(
        facts,
        metadata.config,
        metadata.domain,
        scores,
        test=ChipPredictions(chips, prediction.probabilities),
        out_of_fold=ChipPredictions(*out_of_fold) if out_of_fold else None,
        model_summaries=fold_results,
        grad_cam_examples=[example for result in fold_results for example in result.looks],
        embedding_projection=fold_results[0].sample,
    )
    write_report(run.path, report)


def write_scores(run: RunDirectory, scores: Scores) -> None:
    """Write `scores.json`, and mark it and any predictions as finished."""
    write_json(run.path / SCORES_FILE, scores)
    run.mark_finished(PREDICTIONS_FILE, SCORES_FILE)


def has_results(run: RunDirectory) -> bool:
    """Return whether the scores and any predictions of a run are finished and intact."""
    return run.is_intact(SCORES_FILE) and not run.find_corrupt_file(PREDICTIONS_FILE)


def read_scores(run: RunDirectory, *, reused: bool) -> Scores:
    """Read the scores of a finished run, log their warnings, and add the keys `run` and `reused`."""
    if reused:
        log.info("%s already holds this experiment, so its result is reused", run.path)
    scores = run.read_json(SCORES_FILE, Scores) | Scores(run=str(run.path), reused=reused)
    log_score_warnings(scores)
    return scores


def log_score_warnings(scores: Scores) -> None:
    """Log the caveats of the scores, such as leakage or a class without test chips."""
    for warning in list_score_warnings(scores):
        log.warning("%s", warning)
