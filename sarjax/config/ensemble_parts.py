"""Queries for the components that an ensemble's config enables. Each takes a config or its JSON form."""

from ml_collections import ConfigDict

from sarjax.config.serialization import Settings

NETWORK_LEARNER = "network"
"""The entry of `config.learners` that stands for the network's predictions."""


def get_feature_learners(config: ConfigDict | Settings) -> list[str]:
    """Return the names of the learners that are trained on features: all but the network."""
    return [name for name in config["learners"] if name != NETWORK_LEARNER]


def has_feature_learners(config: ConfigDict | Settings) -> bool:
    """Return whether any learner is trained on features."""
    return bool(get_feature_learners(config))


def has_imagenet_embedding(config: ConfigDict | Settings) -> bool:
    """Return whether `config.embedding` enables an ImageNet network."""
    return any(config["embedding"][name] for name in ("vgg16", "resnet50", "convnext"))


def has_embedding(config: ConfigDict | Settings) -> bool:
    """Return whether `config.embedding` enables any network."""
    return has_imagenet_embedding(config) or bool(config["embedding"]["network"] or config["embedding"]["run"])


def has_parent_network(config: ConfigDict | Settings) -> bool:
    """Return whether the features include the embedding of the trained network in `config.embedding.run`."""
    return has_feature_learners(config) and bool(config["embedding"]["run"])


def has_network_features(config: ConfigDict | Settings) -> bool:
    """Return whether the features include the embedding of the ensemble's network, or of a parent run's."""
    return has_parent_network(config) or (has_feature_learners(config) and bool(config["embedding"]["network"]))


def has_network(config: ConfigDict | Settings) -> bool:
    """Return whether the ensemble contains a network, as a learner or as a feature extractor."""
    return NETWORK_LEARNER in config["learners"] or has_network_features(config)


def needs_network_training(config: ConfigDict | Settings) -> bool:
    """Return whether the ensemble contains a network that does not come from a parent run."""
    return NETWORK_LEARNER in config["learners"] or (has_network_features(config) and not has_parent_network(config))
