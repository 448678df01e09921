"""Embeddings from networks with ImageNet weights (Jafari et al. 2023), with a persistent cache."""

import contextlib
import enum
import functools
import math
import sqlite3
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from flax.typing import VariableDict
from ml_collections import ConfigDict

from sarjax.chips import Chips
from sarjax.config import require_setting
from sarjax.data.resampling import resize_image
from sarjax.errors import format_option, wrap_read_errors
from sarjax.models import Network
from sarjax.ops import bilateral_filter, lee_filter, stretch
from sarjax.ops.precision import with_full_precision
from sarjax.training.imagenet import IMAGENET_MEAN, IMAGENET_STD, ImageNetWeights
from sarjax.utils.files import get_cache_directory
from sarjax.utils.progress import create_progress_bar
from sarjax.utils.threads import map_and_concatenate


class DespeckleFilter(enum.StrEnum):
    """The values of `config.embedding.despeckle`."""

    LEE = "lee"
    BILATERAL = "bilateral"
    NONE = "none"


class ConvNeXtSize(enum.StrEnum):
    """The values of `config.embedding.convnext` that enable a network."""

    SMALL = "small"
    TINY = "tiny"


DESPECKLE_FILTERS: dict[DespeckleFilter, Callable[[jax.Array], jax.Array]] = {
    DespeckleFilter.LEE: lee_filter,
    DespeckleFilter.BILATERAL: bilateral_filter,
    DespeckleFilter.NONE: jnp.asarray,
}

_CHIP_SIZE = 75  # pixels; chips are despeckled at this size
_NETWORK_INPUT_SIZE = 224  # pixels
_PREPROCESSING_VERSION = 1  # in the cache key: increment it when `preprocess_images` changes
_CHIPS_PER_CALL = 64  # a compiled call cannot be interrupted, so this bounds the latency of Ctrl-C
_CPU_BATCH_SIZE = 4  # few feature maps of this size fit in the CPU cache


def create_embedders(settings: ConfigDict) -> list[PretrainedEmbedder]:
    """Create an embedder for every ImageNet network that is enabled.

    Args:
        settings: The section `config.embedding`.

    Raises:
        SarjaxError: If a setting is invalid, or a network's weights are unavailable.
    """
    config = ConfigDict({"embedding": settings})
    convnext, despeckle = settings.convnext, settings.despeckle
    require_setting(
        config, "embedding.convnext", convnext in ("", *ConvNeXtSize), f"{', '.join(ConvNeXtSize)} or empty"
    )
    require_setting(config, "embedding.despeckle", despeckle in DespeckleFilter, f"one of {', '.join(DespeckleFilter)}")
    names = [name for name in ("vgg16", "resnet50") if settings[name]]
    if convnext:
        names.append(f"convnext_{convnext}")
    return [PretrainedEmbedder(name, despeckle, settings.weights) for name in names]


def convert_to_rgb(pixels: jax.Array) -> jax.Array:
    """Convert [..., height, width, bands] pixels to three channels, stretched to [0, 1].

    Two bands are joined by their mean, as in the paper. One band is repeated, and of more the first three are used.
    """
    mean = pixels.mean(-1, keepdims=True)
    return stretch(jnp.concatenate([pixels, mean, mean], -1)[..., :3])


def preprocess_images(pixels: jax.Array, despeckle: DespeckleFilter) -> jax.Array:
    """Convert [chips, height, width, bands] pixels to despeckled, ImageNet-normalised [chips, 224, 224, 3] images."""
    despeckled = DESPECKLE_FILTERS[despeckle](convert_to_rgb(pixels))
    resized = jax.image.resize(despeckled, (len(pixels), _NETWORK_INPUT_SIZE, _NETWORK_INPUT_SIZE, 3), "bilinear")
    return (resized - IMAGENET_MEAN) / IMAGENET_STD


