"""Grouping of raster files into images, by their names."""

import dataclasses
import posixpath
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from sarjax.errors import SarjaxError
from sarjax.formats.archives import File
from sarjax.formats.conventions import (
    BandRole,
    list_sibling_stems,
    parse_file_name,
    split_auxiliary_name,
    split_band_name,
)
from sarjax.formats.rasters import DISPLAY_IMAGE_SUFFIXES, RASTER_SUFFIXES


@dataclasses.dataclass
class FileSet:
    """The files of one image.

    Attributes:
        name: Their common path, without the polarisation and the suffix.
        bands: The backscatter files by the polarisation in their names; "" for a name without one.
        incidence_file: The raster of incidence angles, if there is one.
    """

    name: str
    bands: dict[str, File]
    incidence_file: File | None = None

    @property
    def files(self) -> list[File]:
        """The backscatter files, and then the raster of incidence angles."""
        return [*self.bands.values(), self.incidence_file] if self.incidence_file else list(self.bands.values())


def group_file_sets(files: Iterable[File]) -> list[FileSet]:
    """Group raster files by image. Other file types, and an image's previews, masks and DEM, are omitted.

    Raises:
        SarjaxError: If two equally suitable files contain the same band of an image.
    """
    files_by_image: dict[str, dict[str, list[File]]] = defaultdict(lambda: defaultdict(list))
    for file in files:
        if file.has_suffix(*RASTER_SUFFIXES):
            name, polarisation = split_band_name(posixpath.splitext(file.name)[0])
            files_by_image[name][polarisation].append(file)
    file_sets = {name: FileSet(name, _select_band_files(candidates)) for name, candidates in files_by_image.items()}
    for name, file_set in list(file_sets.items()):
        image_name, role = split_auxiliary_name(name)
        if role != BandRole.BACKSCATTER and image_name in file_sets and "" in file_set.bands:
            del file_sets[name]
            auxiliary_file = file_set.bands[""]
            if role == BandRole.INCIDENCE_ANGLE and not auxiliary_file.has_suffix(*DISPLAY_IMAGE_SUFFIXES):
                file_sets[image_name].incidence_file = auxiliary_file
    return list(file_sets.values())


def find_sibling_files(path: Path) -> list[File]:
    """Return the file at `path`, and then the other files of the same image in its directory."""
    stems = list_sibling_stems(path.stem) if path.suffix.lower() in RASTER_SUFFIXES else []
    siblings = [File.from_path(sibling) for sibling in map(path.with_stem, stems) if sibling.is_file()]
    return [File.from_path(path), *siblings]


def _select_band_files(files_by_band: dict[str, list[File]]) -> dict[str, File]:
    """Select one file for each band. A file without a polarisation is a preview if others have one."""
    named_files = {band: files for band, files in files_by_band.items() if band}
    selected_files = {}
    for band, files in (named_files or files_by_band).items():
        best, *others = sorted(files, key=_rank_file)
        is_ambiguous = others and _rank_file(others[0]) == _rank_file(best)
        if is_ambiguous and not parse_file_name(best.name).unsupported_reason:
            raise SarjaxError(f"{best.origin} and {others[0].origin} are the same band of one image. Remove one")
        selected_files[band] = best
    return selected_files


def _rank_file(file: File) -> tuple[bool, bool]:
    """Return a sort key that puts measurements before images for display."""
    return bool(parse_file_name(file.name).unsupported_reason), file.has_suffix(*DISPLAY_IMAGE_SUFFIXES)
