"""Tests of `UniqueNames`."""

from hypothesis import example, given
from hypothesis import strategies as st

from sarjax.utils.text import UniqueNames

NAMES = st.lists(st.sampled_from(["a", "b", "a#2", "a#3", "a#2#2", ""]), max_size=20)


def allocate_names(names):
    return list(map(UniqueNames().allocate, names))


def test_unique_names_numbers_repeated_names():
    assert allocate_names(["a", "b", "a", "a"]) == ["a", "b", "a#2", "a#3"]


@given(NAMES)
@example(["a", "a", "a#2"])
@example(["a#2", "a", "a"])
def test_unique_names_are_distinct(names):
    assert len(set(allocate_names(names))) == len(names)


@given(NAMES)
def test_unique_names_are_unchanged_by_second_pass(names):
    unique_names = allocate_names(names)
    assert allocate_names(unique_names) == unique_names