class PretrainedEmbedder:
    """A network with ImageNet weights, as a feature extractor.

    Args:
        name: A key of `TIMM_MODELS`, such as "resnet50".
        despeckle: A value of `DespeckleFilter`.
        weights_directory: The directory that holds the weights. If it is empty, they come from huggingface.co.

    Attributes:
        weights: The weights file, which is read on first use.
        model: The Flax module.
        digest: The checksum of the weights file.

    Raises:
        SarjaxError: If the weights are unavailable.
    """

    def __init__(self, name: str, despeckle: str = DespeckleFilter.LEE, weights_directory: str = "") -> None:
        self.name, self.despeckle = name, DespeckleFilter(despeckle)
        download_hint = f"in the directory that {format_option('config.embedding.weights')} names"
        if name == f"convnext_{ConvNeXtSize.SMALL}":
            download_hint += f", or use {format_option('config.embedding.convnext', ConvNeXtSize.TINY.value)}"
        self.weights = ImageNetWeights.find(name, weights_directory, download_hint)
        self.model, self.digest = self.weights.model, self.weights.digest

    @functools.cached_property
    def variables(self) -> VariableDict:
        """The network's variables, on the default device."""
        return jax.device_put(self.weights.read())

    def embed(self, chips: Chips) -> np.ndarray:
        """Return the [chips, features] embeddings, and compute only those that are not in the cache.

        The cache is keyed by the chip's pixels, the preprocessing and the weights.

        Raises:
            SarjaxError: If the weights or the cache cannot be read.
        """
        cache_name = f"{self.name}-{self.digest[:16]}-{self.despeckle}-{_PREPROCESSING_VERSION}"
        digests = chips.compute_digests()
        with _open_cache(get_cache_directory("embeddings") / cache_name) as cache:
            vectors = _read_cached_vectors(cache, digests)
            missing_indices = {digest: index for index, digest in enumerate(digests) if digest not in vectors}
            with create_progress_bar(None, self.name, total=len(missing_indices), unit="chip") as progress_bar:
                for batch in chips[list(missing_indices.values())].iter_batches(2 * _CHIPS_PER_CALL):
                    rows = [row.tobytes() for row in self.compute(batch)]
                    new_vectors = dict(zip(batch.compute_digests(), rows, strict=True))
                    with cache:  # one transaction for each batch, so that an interrupted run keeps its progress
                        cache.executemany("INSERT OR IGNORE INTO embeddings VALUES (?, ?)", new_vectors.items())
                    vectors |= new_vectors
                    progress_bar.update(len(batch))
        return np.stack([np.frombuffer(vectors[digest], np.float32) for digest in digests])

    def compute(self, chips: Chips) -> np.ndarray:
        """Compute the [chips, features] embeddings without the cache."""
        # At least two concurrent calls, so that one uses the cores that are idle between the other's operations.
        batch_size = min(math.ceil(len(chips) / 2), _CHIPS_PER_CALL)
        compute_batch = functools.partial(self._compute_batch, self.variables)
        return map_and_concatenate(compute_batch, chips.iter_batches(batch_size))

    def _compute_batch(self, variables: VariableDict, chips: Chips) -> np.ndarray:
        padded = np.zeros((_CHIPS_PER_CALL, _CHIP_SIZE, _CHIP_SIZE, len(chips.polarisations)), np.float32)
        padded[: len(chips)] = [resize_image(pixels, _CHIP_SIZE, _CHIP_SIZE) for pixels in chips.pixels]
        return np.asarray(_embed_pixels(self.model, self.despeckle, variables, padded, len(chips)))[: len(chips)]


@functools.partial(jax.jit, static_argnums=(0, 1))
@with_full_precision
def _embed_pixels(
    model: Network, despeckle: DespeckleFilter, variables: VariableDict, pixels: jax.Array, chip_count: int
) -> jax.Array:
    """Embed the first `chip_count` chips. The loop over batches is compiled, so that they share one workspace."""
    batch_size = _CPU_BATCH_SIZE if jax.default_backend() == "cpu" else len(pixels)
    batches = pixels.reshape(-1, batch_size, *pixels.shape[1:])

    def embed_batch(batch: jax.Array) -> jax.Array:
        return model.apply(variables, preprocess_images(batch, despeckle))[1]["embedding"]

    def store_batch(index: jax.Array, embeddings: jax.Array) -> jax.Array:
        return embeddings.at[index].set(embed_batch(batches[index]))

    zeros = jnp.zeros((len(batches), *jax.eval_shape(embed_batch, batches[0]).shape))
    batch_count = -(-chip_count // batch_size)
    return jax.lax.fori_loop(0, batch_count, store_batch, zeros).reshape(len(pixels), -1)


@contextlib.contextmanager
def _open_cache(path: Path) -> Iterator[sqlite3.Connection]:
    path.parent.mkdir(parents=True, exist_ok=True)
    with (
        wrap_read_errors(path, "a cache of embeddings"),
        contextlib.closing(sqlite3.connect(path, timeout=60)) as cache,
    ):
        cache.execute("CREATE TABLE IF NOT EXISTS embeddings (chip TEXT PRIMARY KEY, vector BLOB)")
        yield cache


def _read_cached_vectors(cache: sqlite3.Connection, digests: Iterable[str]) -> dict[str, bytes]:
    query = "SELECT chip, vector FROM embeddings WHERE chip = ?"
    return dict(row for digest in digests for row in cache.execute(query, [digest]))
