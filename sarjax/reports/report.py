"""The report of an experiment: `report.html`, its figures as files, and `doubtful.csv` with possible label errors."""

import dataclasses
import json
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from matplotlib.figure import Figure

from sarjax.bands import format_bands
from sarjax.chips import Chips
from sarjax.classifiers.base import ModelSummary
from sarjax.data.input_spec import InputSpec
from sarjax.evaluation.scores import Scores
from sarjax.reports import figures
from sarjax.reports.diagnostics import (
    MAX_EXAMPLE_COUNT,
    EmbeddingProjection,
    GradCamExample,
    find_top_misclassifications,
)
from sarjax.reports.pages import Thumbnail, encode_data_url, write_page
from sarjax.reports.score_tables import build_score_tables, list_score_warnings
from sarjax.utils.files import write_csv

_REPORT_FILENAME = "report.html"
_FIGURES_DIRECTORY_NAME = "figures"
_LABEL_ERRORS_FILENAME = "doubtful.csv"
_IMPORTANCE_BAR_COUNT = 15
_GRAD_CAM_COLUMN_COUNT = 5


class ChipPredictions(NamedTuple):
    """Labelled chips, with the [chips, classes] probabilities of a classifier that was not trained on them."""

    chips: Chips
    probabilities: np.ndarray


@dataclasses.dataclass(frozen=True)
class Report:
    """The contents of a report.

    Attributes:
        properties: The properties of the data and the run that head the page, by title. Empty values are omitted.
        config: The resolved config, as JSON values.
        input_spec: The classifier's classes and bands.
        scores: The experiment's scores.
        test: The predictions for the test chips, which may be empty.
        out_of_fold: An ensemble's out-of-fold predictions for its training chips, or None.
        model_summaries: One summary for each fold.
        grad_cam_examples: The examples of all folds.
        embedding_projection: The projection of the first fold, or None.
    """

    properties: Mapping[str, str]
    config: Mapping[str, Any]
    input_spec: InputSpec
    scores: Scores
    test: ChipPredictions
    out_of_fold: ChipPredictions | None
    model_summaries: Sequence[ModelSummary]
    grad_cam_examples: Sequence[GradCamExample]
    embedding_projection: EmbeddingProjection | None


class _Misclassification(NamedTuple):
    chip_id: str
    pixels: np.ndarray
    label: str
    label_probability: float
    predicted_class: str
    confidence: float


class _NamedFigure(NamedTuple):
    stem: str
    title: str
    figure: Figure


def write_report(run_directory: Path, report: Report) -> None:
    """Write `report.html`, `figures/` and `doubtful.csv` to `run_directory`."""
    figure_urls = {}
    for stem, title, figure in _iter_figures(report):
        svg = figures.save_figure(figure, run_directory / _FIGURES_DIRECTORY_NAME / stem)
        figure_urls[title] = encode_data_url(svg, "svg+xml")
    label_errors = _rank_label_errors(report)
    _write_label_errors(run_directory / _LABEL_ERRORS_FILENAME, label_errors)
    write_page(
        run_directory / _REPORT_FILENAME,
        "report.html",
        title=report.scores["name"],
        simulated=report.scores["simulated"],
        properties=report.properties,
        warnings=list_score_warnings(report.scores),
        tables=build_score_tables(report.scores),
        figures=figure_urls,
        galleries=_build_galleries(report, label_errors),
        config=json.dumps(report.config, indent=2, ensure_ascii=False),
    )


def _iter_figures(report: Report) -> Iterator[_NamedFigure]:
    """Yield every figure for which the report has data."""
    if histories := [summary.history for summary in report.model_summaries if summary.history]:
        yield _NamedFigure("learning_curves", "Learning curves", figures.plot_learning_curves(histories))

    chips, probabilities = report.test
    if len(chips):
        figure = figures.plot_confusion_matrix(np.array(report.scores["confusion"]), report.input_spec.classes)
        yield _NamedFigure("confusion", "Confusion matrix", figure)
        is_correct = probabilities.argmax(1) == report.input_spec.indices(chips.labels)
        figure = figures.plot_reliability_diagram(probabilities.max(1), is_correct)
        yield _NamedFigure("reliability", "Reliability diagram", figure)

    if importances := _average_importances(report.model_summaries):
        figure = figures.plot_feature_importance(dict(importances.most_common(_IMPORTANCE_BAR_COUNT)))
        yield _NamedFigure("importance", "Feature importance", figure)

    if projection := report.embedding_projection:
        labels = np.array(projection.labels, object)
        title_suffix = " (first fold)" if len(report.model_summaries) > 1 else ""
        figure = figures.plot_embeddings(projection.points, labels)
        yield _NamedFigure("embeddings", f"t-SNE projection of the embeddings{title_suffix}", figure)
        if projection.strongest:
            figure = figures.plot_histograms(projection.strongest, labels)
            yield _NamedFigure("features", f"Most important features by class{title_suffix}", figure)

    if report.grad_cam_examples:
        figure = _plot_grad_cam(report.grad_cam_examples)
        yield _NamedFigure("grad_cam", "Grad-CAM of the most confident misclassifications", figure)


