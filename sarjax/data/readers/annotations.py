"""Parsers of bounding-box annotations in the Pascal VOC, YOLO and COCO formats."""

import json
import posixpath
import re
from collections import defaultdict
from collections.abc import Container, Iterator, Sequence
from typing import NamedTuple

import yaml
from lxml import etree

from sarjax.errors import SarjaxError, wrap_read_errors
from sarjax.formats.archives import File
from sarjax.formats.conventions import split_band_name
from sarjax.formats.text import decode_text

type Polygon = tuple[tuple[float, float], ...]

_DEFAULT_LABEL = "ship"
_YOLO_LINE_PATTERN = re.compile(r"\s*\d+(\.0*)?(\s+[-+.\de]+){4,}\s*")
_YOLO_CLASS_FILE_NAMES = ("classes.txt", "obj.names", "classes.names")
_COCO_START_PATTERN = re.compile(rb'\W*\{\s*"(info|licenses?|images|annotations|categories|type)"')
_SNIFF_BYTES = 4096


class Box(NamedTuple):
    """An axis-aligned bounding box, with x to the right and y downwards from the image's top-left corner.

    Attributes:
        left: The minimum x.
        top: The minimum y.
        right: The maximum x.
        bottom: The maximum y.
        label: The class name.
        polygon: The (x, y) vertices of the object's polygon, or empty if the annotation has only a box.
    """

    left: float
    top: float
    right: float
    bottom: float
    label: str
    polygon: Polygon = ()

    def scale(self, x_factor: float, y_factor: float) -> Box:
        """Return the box with its coordinates multiplied by the factors."""
        polygon = tuple((x * x_factor, y * y_factor) for x, y in self.polygon)
        left, right = self.left * x_factor, self.right * x_factor
        return Box(left, self.top * y_factor, right, self.bottom * y_factor, self.label, polygon)


class ImageAnnotation(NamedTuple):
    """The boxes of one image.

    Attributes:
        image_name: A path whose last component is the image's base name. Its directories are those of the annotation,
            and distinguish images with the same base name.
        file: The annotation file.
        boxes: The boxes, in pixels unless `is_relative`.
        is_relative: Whether the coordinates are fractions of the image's size, as in YOLO.
    """

    image_name: str
    file: File
    boxes: list[Box]
    is_relative: bool = False

    def get_pixel_boxes(self, row_count: int, column_count: int) -> list[Box]:
        """Return the boxes in pixels, for an image of this shape.

        Raises:
            SarjaxError: If the centre of a box is outside the image.
        """
        boxes = [box.scale(column_count, row_count) for box in self.boxes] if self.is_relative else self.boxes
        for box in boxes:
            x, y = (box.left + box.right) / 2, (box.top + box.bottom) / 2
            if not (0 <= y < row_count and 0 <= x < column_count):
                raise SarjaxError(
                    f"{self.file.origin}: the box centred at x={x:g}, y={y:g} lies outside the image of "
                    f"{row_count} rows and {column_count} columns"
                )
        return boxes


def read_annotations(files: Sequence[File], base_names: Container[str]) -> Iterator[ImageAnnotation]:
    """Parse the annotation files among `files`, and ignore files in other formats.

    Args:
        files: The files of a directory tree or an archive.
        base_names: The base names of the images. A Pascal VOC or YOLO file is read only if it has one of them.

    Raises:
        SarjaxError: If a file starts like an annotation file but is invalid.
    """
    yolo_annotations = []
    for file in files:
        image_name = _get_image_name(file.name)
        has_image = posixpath.basename(image_name) in base_names
        if file.has_suffix(".json"):
            yield from _read_coco_file(file)
        elif has_image and file.has_suffix(".xml"):
            if b"<annotation" in file.read_head(_SNIFF_BYTES):
                yield ImageAnnotation(image_name, file, _read_voc_file(file))
        elif has_image and file.has_suffix(".txt"):
            lines = _read_lines(file)
            if not lines or _YOLO_LINE_PATTERN.fullmatch(lines[0]):
                with wrap_read_errors(file.origin, "a YOLO file"):
                    boxes = [_parse_yolo_line(line) for line in lines if line.strip()]
                yolo_annotations.append(ImageAnnotation(image_name, file, boxes, is_relative=True))
    yield from _resolve_yolo_labels(yolo_annotations, files)


