"""The files that `detect` and `match` read and write, and the packages that they need for them."""

import importlib.util
from collections.abc import Iterable, Sequence
from pathlib import Path

from sarjax.errors import SarjaxError
from sarjax.formats import vectors
from sarjax.formats.archives import File, list_directory
from sarjax.targets import writers
from sarjax.utils.files import StrPath, list_tree_files
from sarjax.utils.outputs import Output

PAGE_SUFFIXES = (".html", ".htm")

_SCENE_EXTRA_PACKAGES = ("shapely", "pyogrio", "duckdb", "pyais")


def require_scene_extra(command: str) -> None:
    """Raise a `SarjaxError` that names `command` unless the packages of the `scene` extra are installed."""
    if not all(map(importlib.util.find_spec, _SCENE_EXTRA_PACKAGES)):
        raise SarjaxError(f"{command} needs sarjax's scene extra: pip install '.[scene]'")


def describe_target_output(output: StrPath) -> Output:
    """Describe a file of targets and its sidecars for `protect_outputs`."""
    path = Path(output)
    return Output(path, writers.SUFFIXES, writers.list_sidecar_names(path) if path.name else ())


def list_vector_files(paths: Iterable[StrPath | None]) -> list[Path]:
    """List the existing files of some tables or vector data sets, such as all parts of a Shapefile."""
    candidates = []
    for path in (Path(path) for path in paths if path):
        sidecars = vectors.list_sidecar_paths(path)
        candidates += [path, *sidecars, *(sidecar.with_suffix(sidecar.suffix.upper()) for sidecar in sidecars)]
    return list_files(candidates)


def list_ais_paths(paths: Sequence[Path], files: Sequence[File]) -> list[Path]:
    """List the user's AIS paths, and those of the `files` in them that are not members of an archive."""
    return [*paths, *(Path(file.origin) for file in files if file.is_on_disk)]


def list_files(paths: Iterable[StrPath | None]) -> list[Path]:
    """List the paths that are files, and the files below those that are directories. Others are ignored."""
    files = []
    for path in (Path(path) for path in paths if path):
        if path.is_file():
            files.append(path)
        elif path.is_dir():
            try:
                files += [Path(file.origin) for file in list_directory(path)]
            except SarjaxError:  # its reader reports that, so that one bad scene does not stop the others
                files += list_tree_files(path)
    return files
