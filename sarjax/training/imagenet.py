"""Lookup, download and loading of timm's pretrained ImageNet weights."""

import dataclasses
import functools
from pathlib import Path
from typing import NamedTuple, Self

import flax.linen as nn
import numpy as np
from safetensors.numpy import load_file

from sarjax.errors import SarjaxError, wrap_read_errors
from sarjax.models import VGG16, ConvNeXt, DenseNet, HogSiam, MobileNetV2, Network, ResNet, Siamese, ViT
from sarjax.models.timm_weights import convert_timm_tensors
from sarjax.training.forward import Variables
from sarjax.utils.files import compute_file_digest

IMAGENET_MEAN = np.array([0.485, 0.456, 0.406], np.float32)
"""The mean that the pretrained networks expect to be subtracted from RGB values in [0, 1]."""
IMAGENET_STD = np.array([0.229, 0.224, 0.225], np.float32)
"""The standard deviation by which they expect the result to be divided."""


class TimmModel(NamedTuple):
    """A pretrained model of timm.

    Attributes:
        network: The equivalent Flax network.
        timm_name: The model's name in timm and on huggingface.co.
    """

    network: Network
    timm_name: str


TIMM_MODELS = {
    "resnet18": TimmModel(ResNet(1000, depth=18), "resnet18.tv_in1k"),
    "resnet34": TimmModel(ResNet(1000, depth=34), "resnet34.a1_in1k"),
    "resnet50": TimmModel(ResNet(1000, depth=50), "resnet50.tv_in1k"),
    "densenet121": TimmModel(DenseNet(1000, depth=121), "densenet121.tv_in1k"),
    "densenet161": TimmModel(DenseNet(1000, depth=161), "densenet161.tv_in1k"),
    "mobilenet_v2": TimmModel(MobileNetV2(1000), "mobilenetv2_100.ra_in1k"),
    "vgg16": TimmModel(VGG16(1000), "vgg16.tv_in1k"),
    "convnext_small": TimmModel(ConvNeXt(1000, size="small"), "convnext_small.fb_in1k"),
    "convnext_tiny": TimmModel(ConvNeXt(1000, size="tiny"), "convnext_tiny.fb_in1k"),
}


@dataclasses.dataclass(frozen=True)
class ImageNetWeights:
    """A local file of pretrained weights.

    Attributes:
        name: A key of `TIMM_MODELS`.
        path: The safetensors file.
    """

    name: str
    path: Path

    @classmethod
    def find(cls, name: str, directory: str, offline_hint: str) -> Self:
        """Find the weights of a model, and download them if necessary.

        Args:
            name: A key of `TIMM_MODELS`.
            directory: A directory that holds `TIMM_NAME.safetensors` or `TIMM_NAME/model.safetensors`. If it is empty,
                the file comes from the Hugging Face cache or from huggingface.co.
            offline_hint: The end of the sentence "Save them as FILE ...", in the error for a failed download.

        Returns:
            The weights, not yet read.

        Raises:
            SarjaxError: If `directory` lacks the file, or the download fails.
        """
        timm_name = TIMM_MODELS[name].timm_name
        if directory:
            return cls(name, _find_local_file(Path(directory), timm_name))
        return cls(name, _download_file(timm_name, offline_hint))

    @property
    def model(self) -> Network:
        """The Flax network that the weights fit."""
        return TIMM_MODELS[self.name].network

    @property
    def digest(self) -> str:
        """The checksum of the file. A process computes it once, unless the file changes."""
        status = self.path.stat()
        return _compute_cached_digest(self.path, status.st_size, status.st_mtime_ns)

    def read(self) -> Variables:
        """Read the file as the variables of `model`.

        Raises:
            SarjaxError: If the file is corrupt, or holds the weights of another architecture.
        """
        with wrap_read_errors(self.path, f"timm's {self.name} weights"):
            return convert_timm_tensors(self.model, load_file(self.path))


def find_timm_model(model: nn.Module) -> str | None:
    """Return the key in `TIMM_MODELS` of the architecture of `model` or of its backbone, or None if there is none."""
    if isinstance(model, HogSiam | Siamese) or (isinstance(model, ViT) and model.on_resnet):
        return "resnet50"
    if not isinstance(model, Network):
        return None
    network = model.clone(num_classes=1000)
    return next((name for name, timm_model in TIMM_MODELS.items() if timm_model.network == network), None)


def _find_local_file(directory: Path, timm_name: str) -> Path:
    for path in (directory / f"{timm_name}.safetensors", directory / timm_name / "model.safetensors"):
        if path.is_file():
            return path
    raise SarjaxError(f"{directory}: contains neither {timm_name}.safetensors nor {timm_name}/model.safetensors")


def _download_file(timm_name: str, offline_hint: str) -> Path:
    import huggingface_hub

    repository = f"timm/{timm_name}"
    cached_path = huggingface_hub.try_to_load_from_cache(repository, "model.safetensors")
    if isinstance(cached_path, str):
        return Path(cached_path)
    try:
        return Path(huggingface_hub.hf_hub_download(repository, "model.safetensors"))
    except Exception as error:
        raise SarjaxError(
            f"{repository}: the weights could not be downloaded from huggingface.co ({type(error).__name__}). "
            f"Save them as {timm_name}.safetensors {offline_hint}"
        ) from error


@functools.cache
def _compute_cached_digest(path: Path, size: int, mtime_ns: int) -> str:
    """Compute the checksum of a file. `size` and `mtime_ns` are only keys of the cache."""
    return compute_file_digest(path)
