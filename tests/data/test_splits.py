import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sarjax import Chips, SarjaxError
from sarjax.data.splits import assign_folds, split_holdout


def create_chips(labels, groups=None, pixel_values=None):
    pixels = [np.full((1, 1, 2), value) for value in pixel_values or range(len(labels))]
    return Chips(pixels, ("VV", "VH"), "sigma0_db", labels=labels, groups=groups or [""] * len(labels))


SINGLE_GROUP_CHIPS = create_chips(["a", "b"] * 20, ["one"] * 40)


@given(
    rows=st.lists(st.tuples(st.sampled_from("abc"), st.integers(0, 30), st.integers(0, 300)), min_size=30),
    seed=st.integers(0, 9),
)
def test_assign_folds_never_separates_a_group_or_duplicates(rows, seed):
    independent_rows = [("a", 0, -1), ("a", 0, -2)]  # ensure that there are at least two clusters
    labels, group_numbers, pixel_values = zip(*rows, *independent_rows, strict=True)
    chips = create_chips(labels, [str(number or "") for number in group_numbers], pixel_values)
    folds = assign_folds(chips, 2, seed)
    assert set(folds) == {0, 1}
    first_fold, second_fold = chips[folds == 0], chips[folds == 1]
    assert not (set(first_fold.groups) & set(second_fold.groups)) - {""}
    assert not set(first_fold.compute_digests()) & set(second_fold.compute_digests())


def test_assign_folds_without_grouping_is_determined_by_the_seed():
    folds, repeated_folds, other_folds = (
        assign_folds(SINGLE_GROUP_CHIPS, 4, seed, grouped=False).tolist() for seed in (0, 0, 1)
    )
    assert repeated_folds == folds
    assert other_folds != folds


def test_assign_folds_rejects_more_folds_than_groups():
    with pytest.raises(SarjaxError, match=r"at most the number of groups, got 4 for 1 group$"):
        assign_folds(SINGLE_GROUP_CHIPS, 4, 0)


@given(
    class_counts=st.lists(st.integers(4, 60), min_size=2, max_size=5),
    fraction=st.sampled_from([0.2, 0.25, 0.4]),
    seed=st.integers(0, 9),
)
def test_split_holdout_partitions_each_class_in_proportion(class_counts, fraction, seed):
    chips = create_chips(np.repeat(range(len(class_counts)), class_counts))
    train_chips, test_chips = split_holdout(chips, fraction, seed)
    assert sorted([*train_chips.ids, *test_chips.ids]) == sorted(chips.ids)
    for label, count in enumerate(class_counts):
        assert abs(np.sum(test_chips.labels == str(label)) - fraction * count) <= 0.51


def test_split_holdout_keeps_a_class_of_one_chip_for_training():
    train_chips, _ = split_holdout(create_chips(["a"] * 9 + ["rare"]), 0.25, 0)
    assert "rare" in train_chips.labels


@pytest.mark.parametrize(
    ("fraction", "message"),
    [
        (0.25, "cannot hold out test_fraction=0.25 of 40 chips in 1 group:"),
        (1.5, "test_fraction must be at least 0 and below 1, got 1.5"),
    ],
)
def test_split_holdout_names_a_fraction_that_cannot_be_held_out(fraction, message):
    with pytest.raises(SarjaxError, match=message):
        split_holdout(SINGLE_GROUP_CHIPS, fraction, 0, fraction_name="test_fraction")
