"""`detect`: from the files of scenes to a table of targets, a page and chips."""

import contextlib
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np

from sarjax.ais.sources import list_ais_files
from sarjax.detection.structures import flag_listed_structures, flag_recurring_targets, read_structures
from sarjax.errors import SarjaxError, format_option, get_first_line
from sarjax.formats.archives import File
from sarjax.inference.ais_matching import match_scenes
from sarjax.inference.chip_export import MANIFEST_NAME, write_chips
from sarjax.inference.scene_files import list_scene_files
from sarjax.inference.scene_processor import SceneOptions
from sarjax.inference.scene_queue import SceneJob, SceneQueue, list_option_files
from sarjax.inference.target_files import (
    PAGE_SUFFIXES,
    describe_target_output,
    list_ais_paths,
    list_vector_files,
    require_scene_extra,
)
from sarjax.reports.scene_page import write_scene_page
from sarjax.scene.land import COASTLINE, LandMaskOptions
from sarjax.scene.listing import list_scenes
from sarjax.targets.records import TargetList
from sarjax.targets.scene_targets import SceneTargets, filter_by_confidence
from sarjax.targets.writers import write_targets
from sarjax.utils.files import StrPath, is_stream, remove_path, to_path_list
from sarjax.utils.outputs import Output, protect_outputs
from sarjax.utils.text import UniqueNames
from sarjax.utils.timestamps import parse_timestamp


def detect(
    scene: StrPath | Sequence[StrPath],
    output: StrPath | None = None,
    *,
    ais: StrPath | Sequence[StrPath] | None = None,
    model: StrPath | None = None,
    detector: StrPath | None = None,
    min_confidence: float = 0,
    bands: str | None = None,
    unit: str | None = None,
    time: str | None = None,
    aoi: StrPath | None = None,
    land: StrPath | None = COASTLINE,
    more_land: StrPath | None = None,
    land_buffer: float = 100,
    structures: StrPath | None = None,
    false_alarm_rate: float = 1e-9,
    positions: StrPath | None = None,
    coverage: float | None = None,
    chips: StrPath | None = None,
    page: StrPath | None = None,
    cluster: str | None = None,
    allow_simulated: bool = False,
    weights: StrPath | None = None,
    overwrite: bool = False,
) -> TargetList:
    """Detect and measure the targets in scenes, and optionally classify them and match them with AIS.

    With an `output` and several scenes, a repeated call skips the scenes that an interrupted or partly failed call
    finished, unless an input has changed.

    Args:
        scene: Sentinel-1 GRD products, rasters or images, or directories of them.
        output: A `.geojson`, `.csv`, `.gpkg`, `.kml` or `.shp` file to write the targets to.
        ais: Files, zip archives or directories of AIS reports to match the targets with.
        model: The run directory of a classifier for the targets.
        detector: The run directory of a ship detector, in place of the built-in one.
        min_confidence: From 0 to 1. Targets with a lower confidence are dropped.
        bands: The polarisations of the bands in order, such as "vv,vh", if the files do not name them.
        unit: The unit of the pixel values, as in `read`, if it cannot be inferred.
        time: The acquisition time of a single scene in ISO 8601, if neither its metadata nor its name has it.
        aoi: The area of interest: "west,south,east,north" in degrees, or a vector file.
        land: "coastline" for the built-in land mask, a vector file of land polygons, or "none" or None.
        more_land: A vector file of polygons to mask in addition to `land`.
        land_buffer: The metres by which the land mask is widened.
        structures: A vector file or a table of fixed structures, near which targets get the flag `structure`.
        false_alarm_rate: Of the CFAR, per pixel and band, from 1e-15 to 1e-3.
        positions: A vector file or a table of points to score and classify, in place of a search.
        coverage: Adds the column `possible`, the conformal prediction set of `model` with this coverage.
        chips: A directory to write each target's chip to, with a manifest `labels.csv` that `train` reads.
        page: An `.html` file to write a map and a table of the targets to.
        cluster: The address of a Dask scheduler whose workers process the scenes.
        allow_simulated: Whether `model` may have been trained on simulated chips only.
        weights: The directory of the ImageNet weights that `model` needs, if it is an ensemble that uses them.
        overwrite: Whether to replace an output that sarjax did not write, or that was edited.

    Returns:
        A dict for each target, whose keys are the output's columns. The list's attribute `searched` has the total
        areas, and `undetected` has a dict for each undetected vessel that transmitted AIS within the searched area.

    Raises:
        SarjaxError: If an argument or an input is invalid, or an output may not be replaced. If only some scenes fail,
            the others are written before the error names the failed ones.
        OSError: If an output cannot be written, in which case the previous outputs are kept.
    """
    require_scene_extra("detect")
    options = SceneOptions(
        model=_make_absolute(model),
        detector=_make_absolute(detector),
        bands=bands,
        unit=unit,
        land_options=LandMaskOptions(_resolve_land(land), _make_absolute(more_land), land_buffer),
        aoi=_make_absolute(aoi),
        false_alarm_rate=false_alarm_rate,
        min_confidence=min_confidence,
        positions=_make_absolute(positions),
        coverage=coverage,
        time=parse_timestamp(time, format_option("time")) if time else None,
        allow_simulated=allow_simulated,
        weights=_make_absolute(weights),
        has_ais=bool(ais),
        encodes_chips=bool(chips),
        renders_preview=bool(page),
    )
    paths, ais_paths = to_path_list(scene), to_path_list(ais or [])
    scene_paths, ais_files = _exclude_chips(list_scenes(paths, bands), paths, chips), list_ais_files(ais_paths)
    if time and len(scene_paths) > 1:
        raise SarjaxError(
            f"{format_option('time')} is for one scene, got {len(scene_paths)}. "
            "Put each scene's time in its name, as in 20240305T172000"
        )
    structure_geometries = read_structures(Path(structures)) if structures else None
    inputs = [
        *paths,
        *list_ais_paths(ais_paths, ais_files),
        *list_option_files(options),
        *list_vector_files([structures]),
    ]
    inputs += [file for paths_of_scene in scene_paths for file in list_scene_files(paths_of_scene)]

    with (
        protect_outputs(_describe_outputs(output, page, chips), inputs, overwrite) as writer,
        _open_result_directory(Path(output) if output and len(scene_paths) > 1 else None) as result_directory,
    ):
        queue = SceneQueue(scene_paths, options, result_directory)
        job_errors = queue.run_jobs(cluster)
        scenes_by_job = _load_scenes(queue, [job for job in queue.jobs if job not in job_errors])
        if not scenes_by_job and not job_errors:
            raise SarjaxError(f"{aoi}: no scene lies in this area of interest")
        scenes, ais_errors = _annotate_scenes(list(scenes_by_job.values()), structure_geometries, ais_files)
        scenes = [result.replace_targets(filter_by_confidence(result.targets, min_confidence)) for result in scenes]
        targets = [target for result in scenes for target in result.targets]
        errors = [(Path(job.paths[0]).name, error) for job, error in job_errors.items()] + list(ais_errors.items())
        if scenes and len(errors) < len(queue.jobs):
            if output:
                with writer.stage(output) as path:
                    write_targets(path, targets, scenes, has_ais=bool(ais_files))
            # Chips and previews are loaded one scene at a time, to bound the memory.
            if chips:
                with writer.stage(chips) as path:
                    write_chips(path, zip(scenes, (queue.load_result(job).chips for job in scenes_by_job), strict=True))
            if page:
                with writer.stage(page) as path:
                    previews = (queue.load_result(job).preview for job in scenes_by_job)
                    write_scene_page(path, zip(scenes, previews, strict=True))
            writer.commit()  # before an error is raised, and before the saved results are deleted
        _raise_scene_errors(errors, len(queue.jobs))
    return TargetList(targets, scenes)