def _average_importances(summaries: Sequence[ModelSummary]) -> Counter[str]:
    importances: Counter[str] = Counter()
    for summary in summaries:
        importances.update({name: value / len(summaries) for name, value in summary.importance.items()})
    return importances


def _plot_grad_cam(examples: Sequence[GradCamExample]) -> Figure:
    examples = sorted(examples, key=lambda example: -example.confidence)[:MAX_EXAMPLE_COUNT]
    titles = [
        f"true: {example.truth}\npredicted: {example.answer}\nconfidence: {example.confidence:.2f}"
        for example in examples
    ]
    images, heatmaps = [example.image for example in examples], [example.attention for example in examples]
    return figures.plot_images(images, titles, _GRAD_CAM_COLUMN_COUNT, overlays=heatmaps)


def _rank_label_errors(report: Report) -> list[_Misclassification]:
    """Return the misclassified test chips and out-of-fold chips, in order of increasing probability of their label."""
    errors = []
    for predictions in filter(None, (report.test, report.out_of_fold)):
        y_true = report.input_spec.indices(predictions.chips.labels)
        indices = np.flatnonzero(predictions.probabilities.argmax(1) != y_true)
        errors += _collect_misclassifications(predictions, report.input_spec, indices)
    return sorted(errors, key=lambda error: error.label_probability)


def _collect_misclassifications(
    predictions: ChipPredictions, input_spec: InputSpec, indices: np.ndarray
) -> list[_Misclassification]:
    chips, probabilities = predictions
    y_true = input_spec.indices(chips.labels)
    return [
        _Misclassification(
            chip_id=chips.ids[index],
            pixels=chips.pixels[index],
            label=chips.labels[index],
            label_probability=float(probabilities[index, y_true[index]]),
            predicted_class=input_spec.classes[probabilities[index].argmax()],
            confidence=float(probabilities[index].max()),
        )
        for index in indices.tolist()
    ]


def _write_label_errors(path: Path, errors: Iterable[_Misclassification]) -> None:
    rows = (
        [error.chip_id, error.label, error.label_probability, error.predicted_class, error.confidence]
        for error in errors
    )
    write_csv(path, ["id", "label", "p_label", "likeliest", "p_likeliest"], rows)


def _build_galleries(report: Report, label_errors: Sequence[_Misclassification]) -> dict[str, list[Thumbnail]]:
    chips, probabilities = report.test
    top_indices = find_top_misclassifications(probabilities, report.input_spec.indices(chips.labels))
    top_errors = _collect_misclassifications(report.test, report.input_spec, top_indices)
    bands = format_bands(report.input_spec.polarisations)
    return {
        f"Most confident misclassifications ({bands})": list(map(_create_misclassification_thumbnail, top_errors)),
        f"Possible label errors ({bands}; {_LABEL_ERRORS_FILENAME} lists all)": [
            _create_label_error_thumbnail(error) for error in label_errors[:MAX_EXAMPLE_COUNT]
        ],
    }


def _create_misclassification_thumbnail(error: _Misclassification) -> Thumbnail:
    heading = f"true: {error.label}, predicted: {error.predicted_class} ({error.confidence:.2f})"
    return Thumbnail(error.pixels, heading, error.chip_id)


def _create_label_error_thumbnail(error: _Misclassification) -> Thumbnail:
    heading = f"label: {error.label} ({error.label_probability:.3f}), predicted: {error.predicted_class}"
    return Thumbnail(error.pixels, heading, error.chip_id)
