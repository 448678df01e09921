"""Stratified group splits, which never separate duplicates or the chips of a group, and predefined splits."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from sarjax.chips import Chips
from sarjax.data.duplicates import find_duplicate_pairs
from sarjax.errors import SarjaxError
from sarjax.utils.graph import label_connected_components
from sarjax.utils.text import SplitName

_TIE_BREAK_WEIGHT = 1e-9


@dataclasses.dataclass(frozen=True)
class Split:
    """The training, validation and test chips of an experiment. Any of them may be empty."""

    train: Chips
    validation: Chips
    test: Chips


def assign_clusters(chips: Chips, grouped: bool = True) -> np.ndarray:
    """Cluster the chips that a split must not separate.

    Args:
        chips: The chips.
        grouped: Whether the chips of a group form a cluster. Duplicates always do.

    Returns:
        [chips] consecutive cluster indices from 0.
    """
    first_index_by_group: dict[str, int] = {}
    group_pairs = [
        (index, first_index_by_group.setdefault(group, index))
        for index, group in enumerate(chips.groups)
        if group and grouped
    ]
    edges = np.concatenate([find_duplicate_pairs(chips), np.array(group_pairs, int).reshape(-1, 2)])
    return label_connected_components(len(chips), edges)


def _assign_partitions(labels: np.ndarray, clusters: np.ndarray, fractions: Sequence[float], seed: int) -> np.ndarray:
    """Assign whole clusters greedily, so that each partition gets about its fraction of each class.

    Returns:
        [chips] indices into `fractions`.
    """
    classes, class_indices = np.unique(labels, return_inverse=True)
    cluster_counts = np.zeros((clusters.max() + 1, len(classes)))
    np.add.at(cluster_counts, (clusters, class_indices), 1)
    # Large clusters go first, so that the small ones can correct the imbalance.
    order = np.random.default_rng(seed).permutation(len(cluster_counts))
    order = order[np.argsort(-cluster_counts[order].sum(1), kind="stable")]

    target_counts = np.outer(fractions, cluster_counts.sum(0))  # [partitions, classes]
    assigned_counts = np.zeros_like(target_counts)
    partition_by_cluster = np.zeros(len(cluster_counts), int)
    for cluster in order:
        counts = cluster_counts[cluster]
        fill_ratios = (assigned_counts + counts / 2) / target_counts
        partition = np.argmin(fill_ratios @ counts + _TIE_BREAK_WEIGHT * assigned_counts.sum(1))
        partition_by_cluster[cluster] = partition
        assigned_counts[partition] += counts
    return partition_by_cluster[clusters]


def split_holdout(
    chips: Chips, fraction: float, seed: int, grouped: bool = True, *, fraction_name: str = "fraction"
) -> tuple[Chips, Chips]:
    """Hold out a stratified sample of whole clusters.

    Args:
        chips: The chips to split.
        fraction: The fraction of each class to hold out, in [0, 1).
        seed: The seed of the assignment.
        grouped: As in `assign_clusters`.
        fraction_name: The name of `fraction` in error messages, such as `config.data.test_fraction`.

    Returns:
        The remaining chips and the held-out chips.

    Raises:
        SarjaxError: If `fraction` is out of range, or is positive and one of the results would be empty.
    """
    if not 0 <= fraction < 1:
        raise SarjaxError(f"{fraction_name} must be at least 0 and below 1, got {fraction}")
    if fraction == 0:
        return chips, chips[:0]
    clusters = assign_clusters(chips, grouped)
    holdout_mask = _assign_partitions(chips.labels, clusters, (1 - fraction, fraction), seed) == 1
    if holdout_mask.all() or not holdout_mask.any():
        raise SarjaxError(
            f"cannot hold out {fraction_name}={fraction} of {len(chips)} chips in {_format_group_count(clusters)}: "
            "one partition would be empty. Add groups, or set it to 0"
        )
    return chips[~holdout_mask], chips[holdout_mask]


def assign_folds(chips: Chips, fold_count: int, seed: int, grouped: bool = True) -> np.ndarray:
    """Assign whole clusters to stratified cross-validation folds.

    Args:
        chips: The chips to split.
        fold_count: The number of folds.
        seed: The seed of the assignment.
        grouped: As in `assign_clusters`.

    Returns:
        [chips] fold indices.

    Raises:
        SarjaxError: If `fold_count` is below 2 or above the number of clusters.
    """
    clusters = assign_clusters(chips, grouped)
    if not 2 <= fold_count <= clusters.max() + 1:
        raise SarjaxError(
            f"the number of folds must be at least 2 and at most the number of groups, got {fold_count} "
            f"for {_format_group_count(clusters)}"
        )
    return _assign_partitions(chips.labels, clusters, [1 / fold_count] * fold_count, seed)


def _format_group_count(clusters: np.ndarray) -> str:
    count = clusters.max() + 1
    return "1 group" if count == 1 else f"{count} groups"


def has_predefined_split(chips: Chips) -> bool:
    """Return whether the data set assigns any chip to a validation or test split."""
    return SplitName.TEST in chips.splits or SplitName.VALIDATION in chips.splits


def get_predefined_split(chips: Chips) -> Split:
    """Return the split that the data set defines.

    Without test chips, the validation chips become the test chips, and so are not used for model selection. A chip
    without a split is a training chip, unless it is in the cluster of a held-out chip, in which case it is skipped.
    """
    split_names = chips.splits.copy()
    if SplitName.TEST not in split_names:
        split_names[split_names == SplitName.VALIDATION] = SplitName.TEST
    clusters = assign_clusters(chips)
    is_held_out = (split_names == SplitName.TEST) | (split_names == SplitName.VALIDATION)
    is_in_held_out_cluster = np.isin(clusters, clusters[is_held_out])
    split_names[(split_names == "") & ~is_in_held_out_cluster] = SplitName.TRAIN

    is_assigned = split_names != ""
    chips = chips.drop_by_reason(np.where(is_assigned, "", "no split, and of a held-out group"))
    split_names = split_names[is_assigned]
    return Split(
        chips[split_names == SplitName.TRAIN],
        chips[split_names == SplitName.VALIDATION],
        chips[split_names == SplitName.TEST],
    )
