"""Grid search over configs, settings and seeds, with a run directory for each combination."""

import itertools
import re
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any, Unpack

from ml_collections import ConfigDict

from sarjax.classifiers.model_type import Data, DataSource
from sarjax.config import override
from sarjax.data.options import ReadArguments
from sarjax.errors import SarjaxError, format_option
from sarjax.evaluation.comparison import ComparisonRow
from sarjax.experiments.compare import compare
from sarjax.experiments.crossval import crossval
from sarjax.experiments.train import train
from sarjax.experiments.trials import run_trials
from sarjax.utils.files import StrPath


def sweep(
    configs: ConfigDict | Sequence[ConfigDict],
    data: Data,
    workdir: StrPath,
    *,
    settings: Mapping[str, Any] | None = None,
    grid: Mapping[str, Sequence[Any]] | None = None,
    seeds: Sequence[int] = (0, 1, 2),
    cross_validate: bool = False,
    cluster: str | None = None,
    **options: Unpack[ReadArguments],
) -> list[ComparisonRow]:
    """Run a grid of trials with several seeds each, and compare their means.

    A trial is one config with one combination of the grid's values. Its runs go to `workdir/TRIAL/seedN`, and those
    that are finished are not run again.

    Args:
        configs: One or more classifier recipes with distinct names.
        data: `Chips`, one or more paths to read, or None for simulated chips.
        workdir: The directory for all the runs.
        settings: Overrides for every trial, by dotted key.
        grid: The values to try, by dotted key, as in `{"train.epochs": [10, 20]}`.
        seeds: The values of `config.seed`. The split depends only on `data.split_seed`, so all runs share it.
        cross_validate: Whether each run is a `crossval` instead of a `train`.
        cluster: The address of a Dask scheduler whose workers execute the runs. By default, this process does.
        **options: The options of `read`, if `data` holds paths.

    Returns:
        A row for each trial, as `compare` returns it with `merge_seeds`.

    Raises:
        SarjaxError: If a setting is unknown or has a wrong type, two trials have the same name, or a run fails.
    """
    trials = _build_trials([configs] if isinstance(configs, ConfigDict) else configs, settings or {}, grid or {})
    run_configs = {f"{name}/seed{seed}": override(trials[name], {"seed": seed}) for seed in seeds for name in trials}
    run_trials(crossval if cross_validate else train, run_configs, DataSource(data, options), Path(workdir), cluster)
    return compare([Path(workdir) / name for name in run_configs], merge_seeds=True)


def _build_trials(
    configs: Sequence[ConfigDict], settings: Mapping[str, Any], grid: Mapping[str, Sequence[Any]]
) -> dict[str, ConfigDict]:
    """Build every config before the first run, so that an invalid override stops the sweep at once."""
    if "seed" in grid:
        raise SarjaxError(f"{format_option('grid')} must not contain seed. Pass the seeds as {format_option('seeds')}")
    trials = {}
    for config, values in itertools.product(configs, itertools.product(*grid.values())):
        overrides = dict(zip(grid, values, strict=True))
        name = ",".join([config.name, *(_format_override(key, value, grid) for key, value in overrides.items())])
        if name in trials:
            raise SarjaxError(f"two trials are named {name}. The config names and the grid values must be distinct")
        trials[name] = override(config, {**settings, **overrides})
    return trials


def _format_override(key: str, value: object, grid_keys: Collection[str]) -> str:
    """Format `key=value` for a portable directory name. The key loses its section unless that makes it ambiguous."""
    short_key = key.rpartition(".")[2]
    is_ambiguous = sum(other.rpartition(".")[2] == short_key for other in grid_keys) > 1
    text = re.sub(r"[^\w.+-]+", "-", str(value)).strip("-")
    return f"{key if is_ambiguous else short_key}={text or 'none'}"
