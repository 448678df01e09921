import itertools

import pytest

from sarjax.data.readers.manifest_columns import resolve_columns
from sarjax.formats.tables import InputTable

FILE_WORDS = [
    "file",
    "path",
    "image",
    "filename",
    "file_name",
    "filepath",
    "file_path",
    "image_path",
    "image_file",
    "img",
]
# The columns that version 0.2 accepts, in its order of precedence. Existing manifests depend on both.
RELEASED_COLUMNS = {
    "VV": ["vv", *(f"vv_{word}" for word in FILE_WORDS), *(f"{word}_vv" for word in FILE_WORDS)],
    "file": [*FILE_WORDS, "image_name", "img_path", "chip", "chip_path"],
    "id": ["id", "chip_id"],
    "label": ["label", "class", "class_name", "category", "ship_type", "vessel_type", "type"],
    "group": ["group", "group_id", "mmsi", "imo", "vessel_id", "ship_id", "vessel", "scene", "scene_id"],
    "split": ["split", "set", "subset", "partition"],
    "incidence": ["incidence", "incidence_angle", "incidence_deg", "inc_angle"],
    "spacing": ["spacing", "pixel_spacing", "pixel_size"],
    "length": ["length", "length_m"],
    "width": ["width", "width_m"],
    "framing": ["framing"],
}


def create_table(*columns, **cells):
    """Return a table with one row. The default cell is valid in any column."""
    row = dict.fromkeys(columns, "train") | cells
    return InputTable({column: column for column in row}, [(2, row)])


@pytest.mark.parametrize("field", RELEASED_COLUMNS)
def test_resolve_columns_accepts_every_released_column(field):
    for column in RELEASED_COLUMNS[field]:
        assert resolve_columns(create_table(column)) == {field: column}


@pytest.mark.parametrize("field", RELEASED_COLUMNS)
def test_resolve_columns_keeps_the_released_precedence(field):
    for preferred, other in itertools.combinations(RELEASED_COLUMNS[field], 2):
        assert resolve_columns(create_table(preferred, other)) == {field: preferred}
        assert resolve_columns(create_table(other, preferred)) == {field: preferred}


@pytest.mark.parametrize(
    ("field", "alias"),
    [
        ("label", "vesseltype"),
        ("label", "ais_type"),
        ("group", "ssvid"),
        ("group", "user_id"),
        ("length", "loa"),
        ("width", "breadth"),
        ("incidence", "inc_ang"),
    ],
)
def test_resolve_columns_ranks_an_ais_alias_last(field, alias):
    last_released_column = RELEASED_COLUMNS[field][-1]
    assert resolve_columns(create_table(alias)) == {field: alias}
    assert resolve_columns(create_table(alias, last_released_column)) == {field: last_released_column}


def test_resolve_columns_prefers_a_column_with_values():
    assert resolve_columns(create_table(label="", category="tug")) == {"label": "category"}


@pytest.mark.parametrize(
    ("cells", "field"),
    [
        ({"width": "64", "height": "64"}, "width"),
        ({"width": "64", "height": "64", "loa": "120"}, "width"),
        ({"beam": "IW2"}, "width"),
        ({"set": "north sea"}, "split"),
    ],
)
def test_resolve_columns_ignores_an_alias_with_another_meaning(cells, field):
    assert field not in resolve_columns(create_table(**cells))
