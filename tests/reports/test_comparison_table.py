import pytest

import sarjax
from tests.helpers import read_csv


@pytest.fixture(scope="module")
def comparison_row(network_run):
    (row,) = sarjax.compare(network_run)
    return row


@pytest.fixture
def csv_row(comparison_row, tmp_path):
    sarjax.comparison_table([comparison_row]).save(tmp_path / "table")
    (row,) = read_csv(tmp_path / "table.csv")
    return row


def test_comparison_table_saves_the_exact_metric_to_csv(comparison_row, csv_row):
    assert float(csv_row["accuracy"]) == comparison_row["accuracy"]


def test_comparison_table_saves_the_exact_interval_to_csv(comparison_row, csv_row):
    assert [float(csv_row["accuracy low"]), float(csv_row["accuracy high"])] == comparison_row["interval"]["accuracy"]


def test_comparison_table_notes_that_one_seed_gives_no_seed_variance(comparison_row):
    assert "but not seed variance" in sarjax.comparison_table([comparison_row]).note
