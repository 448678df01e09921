"""Atomic writes: an output is written to a temporary path, and then renamed."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from sarjax.utils.files.paths import StrPath, is_stream, remove_path

TEMPORARY_PREFIX = ".sarjax-"
"""The start of the name of every temporary file and directory beside an output."""

_temporary_paths: set[Path] = set()


@contextmanager
def atomic_write(path: Path) -> Iterator[Path]:
    """Yield a temporary path for a file or a directory, which replaces `path` if the block succeeds.

    Args:
        path: The destination. Its parent directories are created, and a symbolic link is followed. A pipe or a device
            is yielded as it is.
    """
    if is_stream(path):
        with wrap_write_errors(path):
            yield path
        return
    destination = path.resolve()
    destination.parent.mkdir(parents=True, exist_ok=True)
    name = f"{TEMPORARY_PREFIX}{uuid.uuid4().hex[:8]}{destination.suffix}"
    with track_temporary_path(destination.with_name(name)) as temporary_path, wrap_write_errors(path):
        yield temporary_path
        if temporary_path.is_file():
            sync_file(temporary_path)
        temporary_path.replace(destination)


def write_bytes(path: Path, data: bytes) -> None:
    """Write a binary file atomically."""
    with atomic_write(path) as temporary_path:
        temporary_path.write_bytes(data)


def write_text(path: Path, text: str) -> None:
    """Write a UTF-8 file atomically. Surrogates, as in an undecodable file name, become backslash escapes."""
    write_bytes(path, text.encode(errors="backslashreplace"))


def sync_file(path: Path) -> None:
    """Flush a file to disk, so that a deferred write error is raised before the file replaces another."""
    with path.open("rb+") as file:
        os.fsync(file.fileno())


@contextmanager
def track_temporary_path(path: Path) -> Iterator[Path]:
    """Delete `path` when the block ends, or earlier when `remove_temporary_paths` is called."""
    _temporary_paths.add(path)
    try:
        yield path
    finally:
        remove_path(path)
        _temporary_paths.discard(path)


def remove_temporary_paths() -> None:
    """Delete the unfinished files of a process that is about to exit without unwinding its stack."""
    for path in list(_temporary_paths):
        with suppress(OSError):
            remove_path(path)


@contextmanager
def wrap_write_errors(path: StrPath) -> Iterator[None]:
    """Set `path` as the file name of an `OSError` that names no file, or a temporary one."""
    try:
        yield
    except OSError as error:
        if error.filename is None or TEMPORARY_PREFIX in str(error.filename):
            error.strerror = error.strerror or str(error)
            error.filename = str(path)
        raise
