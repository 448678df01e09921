"""Tests of the helpers that build error messages."""

from pathlib import Path

import pytest

from sarjax.bands import UnitName
from sarjax.errors import format_option, use_cli_spelling

SPELLINGS = [
    (("min_confidence",), "min_confidence", "--min-confidence"),
    (("bands", "vh,vv"), "bands='vh,vv'", "--bands vh,vv"),
    (("overwrite", True), "overwrite=True", "--overwrite"),
    (("folds", 1), "folds=1", "--folds 1"),
    (("unit", UnitName.DB), "unit='db'", "--unit db"),
    (("output", Path("a.csv")), "output='a.csv'", "--output a.csv"),
    (("config.data.given_split",), "config.data.given_split", "--config.data.given_split"),
    (("config.data.stretch", True), "config.data.stretch=True", "--config.data.stretch=True"),
]


@pytest.mark.parametrize(("arguments", "expected"), [(arguments, python) for arguments, python, _ in SPELLINGS])
def test_format_option_uses_python_spelling_by_default(arguments, expected):
    assert format_option(*arguments) == expected


@pytest.mark.parametrize(("arguments", "expected"), [(arguments, cli) for arguments, _, cli in SPELLINGS])
def test_format_option_uses_flags_on_command_line(arguments, expected):
    with use_cli_spelling():
        assert format_option(*arguments) == expected


def test_use_cli_spelling_restores_python_spelling_after_exception():
    with pytest.raises(KeyError), use_cli_spelling():
        raise KeyError
    assert format_option("bands") == "bands"
