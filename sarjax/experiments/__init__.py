"""The experiment drivers: training, cross-validation, evaluation, sweeps and comparisons."""
