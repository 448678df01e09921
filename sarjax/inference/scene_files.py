"""The files that a scene is read from, including the sidecars that GDAL finds by itself."""

from collections.abc import Sequence
from pathlib import Path

from sarjax.formats.filesets import find_sibling_files
from sarjax.inference.target_files import PAGE_SUFFIXES, list_files
from sarjax.targets import writers


def list_scene_files(paths: Sequence[Path]) -> list[Path]:
    """List the existing files that a scene's pixels, georeference and metadata may be read from.

    Args:
        paths: Of one scene, as `open_scene` takes them.
    """
    candidates = list(paths)
    for path in paths:
        if path.name.lower() == "manifest.safe":
            candidates.append(path.parent)
        elif path.suffix.lower() in (".dim", ".data"):
            candidates += [path.with_suffix(".dim"), path.with_suffix(".data")]
        elif path.is_file():
            rasters = [Path(file.origin) for file in find_sibling_files(path)]
            candidates += [*rasters, *(sidecar for raster in rasters for sidecar in _list_raster_sidecars(raster))]
    # No scene reader reads these formats, and an output may be written into a product's directory.
    output_suffixes = (*writers.SUFFIXES, *PAGE_SUFFIXES, ".shx", ".dbf", ".prj", ".cpg")
    return [
        file
        for candidate in dict.fromkeys(candidates)
        for file in list_files([candidate])
        if file == candidate or file.suffix.lower() not in output_suffixes
    ]


def _list_raster_sidecars(path: Path) -> list[Path]:
    """List the files beside a raster in which GDAL looks for metadata, masks, overviews and a georeference."""
    extension = path.suffix.removeprefix(".").lower()
    appended = (".aux.xml", ".aux", ".msk", ".msk.ovr", ".ovr")
    replacing = (f".{extension[:1]}{extension[-1:]}w", f".{extension}w", ".wld", ".prj", ".tab", ".aux", ".xml")
    return [
        path.with_name(base + spelling)
        for base, suffixes in ((path.name, appended), (path.stem, replacing))
        for suffix in suffixes
        for spelling in (suffix, suffix.upper())
    ]
