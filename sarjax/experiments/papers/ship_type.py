"""The comparison of HOG-Siam with its baselines in Xie et al. (2023)."""

from sarjax.config import load_config, override
from sarjax.experiments.compare import compare
from sarjax.experiments.crossval import crossval
from sarjax.experiments.papers.base import PaperDefinition, PaperInputs, PaperResults
from sarjax.experiments.train import train
from sarjax.experiments.trials import run_trials
from sarjax.models import BASELINES
from sarjax.reports.comparison_table import comparison_table

_RECIPES = {name: f"baseline:{name}" for name in BASELINES} | {"hog_siam": "hog_siam"}


def _run_experiments(inputs: PaperInputs) -> PaperResults:
    """Build Tables 1 and 2 as one, on the paper's 3:1 split, or by cross-validation if `data.folds` is overridden."""
    driver = crossval if "data.folds" in inputs.settings else train
    configs = {name: override(load_config(_RECIPES[name]), inputs.settings) for name in inputs.trial_names}
    run_trials(driver, configs, inputs.source, inputs.directory, inputs.cluster)
    table = comparison_table(compare([inputs.directory / name for name in configs]))
    return PaperResults({"table1": table}, {})


PAPER = PaperDefinition(trial_names=tuple(_RECIPES), table_names=("table1",), figure_names=(), run=_run_experiments)
