import numpy as np
import pytest
from scipy import stats

from sarjax.evaluation.bootstrap import (
    BOOTSTRAP_METRICS,
    bootstrap_metrics,
    compute_cluster_statistics,
    compute_metrics_from_totals,
)
from sarjax.evaluation.metrics import compute_summary_metrics


def test_compute_metrics_from_totals_matches_the_scikit_learn_metrics():
    rng = np.random.default_rng(0)
    y_true, probabilities = rng.integers(0, 3, 90), rng.dirichlet(np.ones(4), 90)
    totals = compute_cluster_statistics(y_true, probabilities, cluster_ids=np.arange(90) // 4).sum(0, keepdims=True)
    (metrics,) = compute_metrics_from_totals(totals, is_absent_class=np.arange(4) == 3)
    expected = compute_summary_metrics(y_true, probabilities)
    assert metrics == pytest.approx([expected[name] for name in BOOTSTRAP_METRICS])


def test_bootstrap_metrics_has_the_binomial_variance_despite_duplicates_within_clusters():
    y_true = np.arange(100) % 2
    probabilities = np.eye(2)[np.where(np.arange(100) < 70, y_true, 1 - y_true)]
    samples = bootstrap_metrics(y_true.repeat(10), probabilities.repeat(10, 0), cluster_ids=np.arange(100).repeat(10))
    accuracies = samples[:, BOOTSTRAP_METRICS.index("accuracy")]
    assert accuracies.std() == pytest.approx(stats.binom(100, 0.7).std() / 100, rel=0.06)
