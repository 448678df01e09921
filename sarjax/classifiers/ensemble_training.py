"""The model type `ensemble`: stacking, with a fusion that is fitted to the learners' out-of-fold probabilities."""

import dataclasses
from collections.abc import Sequence

import numpy as np
from ml_collections import ConfigDict

from sarjax import registry
from sarjax.chips import Chips
from sarjax.classifiers import network_training
from sarjax.classifiers.base import Network
from sarjax.classifiers.classification import create_classifier_type
from sarjax.classifiers.ensemble import Ensemble, OutOfFoldPredictions
from sarjax.classifiers.fusion import FUSIONS
from sarjax.classifiers.initial_weights import is_run_path
from sarjax.classifiers.learners.learner import LEARNERS, validate_learner
from sarjax.classifiers.member import Member, build_training_examples, get_member_name
from sarjax.classifiers.model_type import ExperimentInputs, FitInputs, LabelledChips, ValidatedConfig
from sarjax.classifiers.sizing import resolve_auto_settings
from sarjax.config import from_json, require_setting, to_json
from sarjax.config.ensemble_parts import (
    NETWORK_LEARNER,
    get_feature_learners,
    has_network,
    has_parent_network,
)
from sarjax.data.splits import assign_folds
from sarjax.features.extraction import FeatureExtractor
from sarjax.utils.progress import create_progress_bar

_ALL_CHIPS_DESCRIPTION = "these chips, each of which an ensemble holds out in turn"
_NETWORK_SECTIONS = ("model", "input", "predict")


def validate_ensemble(inputs: ExperimentInputs) -> ValidatedConfig:
    """Choose the automatic settings of an ensemble, and check that it can be trained.

    Raises:
        SarjaxError: If a setting is invalid, or a parent run was trained on any of the chips.
    """
    config = resolve_auto_settings(inputs.config, inputs.chips, inputs.input_spec, _read_initial_config(inputs))
    _validate_settings(config)
    inputs = dataclasses.replace(inputs, config=config, test_chips=inputs.chips)
    if has_parent_network(config):
        validated = _validate_parent_network(inputs)
    elif has_network(config):
        validated = network_training.validate_network(inputs, _ALL_CHIPS_DESCRIPTION)
    else:
        validated = ValidatedConfig(config)
    custom_learners = [name for name in get_feature_learners(config) if name not in LEARNERS]
    embedders = FeatureExtractor(config, inputs.input_spec).embedders
    return dataclasses.replace(
        validated,
        code_hashes=validated.code_hashes | registry.compute_source_hashes(*custom_learners),
        weight_hashes=validated.weight_hashes | {embedder.name: embedder.digest for embedder in embedders},
    )


def fit_ensemble(inputs: FitInputs) -> Ensemble:
    """Fit a member to the complement of each inner fold, and the fusion to their out-of-fold probabilities."""
    config, chips, input_spec = inputs.config, inputs.training.chips, inputs.input_spec
    feature_extractor = FeatureExtractor(config, input_spec)
    raw_features, labels = feature_extractor(chips), input_spec.indices(chips.labels)
    fold_indices = assign_folds(chips, config.fusion.folds, inputs.seed, config.data.grouped)
    member_count = config.fusion.folds + 1 if config.fusion.refit else config.fusion.folds
    networks = _fit_networks(inputs, [chips[fold_indices != index] for index in range(member_count)])

    members = []
    learner_probabilities = np.zeros((len(chips), len(config.learners), len(input_spec.classes)))
    for index, network in enumerate(create_progress_bar(networks, "fitting", unit="member")):
        holdout_mask = fold_indices == index  # all False for the refit
        member = Member.fit(config, chips[~holdout_mask], raw_features.select(~holdout_mask), input_spec, network)
        if holdout_mask.any():
            learner_probabilities[holdout_mask] = member.predict(chips[holdout_mask], raw_features.select(holdout_mask))
        members.append(member)

    examples = build_training_examples(config, learner_probabilities, labels)
    fusion = FUSIONS[config.fusion.method].fit(examples, config.fusion)
    probabilities = fusion(learner_probabilities)
    true_class_probabilities = probabilities[np.arange(len(labels)), labels]
    out_of_fold = OutOfFoldPredictions(true_class_probabilities, labels, fold_indices, probabilities)
    final_members = members[-1:] if config.fusion.refit else members
    return Ensemble(config, input_spec, feature_extractor, final_members, fusion, out_of_fold)


