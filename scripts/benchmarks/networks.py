"""Benchmark rows for the training steps and predictions of the networks.

sarjax and its peers run in one process, on JAX's default device, and are timed in round-robin order. A timed call does
the same work for each: the same number of steps, from batches in host memory to results in host memory. Two
differences favour PyTorch: its HOG features are precomputed, and it may predict in TF32 or bfloat16, whereas sarjax
always predicts in float32.
"""

import functools
import itertools
from collections.abc import Callable, Iterator
from pathlib import Path

import flax.linen as nn
import jax
import numpy as np

import sarjax
from sarjax.models import BASELINES, NETWORKS, HogSiam
from sarjax.ops import hog
from sarjax.training.executor import STEPS_PER_CALL, TrainStepExecutor
from sarjax.training.step import Recipe, initial_state, predict_step
from scripts.benchmarks.stock_layers import use_stock_layers
from scripts.benchmarks.timing import Measurement, Options, TorchMode, time_interleaved

_NUM_CLASSES = 4
_BATCH_SIZE = 32
_IMAGE_SIZE = 64
_TOTAL_STEPS = 1000  # of the learning-rate schedule
_HOG_SIAM_PARAMETER_COUNT = 7_804_612


def benchmark_hog_siam(options: Options, temporary_directory: Path) -> Iterator[Measurement]:
    """Time HOG-Siam's training step and forward pass against PyTorch's, in each of `options.torch_modes`."""
    from scripts.benchmarks import torch_models, torch_steps

    model = HogSiam(_NUM_CLASSES)
    state = initial_state(Recipe(model), _IMAGE_SIZE, 0, _TOTAL_STEPS)
    parameter_count = sum(parameter.size for parameter in jax.tree.leaves(state.params))
    peer_parameter_count = torch_models.count_parameters(torch_models.HogSiam())
    assert parameter_count == _HOG_SIAM_PARAMETER_COUNT, f"sarjax's HOG-Siam has {parameter_count} parameters"
    assert peer_parameter_count == _HOG_SIAM_PARAMETER_COUNT, f"the peer has {peer_parameter_count} parameters"

    images, labels = _create_batch()
    step_count, device = _get_step_count(), _get_torch_device()
    peer_inputs = _create_peer_inputs(images.astype(np.float16))
    peer_functions = [
        torch_steps.create_training_function(torch_models.HogSiam(), peer_inputs, labels, step_count, mode, device)
        for mode in options.torch_modes
    ]
    seconds, *peer_seconds = _time_steps(_create_training_function(model, options.precision), *peer_functions)
    for mode, mode_seconds in zip(options.torch_modes, peer_seconds, strict=True):
        description = f"HOG-Siam training step, {_BATCH_SIZE} chips, {options.precision}"
        yield Measurement(description, seconds, f"PyTorch {mode}", mode_seconds)

    seconds, *peer_seconds = time_interleaved(
        lambda: np.asarray(predict_step(model, False, state.variables, images)[0]),
        *_create_peer_prediction_functions(images, options),
        **_get_repeat_counts(),
    )
    for mode, mode_seconds in zip(options.torch_modes, peer_seconds, strict=True):
        yield Measurement(f"HOG-Siam prediction, {_BATCH_SIZE} images", seconds, f"PyTorch {mode}", mode_seconds)


def benchmark_predict_proba(options: Options, temporary_directory: Path) -> Iterator[Measurement]:
    """Time `predict_proba` of two trained runs, with its preprocessing, against PyTorch's forward pass of HOG-Siam."""
    chip_count = 144
    chips = sarjax.read(options.data_directory / "vessels" / "labels.csv")
    functions = {}
    for name, overrides, training_chips in (
        ("hog_siam", {"train.epochs": 1}, chips[::7]),
        ("ship_type_fast", {}, chips),
    ):
        config = sarjax.override(sarjax.load_config(name), overrides)
        run_directory = sarjax.train(config, training_chips, temporary_directory / name)["run"]
        functions[name] = functools.partial(sarjax.load(run_directory).predict_proba, chips[:chip_count])
    peer_functions = _create_peer_prediction_functions(_create_batch(chip_count)[0], options)

    durations = time_interleaved(*functions.values(), *peer_functions, **_get_repeat_counts())
    for (name, seconds), (mode, peer_seconds) in itertools.product(
        zip(functions, durations[: len(functions)], strict=True),
        zip(options.torch_modes, durations[len(functions) :], strict=True),
    ):
        description = f"`predict_proba` of `{name}`, {chip_count} chips"
        yield Measurement(description, seconds, f"HOG-Siam, PyTorch {mode}", peer_seconds)


