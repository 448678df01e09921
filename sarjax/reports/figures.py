"""Matplotlib figures for reports and for the reproductions of the papers. They use no pyplot state."""

import io
import math
import warnings
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from sarjax.ops.scaling import stretch
from sarjax.training.history import EpochMetrics
from sarjax.utils.files import write_bytes

FIGURE_SUFFIXES = (".svg", ".pdf")

_MAX_ANNOTATED_CLASS_COUNT = 20  # in a larger confusion matrix, names and counts would be too small to read
_MAX_COLOR_COUNT = 10  # the length of Matplotlib's colour cycle
_MAX_LABEL_LENGTH = 28  # characters
_OVERLAY_RGB, _OVERLAY_MAX_OPACITY = np.array([1, 0.35, 0]), 0.55
_RC_PARAMS = {"pdf.fonttype": 42, "svg.hashsalt": "sarjax"}  # publishers reject Type 3 fonts; reproducible SVG ids


def save_figure(figure: Figure, stem: Path) -> bytes:
    """Write a figure as SVG and as PDF, without the top and right spines of its axes.

    Args:
        figure: The figure to write.
        stem: The path of both files, without a suffix.

    Returns:
        The contents of the SVG file.
    """
    for axes in figure.axes:
        axes.spines[["top", "right"]].set_visible(False)
    contents = {}
    with (
        warnings.catch_warnings(action="ignore", category=UserWarning),  # about glyphs that the font lacks
        matplotlib.rc_context(_RC_PARAMS),  # type: ignore[arg-type]
    ):
        for suffix in FIGURE_SUFFIXES:
            buffer = io.BytesIO()
            figure.savefig(buffer, format=suffix.lstrip("."), metadata={"Creator": "sarjax"})
            figure.set_layout_engine("none")  # reuse the layout, which takes as long as the drawing
            contents[suffix] = buffer.getvalue()
            write_bytes(stem.with_name(stem.name + suffix), contents[suffix])
    return contents[".svg"]


def plot_learning_curves(histories: Sequence[Sequence[EpochMetrics]]) -> Figure:
    """Plot the training and validation loss and accuracy by epoch, with one line for each fold's history."""
    figure = Figure((4.6, 3), layout="constrained")
    for axes, metric in zip(figure.subplots(2, sharex=True), ("loss", "accuracy"), strict=True):
        for fold_index, history in enumerate(histories):
            epochs = [metrics.epoch for metrics in history]
            for split, field, color in (("training", metric, "C0"), ("validation", f"validation_{metric}", "C1")):
                values = [getattr(metrics, field) for metrics in history]
                if values[0] is not None:
                    label = split if fold_index == 0 else None
                    axes.plot(epochs, values, ".-", color=color, linewidth=1, markersize=3, label=label)
        axes.set_ylabel(metric)
    axes.set_xlabel("epoch")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    axes.legend(frameon=False)
    return figure


def plot_confusion_matrix(counts: np.ndarray, classes: Sequence[str]) -> Figure:
    """Plot [true classes, predicted classes] counts, coloured by their fraction of the row."""
    size_inches = 2.2 + 0.22 * np.clip(len(classes), 4, _MAX_ANNOTATED_CLASS_COUNT)
    figure = Figure((size_inches, size_inches), layout="constrained")
    axes = figure.subplots()
    fractions = counts / np.maximum(counts.sum(1, keepdims=True), 1)
    axes.imshow(fractions, cmap="Blues", vmin=0, vmax=1, interpolation="none")
    if len(classes) > _MAX_ANNOTATED_CLASS_COUNT:
        axes.set(xlabel="predicted class, in alphabetical order", ylabel="true class")
        return figure
    for (row, column), count in np.ndenumerate(counts):
        axes.text(column, row, str(count), ha="center", va="center", color="w" if fractions[row, column] > 0.5 else "k")
    axes.set_xticks(range(len(classes)), map(_format_label, classes), rotation=35, ha="right")
    axes.set_yticks(range(len(classes)), map(_format_label, classes))
    axes.set(xlabel="predicted class", ylabel="true class")
    return figure


