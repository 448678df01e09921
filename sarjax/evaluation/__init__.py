"""Classification and detection metrics, bootstrap intervals and model comparisons, as pure functions of arrays."""
