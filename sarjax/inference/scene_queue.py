"""Processing of many scenes, with each result saved on disk so that an interrupted command can resume."""

import contextlib
import dataclasses
import functools
import hashlib
import logging
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import msgspec

from sarjax import __version__, registry
from sarjax.errors import SarjaxError, get_first_line
from sarjax.inference.scene_files import list_scene_files
from sarjax.inference.scene_processor import SceneOptions, SceneProcessor, SceneResult
from sarjax.inference.target_files import list_files, list_vector_files
from sarjax.runs.cluster import run_on_cluster
from sarjax.runs.metadata import METADATA_FILE, MODEL_DIRECTORY
from sarjax.utils.files import compute_json_digest, to_builtins, write_bytes
from sarjax.utils.progress import create_progress_bar

log = logging.getLogger(__name__)

_CHECKSUM_BYTES = hashlib.sha256().digest_size


@dataclasses.dataclass(frozen=True)
class SceneJob:
    """A scene to process.

    Attributes:
        paths: The absolute paths of the scene, as `open_scene` takes them.
        result_path: Where its result is saved. The name is a hash of everything that the result depends on.
    """

    paths: tuple[str, ...]
    result_path: Path


class SceneQueue:
    """Processes the scenes that have no valid saved result, and loads the results one at a time.

    Args:
        scenes: The paths of each scene.
        options: For all scenes.
        directory: For the saved results. The caller must have exclusive use of it.

    Attributes:
        jobs: One for each scene, in order.

    Raises:
        SarjaxError: If a model or the area of interest cannot be loaded.
    """

    def __init__(self, scenes: Sequence[Sequence[Path]], options: SceneOptions, directory: Path) -> None:
        source_hashes = registry.compute_source_hashes(*registry.get_registry())
        shared_key = [__version__, to_builtins(options), _get_file_versions(list_option_files(options)), source_hashes]
        self.jobs: list[SceneJob] = []
        for paths in scenes:
            absolute_paths = tuple(str(path.absolute()) for path in paths)
            digest = compute_json_digest([shared_key, absolute_paths, _get_file_versions(list_scene_files(paths))])
            self.jobs.append(SceneJob(absolute_paths, directory / digest[:32]))
        self._options = options
        self._processor = SceneProcessor(options)  # also with a cluster, so that an invalid option fails at once

    def run_jobs(self, cluster: str | None) -> dict[SceneJob, Exception]:
        """Process the unfinished scenes, in this process or on the Dask scheduler at the address `cluster`.

        Returns:
            The error of each scene that failed. If a single scene fails in this process, its error is raised instead.
        """
        pending_jobs = [job for job in self.jobs if _read_result(job.result_path) is None]
        if finished_count := len(self.jobs) - len(pending_jobs):
            log.info("%d of %d scenes are finished already", finished_count, len(self.jobs))
        outcomes = self._run_on_cluster(pending_jobs, cluster) if cluster else self._run_locally(pending_jobs)
        errors = {}
        for job, outcome in create_progress_bar(outcomes, "scenes", total=len(pending_jobs), unit="scene"):
            if isinstance(outcome, bytes):
                write_bytes(job.result_path, outcome)
            else:
                errors[job] = outcome
                if len(self.jobs) > 1:
                    log.error("%s failed: %s", job.paths[0], get_first_line(outcome))
        return errors

    def load_result(self, job: SceneJob) -> SceneResult:
        """Load the result of a job that succeeded, or compute it again if its file has been deleted or corrupted."""
        result = _read_result(job.result_path)
        if result is None:
            log.warning("the saved result of %s is missing or corrupt, so it is computed again", job.paths[0])
            result = self._processor.process_scene(job.paths)
            write_bytes(job.result_path, _encode_result(result))
        return result

    def _run_locally(self, jobs: Sequence[SceneJob]) -> Iterator[tuple[SceneJob, bytes | Exception]]:
        for job in jobs:
            try:
                yield job, _encode_result(self._processor.process_scene(job.paths))
            except Exception as error:
                if len(self.jobs) == 1:
                    raise
                yield job, SarjaxError(get_first_line(error))  # without the traceback, which keeps the arrays alive

    def _run_on_cluster(self, jobs: Sequence[SceneJob], address: str) -> Iterator[tuple[SceneJob, bytes | Exception]]:
        tasks = {job: functools.partial(_process_on_worker, job.paths, self._options) for job in jobs}
        return run_on_cluster(address, tasks)


def list_option_files(options: SceneOptions) -> list[Path]:
    """List the existing files, other than a scene's, that the result of a scene depends on."""
    land_options = options.land_options
    runs = [Path(run) for run in (options.model, options.detector) if run]
    return [
        *list_vector_files([options.positions, options.aoi, land_options.land, land_options.more_land]),
        *list_files([run / name for run in runs for name in (METADATA_FILE, MODEL_DIRECTORY)]),
        *list_files([options.weights, *registry.get_loaded_files()]),
    ]


def _get_file_versions(paths: Iterable[Path]) -> list[tuple[str, int, int, int, int]]:
    """Identify the versions of files. The inode and the change time reveal a replacement that kept size and mtime."""
    versions = []
    for path in paths:
        status = path.stat()
        versions.append((str(path.resolve()), status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino))
    return versions


def _process_on_worker(paths: Sequence[str], options: SceneOptions) -> bytes:
    return _encode_result(SceneProcessor(options).process_scene(paths))


def _encode_result(result: SceneResult) -> bytes:
    """Encode a result as a SHA-256 checksum followed by MessagePack."""
    payload = msgspec.msgpack.encode(result)
    return hashlib.sha256(payload).digest() + payload


def _read_result(path: Path) -> SceneResult | None:
    """Read a saved result, or return None if it is missing or corrupt."""
    with contextlib.suppress(OSError, msgspec.DecodeError):
        data = memoryview(path.read_bytes())
        checksum, payload = data[:_CHECKSUM_BYTES], data[_CHECKSUM_BYTES:]
        if hashlib.sha256(payload).digest() == checksum:
            return msgspec.msgpack.decode(payload, type=SceneResult)
    return None
