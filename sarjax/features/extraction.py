"""The base learners' input: stateless feature extraction, then a transformer that is fitted to one training set."""

import dataclasses
from typing import NamedTuple

import numpy as np
from ml_collections import ConfigDict
from scipy.special import ndtri

from sarjax.chips import Chips
from sarjax.config.ensemble_parts import has_feature_learners
from sarjax.data.input_spec import InputSpec
from sarjax.features.descriptors import compute_descriptors, list_descriptor_names
from sarjax.features.embeddings import create_embedders
from sarjax.features.selection import select_informative_features

_QUANTILE_LEVELS = np.linspace(0.005, 0.995, 100)


class RawFeatures(NamedTuple):
    """Features that depend on one chip only, so that all folds share one computation.

    Attributes:
        embeddings: [chips, embedding features], which are subject to feature selection.
        embedding_names: The column names of `embeddings`.
        descriptors: [chips, descriptors], all of which are used.
        descriptor_names: The column names of `descriptors`.
    """

    embeddings: np.ndarray
    embedding_names: list[str]
    descriptors: np.ndarray
    descriptor_names: list[str]

    def select(self, index: np.ndarray) -> RawFeatures:
        """Return the rows of the chips that a boolean mask or an index array selects."""
        return self._replace(embeddings=self.embeddings[index], descriptors=self.descriptors[index])

    def with_embedding(self, name: str, values: np.ndarray) -> RawFeatures:
        """Return a copy with the [chips, features] `values` appended to `embeddings`, as "NAME 0", "NAME 1" …"""
        names = self.embedding_names + [f"{name} {column}" for column in range(values.shape[1])]
        return self._replace(embeddings=np.hstack([self.embeddings, values]), embedding_names=names)


class FeatureExtractor:
    """Computes the descriptors and the ImageNet embeddings that an ensemble's config enables.

    Args:
        config: A complete ensemble config.
        input_spec: The properties of the training chips.

    Attributes:
        embedders: The enabled ImageNet networks. It is empty if no learner takes features.

    Raises:
        SarjaxError: If `config.embedding` is invalid, or ImageNet weights are unavailable.
    """

    def __init__(self, config: ConfigDict, input_spec: InputSpec) -> None:
        self._config, self._input_spec = config, input_spec
        self.embedders = create_embedders(config.embedding) if has_feature_learners(config) else []

    def __call__(self, chips: Chips) -> RawFeatures:
        """Extract the features of `chips`. They have no columns if no learner takes features."""
        empty = np.zeros((len(chips), 0), np.float32)
        if not has_feature_learners(self._config):
            return RawFeatures(empty, [], empty, [])
        settings = self._config.descriptors
        features = RawFeatures(
            embeddings=empty,
            embedding_names=[],
            descriptors=compute_descriptors(chips, settings, self._input_spec),
            descriptor_names=list_descriptor_names(chips.polarisations, settings),
        )
        for embedder in self.embedders:
            features = features.with_embedding(embedder.name, embedder.embed(chips))
        return features


@dataclasses.dataclass
class FeatureTransformer:
    """Feature selection, imputation of incidence angles and quantile normalisation, fitted to one training set.

    The fields are the arrays of a run's `columns.npz`.

    Attributes:
        selected: The indices of the selected columns of `RawFeatures.embeddings`.
        angles: The quantiles of the incidence angles in degrees. It is empty if the angle is not a feature.
        names: [features] names of the output columns: the selected embeddings, the descriptors and "incidence".
        quantiles: [features, 100] quantiles of the output columns in the training set.
    """

    selected: np.ndarray
    angles: np.ndarray
    names: np.ndarray
    quantiles: np.ndarray

    @classmethod
    def fit(cls, config: ConfigDict, features: RawFeatures, chips: Chips, labels: np.ndarray) -> FeatureTransformer:
        """Fit a transformer to a training set.

        Args:
            config: A complete ensemble config.
            features: The raw features of `chips`.
            chips: The training chips, which supply the incidence angles.
            labels: [chips] class indices.
        """
        selected = select_informative_features(features.embeddings, labels, config.embedding.select, config.seed)
        names = [features.embedding_names[column] for column in selected] + features.descriptor_names
        angles = np.zeros(0)
        has_angle = np.isfinite(chips.incidence)
        # If most chips of one class lack the angle, it reveals a chip's data source and not its class.
        if config.descriptors.incidence and all(has_angle[labels == label].mean() > 0.5 for label in set(labels)):
            names.append("incidence")
            angles = np.quantile(chips.incidence[has_angle], _QUANTILE_LEVELS)
        transformer = cls(selected, angles, np.array(names, str), quantiles=np.zeros(0))
        quantiles = np.quantile(transformer.select_features(features, chips), _QUANTILE_LEVELS, axis=0).T
        return dataclasses.replace(transformer, quantiles=quantiles)

    def select_features(self, features: RawFeatures, chips: Chips) -> np.ndarray:
        """Return the [chips, features] columns of `names`, in their original units."""
        columns = [features.embeddings[:, self.selected], features.descriptors]
        if len(self.angles):
            columns.append(self._impute_angles(chips)[:, None])
        return np.hstack(columns)

    def transform(self, features: RawFeatures, chips: Chips) -> np.ndarray:
        """Return the [chips, features] columns of `names` in float32, each mapped to a standard normal distribution.

        The mapping is by quantiles, because the Hu moments alone span ten orders of magnitude.
        """
        values = self.select_features(features, chips)
        for column, quantiles in zip(values.T, self.quantiles, strict=True):
            column[:] = ndtri(np.interp(column, quantiles, _QUANTILE_LEVELS))
        return values.astype(np.float32)

    def _impute_angles(self, chips: Chips) -> np.ndarray:
        """Sample every missing angle from the training distribution, deterministically from the chip's digest.

        A constant fill value would let a learner detect that the angle is missing.
        """
        angles, is_missing = chips.incidence.copy(), np.isnan(chips.incidence)
        uniform_samples = [int(digest[:8], 16) / 16**8 for digest in chips[is_missing].compute_digests()]
        angles[is_missing] = np.interp(uniform_samples, _QUANTILE_LEVELS, self.angles)
        return angles
