"""Detection of a data set's layout, and dispatch of its files to the readers."""

import functools
import operator
import posixpath
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from sarjax import registry
from sarjax.bands import POLARISATION_PAIRS, Bands, find_band_indices
from sarjax.chips import Chips
from sarjax.data.options import ReadOptions
from sarjax.data.readers import manifest, opensarship
from sarjax.data.readers.image_folder import ImageFolder
from sarjax.data.readers.kaggle import is_kaggle_file, read_kaggle_file
from sarjax.data.readers.results import ChipRecord, LazyChips, ReadResult, ReadWarning, iter_records
from sarjax.errors import SarjaxError, format_option, wrap_read_errors
from sarjax.formats.archives import File, iter_containers, list_directory
from sarjax.formats.filesets import find_sibling_files
from sarjax.utils.files import StrPath
from sarjax.utils.text import SPLIT_ALIASES
from sarjax.utils.threads import THREAD_COUNT

type _ReadTask = Callable[[], Iterable[ReadResult]]

_TFDS_PREFIX = "tfds:"
_MAX_LISTED_FILES = 3  # per suffix, in the warning about unread files
_SIDECAR_SUFFIXES = (".aux.xml", ".ovr", ".msk", ".tfw", ".pgw", ".jgw", ".wld", ".prj")  # GDAL reads them implicitly
_ARCHIVE_SUFFIXES = (".7z", ".rar", ".tar", ".gz", ".tgz", ".bz2", ".xz")


def parse_tfds_name(path: StrPath) -> str:
    """Return NAME if `path` is `tfds:NAME`, and otherwise ""."""
    text = str(path)
    return text.removeprefix(_TFDS_PREFIX) if text.startswith(_TFDS_PREFIX) else ""


def read_path(path: Path, options: ReadOptions, requested_bands: Bands) -> Iterable[ReadResult]:
    """Read a file, archive or directory with the readers for its layout.

    Args:
        path: The data set.
        options: The options of the readers.
        requested_bands: The bands that will be selected, or empty if they are not yet known. Scenes without them, or
            by default without VV+VH, are returned as `LazyChips`.

    Returns:
        The readers' results in file order. Files are decoded during iteration.

    Raises:
        SarjaxError: If `path` does not exist, its layout is ambiguous, or a file is invalid.
    """
    if not path.exists():
        raise SarjaxError(f"{path}: no such file or directory")
    if options.reader:
        return _run_custom_reader(options.reader, path)
    if path.is_dir():
        return _read_directory(path, options, requested_bands)
    if path.suffix.lower() in manifest.SUFFIXES:
        return manifest.Manifest(path).read(options)
    if path.suffix.lower() == ".json":
        return read_kaggle_file(File.from_path(path))
    return _read_files(find_sibling_files(path), options, requested_bands)


def _run_custom_reader(name: str, path: Path) -> Iterator[ChipRecord]:
    """Call a registered function that returns `Chips` or yields batches of `Chips`."""
    if name not in registry.get_registry():
        raise SarjaxError(f"{format_option('reader', name)} is not registered: {registry.REGISTRATION_HINT}")
    with wrap_read_errors(path, f"chips by {name}"):
        result = registry.get_registry()[name](path)
        for batch in [result] if isinstance(result, Chips) else result:
            if not isinstance(batch, Chips):
                raise TypeError(f"expected sarjax.Chips, got {type(batch).__name__}")
            yield from iter_records(batch)


def _read_directory(directory: Path, options: ReadOptions, requested_bands: Bands) -> Iterator[ReadResult]:
    """Read a directory through its top-level manifests if it has any, and otherwise by its files."""
    files = list_directory(directory)
    manifest_files = [file for file in files if "/" not in file.name and _is_implicit_manifest(file)]
    if not manifest_files:
        yield from _read_files(files, options, requested_bands)
        return
    splits = [_find_split_name(file.name) for file in manifest_files] if len(manifest_files) > 1 else [""]
    if len(manifest_files) > 1 and not all(splits):
        names = ", ".join(file.name for file in manifest_files)
        raise SarjaxError(f"{directory}: contains several manifests ({names}). Pass the path of one")
    used_names = {file.name for file in manifest_files}
    for file, split in zip(manifest_files, splits, strict=True):
        split_manifest = manifest.Manifest(Path(file.origin), split)
        used_names |= split_manifest.image_paths
        yield from split_manifest.read(options)
    yield from _report_unread_files(files, used_names)


def _is_implicit_manifest(file: File) -> bool:
    """Return whether a file is used as a manifest without being passed by name, which a .txt file is not."""
    return not file.has_suffix(".txt") and manifest.is_manifest(file)


