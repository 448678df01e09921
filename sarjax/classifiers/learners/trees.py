"""scikit-learn's decision trees as plain arrays, which need no pickle."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from sarjax.classifiers.learners.arrays import Arrays

if TYPE_CHECKING:
    from sklearn.tree._tree import Tree


def flatten_trees(trees: Sequence[Tree], node_values: Sequence[np.ndarray]) -> Arrays:
    """Concatenate the nodes of several trees into one table.

    Args:
        trees: The `tree_` attributes of fitted estimators.
        node_values: The [nodes, classes] outputs of every tree.

    Returns:
        `roots` [trees], `children` [nodes, 2] with -1 in a leaf, `feature` [nodes], `threshold` [nodes] and `value`
        [nodes, classes].
    """
    roots = np.cumsum([0] + [tree.node_count for tree in trees])[:-1]
    children = []
    for tree, root in zip(trees, roots, strict=True):
        local_children = np.stack([tree.children_left, tree.children_right], 1)
        children.append(np.where(local_children < 0, -1, local_children + root))
    return {
        "roots": roots,
        "children": np.concatenate(children),
        "feature": np.concatenate([tree.feature for tree in trees]),
        "threshold": np.concatenate([tree.threshold for tree in trees]),
        "value": np.concatenate(node_values),
    }


def predict_trees(arrays: Arrays, x: np.ndarray) -> np.ndarray:
    """Average the leaf values of all trees.

    Args:
        arrays: The result of `flatten_trees`.
        x: [samples, features].

    Returns:
        [samples, classes].
    """
    x = x.astype(np.float32)  # scikit-learn compares features in float32
    nodes = np.tile(arrays["roots"], (len(x), 1))
    for _ in range(len(arrays["feature"])):  # the node count bounds the depth, even if a corrupt file has a cycle
        sample_indices, tree_indices = np.nonzero(arrays["children"][nodes, 0] >= 0)
        if not len(sample_indices):
            break
        split_nodes = nodes[sample_indices, tree_indices]
        left_children, right_children = arrays["children"][split_nodes].T
        exceeds_threshold = x[sample_indices, arrays["feature"][split_nodes]] > arrays["threshold"][split_nodes]
        nodes[sample_indices, tree_indices] = np.where(exceeds_threshold, right_children, left_children)
    return arrays["value"][nodes].mean(1)
