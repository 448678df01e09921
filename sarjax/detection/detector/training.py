"""Training of a ship detector on random crops of annotated images, by the same loop as a network classifier."""

from collections.abc import Iterator
from pathlib import Path

import jax
import numpy as np
from ml_collections import ConfigDict
from PIL import Image

from sarjax.config import require_setting
from sarjax.config.model import build_model
from sarjax.data.annotated_images import AnnotatedImages
from sarjax.data.pipeline import count_steps_per_epoch
from sarjax.detection.detector import augmentation
from sarjax.detection.detector.ellipses import Ellipses
from sarjax.detection.detector.heatmaps import compute_center_recall, compute_heatmap_loss
from sarjax.detection.detector.images import convert_to_amplitude_image, is_inshore
from sarjax.detection.detector.ship_detector import ShipDetector
from sarjax.errors import SarjaxError
from sarjax.models.ship_finder import OUTPUT_CHANNEL_COUNT, SIZE_MULTIPLE, STRIDE
from sarjax.training.executor import get_executor
from sarjax.training.loop import TrainingLoopConfig, run_training_loop
from sarjax.training.settings import infer_output_shape, validate_schedule
from sarjax.training.step import Batch, Recipe


def validate_detector_settings(config: ConfigDict, initial_detector: ShipDetector | None) -> None:
    """Check that the detector of a resolved config can be trained.

    Args:
        config: The resolved config.
        initial_detector: The detector that `train.init` names, if any.

    Raises:
        SarjaxError: If a setting is invalid, or the model differs from that of `initial_detector`.
    """
    validate_schedule(config)
    size, scales = config.input.size, config.augment.scales
    require_setting(config, "input.size", size > 0 and size % SIZE_MULTIPLE == 0, f"a multiple of {SIZE_MULTIPLE}")
    are_scales_valid = len(scales) == 2 and 0 < scales[0] <= scales[1]
    require_setting(config, "augment.scales", are_scales_valid, "a positive minimum and a maximum zoom factor")
    shape, expected_shape = infer_output_shape(config, 1, 1), (2, size // STRIDE, size // STRIDE, OUTPUT_CHANNEL_COUNT)
    if shape != expected_shape:
        raise SarjaxError(f"config.model must map 2 images to heatmaps of shape {expected_shape}, got {shape}")
    if initial_detector and initial_detector.model != build_model(config.model.to_dict(), 1):
        raise SarjaxError(
            f"config.model must be the model of config.train.init={config.train.init} with the same options, "
            f"got {config.model.to_dict()}"
        )


def train_detector(
    config: ConfigDict, images: AnnotatedImages, directory: Path, initial_detector: ShipDetector | None
) -> ShipDetector:
    """Train a detector.

    Args:
        config: A resolved config that `validate_detector_settings` accepts.
        images: The training images.
        directory: Receives checkpoints and logs. Training resumes from the checkpoints that are already there.
        initial_detector: The detector to fine-tune, or None to start from random weights.

    Returns:
        The detector after the last epoch, in single precision.
    """
    settings, examples = config.train, _build_training_images(images)
    recipe = Recipe(
        build_model(config.model.to_dict(), 1),
        learning_rate=settings.learning_rate,
        cosine=True,
        weight_decay=settings.weight_decay,
        loss=compute_heatmap_loss,
        accuracy=compute_center_recall,
        precision=settings.precision,
    )
    steps_per_epoch = count_steps_per_epoch(len(examples), settings.batch_size)
    host_slots = np.split(np.arange(settings.batch_size, dtype=np.int32), jax.process_count())[jax.process_index()]

    def iter_batches(first_step: int) -> Iterator[Batch]:
        return augmentation.iter_training_batches(
            examples, host_slots, config.input.size, config.augment.scales, config.seed, first_step
        )

    state = get_executor(recipe).create_state_and_compile(
        config.input.size, config.seed, steps_per_epoch * settings.epochs, 1, next(iter_batches(0))
    )
    if initial_detector:
        state = state._replace(**jax.device_get(initial_detector.variables))
    loop_config = TrainingLoopConfig(
        recipe,
        state,
        epochs=settings.epochs,
        steps_per_epoch=steps_per_epoch,
        iter_batches=iter_batches,
        validate=None,
        checkpoint_directory=directory / "checkpoints",
        checkpoint_seconds=settings.checkpoint_seconds,
        log_directory=directory,
        simulated=False,
    )
    return ShipDetector(recipe.model, run_training_loop(loop_config).variables)


def _build_training_images(images: AnnotatedImages) -> list[augmentation.TrainingImage]:
    examples = []
    for pixels, boxes in zip(images.chips.pixels, images.boxes, strict=True):
        amplitudes = convert_to_amplitude_image(pixels, images.chips.radiometry)
        image = Image.fromarray(np.round(255 * amplitudes).astype(np.uint8))
        examples.append(augmentation.TrainingImage(image, Ellipses.from_boxes(boxes), is_inshore(amplitudes, boxes)))
    return examples
