"""Connected components of undirected graphs."""

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components


def label_connected_components(node_count: int, edges: np.ndarray) -> np.ndarray:
    """Label each node with the index of its connected component.

    Args:
        node_count: The number of nodes.
        edges: Pairs of node indices, of shape [edges, 2].

    Returns:
        Consecutive component indices from 0, of shape [node_count].
    """
    graph = coo_array((np.ones(len(edges), bool), tuple(edges.T)), shape=(node_count, node_count))
    return connected_components(graph, directed=False)[1]
