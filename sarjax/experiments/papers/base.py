"""The contract between `run_paper` and the module of a paper."""

import dataclasses
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from sarjax.classifiers.model_type import DataSource
from sarjax.reports.tables import ReportTable

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclasses.dataclass(frozen=True)
class PaperInputs:
    """The trials to run, and what they share.

    Attributes:
        trial_names: The selected trials, in the paper's order.
        source: The data.
        directory: The parent directory of the runs.
        settings: Overrides for every trial, by dotted key.
        cluster: The address of a Dask scheduler, or None to run in this process.
    """

    trial_names: Sequence[str]
    source: DataSource
    directory: Path
    settings: Mapping[str, Any]
    cluster: str | None


class PaperResults(NamedTuple):
    """The tables and the figures, by the stem of their file names."""

    tables: dict[str, ReportTable]
    figures: dict[str, Figure]


@dataclasses.dataclass(frozen=True)
class PaperDefinition:
    """The experiments of one paper.

    Attributes:
        trial_names: All its trials.
        table_names: Every table that `run` may return.
        figure_names: Every figure that `run` may return.
        run: Runs the trials that are not finished, and builds the tables and the figures without writing them.
    """

    trial_names: Collection[str]
    table_names: Sequence[str]
    figure_names: Sequence[str]
    run: Callable[[PaperInputs], PaperResults]
