"""The gradient-boosting learners `lightgbm`, `catboost` and `xgboost`.

The array `model` holds the bytes of the library's native model format, and `importance` the [features] importances.
"""

import inspect
import tempfile
from collections.abc import Collection
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from sarjax.classifiers.learners.arrays import Arrays, Settings, TrainingExamples
from sarjax.errors import SarjaxError

if TYPE_CHECKING:
    from xgboost import XGBClassifier


def fit_lightgbm(examples: TrainingExamples, settings: Settings) -> Arrays:
    """Train a LightGBM booster deterministically."""
    import lightgbm

    class_count = examples.class_count
    objective = {"objective": "multiclass", "num_class": class_count} if class_count > 2 else {"objective": "binary"}
    defaults = {"seed": examples.seed, "deterministic": True, "force_col_wise": True, "verbose": -1}
    dataset = lightgbm.Dataset(examples.x, examples.y, weight=examples.weights)
    booster = lightgbm.train({**objective, **defaults, **settings}, dataset)
    return {"model": _to_array(booster.model_to_string().encode()), "importance": booster.feature_importance("gain")}


def predict_lightgbm(arrays: Arrays, x: np.ndarray, settings: Settings) -> np.ndarray:
    """Return the [samples, classes] probabilities."""
    import lightgbm

    probabilities = np.asarray(lightgbm.Booster(model_str=arrays["model"].tobytes().decode()).predict(x))
    return probabilities if probabilities.ndim == 2 else np.stack([1 - probabilities, probabilities], 1)


def list_lightgbm_options() -> Collection[str]:
    """Return LightGBM's parameter names and their aliases. LightGBM itself ignores an unknown name."""
    from lightgbm.basic import _ConfigAliases

    return {name for aliases in _ConfigAliases._get_all_param_aliases().values() for name in aliases}


def fit_catboost(examples: TrainingExamples, settings: Settings) -> Arrays:
    """Train a `CatBoostClassifier`."""
    import catboost

    defaults = {"random_seed": examples.seed, "verbose": False, "allow_writing_files": False}
    model = catboost.CatBoostClassifier(**{**defaults, **settings})
    model.fit(examples.x, examples.y, sample_weight=examples.weights)
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "model.cbm")
        model.save_model(path)
        return {"model": _to_array(path.read_bytes()), "importance": np.nan_to_num(model.get_feature_importance())}


def predict_catboost(arrays: Arrays, x: np.ndarray, settings: Settings) -> np.ndarray:
    """Return the [samples, classes] probabilities."""
    import catboost

    return catboost.CatBoostClassifier().load_model(blob=arrays["model"].tobytes()).predict_proba(x)


def list_catboost_options() -> Collection[str]:
    """Return the parameter names of `CatBoostClassifier`."""
    import catboost

    return inspect.signature(catboost.CatBoostClassifier).parameters


def fit_xgboost(examples: TrainingExamples, settings: Settings) -> Arrays:
    """Train an `XGBClassifier`."""
    model = _create_xgboost_classifier().set_params(**{"random_state": examples.seed, **settings})
    model.fit(examples.x, examples.y, sample_weight=examples.weights)
    return {"model": _to_array(model.get_booster().save_raw("ubj")), "importance": model.feature_importances_}


def predict_xgboost(arrays: Arrays, x: np.ndarray, settings: Settings) -> np.ndarray:
    """Return the [samples, classes] probabilities."""
    model = _create_xgboost_classifier()
    model.load_model(bytearray(arrays["model"].tobytes()))
    return model.predict_proba(x)


def list_xgboost_options() -> Collection[str]:
    """Return the parameter names of `XGBClassifier`."""
    return _create_xgboost_classifier().get_params()


def _create_xgboost_classifier() -> XGBClassifier:
    try:
        import xgboost
    except ImportError as error:
        raise SarjaxError("the xgboost learner needs sarjax's xgboost extra: pip install '.[xgboost]'") from error
    return xgboost.XGBClassifier()


def _to_array(data: bytes | bytearray) -> np.ndarray:
    return np.frombuffer(data, np.uint8)
