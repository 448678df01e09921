"""Texture features: statistics of scale-normalised Gaussian derivatives, at four scales.

One group is computed on the contrast in dB, which clutter dominates, and one on the square root of the amplitude, which
the target dominates. The feature names are stored in runs, and differ from the standard terms.
Below, y is the row index and x the column index.

| stored name | meaning |
|---|---|
| `slope down`, `slope across` | the gradient: Iy, Ix |
| `curve down`, `curve across` | the second derivatives Iyy, Ixx |
| `twist` | the mixed derivative Ixy |
| `spot` | the Laplacian Iyy + Ixx, which is the sum of the Hessian's eigenvalues |
| `ridge` | the Hessian anisotropy √((Iyy − Ixx)² + 4·Ixy²), which is the difference of its eigenvalues |
| `rise to quantile Q` | the smoothed image's quantile Q minus the previous quantile |
| `usual M`, `high M` | the logarithms of the median and the 95th percentile of the magnitude of M |
| `centre M`, `surround M` | the logarithm of the mean magnitude of M in the central disc, and outside it |
| `brightest spot`, `darkest spot` | the minimum and the maximum of the Laplacian |
| `spot skew`, `spot sparsity` | the Laplacian's skewness, and its standard deviation over its mean magnitude |
| `M energy` | the logarithm of the mean square of M |
| `down over across`, `ridge over spot` | the log energy ratios of Iyy to Ixx, and of the anisotropy to the Laplacian |
| `slant` | the mean of Ixy × anisotropy, over the anisotropy's energy |
| `slope down skew`, `slope across skew` | the gradient's skewness about 0 |
| the suffix `scale S` | the σ of the Gaussian, in pixels |
"""

import functools
import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy.ndimage import gaussian_filter1d

from sarjax.utils.threads import map_and_concatenate

_SIGMAS = (0.5, 1, 2, 4)  # in pixels
_CENTER_RADIUS = 0.2  # as a fraction of the image size
_QUANTILE_LEVELS = (0, 0.05, 0.25, 0.5, 0.75, 0.95, 1)
_EPSILON = 1e-6
_CHUNK_SIZE = 8  # images; their derivatives then fit in the CPU cache

type _NamedFeatures = Iterator[tuple[str, np.ndarray]]
"""The stored name of every feature, with its [images] values."""


class _Derivatives(NamedTuple):
    """Gaussian derivatives at one scale, each [images, pixels] and multiplied by σ to the power of its order."""

    smoothed: np.ndarray
    gradient_y: np.ndarray
    gradient_x: np.ndarray
    second_derivative_y: np.ndarray
    second_derivative_x: np.ndarray
    mixed_derivative: np.ndarray

    def get_gradient_by_name(self) -> dict[str, np.ndarray]:
        """Return the gradient's components by their stored names."""
        return {"slope down": self.gradient_y, "slope across": self.gradient_x}

    def get_hessian_by_name(self) -> dict[str, np.ndarray]:
        """Return the Hessian's components by their stored names."""
        return {
            "curve down": self.second_derivative_y,
            "curve across": self.second_derivative_x,
            "twist": self.mixed_derivative,
        }

    def compute_laplacian(self) -> np.ndarray:
        return self.second_derivative_y + self.second_derivative_x

    def compute_hessian_anisotropy(self) -> np.ndarray:
        return np.sqrt((self.second_derivative_y - self.second_derivative_x) ** 2 + 4 * self.mixed_derivative**2)


def list_texture_feature_names(polarisations: Sequence[str]) -> list[str]:
    """Return the column names of `compute_texture_features`, such as "VH high twist, scale 2"."""
    names = [name for name, _ in _iter_features(np.zeros((1, 8, 8), np.float32))]
    return [f"{band or 'band'} {name}" for band in polarisations for name in names]


def compute_texture_features(images_db: np.ndarray) -> np.ndarray:
    """Compute the texture features of every band. They are invariant to a calibration offset in dB.

    Args:
        images_db: [images, size, size, bands] in dB, with the target at the centre.

    Returns:
        [images, features × bands], in the order of `list_texture_feature_names`.
    """

    def compute_chunk(chunk: np.ndarray) -> np.ndarray:
        return np.stack([values for _, values in _iter_features(chunk)], 1)

    bands = np.moveaxis(images_db, -1, 1).reshape(-1, *images_db.shape[1:3]).astype(np.float32)
    chunks = np.split(bands, range(_CHUNK_SIZE, len(bands), _CHUNK_SIZE))
    return map_and_concatenate(compute_chunk, chunks).reshape(len(images_db), -1)


def _iter_features(images_db: np.ndarray) -> _NamedFeatures:
    contrast_db = images_db - np.median(images_db, (1, 2), keepdims=True)
    root_amplitude = 10 ** (contrast_db / 40) - 1  # 0 at the median
    for sigma in _SIGMAS:
        features = itertools.chain(
            _iter_contrast_features(contrast_db, sigma), _iter_amplitude_features(root_amplitude, sigma)
        )
        for name, values in features:
            yield f"{name}, scale {sigma}", values


