"""The choice among several columns that could hold one field of an AIS report."""

import pytest

from sarjax.ais.columns import build_text_expressions


@pytest.mark.parametrize(
    ("field", "other_title", "expected_title"),
    [
        ("length", "length_m", "Length"),
        ("length", "length_m", "LOA"),
        ("length", "vessel_length_m", "ShipLength"),
        ("width", "width_m", "Beam"),
        ("time", "detect_time", "ts"),
    ],
)
def test_build_text_expressions_prefers_an_ais_column_to_a_detector_column(field, other_title, expected_title):
    titles = ["mmsi", "t", "lon", "lat", other_title, expected_title]

    assert build_text_expressions(titles, "ais.csv")[field] == f'CAST("{expected_title}" AS VARCHAR)'
