"""The run directory. It belongs to one experiment, has one writer at a time, and verifies each file by checksum."""

import dataclasses
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from sarjax.errors import SarjaxError, format_option, wrap_read_errors
from sarjax.runs.metadata import FORMAT_VERSION, METADATA_FILE, MODEL_DIRECTORY, RunMetadata, format_differences
from sarjax.runs.migration import migrate_metadata
from sarjax.utils.files import (
    TEMPORARY_PREFIX,
    StrPath,
    compute_file_digest,
    compute_json_digest,
    from_builtins,
    list_tree_files,
    read_json,
    remove_path,
    require_local,
    to_builtins,
    write_json,
)


@dataclasses.dataclass
class RunDirectory:
    """A run directory and its metadata.

    The methods name an entry, which is a file or a subdirectory, by its relative path. An entry is finished once
    `mark_finished` has recorded its checksums.

    Attributes:
        path: The directory.
        metadata: The contents of its `run.json`.
    """

    path: Path
    metadata: RunMetadata

    @classmethod
    def open(cls, directory: StrPath) -> RunDirectory:
        """Read the metadata of an existing run, without writing to it.

        Raises:
            SarjaxError: If `run.json` is missing, damaged or of a newer format.
        """
        path = Path(directory)
        metadata_path = path / METADATA_FILE
        if not metadata_path.is_file():
            raise SarjaxError(f"{path}: is not a run directory: it has no {METADATA_FILE}")
        values = read_json(metadata_path)
        with wrap_read_errors(metadata_path, "run metadata"):
            values = migrate_metadata(values, path)
            if values.pop("checksum", None) != compute_json_digest(values):
                raise SarjaxError(f"{metadata_path}: has been edited or damaged: its checksum does not match")
            return cls(path, from_builtins(values, RunMetadata))

    @property
    def model_digest(self) -> str:
        """One hash of all the files of the saved model."""
        return compute_json_digest(self.get_digests(MODEL_DIRECTORY))

    def get_digests(self, name: str) -> dict[str, str]:
        """Return the recorded checksum of each file of an entry, which has none until it is finished."""
        return {file: digest for file, digest in self.metadata.files.items() if f"{file}/".startswith(f"{name}/")}

    def find_corrupt_file(self, name: str) -> Path | None:
        """Return the first recorded file of an entry that is missing or fails its checksum, if any."""
        for file, digest in self.get_digests(name).items():
            path = self.path / file
            if not path.is_file() or compute_file_digest(path) != digest:
                return path
        return None

    def is_intact(self, name: str) -> bool:
        """Return whether an entry is finished and matches its checksums."""
        return bool(self.get_digests(name)) and not self.find_corrupt_file(name)

    def get_verified_path(self, name: str) -> Path:
        """Return the path of an entry.

        Raises:
            SarjaxError: If the entry is unfinished, or one of its files is missing or fails its checksum.
        """
        if not self.get_digests(name):
            raise SarjaxError(f"{self.path}: has no {name}, because it did not finish. Run the same command to resume")
        if corrupt_path := self.find_corrupt_file(name):
            raise SarjaxError(f"{corrupt_path}: is missing or damaged")
        return self.path / name

    def read_json[T](self, name: str, value_type: type[T]) -> T:
        """Verify a JSON file as `get_verified_path` does, and decode it as `value_type`."""
        return read_json(self.get_verified_path(name), value_type)

    def mark_finished(self, *names: str) -> None:
        """Record the checksums of these entries in `run.json`. An entry that does not exist is ignored."""
        digests = dict(self.metadata.files)
        for name in names:
            entry = self.path / name
            for path in list_tree_files(entry):
                digests[path.relative_to(self.path).as_posix()] = compute_file_digest(path)
        self.write_metadata(dataclasses.replace(self.metadata, files=digests))

    def write_metadata(self, metadata: RunMetadata) -> None:
        """Replace the metadata, in memory and in `run.json`."""
        self.metadata = metadata
        values = {"format_version": FORMAT_VERSION, **to_builtins(metadata)}
        write_json(self.path / METADATA_FILE, values | {"checksum": compute_json_digest(values)})


def get_default_directory(metadata: RunMetadata) -> Path:
    """Return a path derived from the experiment's identity, so that only the same experiment uses it again."""
    name = f"{metadata.config['name']}-simulated" if metadata.domain.simulated else metadata.config["name"]
    return Path("checkpoints") / f"{name}-{compute_json_digest(metadata.identity)[:8]}"


@contextmanager
def lock_run_directory(directory: Path, metadata: RunMetadata) -> Iterator[RunDirectory]:
    """Create or reopen the run of an experiment, and hold its lock within the block.

    Args:
        directory: A new or empty directory, or a run of the same experiment.
        metadata: The experiment. An existing run keeps its stored metadata, except for the location of the data.

    Yields:
        The run.

    Raises:
        SarjaxError: If the directory holds other files or another experiment, or another process has locked it.
    """
    require_local(directory)
    _open_existing_run(directory, metadata)  # so that a directory which is refused gets no lock file
    directory.mkdir(parents=True, exist_ok=True)
    lock = FileLock(directory / ".lock", timeout=0)
    try:
        lock.acquire()
    except Timeout:
        raise SarjaxError(f"{directory}: another process is writing to this run") from None
    try:
        run = _open_existing_run(directory, metadata)
        for temporary_path in directory.glob(f"{TEMPORARY_PREFIX}*"):  # left by a process that was killed
            remove_path(temporary_path)
        if run is None:
            run = RunDirectory(directory, metadata)
            run.write_metadata(metadata)
        elif metadata.data.paths and metadata.data.paths != run.metadata.data.paths:  # the data has moved
            run.write_metadata(dataclasses.replace(run.metadata, data=metadata.data))
        yield run
    finally:
        lock.release()


def _open_existing_run(directory: Path, metadata: RunMetadata) -> RunDirectory | None:
    """Open the run of this experiment, or return None if the directory is new or empty."""
    advice = f"Choose a new {format_option('workdir')}"
    if not (directory / METADATA_FILE).exists():
        if directory.is_file() or any(not path.name.startswith(".") for path in directory.glob("*")):
            raise SarjaxError(f"{directory}: is not empty and not a run directory. {advice}")
        return None
    run = RunDirectory.open(directory)
    if differences := format_differences(run.metadata.identity, metadata.identity):
        raise SarjaxError(f"{directory}: holds another run ({differences} differs). {advice}")
    return run