def _get_image_name(path: str) -> str:
    """Return a path without its suffix and band name."""
    name, _ = split_band_name(posixpath.splitext(path.replace("\\", "/"))[0])
    return name


def _read_lines(file: File) -> list[str]:
    return decode_text(file.read()).strip().splitlines()


def _parse_polygon(coordinates: Sequence[float]) -> Polygon:
    """Convert x, y, x, y, ... to vertices, or to an empty polygon if there are fewer than three."""
    return tuple(zip(coordinates[::2], coordinates[1::2], strict=False)) if len(coordinates) >= 6 else ()


def _read_voc_file(file: File) -> list[Box]:
    boxes = []
    with wrap_read_errors(file.origin, "a Pascal VOC file"):
        for element in etree.fromstring(file.read()).iterfind(".//object/bndbox"):
            left, top, right, bottom = (float(element.findtext(tag)) for tag in ("xmin", "ymin", "xmax", "ymax"))
            boxes.append(Box(left, top, right, bottom, element.getparent().findtext("name") or _DEFAULT_LABEL))
    return boxes


def _parse_yolo_line(line: str) -> Box:
    """Parse `class x y width height [score]` or `class x y x y x y ...`. The box's label is the class index."""
    class_index, *values = map(float, line.split())
    label = str(int(class_index))
    if polygon := _parse_polygon(values):
        xs, ys = zip(*polygon, strict=True)
        return Box(min(xs), min(ys), max(xs), max(ys), label, polygon)
    x, y, width, height = values[:4]
    return Box(x - width / 2, y - height / 2, x + width / 2, y + height / 2, label)


def _resolve_yolo_labels(annotations: Sequence[ImageAnnotation], files: Sequence[File]) -> Iterator[ImageAnnotation]:
    """Replace class indices by class names. Without a list of names, a sole class 0 is `ship`."""
    class_indices = {box.label for annotation in annotations for box in annotation.boxes}
    class_names = _read_yolo_class_names(files) if class_indices else {}
    if not class_names and class_indices == {"0"}:
        class_names = {"0": _DEFAULT_LABEL}
    for annotation in annotations:
        boxes = [box._replace(label=class_names.get(box.label, f"class {box.label}")) for box in annotation.boxes]
        yield annotation._replace(boxes=boxes)


def _read_yolo_class_names(files: Sequence[File]) -> dict[str, str]:
    """Return the class names by class index, from the first text file or YAML file that lists them."""
    for file in files:
        names = None
        if posixpath.basename(file.name).lower() in _YOLO_CLASS_FILE_NAMES:
            names = _read_lines(file)
        elif file.has_suffix(".yaml", ".yml"):
            with wrap_read_errors(file.origin, "YAML"):
                document = yaml.safe_load(file.read())
            names = document.get("names") if isinstance(document, dict) else None
        if names:
            indexed_names = names.items() if isinstance(names, dict) else enumerate(names)
            return {str(index): str(name) for index, name in indexed_names}
    return {}


def _read_coco_file(file: File) -> list[ImageAnnotation]:
    """Return the annotation of each listed image, or an empty list if the JSON file is not in COCO's format."""
    if not _COCO_START_PATTERN.match(file.read_head(_SNIFF_BYTES)):
        return []
    with wrap_read_errors(file.origin, "a COCO file"):
        document = json.loads(file.read())
        if not {"images", "annotations"} <= set(document):
            return []
        class_names = {category["id"]: str(category["name"]) for category in document.get("categories", [])}
        boxes_by_image_id = defaultdict(list)
        for instance in document["annotations"]:
            left, top, width, height = instance["bbox"]
            label = class_names.get(instance.get("category_id"), _DEFAULT_LABEL)
            segmentation = instance.get("segmentation")  # a list of polygons, or a dictionary with an RLE mask
            has_one_polygon = isinstance(segmentation, list) and len(segmentation) == 1
            polygon = _parse_polygon(segmentation[0]) if has_one_polygon else ()
            boxes_by_image_id[instance["image_id"]].append(Box(left, top, left + width, top + height, label, polygon))
        prefix = posixpath.splitext(file.name)[0]  # may name the split, as in instances_val.json
        return [
            ImageAnnotation(f"{prefix}/{_get_image_name(image['file_name'])}", file, boxes_by_image_id[image["id"]])
            for image in document["images"]
        ]
