"""The hand-crafted features that `config.descriptors` enables: blobs, intensity profiles and texture."""

from collections.abc import Sequence

import numpy as np
from ml_collections import ConfigDict

from sarjax.bands import Radiometry
from sarjax.chips import Chips
from sarjax.data.input_spec import InputSpec
from sarjax.data.preprocessing import resample_and_crop
from sarjax.features.blobs import compute_blob_features, list_blob_feature_names
from sarjax.features.profiles import CROP_SIZE, compute_profile_features, list_profile_feature_names
from sarjax.features.texture import compute_texture_features, list_texture_feature_names

_BATCH_SIZE = 1024
_MIN_TEXTURE_WINDOW_SIZE = 24  # pixels
_DISPLAY_OFFSET = 4  # added before the logarithm, so that the quantisation of dark pixels does not count as texture


def list_descriptor_names(polarisations: Sequence[str], settings: ConfigDict) -> list[str]:
    """Return the column names of `compute_descriptors` for the section `config.descriptors`."""
    false_alarm_rates = _get_false_alarm_rates(settings)
    names = []
    for rate in false_alarm_rates:
        suffix = f" at {rate}" if len(false_alarm_rates) > 1 else ""
        names += [name + suffix for name in list_blob_feature_names(polarisations)]
    if settings.profiles:
        names += list_profile_feature_names(polarisations)
    if settings.texture:
        names += list_texture_feature_names(polarisations)
    return names


def compute_descriptors(chips: Chips, settings: ConfigDict, input_spec: InputSpec) -> np.ndarray:
    """Compute the enabled descriptors of every chip.

    Args:
        chips: Chips that match `input_spec`.
        settings: The section `config.descriptors`.
        input_spec: The pixel size, chip size and radiometry of the training chips.

    Returns:
        [chips, descriptors], in the order of `list_descriptor_names`. It has no columns if none is enabled.
    """
    if not (_get_false_alarm_rates(settings) or settings.profiles or settings.texture):
        return np.zeros((len(chips), 0))
    return np.concatenate([_compute_batch(batch, settings, input_spec) for batch in chips.iter_batches(_BATCH_SIZE)])


def _get_false_alarm_rates(settings: ConfigDict) -> Sequence[float]:
    return settings.false_alarm_rates if settings.blobs else ()


def _compute_batch(chips: Chips, settings: ConfigDict, input_spec: InputSpec) -> np.ndarray:
    false_alarm_rates = _get_false_alarm_rates(settings)
    if not (settings.native or settings.profiles or settings.texture):
        return np.hstack([compute_blob_features(chips, rate) for rate in false_alarm_rates])
    crops = resample_and_crop(chips, CROP_SIZE, input_spec.pixel_size)
    blob_chips = chips.replace(pixels=crops) if settings.native else chips
    features = [compute_blob_features(blob_chips, rate) for rate in false_alarm_rates]
    if settings.profiles:
        features.append(compute_profile_features(crops))
    if settings.texture:
        features.append(compute_texture_features(_crop_texture_window(crops, input_spec)))
    return np.hstack(features)


def _crop_texture_window(crops: np.ndarray, input_spec: InputSpec) -> np.ndarray:
    """Return the central window in dB, at the median chip size: outside that, most crops hold only padding."""
    size = int(np.clip(input_spec.side, _MIN_TEXTURE_WINDOW_SIZE, CROP_SIZE))
    start = (CROP_SIZE - size) // 2
    window = crops[:, start : start + size, start : start + size]
    if input_spec.radiometry == Radiometry.DISPLAY:
        return 20 * np.log10(window.clip(0) + _DISPLAY_OFFSET)
    return window
