"""Protection of the user's files from a command's outputs.

The checksum of every output is recorded in the cache directory. An existing file is replaced only if its checksum is
on record, which shows that sarjax wrote it and it is unmodified, or if the caller passes `overwrite`.
"""

import contextlib
import dataclasses
import logging
import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from filelock import FileLock, Timeout

from sarjax.errors import SarjaxError, format_option
from sarjax.utils.files import (
    TEMPORARY_PREFIX,
    StrPath,
    compute_file_digest,
    compute_json_digest,
    get_cache_directory,
    is_stream,
    list_tree_files,
    remove_path,
    require_local,
    sync_file,
    track_temporary_path,
    wrap_write_errors,
)

log = logging.getLogger(__name__)

_RUN_ENTRIES = frozenset(
    ("run.json", "split.json", "scores.json", "timing.json", "predictions.csv", "metrics.csv", "doubtful.csv")
) | {"report.html", "model", "folds", "figures", "networks", "checkpoints", "tensorboard"}


@dataclasses.dataclass(frozen=True)
class Output:
    """A file or a directory that a command writes.

    Attributes:
        path: The path that the user gave.
        suffixes: The allowed suffixes of a file, in lower case. A name without a suffix is always allowed.
        sidecars: Names of the files beside `path` that belong to it, such as a Shapefile's `.dbf`. Those that the
            command does not write again are deleted, because they would describe the previous output.
        is_directory: Whether the output is a directory.
    """

    path: Path
    suffixes: Sequence[str] = ()
    sidecars: Sequence[str] = ()
    is_directory: bool = False

    @property
    def paths(self) -> list[Path]:
        """The output and its sidecars."""
        return [self.path, *map(self.path.with_name, self.sidecars)]


class OutputWriter:
    """Stages the outputs of `protect_outputs`, and replaces them once all are complete."""

    def __init__(self, outputs: Sequence[Output], overwrite: bool) -> None:
        self._outputs, self._overwrite = outputs, overwrite
        self._staging_paths: dict[Path, Path] = {}

    @contextlib.contextmanager
    def stage(self, path: StrPath) -> Iterator[Path]:
        """Yield the path to write an output to. It has the output's name, and sidecars go beside it.

        Args:
            path: The path of one of the outputs. A pipe or a device is yielded as it is.
        """
        path = Path(path)
        with wrap_write_errors(path):
            if is_stream(path):
                yield path
                return
            staging_directory = _get_hidden_path(path, "staging")
            staging_directory.mkdir(exist_ok=True)
            self._staging_paths[path] = staging_directory / path.name
            yield self._staging_paths[path]

    def commit(self) -> None:
        """Move every staged output into place. `protect_outputs` calls this when its block succeeds."""
        outputs = [output for output in self._outputs if output.path in self._staging_paths]
        for output in outputs:  # again, because a file can be edited while the command runs
            for path in output.paths:
                _require_replaceable(path, self._overwrite)
        moves = [
            (self._staging_paths[output.path].with_name(path.name), path)
            for output in outputs
            for path in reversed(output.paths)  # the main file appears last
        ]
        for source, path in moves:
            if source.exists():
                with wrap_write_errors(path):
                    for file in list_tree_files(source):
                        sync_file(file)
                _record_checksum(source)
        for source, path in moves:
            with wrap_write_errors(path):
                _replace_output(source, path)
        self._staging_paths.clear()


@contextlib.contextmanager
def protect_outputs(
    outputs: Sequence[Output], inputs: Iterable[StrPath | None], overwrite: bool
) -> Iterator[OutputWriter]:
    """Validate and lock a command's outputs before its work starts, and replace them when the block succeeds.

    Args:
        outputs: Everything that the command may write.
        inputs: The files that it reads. None and strings that name no file are ignored.
        overwrite: Whether to replace a file that sarjax did not write, or that was edited.

    Yields:
        The writer whose `stage` gives the path to write each output to.

    Raises:
        SarjaxError: If an output has a wrong suffix, is an input or a part of a run, collides with another output, is
            read-only, is locked by another process, or may not be replaced.
    """
    outputs = [output for output in outputs if not is_stream(output.path)]
    _validate_outputs(outputs, [Path(path) for path in inputs if path is not None and os.path.exists(path)])  # noqa: PTH110
    with contextlib.ExitStack() as stack:
        for output in outputs:
            stack.enter_context(_lock_output(output.path))
            for path in output.paths:
                _require_replaceable(path, overwrite)
        writer = OutputWriter(outputs, overwrite)
        yield writer
        writer.commit()


def _validate_outputs(outputs: Sequence[Output], inputs: Sequence[Path]) -> None:
    previous_paths: list[Path] = []
    for output in outputs:
        require_local(output.path)
        for path in output.paths:
            _require_not_input(path, inputs)
            for other in previous_paths:
                if path.resolve().is_relative_to(other.resolve()) or other.resolve().is_relative_to(path.resolve()):
                    raise SarjaxError(f"{path}: collides with the output {other}. Give each output its own path")
            previous_paths.append(path)
            _require_outside_runs(path)
            _require_permission(path)
        _require_file_type(output)


