"""Benchmark rows for feature extraction and feature selection."""

import functools
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import sarjax
from scripts.benchmarks.timing import Measurement, Options, time_function, time_interleaved


def benchmark_hog(options: Options, temporary_directory: Path) -> Iterator[Measurement]:
    """Time unsigned HOG against scikit-image's, from images in host memory to features in host memory."""
    import skimage.feature

    images = np.random.default_rng(0).random((10_000, 2, 64, 64), np.float32)

    def compute_peer_features() -> np.ndarray:
        return np.array([skimage.feature.hog(band, 6, (16, 16), (2, 2)) for image in images for band in image])

    peer_seconds = time_function(compute_peer_features, run_count=1, warmup_count=0)
    seconds = time_function(lambda: np.asarray(sarjax.ops.hog(images, signed=False)))
    yield Measurement(f"HOG, {len(images):,} chips", seconds, "scikit-image", peer_seconds)


def benchmark_blob_features(options: Options, temporary_directory: Path) -> Iterator[Measurement]:
    """Time the CFAR segmentation and the blob descriptors against SciPy and scikit-image."""
    from sarjax.features.blobs import compute_blob_features
    from scripts import peers

    chips = sarjax.read(options.data_directory / "icebergs" / "mean_band.json.7z")
    bands = [band for pixels in chips.pixels for band in (pixels[..., 0], pixels[..., 1], pixels.sum(-1))]
    peer_seconds = time_function(
        lambda: np.array([peers.compute_blob_features(band) for band in bands]), run_count=1, warmup_count=0
    )
    seconds = time_function(lambda: compute_blob_features(chips))
    yield Measurement(f"CFAR and descriptors, {len(bands):,} bands", seconds, "SciPy, scikit-image", peer_seconds)


def benchmark_mutual_information(options: Options, temporary_directory: Path) -> Iterator[Measurement]:
    """Time the mutual information between each feature and the label against scikit-learn's."""
    from sklearn.feature_selection import mutual_info_classif

    from sarjax.features.selection import compute_mutual_information

    chip_count, feature_count = 1324, 6912
    rng = np.random.default_rng(0)
    features, labels = rng.standard_normal((chip_count, feature_count), np.float32), rng.integers(0, 2, chip_count)
    seconds = time_function(lambda: compute_mutual_information(features, labels))
    peer_seconds = time_function(lambda: mutual_info_classif(features, labels, n_jobs=-1), run_count=1, warmup_count=0)
    description = f"mutual information, {chip_count:,} × {feature_count:,}"
    yield Measurement(description, seconds, "scikit-learn, all cores", peer_seconds)


def benchmark_embeddings(options: Options, temporary_directory: Path) -> Iterator[Measurement]:
    """Time the embeddings of three ImageNet networks against timm's forward pass on CPU."""
    import timm
    import torch

    from sarjax.features.embeddings import PretrainedEmbedder
    from sarjax.training.imagenet import TIMM_MODELS

    chip_count = 16
    chips, images = sarjax.simulate(chip_count, "iceberg"), torch.rand(chip_count, 3, 224, 224)
    for name in ("vgg16", "resnet50", "convnext_tiny"):
        embedder, peer_model = PretrainedEmbedder(name), timm.create_model(TIMM_MODELS[name][1], num_classes=0).eval()
        with torch.inference_mode():
            seconds, peer_seconds = time_interleaved(
                functools.partial(embedder.compute, chips), functools.partial(peer_model, images), run_count=3
            )
        yield Measurement(f"{name} embeddings, {chip_count} chips", seconds, "timm, eager float32", peer_seconds)
