"""Statistical comparison of finished runs, from their stored predictions."""

import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from sarjax.errors import SarjaxError
from sarjax.evaluation.comparison import ComparisonRow, ExperimentResult, compare_results
from sarjax.evaluation.scores import Scores
from sarjax.runs.directory import RunDirectory
from sarjax.runs.metadata import EVALUATED_MODEL_KEY, METADATA_FILE, PREDICTIONS_FILE, SCORES_FILE
from sarjax.runs.model_types import ModelRole, require_role
from sarjax.runs.predictions import read_predictions
from sarjax.utils.files import StrPath, compute_json_digest, to_path_list

# The keys of `RunMetadata.identity` in which the seeds of one experiment differ.
_SEED_KEYS = ("config.seed", "config.data.split_seed", f"the weights of {EVALUATED_MODEL_KEY}")


def compare(folders: Sequence[StrPath] | StrPath, merge_seeds: bool = False) -> list[ComparisonRow]:
    """Compare finished training runs, cross-validations or evaluations of classifiers.

    Args:
        folders: One or more run directories. A directory that holds runs up to two levels down, as the `workdir` of
            `sweep` does, stands for all of them.
        merge_seeds: Whether to average the runs that differ only in their seeds.

    Returns:
        A row for each run or merged experiment, with its metrics and their confidence intervals, and with paired
        differences between the rows that share a test set. `comparison_table` formats them.

    Raises:
        SarjaxError: If there are no runs, or one is unfinished, damaged, a detector or without test chips.
    """
    paths = [path for directory in to_path_list(folders) for path in _find_runs(directory)]
    if not paths:
        raise SarjaxError("there is nothing to compare: at least one run directory is required")
    name_counts = Counter(path.resolve().name for path in paths)
    results = [_read_result(path, has_unique_name=name_counts[path.resolve().name] == 1) for path in paths]
    return compare_results(results, merge_seeds)


def _find_runs(directory: Path) -> list[Path]:
    """Return the runs within a directory, or the directory itself if it is a run or holds none."""
    if (directory / METADATA_FILE).exists():
        return [directory]
    metadata_paths = sorted([*directory.glob(f"*/{METADATA_FILE}"), *directory.glob(f"*/*/{METADATA_FILE}")])
    return [path.parent for path in metadata_paths] or [directory]


def _read_result(path: Path, has_unique_name: bool) -> ExperimentResult:
    run = RunDirectory.open(path)
    require_role(run.metadata.resolved_config, ModelRole.CLASSIFIER, path)
    scores = run.read_json(SCORES_FILE, Scores)
    if not scores["chips"]:
        raise SarjaxError(f"{path}: has no test scores, because it was trained on all its chips")
    predictions = read_predictions(run.get_verified_path(PREDICTIONS_FILE), scores)
    identity = run.metadata.identity
    seedless_identity = {key: value for key, value in identity.items() if key not in (*_SEED_KEYS, "config.name")}
    directory_name, parent_name = path.resolve().name, path.resolve().parent.name
    is_sweep_run = re.fullmatch(r"seed\d+", directory_name)
    name = directory_name if has_unique_name and not is_sweep_run else f"{parent_name}/{directory_name}"
    return ExperimentResult(
        name=name,
        merged_name=parent_name if is_sweep_run else name,
        experiment_key=compute_json_digest(seedless_identity),
        seed=tuple(identity.get(key) for key in _SEED_KEYS),
        test_set_key=(predictions.ids, tuple(scores["classes"][index] for index in predictions.y_true)),
        y_true=predictions.y_true,
        probabilities=predictions.probabilities,
        cluster_ids=predictions.clusters,
        scores=scores,
    )