def _resolve_land(land: StrPath | None) -> str | None:
    if land == "none":
        return None
    return COASTLINE if land == COASTLINE else _make_absolute(land)


def _make_absolute(path: StrPath | None) -> str | None:
    """Make the path of an existing file absolute, for a worker with another working directory."""
    if path is None:
        return None
    return str(Path(path).absolute() if Path(path).exists() else path)


def _exclude_chips(scenes: list[list[Path]], user_paths: Sequence[Path], chips: StrPath | None) -> list[list[Path]]:
    """Drop the chips that an earlier call wrote below one of the scenes' directories, which would count as scenes."""
    if not chips or not (Path(chips) / MANIFEST_NAME).is_file():
        return scenes
    directory = Path(chips).resolve()
    if any(path.resolve().is_relative_to(directory) for path in user_paths):
        return scenes
    return [paths for paths in scenes if paths[0].resolve().parent != directory] or scenes


def _describe_outputs(output: StrPath | None, page: StrPath | None, chips: StrPath | None) -> list[Output]:
    outputs = [describe_target_output(output)] if output else []
    if page:
        outputs.append(Output(Path(page), PAGE_SUFFIXES))
    if chips:
        outputs.append(Output(Path(chips), is_directory=True))
    return outputs


@contextlib.contextmanager
def _open_result_directory(output: Path | None) -> Iterator[Path]:
    """Yield a hidden directory beside `output` that is kept if the block fails, or else a temporary directory.

    The caller must hold the lock of `output`.
    """
    if output is None or is_stream(output):
        with tempfile.TemporaryDirectory() as temporary_directory:
            yield Path(temporary_directory)
        return
    directory = output.with_name(f".{output.name}.scenes")
    yield directory
    remove_path(directory)


def _load_scenes(queue: SceneQueue, jobs: Sequence[SceneJob]) -> dict[SceneJob, SceneTargets]:
    """Load the targets of the scenes within the area of interest, and make the scenes' names unique."""
    names = UniqueNames()
    return {job: scene.rename(names.allocate(scene.name)) for job in jobs if (scene := queue.load_result(job).scene)}


def _annotate_scenes(
    scenes: list[SceneTargets], structures: np.ndarray | None, ais_files: Sequence[File]
) -> tuple[list[SceneTargets], Mapping[str, SarjaxError]]:
    """Run the stages that need no pixels, and also return the errors of matching with AIS by scene name."""
    if structures is not None:
        scenes = [scene.replace_targets(flag_listed_structures(scene.targets, structures)) for scene in scenes]
    errors: Mapping[str, SarjaxError] = {}
    if ais_files and scenes:
        scenes, errors = match_scenes(scenes, ais_files)
    return flag_recurring_targets(scenes), errors


def _raise_scene_errors(errors: Sequence[tuple[str, Exception]], scene_count: int) -> None:
    if errors and scene_count == 1:
        raise errors[0][1]
    if errors:
        causes = "; ".join(f"{name} ({get_first_line(error)})" for name, error in errors)
        raise SarjaxError(f"{len(errors)} of {scene_count} scenes failed: {causes}")
