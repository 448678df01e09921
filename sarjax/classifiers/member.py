"""A member of an ensemble: the network, the feature transformer and the learners that share one training set."""

import dataclasses
from pathlib import Path

import numpy as np
from ml_collections import ConfigDict

from sarjax.chips import Chips
from sarjax.classifiers.base import Network
from sarjax.classifiers.classification import compute_balanced_weights
from sarjax.classifiers.learners.arrays import TrainingExamples, load_arrays, save_arrays
from sarjax.classifiers.learners.learner import Learner, get_learner_settings
from sarjax.classifiers.model_type import SavedModel
from sarjax.classifiers.network import NetworkClassifier
from sarjax.config.ensemble_parts import (
    NETWORK_LEARNER,
    get_feature_learners,
    has_feature_learners,
    has_network,
    has_network_features,
)
from sarjax.data.input_spec import InputSpec
from sarjax.errors import SarjaxError, format_option
from sarjax.features.extraction import FeatureTransformer, RawFeatures

_TRANSFORMER_FILE = "columns.npz"


def get_member_name(index: int) -> str:
    """Return the name of a member's directories for its model, its checkpoints and its logs."""
    return f"member{index}"


def build_training_examples(config: ConfigDict, features: np.ndarray, labels: np.ndarray) -> TrainingExamples:
    """Add the sample weights and the seed. Learners draw no batches, so balanced sampling also means weighting."""
    is_balanced = config.train.class_weights or config.train.balanced_sampling
    return TrainingExamples(features, labels, compute_balanced_weights(labels) if is_balanced else None, config.seed)


@dataclasses.dataclass
class Member:
    """A trained member. Its methods take chips together with the `RawFeatures` of the same chips.

    Attributes:
        config: The resolved config of the ensemble.
        network: None if no learner uses a network.
        transformer: Selects and scales the features. None if the network is the only learner.
        learners: The learners that take features, by name.
    """

    config: ConfigDict
    network: Network | None
    transformer: FeatureTransformer | None
    learners: dict[str, Learner]

    @classmethod
    def fit(
        cls, config: ConfigDict, chips: Chips, raw_features: RawFeatures, input_spec: InputSpec, network: Network | None
    ) -> Member:
        """Fit the transformer and the learners, given a `network` that is already trained.

        Raises:
            SarjaxError: If the config enables no features.
        """
        if not has_feature_learners(config):
            return cls(config, network, None, {})
        labels = input_spec.indices(chips.labels)
        if network and has_network_features(config):
            raw_features = raw_features.with_embedding(NETWORK_LEARNER, network.compute_outputs(chips)[1])
        transformer = FeatureTransformer.fit(config, raw_features, chips, labels)
        if not len(transformer.names):
            option = format_option("config.descriptors.blobs", True)
            raise SarjaxError(f"the learners have no features: set {option}, or enable one of config.embedding")
        examples = build_training_examples(config, transformer.transform(raw_features, chips), labels)
        learners = {
            name: Learner.fit(name, get_learner_settings(name, config), examples, len(input_spec.classes))
            for name in get_feature_learners(config)
        }
        return cls(config, network, transformer, learners)

    def predict(self, chips: Chips, raw_features: RawFeatures) -> np.ndarray:
        """Compute [chips, learners, classes] probabilities, in the order of `config.learners`."""
        probabilities, raw_features = self._apply_network(chips, raw_features)
        if self.transformer:
            features = self.transformer.transform(raw_features, chips)
            probabilities |= {name: learner.predict(features) for name, learner in self.learners.items()}
        return np.stack([probabilities[name] for name in self.config.learners], 1)

    def embed(self, chips: Chips, raw_features: RawFeatures) -> np.ndarray:
        """Compute [chips, features]: the selected features, or the network's embedding if it is the only learner."""
        if self.transformer:
            _, raw_features = self._apply_network(chips, raw_features)
            return self.transformer.select_features(raw_features, chips).astype(np.float32)
        assert self.network
        return self.network.compute_outputs(chips)[1]

    def save(self, directory: Path) -> None:
        """Write the member to a new directory."""
        directory.mkdir(parents=True)
        if self.transformer:
            save_arrays(directory / _TRANSFORMER_FILE, vars(self.transformer))
        for name, learner in self.learners.items():
            save_arrays(directory / f"{name}.npz", learner.arrays)
        if self.network:
            self.network.save(directory / NETWORK_LEARNER)

    @classmethod
    def load(cls, saved_model: SavedModel) -> Member:
        """Restore what `save` wrote. `saved_model.input_spec` must be that of the network."""
        directory, config = saved_model.directory, saved_model.config
        network = None
        if has_network(config):
            network = NetworkClassifier.load(dataclasses.replace(saved_model, directory=directory / NETWORK_LEARNER))
        learners = {
            name: Learner(name, get_learner_settings(name, config), load_arrays(directory / f"{name}.npz"))
            for name in get_feature_learners(config)
        }
        transformer = FeatureTransformer(**load_arrays(directory / _TRANSFORMER_FILE)) if learners else None
        return cls(config, network, transformer, learners)

    def _apply_network(self, chips: Chips, raw_features: RawFeatures) -> tuple[dict[str, np.ndarray], RawFeatures]:
        """Return the network's probabilities by learner name, and the features with its embedding if they use it."""
        if self.network is None:
            return {}, raw_features
        probabilities, embeddings = self.network.compute_outputs(chips)
        if has_network_features(self.config):
            raw_features = raw_features.with_embedding(NETWORK_LEARNER, embeddings)
        return {NETWORK_LEARNER: probabilities}, raw_features