def _iter_contrast_features(contrast_db: np.ndarray, sigma: float) -> _NamedFeatures:
    derivatives = _compute_derivatives(contrast_db, sigma)
    quantile_gaps = np.diff(_compute_quantiles(derivatives.smoothed, _QUANTILE_LEVELS))
    for level, gap in zip(_QUANTILE_LEVELS[1:], quantile_gaps.T, strict=True):
        yield f"rise to quantile {level}", gap

    hessian = derivatives.get_hessian_by_name()
    for name, values in (derivatives.get_gradient_by_name() | hessian).items():
        log_median, log_percentile_95 = np.log(_compute_quantiles(np.abs(values), (0.5, 0.95)) + _EPSILON).T
        yield f"usual {name}", log_median
        yield f"high {name}", log_percentile_95

    laplacian = derivatives.compute_laplacian()
    magnitudes = {name: np.abs(values) for name, values in hessian.items()}
    magnitudes["ridge"] = derivatives.compute_hessian_anisotropy()
    offsets = np.linspace(-0.5, 0.5, contrast_db.shape[-1])
    center_mask = np.hypot(offsets[:, None], offsets).ravel() < _CENTER_RADIUS
    for region, mask in (("centre", center_mask), ("surround", ~center_mask)):
        mean_weights = (mask / mask.sum()).astype(np.float32)
        for name, magnitude in magnitudes.items():
            yield f"{region} {name}", np.log(magnitude @ mean_weights + _EPSILON)
        region_laplacian = laplacian[:, mask]
        yield f"{region} brightest spot", region_laplacian.min(1)
        yield f"{region} darkest spot", region_laplacian.max(1)
        yield f"{region} spot skew", _compute_skewness(region_laplacian - region_laplacian.mean(1, keepdims=True))
        yield f"{region} spot sparsity", region_laplacian.std(1) / (np.abs(region_laplacian).mean(1) + _EPSILON)


def _iter_amplitude_features(root_amplitude: np.ndarray, sigma: float) -> _NamedFeatures:
    derivatives = _compute_derivatives(root_amplitude, sigma)
    anisotropy = derivatives.compute_hessian_anisotropy()
    responses = derivatives.get_hessian_by_name() | {"ridge": anisotropy, "spot": derivatives.compute_laplacian()}
    energies = {name: np.mean(values * values, 1) + _EPSILON for name, values in responses.items()}
    for name, energy in energies.items():
        yield f"{name} energy", np.log(energy)
    yield "down over across", np.log(energies["curve down"] / energies["curve across"])
    yield "ridge over spot", np.log(energies["ridge"] / energies["spot"])

    # These three change sign under a reflection, so they capture the direction of a tall target's layover.
    yield "slant", np.mean(derivatives.mixed_derivative * anisotropy, 1) / energies["ridge"]
    for name, gradient in derivatives.get_gradient_by_name().items():
        yield f"{name} skew", _compute_skewness(gradient)


def _compute_derivatives(images: np.ndarray, sigma: float) -> _Derivatives:
    matrices = _build_filter_matrices(images.shape[-1], sigma)
    y_derivatives = [matrix @ images for matrix in matrices]

    def compute_derivative(y_order: int, x_order: int) -> np.ndarray:
        return (y_derivatives[y_order] @ matrices[x_order].T).reshape(len(images), -1)

    return _Derivatives(
        smoothed=compute_derivative(0, 0),
        gradient_y=compute_derivative(1, 0),
        gradient_x=compute_derivative(0, 1),
        second_derivative_y=compute_derivative(2, 0),
        second_derivative_x=compute_derivative(0, 2),
        mixed_derivative=compute_derivative(1, 1),
    )


@functools.cache
def _build_filter_matrices(size: int, sigma: float) -> list[np.ndarray]:
    """Return the 1-D filters of orders 0 to 2 as matrices, since a product is several times faster than filtering."""
    identity = np.eye(size, dtype=np.float32)
    return [gaussian_filter1d(identity, sigma, axis=0, order=order) * sigma**order for order in range(3)]


def _compute_quantiles(values: np.ndarray, levels: Sequence[float]) -> np.ndarray:
    """Return the [rows, levels] nearest-rank quantiles of every row."""
    return np.sort(values)[:, np.round(np.multiply(levels, values.shape[1] - 1)).astype(int)]


def _compute_skewness(values: np.ndarray) -> np.ndarray:
    """Return the skewness of every row about 0. It is 0 for a row of zeros."""
    squares = values * values
    return np.mean(squares * values, 1) / (np.mean(squares, 1) + _EPSILON) ** 1.5
