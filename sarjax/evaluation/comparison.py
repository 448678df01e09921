"""Paired comparison of experiments, with confidence intervals that include sampling variance and seed variance.

Sampling variance comes from a cluster bootstrap of the test set. Seed variance comes from Student's t distribution: the
mean of n seeds differs from the mean of all seeds by t · s / √n, where s is the standard deviation over seeds.
"""

import dataclasses
import zlib
from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from typing import NamedTuple, TypedDict, cast

import numpy as np

from sarjax.evaluation.bootstrap import BOOTSTRAP_METRICS, RESAMPLE_COUNT, bootstrap_metrics
from sarjax.evaluation.metrics import compute_summary_metrics
from sarjax.evaluation.scores import SUMMARY_METRIC_TITLES, Scores, SummaryMetrics

_INTERVAL_QUANTILES = (0.025, 0.975)
_METRIC_UPPER_BOUNDS = np.array([np.inf if metric == "log_loss" else 1 for metric in BOOTSTRAP_METRICS])


@dataclasses.dataclass(frozen=True, eq=False)
class ExperimentResult:
    """The test-set predictions of one run, cross-validation or evaluation.

    Attributes:
        name: The name of its row.
        merged_name: The name of the row that merges it with other seeds.
        experiment_key: A key that is equal for results that differ only in their seed.
        seed: A key that is equal for results with the same seed.
        test_set_key: A key that is equal for results on the same chips in the same order.
        y_true: [chips] class indices.
        probabilities: [chips, classes] predictions.
        cluster_ids: [chips] cluster indices for the bootstrap.
        scores: The contents of its `scores.json`.
    """

    name: str
    merged_name: str
    experiment_key: Hashable
    seed: Hashable
    test_set_key: Hashable
    y_true: np.ndarray
    probabilities: np.ndarray
    cluster_ids: np.ndarray
    scores: Scores


class Difference(TypedDict):
    """The paired difference in one metric between a row and its reference row.

    Attributes:
        value: The row's metric minus the reference's.
        interval: The lower and the upper bound of its 95% confidence interval.
        significant: Whether the interval excludes 0. It is false for two seeds of one experiment.
    """

    value: float
    interval: list[float]
    significant: bool


class ComparisonRow(Scores, total=False):
    """One row of a comparison. Its summary metrics are means over its seeds, and with several seeds it has `std`.

    Attributes:
        seeds: The number of seeds.
        interval: The bounds of the 95% confidence intervals of accuracy, weighted_f1, macro_f1 and log_loss.
        includes_seeds: Whether the intervals include seed variance, which needs two seeds of some experiment on the
            same chips.
        difference: The differences in those metrics from the row `versus`. It is None for the reference row.
        versus: The name of the reference row, which is the most accurate one on the same chips. It is None for the
            reference row.
    """

    seeds: int
    interval: dict[str, list[float]]
    includes_seeds: bool
    difference: dict[str, Difference] | None
    versus: str | None


type _SeedGroup = Sequence[ExperimentResult]
"""Results of one experiment on one test set, one for each seed."""


class _PooledStd(NamedTuple):
    std: np.ndarray  # [metrics], of the score of a single seed
    degrees_of_freedom: int


class _Estimate(NamedTuple):
    row: ComparisonRow
    first_result: ExperimentResult
    samples: np.ndarray  # [resamples, metrics]


def compare_results(results: Sequence[ExperimentResult], merge_seeds: bool) -> list[ComparisonRow]:
    """Compute the metrics of experiments, their confidence intervals, and their differences from the most accurate one.

    Args:
        results: The results to compare. Only those on the same test set are paired.
        merge_seeds: Whether results that differ only in their seed are averaged into one row.

    Returns:
        The rows, in the order of `results`.
    """
    metrics = {result: compute_summary_metrics(result.y_true, result.probabilities) for result in results}
    seed_groups = _group_by_experiment(results)
    row_groups = seed_groups if merge_seeds else [[result] for result in results]
    estimates = [
        _estimate_row(group, [metrics[result] for result in group], _estimate_seed_std(group[0], seed_groups, metrics))
        for group in row_groups
    ]
    for estimate in estimates:
        test_set_key = estimate.first_result.test_set_key
        candidates = [other for other in estimates if other.first_result.test_set_key == test_set_key]
        reference = max(candidates, key=lambda candidate: candidate.row["accuracy"])
        if reference is not estimate:
            estimate.row["difference"] = _compute_differences(estimate, reference)
            estimate.row["versus"] = reference.row["name"]
    return [estimate.row for estimate in estimates]


