"""Training and prediction of a PyTorch network, as functions to time.

Like sarjax's, each function takes its batches from host memory and copies its results back once, at the end. That copy
synchronises with the CUDA device, so the call returns only when all its work is complete.
"""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from scripts.benchmarks.timing import TorchMode

_LEARNING_RATE = 1e-4


def create_training_function(
    model: nn.Module, inputs: Sequence[np.ndarray], labels: np.ndarray, step_count: int, mode: TorchMode, device: str
) -> Callable[[], Tensor]:
    """Return a function that takes `step_count` steps of Adam on one batch, and returns their losses.

    Args:
        model: Returns [batch, classes] logits, or [heads, batch, classes], in which case the loss is the heads' mean.
        inputs: The model's positional arguments. The first is the [batch, bands, height, width] images.
        labels: [batch] class indices.
        step_count: The number of steps per call.
        mode: How PyTorch runs the model.
        device: "cpu" or "cuda".
    """
    model = _prepare_model(model.train(), mode, device)
    optimizer = torch.optim.Adam(model.parameters(), _LEARNING_RATE, fused=True)
    host_batch = [_create_host_tensor(array, device) for array in (*inputs, labels)]

    def run_steps() -> Tensor:
        losses = torch.empty(step_count, device=device)
        for step in range(step_count):
            *device_inputs, device_labels = _copy_to_device(host_batch, mode, device)
            optimizer.zero_grad()
            logits = _compute_head_logits(model, device_inputs, mode, device)
            loss = functional.cross_entropy(logits.flatten(0, 1), device_labels.repeat(len(logits)))
            loss.backward()
            optimizer.step()
            losses[step] = loss.detach()
        return losses.cpu()

    return run_steps


def create_prediction_function(
    model: nn.Module, inputs: Sequence[np.ndarray], batch_size: int, mode: TorchMode, device: str
) -> Callable[[], Tensor]:
    """Return a function that computes the [images, classes] probabilities of `inputs`, `batch_size` at a time.

    The other arguments are those of `create_training_function`.
    """
    model = _prepare_model(model.eval(), mode, device)
    host_batches = list(zip(*(_create_host_tensor(array, device).split(batch_size) for array in inputs), strict=True))

    @torch.inference_mode()
    def predict_probabilities() -> Tensor:
        probabilities = []
        for host_batch in host_batches:
            logits = _compute_head_logits(model, _copy_to_device(host_batch, mode, device), mode, device)
            probabilities.append(logits.mean(0).softmax(-1))
        return torch.cat(probabilities).cpu()

    return predict_probabilities


def _prepare_model(model: nn.Module, mode: TorchMode, device: str) -> nn.Module:
    if device == "cuda":  # XLA does both by default: it autotunes convolutions, and multiplies in TF32
        torch.backends.cudnn.benchmark = True
        torch.set_float32_matmul_precision("high")
    model = model.to(device, memory_format=_get_memory_format(mode))
    if mode is TorchMode.COMPILED_BF16:
        model.compile(mode="reduce-overhead" if device == "cuda" else None, dynamic=False)  # with CUDA graphs
    return model


def _get_memory_format(mode: TorchMode) -> torch.memory_format:
    return torch.contiguous_format if mode is TorchMode.EAGER else torch.channels_last


def _create_host_tensor(array: np.ndarray, device: str) -> Tensor:
    """Copy an array to a tensor, in pinned memory for CUDA, as `DataLoader(pin_memory=True)` does."""
    tensor = torch.from_numpy(np.array(array, order="C"))
    return tensor.pin_memory() if device == "cuda" else tensor


def _copy_to_device(batch: Sequence[Tensor], mode: TorchMode, device: str) -> list[Tensor]:
    images, *other_tensors = (tensor.to(device, non_blocking=True) for tensor in batch)
    return [images.float().contiguous(memory_format=_get_memory_format(mode)), *other_tensors]


def _compute_head_logits(model: nn.Module, inputs: Sequence[Tensor], mode: TorchMode, device: str) -> Tensor:
    """Return float32 logits as [heads, batch, classes], with one head if the model has no such axis."""
    if mode is TorchMode.COMPILED_BF16:
        torch.compiler.cudagraph_mark_step_begin()
    with torch.autocast(
        device, torch.bfloat16, enabled=mode in (TorchMode.CHANNELS_LAST_BF16, TorchMode.COMPILED_BF16)
    ):
        logits = model(*inputs)
    return logits.float().reshape(-1, *logits.shape[-2:])