def _find_split_name(file_name: str) -> str:
    """Return the split that a word of the file name denotes, as in `labels_test.csv`, or ""."""
    words = posixpath.splitext(file_name)[0].lower().replace("-", "_").split("_")
    return next((SPLIT_ALIASES[word] for word in words if word in SPLIT_ALIASES), "")


def _read_files(files: list[File], options: ReadOptions, requested_bands: Bands) -> Iterator[ReadResult]:
    """Read files and zip archives in order, while a thread pool decodes a bounded number of scenes ahead."""
    tasks = _iter_read_tasks(files, options, requested_bands)
    with ThreadPoolExecutor(THREAD_COUNT) as executor:
        for results in executor.map(operator.call, tasks, buffersize=2 * THREAD_COUNT):
            yield from results


def _iter_read_tasks(files: list[File], options: ReadOptions, requested_bands: Bands) -> Iterator[_ReadTask]:
    """Yield one task per OpenSARShip scene, and one for the other files of each directory tree or zip archive.

    The latter only creates a generator. The consumer decodes its chips one at a time, since their number is unbounded.
    """
    has_archives = any(file.has_suffix(".zip") for file in files)
    for container_index, members in enumerate(iter_containers(files)):
        scenes = opensarship.find_scenes(members)
        for scene in scenes:
            yield functools.partial(_read_or_defer_scene, scene, options, requested_bands)
        has_other_data = bool(scenes) or (has_archives and container_index == 0)
        yield functools.partial(_read_other_files, _exclude_scene_files(members, scenes), options, has_other_data)


def _read_or_defer_scene(
    scene: opensarship.SceneDirectory, options: ReadOptions, requested_bands: Bands
) -> Iterable[ReadResult]:
    read_scene = functools.partial(opensarship.read_scene, scene, options.label)
    if find_band_indices(requested_bands or POLARISATION_PAIRS[0], scene.polarisations) is None:
        return [LazyChips(scene.polarisations, len(scene.patches), read_scene)]
    return read_scene()


def _exclude_scene_files(files: list[File], scenes: Sequence[opensarship.SceneDirectory]) -> list[File]:
    """Drop the files in the scenes' directories, except archives, which may contain further data."""
    prefixes = tuple(posixpath.join(scene.directory, "") for scene in scenes)
    return [file for file in files if not file.name.startswith(prefixes) or file.has_suffix(*_ARCHIVE_SUFFIXES)]


def _read_other_files(files: list[File], options: ReadOptions, has_other_data: bool) -> Iterator[ReadResult]:
    """Read the images and the Kaggle files among `files`, and report the rest."""
    kaggle_files = [file for file in files if is_kaggle_file(file)]
    images = ImageFolder(files, has_other_data or bool(kaggle_files))
    if images.file_sets and (manifest_file := next(filter(_is_implicit_manifest, files), None)):
        raise SarjaxError(
            f"{manifest_file.origin}: is a manifest in a subdirectory or an archive. "
            "Extract it if necessary, and pass its path"
        )
    yield from _report_unread_files(files, {file.name for file in (*kaggle_files, *images.used_files)})
    yield from images.read(options)
    for file in kaggle_files:
        yield from read_kaggle_file(file)


def _report_unread_files(files: Sequence[File], used_names: set[str]) -> Iterator[ReadWarning]:
    """Yield one warning that lists the files which no reader used, if there are any."""
    dimap_directories = tuple(f"{name.removesuffix('.dim')}.data/" for name in used_names if name.endswith(".dim"))
    names_by_suffix = defaultdict(list)
    for file in files:
        is_sidecar = file.has_suffix(*_SIDECAR_SUFFIXES) or file.name.startswith(dimap_directories)
        if file.name not in used_names and not is_sidecar:
            names_by_suffix[posixpath.splitext(file.name)[1].lower()].append(file.name)
    if names_by_suffix:
        summaries = (_format_unread_files(names, suffix) for suffix, names in names_by_suffix.items())
        yield ReadWarning(f"not read: {'; '.join(summaries)}")


def _format_unread_files(names: Sequence[str], suffix: str) -> str:
    summary = ", ".join(names[:_MAX_LISTED_FILES])
    if len(names) > _MAX_LISTED_FILES:
        summary += f" and {len(names) - _MAX_LISTED_FILES} more"
    if suffix in manifest.SUFFIXES and suffix != ".txt":
        summary += " (no table with a column of image files: vv, vh, hh, hv or file)"
    return summary
