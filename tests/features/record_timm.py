"""Record timm's embeddings as reference values, so that the tests need no PyTorch.

With the `benchmark` extra installed, run: python -m tests.features.record_timm
"""

import json
import zlib
from pathlib import Path

import numpy as np

REFERENCE_PATH = Path(__file__).with_name("timm_outputs.json")
INPUT_IMAGE = np.random.default_rng(0).standard_normal((1, 224, 224, 3), np.float32)
RECORDED_COLUMNS = slice(0, 768, 16)


def generate_state_dict(shapes):
    """Generate random weights that are reproducible without PyTorch, and large enough for every layer to matter."""

    def generate_tensor(name, shape):
        noise = np.random.default_rng(zlib.crc32(name.encode())).random(shape, np.float32) - np.float32(0.5)
        if len(shape) > 1:
            return noise * np.float32(np.sqrt(20 / np.prod(shape[1:])))
        return noise * np.float32(0.4) + name.endswith(("weight", "running_var"))

    return {name: generate_tensor(name, shape) for name, shape in shapes.items()}


def format_shapes(shapes):
    return ";".join(" ".join([name, *map(str, shape)]) for name, shape in shapes.items())


def parse_shapes(text):
    return {name: tuple(map(int, sizes)) for name, *sizes in map(str.split, text.split(";"))}


def main():
    import timm
    import torch

    from sarjax.training.imagenet import TIMM_MODELS

    def compute_embedding(model):
        with torch.inference_mode():
            features = model.eval().forward_features(torch.tensor(INPUT_IMAGE).permute(0, 3, 1, 2))
            embedding = model.forward_head(features, pre_logits=True)[0, RECORDED_COLUMNS]
        return [round(value, 5) for value in embedding.tolist()]

    reference = {"seeded": {}, "shapes": {}, "imagenet": {}}
    for name, (_, timm_name) in TIMM_MODELS.items():
        if name not in ("convnext_tiny", "resnet34", "densenet161"):  # each shares its weight mapping with another
            model = timm.create_model(timm_name)
            shapes = {key: tuple(tensor.shape) for key, tensor in model.state_dict().items() if tensor.ndim}
            state_dict = {key: torch.tensor(array) for key, array in generate_state_dict(shapes).items()}
            model.load_state_dict(state_dict, strict=False)
            reference["seeded"][name] = compute_embedding(model)
            reference["shapes"][name] = format_shapes(shapes)
        if name not in ("convnext_small", "densenet161"):
            reference["imagenet"][name] = compute_embedding(timm.create_model(timm_name, pretrained=True))
    REFERENCE_PATH.write_text(json.dumps(reference) + "\n")


if __name__ == "__main__":
    main()