def _group_by_experiment(results: Sequence[ExperimentResult]) -> list[_SeedGroup]:
    """Group the results by experiment and test set. A repeated seed counts once."""
    groups: dict[Hashable, dict[Hashable, ExperimentResult]] = defaultdict(dict)
    for result in results:
        groups[result.experiment_key, result.test_set_key].setdefault(result.seed, result)
    return [list(results_by_seed.values()) for results_by_seed in groups.values()]


def _estimate_seed_std(
    result: ExperimentResult, seed_groups: Sequence[_SeedGroup], metrics: Mapping[ExperimentResult, SummaryMetrics]
) -> _PooledStd | None:
    """Use the seeds of the result's experiment if it has several, or else all experiments on its test set."""
    same_test_set = [group for group in seed_groups if group[0].test_set_key == result.test_set_key]
    same_experiment = [group for group in same_test_set if group[0].experiment_key == result.experiment_key]
    return _compute_pooled_std(same_experiment, metrics) or _compute_pooled_std(same_test_set, metrics)


def _compute_pooled_std(
    seed_groups: Sequence[_SeedGroup], metrics: Mapping[ExperimentResult, SummaryMetrics]
) -> _PooledStd | None:
    """Return the pooled within-group standard deviation, or None if no group has two seeds."""
    degrees_of_freedom = sum(len(group) - 1 for group in seed_groups)
    if not degrees_of_freedom:
        return None
    sum_of_squares = np.zeros(len(BOOTSTRAP_METRICS))
    for group in seed_groups:
        values = np.array([[metrics[result][name] for name in BOOTSTRAP_METRICS] for result in group])
        sum_of_squares += len(group) * values.var(0)
    return _PooledStd(np.sqrt(sum_of_squares / degrees_of_freedom), degrees_of_freedom)


def _estimate_row(group: _SeedGroup, metrics: Sequence[SummaryMetrics], seed_std: _PooledStd | None) -> _Estimate:
    first_result, seed_count = group[0], len(group)
    samples = _sample_metrics(group, seed_std)
    values = {name: [seed_metrics[name] for seed_metrics in metrics] for name in SUMMARY_METRIC_TITLES}
    row = cast(ComparisonRow, {name: float(np.mean(seed_values)) for name, seed_values in values.items()})
    row |= ComparisonRow(
        name=first_result.merged_name if seed_count > 1 else first_result.name,
        seeds=seed_count,
        simulated=first_result.scores["simulated"],
        split=first_result.scores["split"],
        chips=len(first_result.y_true),
        classes_without_chips=first_result.scores.get("classes_without_chips", []),
        parameters=first_result.scores["parameters"],
        train_seconds=float(np.mean([result.scores["train_seconds"] for result in group])),
        interval=_compute_intervals(samples.clip(0, _METRIC_UPPER_BOUNDS)),
        includes_seeds=seed_std is not None,
        difference=None,
        versus=None,
    )
    if seed_count > 1:
        row["std"] = {name: float(np.std(seed_values, ddof=1)) for name, seed_values in values.items()}
    return _Estimate(row, first_result, samples)


def _sample_metrics(group: _SeedGroup, seed_std: _PooledStd | None) -> np.ndarray:
    """Return [resamples, metrics] samples of the group's mean metrics: the bootstrap, plus seed noise."""
    samples = np.mean(
        [bootstrap_metrics(result.y_true, result.probabilities, result.cluster_ids) for result in group], 0
    )
    if seed_std is None:
        return samples
    # Seeded by the predictions, so that the noise is reproducible but independent between rows.
    rng = np.random.default_rng(zlib.crc32(group[0].probabilities.tobytes()))
    seed_noise = rng.standard_t(seed_std.degrees_of_freedom, RESAMPLE_COUNT)
    return samples + np.outer(seed_noise, seed_std.std) / np.sqrt(len(group))


def _compute_differences(estimate: _Estimate, reference: _Estimate) -> dict[str, Difference]:
    metrics, reference_metrics = cast(SummaryMetrics, estimate.row), cast(SummaryMetrics, reference.row)
    is_same_experiment = estimate.first_result.experiment_key == reference.first_result.experiment_key
    return {
        name: Difference(
            value=metrics[name] - reference_metrics[name],
            interval=[lower, upper],
            significant=not is_same_experiment and (lower > 0 or upper < 0),
        )
        for name, (lower, upper) in _compute_intervals(estimate.samples - reference.samples).items()
    }


def _compute_intervals(samples: np.ndarray) -> dict[str, list[float]]:
    bounds = np.quantile(samples, _INTERVAL_QUANTILES, axis=0).T.tolist()
    return dict(zip(BOOTSTRAP_METRICS, bounds, strict=True))
