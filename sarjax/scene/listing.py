"""Discovery of the scenes in a list of files and directories."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from sarjax.bands import parse_bands
from sarjax.errors import SarjaxError
from sarjax.formats.archives import File
from sarjax.formats.conventions import split_band_name
from sarjax.formats.filesets import FileSet, group_file_sets
from sarjax.formats.rasters import DISPLAY_IMAGE_SUFFIXES, open_raster
from sarjax.scene.opening import MAX_SCENE_SIZE, is_raster_file
from sarjax.utils.files import StrPath


def list_scenes(paths: Sequence[StrPath], bands: str | None = None) -> list[list[Path]]:
    """List the distinct scenes in some paths.

    Args:
        paths: Products, rasters, and directories, which are searched recursively.
        bands: The polarisations, as in `sarjax.read`. That many single-band rasters are the bands of one scene.

    Returns:
        For each scene, the paths to pass to `open_scene`.

    Raises:
        SarjaxError: If a path does not exist, or is a directory without a scene.
    """
    unique_paths = list(dict.fromkeys(map(Path, paths)))
    if missing_paths := [path for path in unique_paths if not path.exists()]:
        raise SarjaxError(f"{missing_paths[0]}: no such file or directory")
    rasters = [path for path in unique_paths if is_raster_file(path)]
    file_sets = _group_rasters(rasters)
    if len(file_sets) > 1 and len(rasters) == len(unique_paths) and _are_bands_of_one_scene(rasters, bands):
        return [rasters]
    scenes = [_get_paths(file_set) for file_set in file_sets]
    for path in unique_paths:
        if path not in rasters:
            nested_scenes = list(_walk_scenes(path))
            if not nested_scenes:
                raise SarjaxError(f"{path}: contains no Sentinel-1 product, raster or image")
            scenes += nested_scenes
    return list({tuple(path.resolve() for path in scene): scene for scene in scenes}.values())


def _group_rasters(rasters: Sequence[Path]) -> list[FileSet]:
    return group_file_sets(File.from_path(path, path.as_posix()) for path in rasters)


def _get_paths(file_set: FileSet) -> list[Path]:
    return [Path(file.origin) for file in file_set.files]


def _are_bands_of_one_scene(rasters: Sequence[Path], bands: str | None) -> bool:
    """Recognise bands whose file names differ in more than the polarisation, as in a SAFE product, or lack it."""
    polarisations = [split_band_name(path.stem)[1] for path in rasters]
    if all(polarisations):
        return len(set(polarisations)) == len(polarisations)
    return len(rasters) == len(parse_bands(bands)) and all(map(_has_one_band, rasters))


def _has_one_band(path: Path) -> bool:
    raster = open_raster(File.from_path(path), MAX_SCENE_SIZE)
    raster.close()
    return len(raster.bands) == 1


def _walk_scenes(path: Path) -> Iterator[list[Path]]:
    """Yield the paths of each scene at or below `path`."""
    is_product = (path / "measurement").is_dir() or (path / "annotation").is_dir() or path.suffix == ".data"
    if not path.is_dir() or is_product:
        yield [path]
        return
    children = sorted(child for child in path.iterdir() if not child.name.startswith((".", "__MACOSX")))
    file_sets = _group_rasters([child for child in children if is_raster_file(child)])
    containers = [child for child in children if _is_container(child) and not _is_cyclic_link(child)]
    nested_scenes = [scene for container in containers for scene in _walk_scenes(container)]
    measurement_sets = [
        file_set
        for file_set in file_sets
        if not all(file.has_suffix(*DISPLAY_IMAGE_SUFFIXES) for file in file_set.files)
    ]
    # Display images beside other scenes are previews.
    yield from map(_get_paths, measurement_sets if measurement_sets or nested_scenes else file_sets)
    yield from nested_scenes


def _is_container(path: Path) -> bool:
    """Return whether `path` is a zip or a directory, other than the data directory of a BEAM-DIMAP header."""
    return path.suffix.lower() == ".zip" or (path.is_dir() and path.suffix != ".data")


def _is_cyclic_link(path: Path) -> bool:
    return path.is_symlink() and path.parent.resolve().is_relative_to(path.resolve())