def benchmark_baselines(options: Options, temporary_directory: Path) -> Iterator[Measurement]:
    """Time the training step of each baseline against timm's, uncompiled and in the same precision."""
    from scripts.benchmarks import torch_models, torch_steps

    images, labels = _create_batch()
    peer_inputs = [np.moveaxis(images.astype(np.float16), -1, 1)]
    mode = TorchMode.EAGER if options.precision == "float32" else TorchMode.CHANNELS_LAST_BF16
    for name in options.networks or BASELINES:
        seconds, peer_seconds = _time_steps(
            _create_training_function(BASELINES[name](_NUM_CLASSES), options.precision),
            torch_steps.create_training_function(
                torch_models.create_baseline(name), peer_inputs, labels, _get_step_count(), mode, _get_torch_device()
            ),
        )
        description = f"{name} training step, {_BATCH_SIZE} chips, {options.precision}"
        yield Measurement(description, seconds, f"timm, {mode}", peer_seconds)


def benchmark_stock_flax(options: Options, temporary_directory: Path) -> Iterator[Measurement]:
    """Time the training step with the kernels of `sarjax.models.kernels` against the same network on Flax's layers."""
    # On CPU, XLA runs the gradient of a stock convolution 30 times slower within a loop, so the peer avoids the loop.
    peer_steps_per_call = 1 if _is_cpu() else STEPS_PER_CALL
    for name in options.networks or ("hog_siam", "compact"):
        model = NETWORKS[name](_NUM_CLASSES)
        with use_stock_layers():
            peer_function = _create_training_function(model, options.precision, peer_steps_per_call)
            peer_function()  # compiles the step while the layers are replaced
        seconds, peer_seconds = _time_steps(_create_training_function(model, options.precision), peer_function)
        description = f"{name} training step, {_BATCH_SIZE} chips, {options.precision}"
        yield Measurement(description, seconds, "stock Flax layers", peer_seconds)


def _is_cpu() -> bool:
    return jax.default_backend() == "cpu"


def _get_torch_device() -> str:
    return "cpu" if _is_cpu() else "cuda"


def _get_step_count() -> int:
    """Return the number of training steps in a timed call: as in `train`, but fewer on CPU, where a step is slow."""
    return 4 if _is_cpu() else STEPS_PER_CALL


def _get_repeat_counts() -> dict[str, int]:
    """Return the options of `time_interleaved`. On a GPU, PyTorch records its CUDA graphs in the second call."""
    return {"run_count": 3, "warmup_count": 1} if _is_cpu() else {"run_count": 15, "warmup_count": 3}


def _time_steps(*training_functions: Callable[[], object]) -> list[float]:
    """Return the median seconds per step of functions that each take `_get_step_count()` steps."""
    return [seconds / _get_step_count() for seconds in time_interleaved(*training_functions, **_get_repeat_counts())]


def _create_batch(image_count: int = _BATCH_SIZE) -> tuple[np.ndarray, np.ndarray]:
    """Return random [image_count, 64, 64, 2] images and their labels, the same on every call."""
    rng = np.random.default_rng(0)
    images = rng.random((image_count, _IMAGE_SIZE, _IMAGE_SIZE, 2), np.float32)
    return images, rng.integers(0, _NUM_CLASSES, image_count)


def _create_training_function(
    model: nn.Module, precision: str, steps_per_call: int = STEPS_PER_CALL
) -> Callable[[], None]:
    """Return a function that takes `_get_step_count()` steps as `train` does, and waits for their scores."""
    recipe = Recipe(model, precision=precision)
    executor = TrainStepExecutor(recipe)
    executor.steps_per_call = steps_per_call
    state = executor.replicate_to_devices(initial_state(recipe, _IMAGE_SIZE, 0, _TOTAL_STEPS))
    images, labels = _create_batch()
    batch = {"image": images.astype(np.float16), "label": labels, "slot": np.arange(_BATCH_SIZE)}
    batches = [batch] * _get_step_count()

    def run_steps() -> None:
        nonlocal state
        for start in range(0, len(batches), steps_per_call):
            state, _ = executor.run(state, batches[start : start + steps_per_call])

    return run_steps


def _create_peer_inputs(images: np.ndarray) -> list[np.ndarray]:
    """Return the arguments of PyTorch's HOG-Siam: the images with their bands first, and their HOG features."""
    bands = np.moveaxis(images, -1, 1)
    return [bands, np.asarray(hog(bands))]


def _create_peer_prediction_functions(images: np.ndarray, options: Options) -> list[Callable[[], object]]:
    """Return the forward pass of PyTorch's HOG-Siam over `images`, in each of `options.torch_modes`."""
    from scripts.benchmarks import torch_models, torch_steps

    inputs = _create_peer_inputs(images)
    return [
        torch_steps.create_prediction_function(torch_models.HogSiam(), inputs, _BATCH_SIZE, mode, _get_torch_device())
        for mode in options.torch_modes
    ]
