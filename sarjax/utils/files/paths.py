"""Path types, checks and locations."""

import os
import re
import shutil
from collections.abc import Sequence
from pathlib import Path

import platformdirs

from sarjax.errors import SarjaxError

StrPath = str | os.PathLike[str]


def to_path_list(paths: StrPath | Sequence[StrPath]) -> list[Path]:
    """Convert one path, or a sequence of paths, to a list."""
    return [Path(paths)] if isinstance(paths, str | os.PathLike) else [Path(path) for path in paths]


def require_local(path: Path) -> None:
    """Raise a `SarjaxError` for a URL such as gs://bucket/run, which would create a local directory named `gs:`."""
    if match := re.fullmatch(r"([a-z][a-z0-9+]+):/(.*)", path.as_posix(), re.DOTALL):
        raise SarjaxError(f"{match[1]}://{match[2]}: is not on this machine. Mount it, and pass the local path")


def is_stream(path: Path) -> bool:
    """Return whether `path` is a pipe, a device or a file descriptor, which is written to and never replaced."""
    is_descriptor = path.absolute().as_posix().startswith(("/dev/std", "/dev/fd/", "/proc/self/fd/"))
    return is_descriptor or (path.exists() and not path.is_file() and not path.is_dir())


def remove_path(path: Path) -> None:
    """Delete a file or a directory tree, if it exists."""
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def get_cache_directory(name: str) -> Path:
    """Return the subdirectory `name` of `$SARJAX_CACHE`, or else of the user's cache directory. It may not exist."""
    return Path(os.environ.get("SARJAX_CACHE") or platformdirs.user_cache_dir("sarjax")) / name


def list_tree_files(path: Path) -> list[Path]:
    """List `path` if it is a file, or else all the files below it, in sorted order."""
    return sorted(file for file in (path, *path.rglob("*")) if file.is_file())
