"""The sparse assignment, against SciPy's solver on the whole dense matrix."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import linear_sum_assignment

from sarjax.ais.assignment import solve_sparse_assignment


@given(seed=st.integers(0, 10**6), density=st.floats(0, 0.3))
def test_solve_sparse_assignment_finds_a_matching_of_maximum_weight(seed, density):
    rng = np.random.default_rng(seed)
    weights = rng.uniform(0.1, 1, (12, 15)) * (rng.random((12, 15)) < density)
    rows, columns = np.nonzero(weights)

    edges = solve_sparse_assignment(rows, columns, weights[rows, columns])

    assert len(set(rows[edges])) == len(edges)
    assert len(set(columns[edges])) == len(edges)
    expected_weight = weights[linear_sum_assignment(weights, maximize=True)].sum()
    assert weights[rows[edges], columns[edges]].sum() == pytest.approx(expected_weight)