def _require_not_input(path: Path, inputs: Sequence[Path]) -> None:
    for source in inputs if path.exists() else ():
        if path.samefile(source):
            raise SarjaxError(f"{path}: is also an input. Choose another output path")
        if source.resolve().is_relative_to(path.resolve()):
            raise SarjaxError(f"{path}: is a directory that contains the input {source}. Choose another output path")


def _require_outside_runs(path: Path) -> None:
    resolved_path = path.resolve()
    for directory in resolved_path.parents:
        if resolved_path.relative_to(directory).parts[0] in _RUN_ENTRIES and (directory / "run.json").is_file():
            raise SarjaxError(f"{path}: belongs to the run {directory}. Choose another output path")


def _require_permission(path: Path) -> None:
    resolved_path = path.resolve()
    if resolved_path.exists() and not (resolved_path.stat().st_mode & 0o222 and os.access(resolved_path, os.W_OK)):
        raise SarjaxError(f"{path}: is read-only. Choose another output path")
    parent = next(directory for directory in resolved_path.parents if directory.exists())
    if not parent.is_dir() or not os.access(parent, os.W_OK):
        raise SarjaxError(
            f"{path}: cannot be written, because {parent} is {'read-only' if parent.is_dir() else 'a file'}"
        )


def _require_file_type(output: Output) -> None:
    path = output.path
    if path.exists() and path.is_dir() != output.is_directory:
        actual, expected = ("a file", "a directory") if output.is_directory else ("a directory", "a file")
        raise SarjaxError(f"{path}: is {actual}, but this output is {expected}")
    if output.suffixes and path.suffix and path.suffix.lower() not in output.suffixes:
        raise SarjaxError(f"{path}: the suffix must be {' or '.join(output.suffixes)}, got {path.suffix}")


def _require_replaceable(path: Path, overwrite: bool) -> None:
    if overwrite or not any(file.stat().st_size for file in list_tree_files(path)) or _is_recorded(path):
        return
    raise SarjaxError(
        f"{path}: exists, and sarjax did not write it or it has been edited since. "
        f"Choose another output path, or pass {format_option('overwrite', True)} to replace it"
    )


@contextlib.contextmanager
def _lock_output(path: Path) -> Iterator[None]:
    """Hold a lock file beside the output, so that it also excludes processes with another cache directory."""
    lock_path = _get_hidden_path(path, "lock")
    new_directories = [directory for directory in lock_path.parents if not directory.exists()]
    lock = FileLock(lock_path, timeout=0)
    with contextlib.suppress(Timeout), wrap_write_errors(path):
        lock.acquire()
    try:
        if not lock.is_locked or not lock_path.exists():  # the holder deletes the file just before it releases it
            raise SarjaxError(f"{path}: another process is writing this output")
        with track_temporary_path(lock_path), track_temporary_path(_get_hidden_path(path, "staging")) as staging:
            remove_path(staging)  # left by a process that was killed
            yield
    finally:
        lock.release()
        for directory in new_directories:
            with contextlib.suppress(OSError):  # it is not empty
                directory.rmdir()


def _get_hidden_path(path: Path, purpose: str) -> Path:
    resolved_path = path.resolve()
    return resolved_path.with_name(f"{TEMPORARY_PREFIX}{compute_json_digest(resolved_path.name)[:16]}.{purpose}")


def _replace_output(source: Path, path: Path) -> None:
    destination = path.resolve()
    if not source.exists():
        if destination.exists():
            log.info("deleted %s, which belonged to the previous output", path)
            destination.unlink()
    elif source.is_file() or not destination.exists():
        source.move(destination)
    elif _is_recorded(destination):
        destination.move(source.with_name(f"{source.name}.previous"))  # deleted with the staging directory
        source.move(destination)
    else:
        # A directory that is not on record may hold the user's files, so only the names that collide are replaced.
        for file in list_tree_files(source):
            destination_file = destination / file.relative_to(source)
            destination_file.parent.mkdir(parents=True, exist_ok=True)
            file.move(destination_file)


def _get_record_path(path: Path) -> Path:
    """Return the empty file whose existence records the current contents of a file or a directory."""
    if path.is_dir():
        digests = {file.relative_to(path).as_posix(): compute_file_digest(file) for file in list_tree_files(path)}
        return get_cache_directory("outputs") / compute_json_digest(digests)
    return get_cache_directory("outputs") / compute_file_digest(path)


def _is_recorded(path: Path) -> bool:
    return _get_record_path(path).exists()


def _record_checksum(path: Path) -> None:
    record_path = _get_record_path(path)
    try:
        record_path.parent.mkdir(parents=True, exist_ok=True)
        record_path.touch()
    except OSError as error:
        option = format_option("overwrite", True)
        log.warning("%s: %s, so replacing %s will need %s", record_path.parent, error.strerror, path.name, option)
