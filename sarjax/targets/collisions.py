"""Renaming of the input columns whose names collide with the columns that `match` adds."""

import dataclasses
import logging
import math
from collections.abc import Sequence
from typing import Any

from sarjax.formats.vectors import SHAPEFILE_NAME_BYTES
from sarjax.targets.records import AIS_COLUMNS, COORDINATE_COLUMNS, Record, format_ais_columns
from sarjax.targets.target import Target
from sarjax.utils.files import escape_formula
from sarjax.utils.text import UniqueNames, format_cell

log = logging.getLogger(__name__)

_PREFIX = "input_"


def resolve_column_collisions(targets: Sequence[Target]) -> list[Target]:
    """Give the prefix `input_` to each input column that an added column would replace, ignoring case.

    Columns named exactly `longitude` and `latitude` keep their names if they hold the targets' coordinates. The AIS
    columns of an earlier match are dropped if the output repeats all their cells, so that repeated matching does not
    accumulate copies.

    Args:
        targets: Targets that were read from a table, and have been matched.

    Returns:
        The targets with the same cells in `extra_columns`, under the new titles.
    """
    titles = list(dict.fromkeys(title for target in targets for title in target.extra_columns))
    redundant_titles = _find_redundant_ais_columns(targets, titles)
    unique_titles = UniqueNames()
    for title in titles:
        unique_titles.allocate(title)
    new_titles = {
        title: unique_titles.allocate(_PREFIX + title)
        for title in titles
        if title.lower() in (*COORDINATE_COLUMNS, *AIS_COLUMNS)
        and title not in redundant_titles
        and not _is_coordinate_column(title, targets)
    }
    if new_titles:
        renames = ", ".join(f"{title} to {new_title}" for title, new_title in new_titles.items())
        log.warning("renamed the input columns that collide with output columns: %s", renames)

    def rename_cells(cells: Record) -> Record:
        return {new_titles.get(title, title): cell for title, cell in cells.items() if title not in redundant_titles}

    return [dataclasses.replace(target, extra_columns=rename_cells(target.extra_columns)) for target in targets]


def _is_coordinate_column(title: str, targets: Sequence[Target]) -> bool:
    return title in COORDINATE_COLUMNS and all(
        _is_same_number(target.extra_columns[title], getattr(target, title))
        for target in targets
        if title in target.extra_columns
    )


def _is_same_number(cell: Any, number: float) -> bool:
    text = format_cell(cell)
    if math.isnan(number):
        return not text
    try:
        return math.isclose(float(text), number, rel_tol=0, abs_tol=1e-12)  # KML keeps 15 digits
    except ValueError:
        return False


def _find_redundant_ais_columns(targets: Sequence[Target], titles: Sequence[str]) -> list[str]:
    """Return the titles of an earlier match's columns if they equal the new ones or a renamed copy, and else []."""
    previous_titles = [column if column in titles else column[:SHAPEFILE_NAME_BYTES] for column in AIS_COLUMNS]
    if not set(previous_titles) <= set(titles):
        return []
    rows = [target.extra_columns for target in targets]
    copies = [_format_cells([format_ais_columns(target) for target in targets], AIS_COLUMNS)]
    status_title = _PREFIX + AIS_COLUMNS[0]
    for suffix in [title.removeprefix(status_title) for title in titles if title.startswith(status_title)]:
        copies.append(_format_cells(rows, [_PREFIX + column + suffix for column in AIS_COLUMNS]))
    return previous_titles if _format_cells(rows, previous_titles) in copies else []


def _format_cells(rows: Sequence[Record], titles: Sequence[str]) -> list[list[str]]:
    """Format some columns as text, which is the same whichever file format they were read from."""
    return [[escape_formula(format_cell(row.get(title))) for title in titles] for row in rows]
