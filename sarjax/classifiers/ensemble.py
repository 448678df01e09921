"""A stacked ensemble as a `Classifier`: the fused probabilities of its learners, averaged over its members."""

import copy
import dataclasses
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import flax.linen as nn
import numpy as np
from flax.typing import VariableDict
from ml_collections import ConfigDict

from sarjax import registry
from sarjax.chips import Chips
from sarjax.classifiers import conformal
from sarjax.classifiers.base import Classifier, ModelSummary, Network
from sarjax.classifiers.fusion import FUSIONS, DecisionTreeFusion, LogLinearPool
from sarjax.classifiers.learners.arrays import load_arrays, save_arrays
from sarjax.classifiers.member import Member, get_member_name
from sarjax.classifiers.model_type import SavedModel
from sarjax.data.input_spec import InputSpec
from sarjax.errors import SarjaxError
from sarjax.evaluation.prediction import Prediction
from sarjax.features.extraction import FeatureExtractor
from sarjax.utils.files import read_json, write_json

_BATCH_SIZE = 4096
_FUSION_FILE = "fusion.npz"
_OUT_OF_FOLD_FILE = "held_out.npz"
_SOURCES_FILE = "sources.json"


@dataclasses.dataclass(frozen=True)
class OutOfFoldPredictions:
    """The fused prediction for each training chip by the member that held it out. The field names are stored.

    Attributes:
        scores: [chips] probabilities of the true class, which calibrate the conformal p-values.
        labels: [chips] class indices.
        folds: [chips] indices of the inner fold.
        probabilities: [chips, classes], or None if the run did not store them.
    """

    scores: np.ndarray
    labels: np.ndarray
    folds: np.ndarray
    probabilities: np.ndarray | None = None


@dataclasses.dataclass(frozen=True)
class _Sources:
    """The contents of `sources.json`.

    Attributes:
        weights: The hash of each set of ImageNet weights, which the run does not hold.
        network_domain: The input specification of the networks, which differs if they come from a parent run.
    """

    weights: dict[str, str]
    network_domain: InputSpec


