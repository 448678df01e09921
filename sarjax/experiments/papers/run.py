"""The entry point that runs the trials of a paper, and writes its tables and figures."""

import enum
import importlib
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any, Unpack

from sarjax.classifiers.model_type import Data, DataSource
from sarjax.data.options import ReadArguments
from sarjax.errors import SarjaxError, format_option, require_choice
from sarjax.experiments.papers.base import PaperDefinition, PaperInputs
from sarjax.reports.figures import FIGURE_SUFFIXES, save_figure
from sarjax.reports.tables import ReportTable, get_table_paths
from sarjax.utils.files import StrPath
from sarjax.utils.outputs import Output, protect_outputs


class Paper(enum.StrEnum):
    """A paper that sarjax reproduces. The value is the name of the module that defines its `PAPER`."""

    SHIP_TYPE = "ship_type"
    ICEBERG = "iceberg"


def run_paper(
    paper: Paper | str,
    data: Data,
    workdir: StrPath,
    *,
    settings: Mapping[str, Any] | None = None,
    only: Sequence[str] = (),
    cluster: str | None = None,
    overwrite: bool = False,
    **options: Unpack[ReadArguments],
) -> dict[str, ReportTable]:
    """Run the trials of a paper, and write its tables as Markdown, CSV and LaTeX and its figures as SVG and PDF.

    Args:
        paper: "ship_type" for Xie et al. (2023), or "iceberg" for Jafari et al. (2023).
        data: `Chips`, one or more paths to read, or None for simulated chips.
        workdir: Receives the tables, the figures and a run directory for each trial. Finished trials are reused.
        settings: Overrides for every trial, by dotted key.
        only: The names of the trials to run. By default, all are run.
        cluster: The address of a Dask scheduler whose workers run the trials. By default, this process does.
        overwrite: Whether to replace a table or a figure that sarjax did not write, or that was edited.
        **options: The options of `read`, if `data` holds paths.

    Returns:
        The tables, by the stem of their file names.

    Raises:
        SarjaxError: If a trial fails or, before any is run, if a name is unknown or an output may not be replaced.
    """
    require_choice("paper", paper, Paper)
    definition: PaperDefinition = importlib.import_module(f"{__package__}.{paper}").PAPER
    source, directory = DataSource(data, options), Path(workdir)
    inputs = PaperInputs(_select_trials(definition.trial_names, only), source, directory, settings or {}, cluster)
    outputs = {name: _create_output(get_table_paths(directory / name)) for name in definition.table_names}
    for name in definition.figure_names:
        outputs[name] = _create_output([directory / f"{name}{suffix}" for suffix in FIGURE_SUFFIXES])
    with protect_outputs(list(outputs.values()), source.paths, overwrite) as writer:
        results = definition.run(inputs)
        for name, table in results.tables.items():
            with writer.stage(outputs[name].path) as path:
                table.save(path.with_name(name))
        for name, figure in results.figures.items():
            with writer.stage(outputs[name].path) as path:
                save_figure(figure, path.with_name(name))
    return results.tables


def _select_trials(trial_names: Collection[str], only: Sequence[str]) -> list[str]:
    if unknown_names := set(only) - set(trial_names):
        raise SarjaxError(f"{format_option('only')} must be among {', '.join(trial_names)}, got {min(unknown_names)!r}")
    return [name for name in trial_names if name in only or not only]


def _create_output(paths: Sequence[Path]) -> Output:
    """Declare the formats of one table or figure as one output."""
    return Output(paths[0], sidecars=[path.name for path in paths[1:]])
