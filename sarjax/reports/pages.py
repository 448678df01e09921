"""Rendering of self-contained HTML pages, with images as data URLs and all text escaped."""

import base64
import io
import math
from pathlib import Path
from typing import NamedTuple

import jinja2
import numpy as np
from PIL import Image

from sarjax.ops.scaling import to_display
from sarjax.utils.files import write_text

_MAX_THUMBNAIL_SIZE = 256  # pixels


class Thumbnail(NamedTuple):
    """A chip in a gallery, whose [height, width, bands] `pixels` are shown as one image for each band."""

    pixels: np.ndarray
    heading: str
    caption: str


def write_page(path: Path, template: str, **context: object) -> None:
    """Render a Jinja template to a file.

    Args:
        path: The HTML file to write.
        template: A file name in `sarjax/reports/templates`.
        **context: The template's variables. An undefined variable is an error.
    """
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("sarjax.reports"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
    )
    environment.filters["encode_band_urls"] = _encode_band_urls
    write_text(path, environment.get_template(template).render(context))


def encode_data_url(data: bytes, image_format: str) -> str:
    """Return the data URL of an image file's contents. `image_format` is its MIME subtype, such as "svg+xml"."""
    return f"data:image/{image_format};base64,{base64.b64encode(data).decode()}"


def encode_image_url(pixels: np.ndarray, image_format: str = "png") -> str:
    """Encode [height, width] or [height, width, 3] values in [0, 255] as a "png" or "jpeg" data URL."""
    buffer = io.BytesIO()
    Image.fromarray(pixels.astype(np.uint8)).save(buffer, image_format)
    return encode_data_url(buffer.getvalue(), image_format)


def _encode_band_urls(pixels: np.ndarray) -> list[str]:
    stride = math.ceil(max(pixels.shape[:2]) / _MAX_THUMBNAIL_SIZE)
    return [encode_image_url(band) for band in np.moveaxis(to_display(pixels[::stride, ::stride]), -1, 0)]
