import hashlib

import numpy as np
import pytest

import sarjax
from sarjax.data.annotated_images import read_annotated_images
from tests.helpers import encode_image, write_files

IMAGE = np.random.default_rng(0).integers(0, 255, (8, 16), np.uint8)


@pytest.fixture
def yolo_directory(tmp_path):
    """One image with a box, and one without an annotation file."""
    files = {"a.png": encode_image(IMAGE), "a.txt": "0 .5 .5 .25 .25", "b.png": encode_image(IMAGE[::-1])}
    return write_files(tmp_path, files)


def test_annotated_images_fingerprint_has_the_stored_format(yolo_directory):
    images = read_annotated_images([yolo_directory])
    boxes = "[[Box(left=6.0, top=3.0, right=10.0, bottom=5.0, label='ship', outline=())], []]"
    expected = hashlib.sha256(f"{images.chips.compute_fingerprint()} {boxes}".encode()).hexdigest()
    assert images.compute_fingerprint() == expected


def test_read_annotated_images_names_a_class_without_boxes(yolo_directory):
    with pytest.raises(sarjax.SarjaxError, match="no box of the class 'iceberg', only boxes of ship"):
        read_annotated_images([yolo_directory], ["iceberg"])
