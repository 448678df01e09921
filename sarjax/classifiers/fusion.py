"""Fusion (stacking): meta-learners that combine the base learners' probabilities into one distribution.

Fit a fusion to out-of-fold predictions only, because the base learners are overconfident on their training chips.
"""

import dataclasses
import enum

import numpy as np
from scipy.special import log_softmax, softmax

from sarjax.classifiers.learners.arrays import Arrays, Settings, TrainingExamples
from sarjax.classifiers.learners.trees import flatten_trees, predict_trees

_PSEUDOCOUNT = 4  # for all classes of a leaf together, as in the Agresti-Coull estimate of a proportion
_PROBABILITY_OFFSET = 1e-4  # added before the logarithm, so that one learner's 0 cannot exclude a class
_L2_PENALTY = 2.0  # on the distance of the pool's weights from uniform weights, in nats for the whole training set


class FusionMethod(enum.StrEnum):
    """The values of `config.fusion.method`."""

    TREE = "tree"
    POOL = "pool"


@dataclasses.dataclass
class DecisionTreeFusion:
    """The decision tree of Jafari et al. (2023), with additive smoothing so that no probability is 0 or 1.

    Attributes:
        arrays: The tree, as `flatten_trees` returns it.
    """

    arrays: Arrays

    @classmethod
    def fit(cls, examples: TrainingExamples, settings: Settings) -> DecisionTreeFusion:
        """Fit the tree.

        Args:
            examples: Their `x` holds [chips, learners, classes] out-of-fold probabilities.
            settings: The section `config.fusion`.
        """
        from sklearn.tree import DecisionTreeClassifier

        chip_count, _, class_count = examples.x.shape
        model = DecisionTreeClassifier(min_samples_leaf=settings["min_leaf"], random_state=examples.seed)
        tree = model.fit(examples.x.reshape(chip_count, -1), examples.y, examples.weights).tree_
        counts = np.full((tree.node_count, class_count), _PSEUDOCOUNT / class_count)
        counts[:, model.classes_] += tree.value[:, 0] * tree.n_node_samples[:, None]
        return cls(flatten_trees([tree], [counts / counts.sum(1, keepdims=True)]))

    def __call__(self, probabilities: np.ndarray) -> np.ndarray:
        """Fuse [chips, learners, classes] probabilities into [chips, classes]."""
        return predict_trees(self.arrays, probabilities.reshape(len(probabilities), -1))


@dataclasses.dataclass
class LogLinearPool:
    """The logarithmic opinion pool softmax(Σ wₗ·log pₗ). For one learner it is temperature scaling.

    Attributes:
        arrays: Its `weights` holds the [learners] w ≥ 0.
    """

    arrays: Arrays

    @classmethod
    def fit(cls, examples: TrainingExamples, settings: Settings) -> LogLinearPool:
        """Find the weights that minimise the log loss, regularised towards the geometric mean.

        Args:
            examples: Their `x` holds [chips, learners, classes] out-of-fold probabilities.
            settings: The section `config.fusion`, of which the pool uses nothing.
        """
        from scipy.optimize import minimize

        chip_count, learner_count, _ = examples.x.shape
        log_probabilities = np.log(examples.x + _PROBABILITY_OFFSET)
        uniform_weights = np.full(learner_count, 1 / learner_count)

        def compute_loss(weights: np.ndarray) -> float:
            losses = -log_softmax(weights @ log_probabilities, 1)[np.arange(chip_count), examples.y]
            penalty = _L2_PENALTY * np.sum((weights - uniform_weights) ** 2) / chip_count
            return np.average(losses, weights=examples.weights) + penalty

        return cls({"weights": minimize(compute_loss, uniform_weights, bounds=[(0, None)] * learner_count).x})

    def __call__(self, probabilities: np.ndarray) -> np.ndarray:
        """Fuse [chips, learners, classes] probabilities into [chips, classes]."""
        return softmax(self.arrays["weights"] @ np.log(probabilities + _PROBABILITY_OFFSET), 1)


FUSIONS: dict[FusionMethod, type[DecisionTreeFusion | LogLinearPool]] = {
    FusionMethod.TREE: DecisionTreeFusion,
    FusionMethod.POOL: LogLinearPool,
}
