"""Tests of the recognition of column titles."""

from collections import Counter

import pytest

from sarjax.formats.columns import COLUMN_ALIASES, find_columns, normalize_title

ALIASES = [alias for aliases in COLUMN_ALIASES.values() for alias in aliases]


def test_column_aliases_are_normalized():
    assert [alias for alias in ALIASES if normalize_title(alias) != alias] == []


def test_column_aliases_belong_to_one_field():
    assert [alias for alias, count in Counter(ALIASES).items() if count > 1] == []


@pytest.mark.parametrize(
    ("title", "field"),
    [
        ("BaseDateTime", "time"),
        ("# Timestamp", "time"),
        ("Length (m)", "length"),
        (" ＬＡＴ ", "latitude"),
        ("inc_angle", "incidence"),
        ("VH-path", "VH"),
        ("file_vv", "VV"),
    ],
)
def test_find_columns_ignores_case_and_punctuation(title, field):
    assert find_columns(["other", title], field) == [title]


def test_find_columns_orders_by_alias_precedence():
    assert find_columns(iter(["time", "lon", "BaseDateTime"]), "time") == ["BaseDateTime", "time"]


def test_find_columns_orders_by_field_precedence():
    assert find_columns(["mmsi", "scene", "group"], "group", "mmsi") == ["group", "mmsi"]


def test_find_columns_requires_whole_title_to_match():
    assert find_columns(["latitude_error", "plat"], "latitude") == []
