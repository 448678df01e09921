"""Tables of an experiment's scores, warnings about them, and a summary of its data, for the terminal and the report."""

from collections.abc import Mapping
from typing import cast

from sarjax.bands import RADIOMETRY_DESCRIPTIONS, format_bands
from sarjax.chips import ChipSummary
from sarjax.evaluation.detection import DetectionScores
from sarjax.evaluation.scores import SUMMARY_METRIC_TITLES, Coverage, Scores, SummaryMetrics
from sarjax.reports.tables import Cell, ReportTable

_MAX_CLASS_COLUMN_COUNT = 12  # with more classes, the per-class columns are only in scores.json
_BREAKDOWN_METRICS = ("accuracy", "majority_accuracy", "macro_f1", "log_loss")


def build_score_tables(scores: Scores) -> dict[str, ReportTable]:
    """Return every table for which `scores` has data, by title. Without test chips there is none."""
    if not scores["chips"]:
        return {}
    if "detection" in scores:
        return {"Scores": _build_detection_table(scores["detection"])}
    tables = {"Scores": _build_summary_table(scores), "Classes": _build_class_table(scores)}
    if "learners" in scores:
        tables["Base learners"] = _build_breakdown_table("learner", scores["learners"])
    if "sources" in scores:
        tables["Data sets"] = _build_breakdown_table("data set", scores["sources"])
    if "coverage" in scores:
        tables["Conformal prediction sets"] = _build_coverage_table(scores["coverage"])
    return tables


def list_score_warnings(scores: Scores) -> list[str]:
    """Return a message for every known bias of the scores: classes without test chips, and data leakage."""
    messages = []
    if absent_classes := scores.get("classes_without_chips"):
        messages.append(
            f"No chip of the class {' or '.join(absent_classes)} was scored. "
            "It counts as 0 in macro F1 and balanced accuracy."
        )
    if leaked_count := scores.get("chips_of_training_groups"):
        messages.append(
            f"{scores['groups_on_both_sides']} groups cross the split: {leaked_count} test chips share a group with "
            "training chips. This leakage inflates the scores."
        )
    if duplicate_count := scores.get("copies_of_training_chips"):
        messages.append(f"{duplicate_count} test chips are copies of training chips. This leakage inflates the scores.")
    return messages


def describe_data(summary: ChipSummary) -> dict[str, str]:
    """Return the properties of a data set as text, by title. An unknown property is an empty string."""
    chips_text = f"{summary.chips} simulated" if summary.simulated else str(summary.chips)
    size_text = ""
    if summary.radiometry:
        chips_text += f" ({format_bands(summary.polarisations)}, {RADIOMETRY_DESCRIPTIONS[summary.radiometry]})"
        size_text = f"{' to '.join(map(str, dict.fromkeys(summary.sides)))} pixels"
    return {
        "Chips": chips_text,
        "Chip size": size_text,
        "Classes": ", ".join(f"{name} {count}" for name, count in summary.labels.items()),
        "Groups": str(summary.groups or ""),
        "Split": ", ".join(f"{name} {count}" for name, count in summary.splits.items()),
        "With incidence": str(summary.with_incidence or ""),
        "Skipped": ", ".join(f"{count} ({reason})" for reason, count in summary.skipped.items()),
    }


def _build_detection_table(scores_by_subset: Mapping[str, DetectionScores]) -> ReportTable:
    header = ["subset", "images", "ships", "precision", "recall", "F1", "average precision"]
    rows: list[list[Cell]] = [
        [subset, *(scores[key] for key in ("images", "ships", "precision", "recall", "f1", "average_precision"))]
        for subset, scores in scores_by_subset.items()
    ]
    return ReportTable(header, rows)


def _build_summary_table(scores: Scores) -> ReportTable:
    columns = {"simulated" if scores["simulated"] else "value": cast(SummaryMetrics, scores)}
    if "std" in scores:
        columns["std over folds"] = scores["std"]
    rows: list[list[Cell]] = [
        [title, *(metrics[key] for metrics in columns.values())] for key, title in SUMMARY_METRIC_TITLES.items()
    ]
    return ReportTable(["metric", *columns], rows)


def _build_class_table(scores: Scores) -> ReportTable:
    header = ["true class", "chips", "precision", "recall", "F1"]
    rows: list[list[Cell]] = [
        [name, class_scores["chips"], class_scores["precision"], class_scores["recall"], class_scores["f1"]]
        for name, class_scores in scores["per_class"].items()
    ]
    if len(rows) <= _MAX_CLASS_COLUMN_COUNT:
        header += [f"pred. {name}" for name in scores["classes"]]
        rows = [[*row, *counts] for row, counts in zip(rows, scores["confusion"], strict=True)]
    return ReportTable(header, rows)


def _build_breakdown_table(name_title: str, metrics_by_name: Mapping[str, SummaryMetrics]) -> ReportTable:
    rows: list[list[Cell]] = [
        [name, *(metrics[key] for key in _BREAKDOWN_METRICS)] for name, metrics in metrics_by_name.items()
    ]
    return ReportTable([name_title, *(SUMMARY_METRIC_TITLES[key] for key in _BREAKDOWN_METRICS)], rows)


def _build_coverage_table(coverage_by_level: Mapping[str, Coverage]) -> ReportTable:
    rows: list[list[Cell]] = []
    for level, coverage in coverage_by_level.items():
        class_coverages = coverage["reached"]
        if len(class_coverages) > _MAX_CLASS_COLUMN_COUNT:
            class_coverages = {"worst class": min(class_coverages.values())}
        rows.append([level, *class_coverages.values(), coverage["mean_set_size"]])
    return ReportTable(["nominal coverage", *(f"{name} coverage" for name in class_coverages), "mean set size"], rows)
