"""The reader of image directories: one subdirectory per class and optionally per split, or images with boxes."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np

from sarjax.data.options import ReadOptions
from sarjax.data.readers.annotation_matching import match_annotations
from sarjax.data.readers.annotations import Box
from sarjax.data.readers.image import read_image
from sarjax.data.readers.results import NO_BOX, ChipRecord, ReadResult, ReadWarning
from sarjax.formats.archives import File
from sarjax.formats.filesets import FileSet, group_file_sets
from sarjax.formats.rasters import DISPLAY_IMAGE_SUFFIXES
from sarjax.utils.text import SPLIT_ALIASES, normalize_name

BOX_CHIP_SIZE = 75
"""The size in pixels of a chip that is cropped around a box, as in the Kaggle iceberg data set."""

_PREVIEW_PATTERN = re.compile(r"(^|/)[^/]*(preview|quick-?look|thumbnail|overview)s?(/|$)", re.IGNORECASE)
_ROUNDING_EPSILON = 1e-9  # a centre that was converted from relative coordinates may be just below an integer


class ImageFolder:
    """The images among a list of files, with their labels, splits and annotations.

    Args:
        files: The files of a directory tree or an archive.
        has_other_data: Whether another reader finds chips beside them, which marks a few display images as previews.

    Attributes:
        file_sets: The files of each image.
    """

    def __init__(self, files: Sequence[File], has_other_data: bool) -> None:
        self.file_sets = _drop_previews(group_file_sets(files), has_other_data)
        self._image_names = [file_set.name for file_set in self.file_sets]
        self._annotations = match_annotations(self._image_names, files) if self.file_sets else {}
        self._is_yolo = any(annotation.is_relative for annotation in self._annotations.values())

    @property
    def used_files(self) -> list[File]:
        """The image files and the annotation files."""
        image_files = [file for file_set in self.file_sets for file in file_set.files]
        return image_files + [annotation.file for annotation in self._annotations.values()]

    def read(self, options: ReadOptions) -> Iterator[ReadResult]:
        """Yield one chip per image, or one per box if there are annotations and `options.whole_images` is false."""
        labels, splits = _infer_labels_and_splits(self._image_names)
        has_subdirectories = any("/" in name for name in self._image_names)
        if has_subdirectories and not self._annotations and not any(labels.values()):
            yield ReadWarning(
                "the subdirectories define no classes: expected one level of class directories, "
                "optionally within train, val and test"
            )
        for file_set in self.file_sets:
            for result in read_image(file_set, options):
                if not isinstance(result, ChipRecord):
                    yield result
                    continue
                chip = result.chip._replace(label=labels[file_set.name], split=splits[file_set.name])
                record = result._replace(chip=chip)
                yield from self._apply_annotation(record, options.whole_images) if self._annotations else [record]

    def _apply_annotation(self, record: ChipRecord, whole_images: bool) -> Iterable[ReadResult]:
        annotation = self._annotations.get(record.chip.id)
        boxes = annotation.get_pixel_boxes(*record.chip.pixels.shape[:2]) if annotation else []
        if whole_images and (annotation or self._is_yolo):  # YOLO omits the file of an image without objects
            return [record._replace(boxes=boxes)]
        return _crop_boxes(record, boxes) if boxes else [NO_BOX]


def _drop_previews(file_sets: list[FileSet], has_other_data: bool) -> list[FileSet]:
    """Drop display images that are a small part of the data, or that are named as previews, unless nothing remains."""
    display_names = {
        file_set.name
        for file_set in file_sets
        if "" in file_set.bands and file_set.bands[""].has_suffix(*DISPLAY_IMAGE_SUFFIXES)
    }
    other_count = len(file_sets) - len(display_names)
    if (other_count or has_other_data) and len(display_names) <= max(3, 2 * other_count):
        return [file_set for file_set in file_sets if file_set.name not in display_names]
    preview_names = set(filter(_PREVIEW_PATTERN.search, display_names))
    return [file_set for file_set in file_sets if file_set.name not in preview_names] or file_sets


def _infer_labels_and_splits(image_names: Sequence[str]) -> tuple[dict[str, str], dict[str, str]]:
    """Return the label and the split of each image from its directories. Splits count only if there are several."""
    directories = {name: [normalize_name(component) for component in name.split("/")[:-1]] for name in image_names}
    splits = {name: _find_innermost_split(components) for name, components in directories.items()}
    if len(set(splits.values()) - {""}) < 2:
        return _infer_labels(directories), dict.fromkeys(image_names, "")
    class_directories = {
        name: [component for component in components if component not in SPLIT_ALIASES]
        for name, components in directories.items()
    }
    return _infer_labels(class_directories), splits


def _find_innermost_split(components: Sequence[str]) -> str:
    return next((SPLIT_ALIASES[component] for component in reversed(components) if component in SPLIT_ALIASES), "")


def _infer_labels(directories: Mapping[str, Sequence[str]]) -> dict[str, str]:
    """Label each image by its directory, if all class directories have one parent.

    Otherwise no image is labelled: in `cargo/march/x`, either directory could be the class. An image in the parent
    directory itself has no label.
    """
    max_depth = max(map(len, directories.values()), default=0)
    parents = {tuple(components[:-1]) for components in directories.values() if len(components) == max_depth}
    class_paths = {
        name: components for name, components in directories.items() if components and tuple(components) not in parents
    }
    labels = dict.fromkeys(directories, "")
    if len(parents) == 1 and all(len(components) == max_depth for components in class_paths.values()):
        labels |= {name: components[-1] for name, components in class_paths.items()}
    return labels


def _crop_boxes(record: ChipRecord, boxes: Sequence[Box]) -> Iterator[ChipRecord]:
    """Crop a chip around the centre of each box, with reflection padding. The chips of one image form a group."""
    image, margin = record.chip, BOX_CHIP_SIZE // 2
    padded = np.pad(image.pixels, ((margin, margin), (margin, margin), (0, 0)), "reflect")
    for box_number, box in enumerate(boxes, 1):
        row = int((box.top + box.bottom) / 2 + _ROUNDING_EPSILON)
        column = int((box.left + box.right) / 2 + _ROUNDING_EPSILON)
        pixels = padded[row : row + BOX_CHIP_SIZE, column : column + BOX_CHIP_SIZE].copy()
        chip = image._replace(pixels=pixels, id=f"{image.id}/{box_number}", label=box.label, group=image.id)
        yield record._replace(chip=chip)
