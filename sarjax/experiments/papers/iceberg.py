"""The feature ablation of Jafari et al. (2023): their Tables 3 to 6."""

import copy
from collections.abc import Mapping
from typing import NamedTuple, cast

from ml_collections import ConfigDict

from sarjax.chips import Chips
from sarjax.classifiers.classification import read_training_data
from sarjax.config import fill_defaults, load_config, override
from sarjax.evaluation.scores import Scores, SummaryMetrics
from sarjax.experiments.compare import compare
from sarjax.experiments.crossval import crossval
from sarjax.experiments.papers.base import PaperDefinition, PaperInputs, PaperResults
from sarjax.experiments.papers.iceberg_figures import FIGURE_NAMES, plot_figures
from sarjax.experiments.trials import run_trials
from sarjax.features.blobs import BLOB_FEATURES, compute_blob_features, get_band_combinations
from sarjax.features.selection import compute_mutual_information
from sarjax.reports.comparison_table import comparison_table
from sarjax.reports.tables import Cell, ReportTable


class _FeatureSet(NamedTuple):
    """The ImageNet networks of a trial, and whether it uses the descriptors and the incidence angle."""

    networks: tuple[str, ...]
    has_descriptors: bool


_DISABLED_NETWORKS = {"vgg16": False, "resnet50": False, "convnext": ""}  # the values of `config.embedding`
_FEATURE_SETS = {
    "vgg16": _FeatureSet(("vgg16",), has_descriptors=False),
    "resnet50": _FeatureSet(("resnet50",), has_descriptors=False),
    "convnext": _FeatureSet(("convnext",), has_descriptors=False),
    "all_cnns": _FeatureSet(tuple(_DISABLED_NETWORKS), has_descriptors=False),
    "descriptors": _FeatureSet((), has_descriptors=True),
    "combined": _FeatureSet(tuple(_DISABLED_NETWORKS), has_descriptors=True),
}
_TEST_METRICS = ("accuracy", "log_loss")


def _run_experiments(inputs: PaperInputs) -> PaperResults:
    """Build the tables that the selected trials contribute to, a comparison of their ensembles, and the figures."""
    full_config = fill_defaults(override(load_config("iceberg_ensemble"), inputs.settings))
    configs = {name: _select_features(full_config, _FEATURE_SETS[name]) for name in inputs.trial_names}
    results = run_trials(crossval, configs, inputs.source, inputs.directory, inputs.cluster)
    cnn_results = {name: scores for name, scores in results.items() if not _FEATURE_SETS[name].has_descriptors}
    descriptor_results = {name: scores for name, scores in results.items() if name not in cnn_results}
    chips = read_training_data(full_config, inputs.source).chips

    tables = {"table3": _build_information_table(chips, full_config)}
    if cnn_results:
        tables["table4"] = _build_training_table(cnn_results)
        tables["table5"] = _build_test_table(cnn_results)
    if descriptor_results:
        tables["table6"] = _build_test_table(descriptor_results)
    tables["comparison"] = comparison_table(compare([inputs.directory / name for name in results]))
    return PaperResults(tables, plot_figures(chips, list(configs.values())))


def _select_features(full_config: ConfigDict, feature_set: _FeatureSet) -> ConfigDict:
    config = copy.deepcopy(full_config)
    for name, disabled_value in _DISABLED_NETWORKS.items():
        if name not in feature_set.networks:
            config.embedding[name] = disabled_value
    if not feature_set.has_descriptors:
        config.descriptors.update(blobs=False, profiles=False, incidence=False)
    return config


def _build_information_table(chips: Chips, config: ConfigDict) -> ReportTable:
    bands = list(get_band_combinations(chips.polarisations, with_difference=True))
    features = compute_blob_features(chips, config.descriptors.false_alarm_rates[0], with_difference=True)
    information = compute_mutual_information(features, chips.labels).reshape(len(bands), -1)
    rows: list[list[Cell]] = [[band, *values] for band, values in zip(bands, information.tolist(), strict=True)]
    transposed_rows = [[name, *values] for name, values in zip(BLOB_FEATURES, information.T.tolist(), strict=True)]
    noun = "simulated chips" if chips.simulated else "chips"
    note = f"Mutual information with the class in nats, on all {len(chips)} {noun}."
    transposed_table = ReportTable(["feature", *bands], transposed_rows, note)
    return ReportTable(["band", *BLOB_FEATURES], rows, note, narrow_table=transposed_table)


def _build_training_table(results: Mapping[str, Scores]) -> ReportTable:
    first_scores = next(iter(results.values()))
    header = ["features", *first_scores.get("training_accuracy", {})]
    rows: list[list[Cell]] = [[name, *scores.get("training_accuracy", {}).values()] for name, scores in results.items()]
    return ReportTable(header, rows, _format_note("Training accuracy", first_scores))


def _build_test_table(results: Mapping[str, Scores]) -> ReportTable:
    first_scores = next(iter(results.values()))
    learners = [*first_scores["learners"], "fusion"]
    text_rows: list[list[Cell]] = []
    numeric_rows: list[list[Cell]] = []
    for name, scores in results.items():
        columns = [*scores["learners"].values(), cast(SummaryMetrics, scores)]
        text_rows.append([name, *(" / ".join(f"{metrics[key]:.3f}" for key in _TEST_METRICS) for metrics in columns)])
        numeric_rows.append([name, *(metrics[key] for metrics in columns for key in _TEST_METRICS)])
    numeric_header = ["features", *(f"{learner} {key}" for learner in learners for key in _TEST_METRICS)]
    note = _format_note("Test accuracy / log loss", first_scores)
    numeric_table = ReportTable(numeric_header, numeric_rows)
    return ReportTable(["features", *learners], text_rows, note, numeric_table=numeric_table)


def _format_note(quantity: str, scores: Scores) -> str:
    split = f"{scores['split']} of simulated chips" if scores["simulated"] else scores["split"]
    return f"{quantity}, {split}. Majority baseline: {scores['majority_accuracy']:.3f}."


PAPER = PaperDefinition(
    trial_names=tuple(_FEATURE_SETS),
    table_names=("table3", "table4", "table5", "table6", "comparison"),
    figure_names=FIGURE_NAMES,
    run=_run_experiments,
)