@dataclasses.dataclass(eq=False, repr=False)
class Ensemble(Classifier):
    """A trained ensemble.

    Attributes:
        config: The resolved config that it was trained with.
        feature_extractor: Computes the features that need no fitting, which all members share.
        members: One for each inner fold, or with `fusion.refit` one that was fitted to all the training chips.
        fusion: Combines the probabilities of a member's learners.
        out_of_fold: The predictions for the training chips.
    """

    config: ConfigDict
    domain: InputSpec
    feature_extractor: FeatureExtractor
    members: list[Member]
    fusion: DecisionTreeFusion | LogLinearPool
    out_of_fold: OutOfFoldPredictions

    @property
    def networks(self) -> Sequence[Network]:
        # Members share the network of a parent run.
        return list(dict.fromkeys(member.network for member in self.members if member.network))

    @property
    def model(self) -> nn.Module:
        """The Flax module that all its networks share."""
        return self._get_first_network().model

    @property
    def variables(self) -> VariableDict:
        """The variables of the first of its `networks`."""
        return self._get_first_network().variables

    @property
    def feature_names(self) -> list[str] | None:
        transformer = self.members[0].transformer
        return transformer.names.tolist() if transformer else None

    @property
    def out_of_fold_probabilities(self) -> np.ndarray | None:
        return self.out_of_fold.probabilities

    def images(self, chips: Chips) -> np.ndarray:
        """Preprocess chips for its networks, as `Network.images` does."""
        return self._get_first_network().images(self.domain.convert_chips(chips))

    def summarize(self) -> ModelSummary:
        summaries = [network.summarize() for network in self.networks]
        return ModelSummary(
            parameters=sum(summary.parameters or 0 for summary in summaries) or None,
            history=summaries[0].history if summaries else [],
            features=len(self.feature_names or ()) or None,
            importance=self._compute_feature_importance(),
        )

    def save(self, directory: Path) -> None:
        for index, member in enumerate(self.members):
            member.save(directory / get_member_name(index))
        save_arrays(directory / _FUSION_FILE, self.fusion.arrays)
        save_arrays(directory / _OUT_OF_FOLD_FILE, vars(self.out_of_fold))
        weight_hashes = {embedder.name: embedder.digest for embedder in self.feature_extractor.embedders}
        network_input_spec = self.networks[0].domain if self.networks else self.domain
        write_json(directory / _SOURCES_FILE, _Sources(weight_hashes, network_input_spec))

    @classmethod
    def load(cls, saved_model: SavedModel) -> Ensemble:
        """Restore what `save` wrote.

        Raises:
            SarjaxError: If its custom code or its ImageNet weights are missing or differ from those of training.
        """
        directory, config = saved_model.directory, copy.deepcopy(saved_model.config)
        config.embedding.weights = saved_model.imagenet_directory or config.embedding.weights
        for name in config.learners:
            registry.require_unchanged_code(name, saved_model.code_hashes, directory)
        sources = read_json(directory / _SOURCES_FILE, _Sources)
        feature_extractor = FeatureExtractor(config, saved_model.input_spec)
        for embedder in feature_extractor.embedders:
            if embedder.digest != sources.weights[embedder.name]:
                raise SarjaxError(f"{embedder.weights.path}: is not the file of weights that this run was trained with")
        saved_member = dataclasses.replace(saved_model, config=config, input_spec=sources.network_domain)
        members = [
            Member.load(dataclasses.replace(saved_member, directory=directory / get_member_name(index)))
            for index in range(1 if config.fusion.refit else config.fusion.folds)
        ]
        fusion = FUSIONS[config.fusion.method](load_arrays(directory / _FUSION_FILE))
        out_of_fold = OutOfFoldPredictions(**load_arrays(directory / _OUT_OF_FOLD_FILE))
        return cls(config, saved_model.input_spec, feature_extractor, members, fusion, out_of_fold)

    def _compute_prediction(self, chips: Chips) -> Prediction:
        batches = [self._predict_with_members(batch) for batch in chips.iter_batches(_BATCH_SIZE)]
        probabilities = np.concatenate(batches, 1)  # [members, chips, learners, classes]
        fused = np.stack([self.fusion(member_probabilities) for member_probabilities in probabilities])
        by_learner = dict(zip(self.config.learners, probabilities.mean(0).swapaxes(0, 1), strict=True))
        p_values = None
        if not self.config.fusion.refit:  # a refitted member has no held-out chips to calibrate with
            calibration = self.out_of_fold
            p_values = conformal.compute_p_values(fused, calibration.scores, calibration.labels, calibration.folds)
        return Prediction(fused.mean(0), by_learner, p_values)

    def _predict_with_members(self, chips: Chips) -> np.ndarray:
        raw_features = self.feature_extractor(chips)
        return np.stack([member.predict(chips, raw_features) for member in self.members])

    def _compute_embeddings(self, chips: Chips) -> np.ndarray:
        batches = chips.iter_batches(_BATCH_SIZE)
        return np.concatenate([self.members[0].embed(batch, self.feature_extractor(batch)) for batch in batches])

    def _compute_feature_importance(self) -> dict[str, float]:
        """Average the normalised gains of every learner that reports any."""
        totals: Counter[str] = Counter()
        for member in self.members:
            for learner in member.learners.values():
                gains = learner.arrays.get("importance", np.zeros(0))
                if member.transformer and gains.any():
                    totals.update(dict(zip(member.transformer.names.tolist(), gains / gains.sum(), strict=True)))
        total_gain = totals.total()
        return {name: float(gain / total_gain) for name, gain in totals.most_common()}

    def _get_first_network(self) -> Network:
        if not self.networks:
            raise AttributeError(f"{self.config.name} has no network")
        return self.networks[0]
