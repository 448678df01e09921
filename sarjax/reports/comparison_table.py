"""The table of a comparison in three layouts: full for text and Markdown, numeric for CSV, narrow for LaTeX."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import cast

from sarjax.evaluation.bootstrap import BOOTSTRAP_METRICS
from sarjax.evaluation.comparison import ComparisonRow
from sarjax.evaluation.scores import SUMMARY_METRIC_TITLES, SummaryMetrics
from sarjax.reports.tables import Cell, ReportTable

type _CellsByColumn = dict[str, Cell]

_METRICS_WITH_DIFFERENCE_COLUMN = ("accuracy", "log_loss")


def comparison_table(rows: Sequence[ComparisonRow]) -> ReportTable:
    """Format a comparison as a table of metrics, 95% confidence intervals and paired differences.

    Args:
        rows: One or more rows, as `compare` or `sweep` returns them.

    Returns:
        The table. Its `to_text()`, `to_markdown()` and `latex()` render it, and `save(stem)` writes Markdown, CSV and
        LaTeX files.
    """

    def build_table(format_row: Callable[[ComparisonRow], _CellsByColumn], note: str = "") -> ReportTable:
        formatted_rows = [format_row(row) for row in rows]
        return ReportTable(list(formatted_rows[0]), [list(cells.values()) for cells in formatted_rows], note)

    note = _format_note(rows)
    return dataclasses.replace(
        build_table(_format_full_row, note),
        numeric_table=build_table(_format_numeric_row),
        narrow_table=build_table(_format_narrow_row, note),
    )


def _format_full_row(row: ComparisonRow) -> _CellsByColumn:
    cells: _CellsByColumn = {"run": _format_name(row)}
    for metric in BOOTSTRAP_METRICS:
        title, (lower, upper) = SUMMARY_METRIC_TITLES[metric], row["interval"][metric]
        cells[title] = f"{_format_mean(row, metric)} [{lower:.3f}, {upper:.3f}]"
        if metric in _METRICS_WITH_DIFFERENCE_COLUMN:
            cells[f"Δ {title}"] = _format_difference(row, metric)
    return cells | {
        "precision": row["weighted_precision"],
        "majority": row["majority_accuracy"],
        "parameters": f"{row['parameters']:,}" if row["parameters"] else "",
        "seconds per fit": round(row["train_seconds"]),
    }


def _format_narrow_row(row: ComparisonRow) -> _CellsByColumn:
    cells: _CellsByColumn = {"run": _format_name(row, with_seed_count=False)}
    for metric in BOOTSTRAP_METRICS:
        cells[SUMMARY_METRIC_TITLES[metric]] = _format_mean(row, metric) + _format_significance(row, metric)
    return cells


def _format_numeric_row(row: ComparisonRow) -> _CellsByColumn:
    """Return the cells of the CSV file, whose column names are public."""
    cells: _CellsByColumn = {"run": _format_name(row), "seeds": row["seeds"], "chips": row["chips"]}
    for metric in BOOTSTRAP_METRICS:
        title = SUMMARY_METRIC_TITLES[metric]
        cells[title] = cast(SummaryMetrics, row)[metric]
        cells[f"{title} std"] = row.get("std", {}).get(metric)
        cells[f"{title} low"], cells[f"{title} high"] = row["interval"][metric]
        columns = [f"{title} difference{suffix}" for suffix in ("", " low", " high", " significant")]
        if row["difference"]:
            difference = row["difference"][metric]
            values = [difference["value"], *difference["interval"], int(difference["significant"])]
            cells.update(zip(columns, values, strict=True))
        else:
            cells.update(dict.fromkeys(columns))
    return cells | {
        "versus": row["versus"],
        "precision": row["weighted_precision"],
        "majority": row["majority_accuracy"],
        "parameters": row["parameters"],
        "seconds a fit": row["train_seconds"],
    }


def _format_name(row: ComparisonRow, with_seed_count: bool = True) -> str:
    name = row["name"]
    if with_seed_count and row["seeds"] > 1:
        name += f" ({row['seeds']} seeds)"
    return f"{name} (simulated)" if row["simulated"] else name


def _format_mean(row: ComparisonRow, metric: str) -> str:
    mean = f"{cast(SummaryMetrics, row)[metric]:.3f}"
    return f"{mean} ± {row['std'][metric]:.3f}" if "std" in row else mean


def _format_difference(row: ComparisonRow, metric: str) -> str:
    if row["difference"] is None:
        return "reference"
    difference = row["difference"][metric]
    lower, upper = difference["interval"]
    return f"{difference['value']:+.3f} [{lower:+.3f}, {upper:+.3f}]{_format_significance(row, metric)}"


def _format_significance(row: ComparisonRow, metric: str) -> str:
    return "*" if row["difference"] and row["difference"][metric]["significant"] else ""


def _format_note(rows: Sequence[ComparisonRow]) -> str:
    sentences = [f"Evaluated on {'; '.join(dict.fromkeys(row['split'] for row in rows))}."]
    if any("std" in row for row in rows):
        sentences.append("± is the standard deviation over seeds.")
    sentences.append("Brackets are 95% confidence intervals.")
    if all(row["includes_seeds"] for row in rows):
        sentences.append("They include test-set sampling variance (a bootstrap over groups) and seed variance.")
    else:
        sentences.append(
            "They include test-set sampling variance (a bootstrap over groups), but not seed variance unless an "
            "experiment on the same chips has at least two seeds."
        )
    sentences.append(
        "Δ is the paired difference from the most accurate row on the same chips. "
        "* marks a difference from that row whose interval excludes 0."
    )
    if absent_classes := sorted({name for row in rows for name in row["classes_without_chips"]}):
        sentences.append(
            f"No chip of the class {' or '.join(absent_classes)} was scored, so it counts as 0 in macro F1."
        )
    return " ".join(sentences)