def plot_reliability_diagram(confidences: np.ndarray, is_correct: np.ndarray) -> Figure:
    """Plot the accuracy against the confidence in equal-frequency bins, with error bars of one standard error."""
    bins = np.array_split(np.argsort(confidences), np.clip(len(is_correct) // 20, 1, 10))
    mean_confidences = np.array([confidences[indices].mean() for indices in bins])
    accuracies = np.array([is_correct[indices].mean() for indices in bins])
    standard_errors = np.sqrt(accuracies * (1 - accuracies) / [len(indices) for indices in bins])
    figure = Figure((3, 3), layout="constrained")
    axes = figure.subplots()
    axes.plot([0, 1], [0, 1], color="0.75", linewidth=1)
    axes.errorbar(mean_confidences, accuracies, standard_errors, fmt="o-", markersize=4)
    axes.set(xlabel="confidence", ylabel="accuracy", aspect="equal")
    return figure


def plot_feature_importance(importances: Mapping[str, float]) -> Figure:
    """Plot one horizontal bar for each feature, with the first at the top."""
    figure = Figure((4.2, 3.8), layout="constrained")
    axes = figure.subplots()
    axes.barh(list(importances)[::-1], list(importances.values())[::-1])
    axes.set_xlabel("fraction of total gain")
    return figure


def plot_histograms(features: Mapping[str, np.ndarray], labels: np.ndarray, columns: int = 3) -> Figure:
    """Plot the class-conditional histograms of features, from their 1st to their 97th percentile.

    Args:
        features: The [chips] values of every feature, by its axis label.
        labels: [chips] class names. The 10 most frequent classes are shown.
        columns: The number of columns of the grid.
    """
    row_count, classes = math.ceil(len(features) / columns), _find_frequent_classes(labels)
    figure = Figure((2.4 * columns, 0.4 + 1.7 * row_count), layout="constrained")
    for position, (name, values) in enumerate(features.items(), 1):
        axes = figure.add_subplot(row_count, columns, position)
        edges = np.histogram_bin_edges(values, 24, tuple(np.quantile(values, [0.01, 0.97])))
        for label in classes:
            class_values = values[labels == label]
            axes.stairs(np.histogram(class_values, edges)[0] / len(class_values), edges, fill=True, alpha=0.45)
        axes.set(xlabel=name, yticks=[])
        axes.locator_params("x", nbins=4)
    figure.legend(axes.patches, list(map(_format_label, classes)), loc="outside upper center", ncols=5, frameon=False)
    return figure


def plot_embeddings(points: np.ndarray, labels: np.ndarray) -> Figure:
    """Plot [chips, 2] t-SNE coordinates, with the 10 most frequent classes in colour and the others in grey."""
    figure = Figure((4.8, 3.2), layout="constrained")
    axes, classes = figure.subplots(), _find_frequent_classes(labels)
    (x, y), is_rare = points.T, ~np.isin(labels, classes)
    axes.scatter(x[is_rare], y[is_rare], s=10, color="0.8", linewidths=0)
    handles = [axes.scatter(x[labels == label], y[labels == label], s=14, alpha=0.8, linewidths=0) for label in classes]
    axes.set(xticks=[], yticks=[], xlabel="t-SNE 1", ylabel="t-SNE 2")
    figure.legend(handles, list(map(_format_label, classes)), loc="outside right upper", frameon=False)
    return figure


def plot_images(
    images: Sequence[np.ndarray], titles: Sequence[str], columns: int, overlays: Sequence[np.ndarray] = ()
) -> Figure:
    """Plot images in a grid.

    Args:
        images: [height, width] greyscale or [height, width, 3] RGB images.
        titles: The title of every image, which may have several lines.
        columns: The number of columns of the grid.
        overlays: For greyscale images, a [height, width] heatmap in [0, 1] to draw over each in orange.
    """
    row_count = math.ceil(len(images) / columns)
    figure = Figure((1.6 * columns, 1.9 * row_count), layout="constrained")
    for index, (image, title) in enumerate(zip(images, titles, strict=True)):
        axes = figure.add_subplot(row_count, columns, index + 1)
        axes.imshow(_blend_overlay(image, overlays[index]) if overlays else image, cmap="gray", interpolation="none")
        axes.set_title("\n".join(map(_format_label, title.splitlines())), fontsize=8)
        axes.set_axis_off()
    return figure


def _blend_overlay(image: np.ndarray, heatmap: np.ndarray) -> np.ndarray:
    """Composite the heatmap into an RGB image, because vector output drops a per-pixel alpha."""
    alpha = _OVERLAY_MAX_OPACITY * heatmap[..., None].clip(0, 1)
    return (1 - alpha) * stretch(image[..., None]) + alpha * _OVERLAY_RGB


def _find_frequent_classes(labels: np.ndarray) -> list[str]:
    return sorted(label for label, _ in Counter(labels).most_common(_MAX_COLOR_COUNT))


def _format_label(text: str) -> str:
    """Truncate a label, and escape its dollar signs, between which Matplotlib would parse mathtext."""
    if len(text) > _MAX_LABEL_LENGTH:
        text = text[: _MAX_LABEL_LENGTH - 1] + "…"
    return text.replace("$", r"\$")
