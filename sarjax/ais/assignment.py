"""Maximum-weight matching in a sparse bipartite graph."""

import numpy as np
from scipy.optimize import linear_sum_assignment

from sarjax.utils.graph import label_connected_components


def solve_sparse_assignment(rows: np.ndarray, columns: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Choose the edges of greatest total weight, such that no two share a row or a column.

    Each connected component is solved separately, so the dense matrices are only as large as the components.

    Args:
        rows: [edges] non-negative indices of the nodes of one set.
        columns: [edges] non-negative indices of the nodes of the other set. No (row, column) may occur twice.
        weights: [edges] positive weights.

    Returns:
        The indices of the chosen edges.
    """
    if not len(rows):
        return np.zeros(0, int)
    edges = np.stack([rows, rows.max() + 1 + columns], 1)
    component_labels = label_connected_components(edges.max() + 1, edges)[rows]
    order = np.argsort(component_labels, kind="stable")
    components = np.split(order, np.flatnonzero(np.diff(component_labels[order])) + 1)
    return np.concatenate(
        [index[_solve_component(rows[index], columns[index], weights[index])] for index in components]
    )


def _solve_component(rows: np.ndarray, columns: np.ndarray, weights: np.ndarray) -> np.ndarray:
    rows, columns = np.unique(rows, return_inverse=True)[1], np.unique(columns, return_inverse=True)[1]
    shape = rows.max() + 1, columns.max() + 1
    weight_matrix, edge_matrix = np.zeros(shape), np.full(shape, -1)
    weight_matrix[rows, columns] = weights
    edge_matrix[rows, columns] = np.arange(len(weights))
    chosen_edges = edge_matrix[linear_sum_assignment(weight_matrix, maximize=True)]
    return chosen_edges[chosen_edges >= 0]  # the dense solver also pairs nodes that have no edge
