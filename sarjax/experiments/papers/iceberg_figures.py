"""Figures 4 to 9 of Jafari et al. (2023). They describe all the chips, and no model selection depends on them."""

from collections.abc import Sequence

import jax.numpy as jnp
import numpy as np
from matplotlib.figure import Figure
from ml_collections import ConfigDict

from sarjax.bands import POLARISATIONS
from sarjax.chips import Chips
from sarjax.features.blobs import BLOB_FEATURES, compute_blob_features, get_band_combinations
from sarjax.features.embeddings import (
    DESPECKLE_FILTERS,
    DespeckleFilter,
    PretrainedEmbedder,
    convert_to_rgb,
    create_embedders,
)
from sarjax.features.selection import compute_mutual_information
from sarjax.reports.figures import plot_histograms, plot_images

_FILTER_TITLES = {
    DespeckleFilter.NONE: "unfiltered",
    DespeckleFilter.BILATERAL: "bilateral filter",
    DespeckleFilter.LEE: "Lee filter",
}
_MAX_CLASS_COUNT = 6

# One figure for each band combination follows Figure 5: four for the paper's two bands, and more for four bands.
_MAX_COMBINATION_COUNT = len(get_band_combinations(POLARISATIONS, with_difference=True))
_HISTOGRAM_NAMES = [f"figure{6 + index}" for index in range(_MAX_COMBINATION_COUNT)]
FIGURE_NAMES = ("figure4", "figure5", *_HISTOGRAM_NAMES)


def plot_figures(chips: Chips, configs: Sequence[ConfigDict]) -> dict[str, Figure]:
    """Plot the figures of the paper.

    Args:
        chips: The labelled chips of the trials.
        configs: The resolved configs of the trials. Figure 5 is omitted unless one has an ImageNet network, whose
            embeddings that trial has left in the cache.

    Returns:
        The figures, by names from `FIGURE_NAMES`.
    """
    figures = {"figure4": _plot_despeckling(chips)}
    embedders = {embedder.name: embedder for config in configs for embedder in create_embedders(config.embedding)}
    if embedders:
        figures["figure5"] = _plot_extreme_features(chips, list(embedders.values()))
    histograms = _plot_blob_histograms(chips, configs[0].descriptors.false_alarm_rates[0])
    return figures | dict(zip(_HISTOGRAM_NAMES, histograms, strict=False))


def _plot_despeckling(chips: Chips) -> Figure:
    """Plot the first chip of each class as the networks' RGB input, unfiltered and after each speckle filter."""
    images, titles = [], []
    for label in sorted(chips.count_labels(), reverse=True)[:_MAX_CLASS_COUNT]:
        rgb = convert_to_rgb(jnp.asarray(chips[chips.labels == label].pixels[0]))
        images += [np.asarray(DESPECKLE_FILTERS[name](rgb)).clip(0, 1) for name in _FILTER_TITLES]
        titles += [f"{label}\n{title}" for title in _FILTER_TITLES.values()]
    return plot_images(images, titles, columns=len(_FILTER_TITLES))


def _plot_extreme_features(chips: Chips, embedders: Sequence[PretrainedEmbedder]) -> Figure:
    """Plot the histograms of the CNN features that have the lowest and the highest mutual information."""
    embeddings = [embedder.embed(chips) for embedder in embedders]
    names = [
        f"{embedder.name} {index}"
        for embedder, embedding in zip(embedders, embeddings, strict=True)
        for index in range(embedding.shape[1])
    ]
    features = np.hstack(embeddings)
    information = compute_mutual_information(features, chips.labels)
    is_sparse = np.mean(features == 0, 0) > 0.5  # penalised, because the histogram would be a single bar
    indices = {"weak": np.argmin(information + is_sparse), "strong": np.argmax(information)}
    values_by_title = {
        f"{strength}: {names[index]}\n{information[index]:.3f} nats": features[:, index]
        for strength, index in indices.items()
    }
    return plot_histograms(values_by_title, chips.labels, columns=2)


def _plot_blob_histograms(chips: Chips, false_alarm_rate: float) -> list[Figure]:
    """Plot a figure of the blob features of each band combination. As in the paper, sums come last."""
    bands = list(get_band_combinations(chips.polarisations, with_difference=True))
    features = compute_blob_features(chips, false_alarm_rate, with_difference=True)
    features_by_band = dict(zip(bands, np.split(features, len(bands), 1), strict=True))
    figures = []
    for band in sorted(bands, key=lambda band: "+" in band):
        titles = [f"{band} {name}" for name in BLOB_FEATURES]
        values_by_title = dict(zip(titles, features_by_band[band].T, strict=True))
        figures.append(plot_histograms(values_by_title, chips.labels, columns=4))
    return figures
