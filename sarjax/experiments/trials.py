"""Execution of several experiments on the same data, sequentially or on a Dask cluster."""

import functools
import logging
from collections.abc import Callable, Mapping
from pathlib import Path

from ml_collections import ConfigDict

from sarjax.classifiers.model_type import DataSource
from sarjax.evaluation.scores import Scores
from sarjax.runs.cluster import iter_cluster_results, require_shared_directory
from sarjax.utils.files import require_local

log = logging.getLogger(__name__)


def run_trials(
    driver: Callable[..., Scores],
    configs: Mapping[str, ConfigDict],
    source: DataSource,
    directory: Path,
    cluster: str | None,
) -> dict[str, Scores]:
    """Run an experiment for each config.

    Args:
        driver: `train` or `crossval`.
        configs: The configs, by the path of their run relative to `directory`.
        source: The data of every experiment.
        directory: The parent directory of the runs.
        cluster: The address of a Dask scheduler, or None to run in this process.

    Returns:
        The scores, with the keys and the order of `configs`.

    Raises:
        SarjaxError: If an experiment fails. On a cluster, the others finish first.
    """
    tasks = {
        name: functools.partial(driver, config, source.data, directory / name, **source.options)
        for name, config in configs.items()
    }
    scores_by_name: dict[str, Scores] = {}
    if cluster:
        require_local(directory)
        directory.mkdir(parents=True, exist_ok=True)
        worker_tasks = {name: functools.partial(_run_on_worker, task, directory) for name, task in tasks.items()}
        for name, scores in iter_cluster_results(cluster, worker_tasks):
            scores_by_name[name] = scores
            log.info("%d of %d finished: %s", len(scores_by_name), len(tasks), name)
    else:
        for name, task in tasks.items():
            log.info("%d of %d: %s", len(scores_by_name) + 1, len(tasks), name)
            scores_by_name[name] = task()
    return {name: scores_by_name[name] for name in configs}


def _run_on_worker(task: Callable[[], Scores], directory: Path) -> Scores:
    require_shared_directory(directory)
    return task()
