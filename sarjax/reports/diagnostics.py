"""Model diagnostics for the report: Grad-CAM maps of misclassified chips, and a t-SNE projection of the embeddings.

They are computed right after the fit and stored in the fold files, because a cross-validation discards its classifiers.
"""

import dataclasses

import numpy as np

from sarjax.chips import Chips
from sarjax.classifiers.base import Classifier

MAX_EXAMPLE_COUNT = 10
"""The number of chips in a gallery or a Grad-CAM figure, at most."""

_MIN_PROJECTED_CHIP_COUNT, _MAX_PROJECTED_CHIP_COUNT = 5, 600
_TOP_FEATURE_COUNT = 6


@dataclasses.dataclass(frozen=True)
class GradCamExample:
    """The Grad-CAM map of a misclassified chip. The field names are stored.

    Attributes:
        truth: The true class.
        answer: The predicted class.
        confidence: The probability of the predicted class.
        image: [height, width] first band of the network's input.
        attention: [height, width] Grad-CAM map of the predicted class, in [0, 1].
    """

    truth: str
    answer: str
    confidence: float
    image: np.ndarray
    attention: np.ndarray


@dataclasses.dataclass(frozen=True)
class EmbeddingProjection:
    """The embeddings of a sample of the test chips. The field names are stored.

    Attributes:
        labels: The true class of every chip.
        points: [chips, 2] t-SNE coordinates.
        strongest: The [chips] values of the most important features, by name. It is empty without a tree learner.
    """

    labels: list[str]
    points: np.ndarray
    strongest: dict[str, np.ndarray]


def find_top_misclassifications(probabilities: np.ndarray, y_true: np.ndarray) -> np.ndarray:
    """Return the indices of up to `MAX_EXAMPLE_COUNT` misclassified chips, in order of decreasing confidence."""
    order = np.argsort(-probabilities.max(1), kind="stable")
    return order[probabilities.argmax(1)[order] != y_true[order]][:MAX_EXAMPLE_COUNT]


def compute_grad_cam_examples(classifier: Classifier, chips: Chips, probabilities: np.ndarray) -> list[GradCamExample]:
    """Compute Grad-CAM maps for the most confident misclassifications.

    Args:
        classifier: A network classifier or an ensemble, of which the first network is used.
        chips: Labelled test chips.
        probabilities: The classifier's [chips, classes] prediction for them.

    Returns:
        The examples, in order of decreasing confidence. It is empty unless a network has the classifier's classes.
    """
    indices = find_top_misclassifications(probabilities, classifier.domain.indices(chips.labels))
    if not classifier.networks or not len(indices) or classifier.networks[0].classes != classifier.classes:
        return []
    network, y_pred = classifier.networks[0], probabilities.argmax(1)
    padded_indices = np.resize(indices, MAX_EXAMPLE_COUNT)  # a fixed batch size avoids recompilation
    batch = classifier.validate_chips(chips[padded_indices])
    images, heatmaps = network.images(batch), network.compute_saliency_maps(batch, y_pred[padded_indices])
    return [
        GradCamExample(
            truth=chips.labels[index],
            answer=classifier.classes[y_pred[index]],
            confidence=float(probabilities[index].max()),
            image=image[..., 0].astype(float).round(2),
            attention=np.nan_to_num(heatmap).astype(float).round(2),
        )
        for index, image, heatmap in zip(indices, images, heatmaps, strict=False)
    ]


def project_embeddings(classifier: Classifier, chips: Chips) -> EmbeddingProjection | None:
    """Project the embeddings of up to 600 evenly spaced chips to two dimensions, or return None for fewer than 5."""
    from scipy.stats import rankdata
    from sklearn.manifold import TSNE
    from sklearn.preprocessing import scale

    if len(chips) < _MIN_PROJECTED_CHIP_COUNT:
        return None
    chips = chips[np.unique(np.linspace(0, len(chips) - 1, _MAX_PROJECTED_CHIP_COUNT).astype(int))]
    features, feature_names = classifier.embed(chips).astype(float), classifier.feature_names
    top_features = {}
    if feature_names:
        ranked_names = [name for name in classifier.summarize().importance if name in feature_names]
        top_features = {name: features[:, feature_names.index(name)] for name in ranked_names[:_TOP_FEATURE_COUNT]}
        features = scale(rankdata(features, axis=0))  # the descriptors have different units
    tsne = TSNE(perplexity=min(30, (len(chips) - 1) / 3), max_iter=500, init="random", random_state=0)
    return EmbeddingProjection(list(chips.labels), tsne.fit_transform(features).astype(float), top_features)
