"""The learner `svm`: one-vs-rest support vector machines with Platt scaling, with scikit-learn's parameter names."""

import enum

import numpy as np
from ml_collections import ConfigDict
from scipy.spatial.distance import cdist
from scipy.special import expit

from sarjax.classifiers.learners.arrays import Arrays, Settings, TrainingExamples
from sarjax.config import require_setting

_CALIBRATION_FOLD_COUNT = 3
_MIN_SAMPLES_PER_CLASS = 50  # after subsampling


class SvmKernel(enum.StrEnum):
    """The values of `config.svm.kernel`."""

    RBF = "rbf"
    LINEAR = "linear"
    POLY = "poly"


def validate_svm(config: ConfigDict) -> None:
    """Raise `SarjaxError` if `kernel` or `max_chips` in the complete section `config.svm` is invalid."""
    require_setting(config, "svm.kernel", config.svm.kernel in SvmKernel, f"one of {', '.join(SvmKernel)}")
    require_setting(config, "svm.max_chips", config.svm.max_chips >= 0, "a number of chips, or 0 for all")


def fit_svm(examples: TrainingExamples, settings: Settings) -> Arrays:
    """Fit one SVM for each class, and its sigmoid to out-of-fold decision values where the class is large enough.

    Returns:
        The support vectors `x` [vectors, features], and `weights` [vectors, classes] and `offsets` [classes], which are
        the dual coefficients and the intercepts with the sigmoid's slope and intercept folded in.
    """
    from sklearn.linear_model import LogisticRegression
    from sklearn.model_selection import StratifiedKFold, cross_val_predict
    from sklearn.svm import SVC

    examples = _subsample_examples(examples, settings["max_chips"] or len(examples.y))
    x, fit_params = examples.x, examples.fit_params
    svc_params = {name: value for name, value in settings.items() if name != "max_chips"}
    svc_params["gamma"] = _resolve_gamma(settings, x.shape[1])
    coefficients, intercepts = np.zeros((len(x), examples.class_count)), np.zeros(examples.class_count)
    for label in range(examples.class_count):
        is_positive = examples.y == label
        svc = SVC(**svc_params).fit(x, is_positive, **fit_params)
        if np.bincount(is_positive).min() >= _CALIBRATION_FOLD_COUNT:
            folds = StratifiedKFold(_CALIBRATION_FOLD_COUNT, shuffle=True, random_state=examples.seed)
            margins = cross_val_predict(svc, x, is_positive, cv=folds, method="decision_function", params=fit_params)
        else:
            margins = svc.decision_function(x)
        sigmoid = LogisticRegression().fit(margins[:, None], is_positive, **fit_params)
        slope = sigmoid.coef_[0, 0]
        coefficients[svc.support_, label] = slope * svc.dual_coef_[0]
        intercepts[label] = slope * svc.intercept_[0] + sigmoid.intercept_[0]
    is_support_vector = coefficients.any(1)
    return {"x": x[is_support_vector], "weights": coefficients[is_support_vector], "offsets": intercepts}


def predict_svm(arrays: Arrays, x: np.ndarray, settings: Settings) -> np.ndarray:
    """Return the [samples, classes] one-vs-rest probabilities, which do not sum to 1."""
    return expit(_compute_kernel(x, arrays["x"], settings) @ arrays["weights"] + arrays["offsets"])


def _subsample_examples(examples: TrainingExamples, max_count: int) -> TrainingExamples:
    """Draw a stratified sample of about `max_count`. Rare classes are oversampled, and weighted to keep the priors."""
    if len(examples.y) <= max_count:
        return examples
    rng = np.random.default_rng(examples.seed)
    class_sizes = np.bincount(examples.y)
    proportional_sizes = class_sizes * max_count // class_sizes.sum()
    sample_sizes = np.minimum(class_sizes, np.maximum(proportional_sizes, _MIN_SAMPLES_PER_CLASS))
    indices = np.concatenate(
        [
            rng.choice(np.flatnonzero(examples.y == label), size, replace=False)
            for label, size in enumerate(sample_sizes)
        ]
    )
    weights = (class_sizes / sample_sizes)[examples.y[indices]]
    if examples.weights is not None:
        weights = weights * examples.weights[indices]
    return examples._replace(x=examples.x[indices], y=examples.y[indices], weights=weights / weights.mean())


def _compute_kernel(x: np.ndarray, support_vectors: np.ndarray, settings: Settings) -> np.ndarray:
    gamma = _resolve_gamma(settings, x.shape[1])
    if settings["kernel"] == SvmKernel.RBF:
        return np.exp(-gamma * cdist(x, support_vectors, "sqeuclidean"))
    products = x.astype(float) @ support_vectors.T
    if settings["kernel"] == SvmKernel.POLY:
        return (gamma * products + settings["coef0"]) ** settings["degree"]
    return products


def _resolve_gamma(settings: Settings, feature_count: int) -> float:
    """Return γ. The features are standard normal, so scikit-learn's "scale" and "auto" are both 1 / features."""
    return 1 / feature_count if settings["gamma"] in (0, "scale", "auto") else settings["gamma"]