def _validate_settings(config: ConfigDict) -> None:
    learners, fusion, rates = config.learners, config.fusion, config.descriptors.false_alarm_rates
    require_setting(config, "learners", 0 < len(learners) == len(set(learners)), "one or more distinct learners")
    for name in get_feature_learners(config):
        validate_learner(name, config)
    require_setting(config, "fusion.method", fusion.method in FUSIONS, " or ".join(FUSIONS))
    require_setting(config, "fusion.folds", fusion.folds >= 2, "at least 2")
    require_setting(config, "fusion.min_leaf", 0 < fusion.min_leaf < 0.5, "between 0 and 0.5")
    are_rates_valid = rates and all(0 < rate < 1 for rate in rates)
    require_setting(config, "descriptors.false_alarm_rates", are_rates_valid, "between 0 and 1")
    require_setting(config, "embedding.select", config.embedding.select > 0, "at least 1")


def _read_initial_config(inputs: ExperimentInputs) -> ConfigDict | None:
    """Return the config of the network in the run that `train.init` names, if there is one."""
    init = inputs.config.train.init
    networks = inputs.open_parent_run(init).model.networks if is_run_path(init) else []
    return networks[0].config if networks else None


def _validate_parent_network(inputs: ExperimentInputs) -> ValidatedConfig:
    """Check the run of `embedding.run`, and copy the settings of its network into the config."""
    config = inputs.config
    expected = f"without {NETWORK_LEARNER!r} if config.embedding.run is set"
    require_setting(config, "learners", NETWORK_LEARNER not in config.learners, expected)
    parent_run = inputs.open_parent_run(config.embedding.run)
    require_setting(config, "embedding.run", parent_run.model.networks, "a run that holds a network")
    # A network's embeddings of its training chips would leak their labels to the learners.
    parent_run.require_no_leakage(inputs.chips, "embedding.run", _ALL_CHIPS_DESCRIPTION)
    network = parent_run.model.networks[0]
    network.validate_chips(inputs.chips)
    network_settings = to_json(network.config)
    return ValidatedConfig(
        config=from_json(to_json(config) | {section: network_settings[section] for section in _NETWORK_SECTIONS}),
        code_hashes=registry.compute_source_hashes(network.config.model.name),
        weight_hashes={"embedding.run": parent_run.digest},
        parent_run=parent_run,
    )


def _fit_networks(inputs: FitInputs, training_sets: Sequence[Chips]) -> Sequence[Network | None]:
    """Return the network of each member: the parent run's, a newly trained one, or None."""
    if inputs.parent_run and has_parent_network(inputs.config):
        return [inputs.parent_run.model.networks[0]] * len(training_sets)
    if not has_network(inputs.config):
        return [None] * len(training_sets)
    member_inputs = [
        dataclasses.replace(
            inputs,
            training=LabelledChips(chips),
            directory=inputs.directory / "checkpoints" / get_member_name(index),
            seed=inputs.seed * 1000 + index,
        )
        for index, chips in enumerate(training_sets)
    ]
    log_directories = [inputs.directory / "networks" / get_member_name(index) for index in range(len(training_sets))]
    return network_training.fit_member_networks(member_inputs, log_directories)


ENSEMBLE = create_classifier_type(validate=validate_ensemble, fit=fit_ensemble, load=Ensemble.load)
