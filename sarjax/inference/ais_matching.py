"""The AIS stage of `detect` and `match`: one pass over the AIS files serves all scenes."""

import dataclasses
import logging
from collections import Counter
from collections.abc import Sequence

import numpy as np

from sarjax.ais.database import AisDatabase, SearchWindow, open_database
from sarjax.ais.status import assign_ais_status, compute_search_window
from sarjax.errors import SarjaxError
from sarjax.formats.archives import File
from sarjax.targets.scene_targets import SceneTargets
from sarjax.targets.target import AisStatus

log = logging.getLogger(__name__)


def match_scenes(
    scenes: Sequence[SceneTargets], ais_files: Sequence[File]
) -> tuple[list[SceneTargets], dict[str, SarjaxError]]:
    """Give every target an AIS status, and list each scene's undetected vessels.

    Returns:
        The scenes in the same order, and the error of each scene that the files have no report for, by its name. The
        targets of such a scene have the status `unknown`.

    Raises:
        SarjaxError: If an AIS file is unreadable.
    """
    windows = [compute_search_window(scene) for scene in scenes]
    matched_scenes, errors = [], {}
    with open_database(ais_files, [window for window in windows if window]) as database:
        for scene, window in zip(scenes, windows, strict=True):
            try:
                matched_scenes.append(_match_scene(scene, database, window) if window else _mark_unknown(scene))
            except SarjaxError as error:
                matched_scenes.append(_mark_unknown(scene))
                errors[scene.name] = error
        if database.skipped:
            counts = ", ".join(f"{count} ({reason})" for reason, count in database.skipped.items())
            log.warning("AIS reports skipped: %s", counts)
    if len(errors) < len(scenes):
        log.info("%s", _format_summary(matched_scenes))
    return matched_scenes, errors


def _match_scene(scene: SceneTargets, database: AisDatabase, window: SearchWindow) -> SceneTargets:
    reports = database.query_reports(window, scene.name)
    if not len(reports.mmsi):
        log.warning("%s: the AIS of %s has no vessel near it", scene.name, database.origin)
    return assign_ais_status(scene, reports, window.time)


def _mark_unknown(scene: SceneTargets) -> SceneTargets:
    return scene.replace_targets(dataclasses.replace(target, ais_status=AisStatus.UNKNOWN) for target in scene.targets)


def _format_summary(scenes: Sequence[SceneTargets]) -> str:
    targets = [target for scene in scenes for target in scene.targets]
    status_counts = Counter(target.ais_status for target in targets).most_common()
    parts = [
        ", ".join(f"{count} {status}" for status, count in status_counts) or "no target",
        f"{sum(len(scene.undetected) for scene in scenes)} vessels not detected",
    ]
    if distances := [target.ais_match.distance for target in targets if target.ais_match]:
        parts.append(f"median match distance {np.median(distances):.0f} m")
    return f"AIS: {'; '.join(parts)}"
