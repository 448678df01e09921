"""The self-contained HTML page of `detect`: a map of each scene, and a table of its targets with their thumbnails."""

import base64
import enum
import hashlib
from collections.abc import Iterable, Mapping
from importlib import resources
from pathlib import Path
from typing import Any

from sarjax.detection.detector.ship_detector import CONFIDENCE_THRESHOLD
from sarjax.reports.pages import write_page
from sarjax.reports.scene_preview import ScenePreview
from sarjax.targets.records import Record, format_target, format_undetected_vessels
from sarjax.targets.scene_targets import SceneTargets
from sarjax.targets.target import AisStatus, Target
from sarjax.utils.timestamps import format_timestamp

_MAX_THUMBNAIL_COUNT, _MAX_MAP_COUNT = 20_000, 50  # beyond these, the page has rows without images
_COLUMNS = ("id", "latitude", "longitude", "confidence", "length_m", "flags", "mmsi", "ais_name", "ais_type")


class _PageStatus(enum.StrEnum):
    """The statuses of the page's legend in addition to `AisStatus`. scene.js has a style for each."""

    SHIP = "ship"
    OTHER = "other"
    NOT_DETECTED = "not detected"


def write_scene_page(path: Path, scenes: Iterable[tuple[SceneTargets, ScenePreview | None]]) -> None:
    """Write the page of some scenes, each of which must have a preview."""
    entries: list[dict[str, Any]] = []
    remaining_thumbnail_count, is_simulated = _MAX_THUMBNAIL_COUNT, False
    for scene, preview in scenes:
        assert preview is not None
        thumbnails = preview.thumbnails if len(preview.thumbnails) <= remaining_thumbnail_count else {}
        remaining_thumbnail_count -= len(thumbnails)
        is_simulated |= any(target.classification and target.classification.is_simulated for target in scene.targets)
        entries.append(
            {
                "name": scene.name,
                "time": format_timestamp(scene.time),
                "bands": preview.bands,
                "description": preview.description,
                "size": preview.size,
                "pixelSize": preview.pixel_size,
                "image": preview.image if len(entries) < _MAX_MAP_COUNT else "",
                "rows": _format_rows(scene, preview, thumbnails),
            }
        )
    script = resources.files("sarjax.reports").joinpath("templates/scene.js").read_text(encoding="utf-8")
    write_page(
        path,
        "scene.html",
        title=entries[0]["name"] if len(entries) == 1 else f"{len(entries)} scenes",
        is_simulated=is_simulated,
        scenes=entries,
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def _format_rows(scene: SceneTargets, preview: ScenePreview, thumbnails: Mapping[str, str]) -> list[Record]:
    target_rows = [
        _select_columns(format_target(target))
        | {
            "status": _get_status(target),
            "label": _format_label(target),
            "position": preview.positions[target.id],
            "thumbnail": thumbnails.get(target.id),
        }
        for target in scene.targets
    ]
    vessel_rows = [
        _select_columns(vessel)
        | {
            "status": _PageStatus.NOT_DETECTED,
            "position": preview.project_point(vessel["longitude"], vessel["latitude"]),
        }
        for vessel in format_undetected_vessels([scene])
    ]
    return target_rows + vessel_rows


def _select_columns(record: Record) -> Record:
    return {column: record.get(column) for column in _COLUMNS}


def _get_status(target: Target) -> AisStatus | _PageStatus:
    """Return the status to show. An unmatched target with a low confidence is never shown as a dark vessel."""
    if target.ais_status != AisStatus.MATCHED and target.confidence < CONFIDENCE_THRESHOLD:
        return _PageStatus.OTHER
    return target.ais_status or _PageStatus.SHIP


def _format_label(target: Target) -> str | None:
    classification = target.classification
    if classification is None or classification.label is None:
        return None
    return f"{classification.label} ({classification.probabilities[classification.label]:.2f})"
