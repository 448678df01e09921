"""HOG-Siam and the twelve baselines in PyTorch, as peers of the networks in `sarjax.models`.

A baseline is timm's or torchvision's implementation where one exists. The others are assembled from timm's layers.
Every network takes [batch, 2, 64, 64] images and has four classes.
"""

import timm
import torch
import torchvision
from timm.models.vision_transformer import VisionTransformer
from torch import Tensor, nn
from torch.nn import functional

NUM_CLASSES = 4
BAND_COUNT = 2
IMAGE_SIZE = 64
HOG_FEATURE_COUNT = 216
GROUP_SIZE = 8  # channels per group of the bilinear pooling

_EPSILON = 1e-8


def create_resnet50_stages(stage_count: int, band_count: int) -> nn.Sequential:
    """Return the first stages of ResNet-50, one module each. The first includes the stem."""
    resnet = timm.create_model("resnet50", in_chans=band_count)
    first_stage = nn.Sequential(resnet.conv1, resnet.bn1, resnet.act1, resnet.maxpool, resnet.layer1)
    return nn.Sequential(*[first_stage, resnet.layer2, resnet.layer3][:stage_count])


def pool_band_pairs(maps: Tensor) -> Tensor:
    """Compute the grouped bilinear pooling of co×co, cross×cross and co×cross from one Gram matrix, as sarjax does.

    Args:
        maps: [batch × 2, channels, height, width] feature maps, in which the two bands of a chip are adjacent.

    Returns:
        [3, batch, channels × GROUP_SIZE] features, after the signed square root and L2 normalisation.
    """
    _, channel_count, height, width = maps.shape
    groups = maps.reshape(-1, BAND_COUNT, channel_count // GROUP_SIZE, GROUP_SIZE, height * width)
    groups = groups.transpose(1, 2).flatten(2, 3)
    gram = (groups @ groups.mT).float() / (height * width)
    co, cross = slice(GROUP_SIZE), slice(GROUP_SIZE, None)
    products = torch.stack([gram[..., co, co], gram[..., cross, cross], gram[..., co, cross]]).flatten(2)
    return functional.normalize(products * torch.rsqrt(products.abs() + _EPSILON), dim=-1)


class Bilinear(nn.Module):
    """The function of `nn.Bilinear` as one matrix product. `nn.Bilinear` loops over its outputs, which is slow."""

    def __init__(self, in_features: int, out_features: int) -> None:
        super().__init__()
        self.linear = nn.Linear(in_features, out_features * in_features, bias=False)
        self.bias = nn.Parameter(torch.zeros(out_features))

    def forward(self, first: Tensor, second: Tensor) -> Tensor:
        products = self.linear(first).unflatten(-1, (len(self.bias), -1))
        return (products * second[:, None]).sum(-1) + self.bias


class HogSiam(nn.Module):
    """`sarjax.models.HogSiam` with its default fields, except that the HOG features are an input."""

    def __init__(self, width: int = 64) -> None:
        super().__init__()
        self.stages = create_resnet50_stages(2, band_count=1)
        self.projections = nn.ModuleList(nn.Linear(channel_count * GROUP_SIZE, width) for channel_count in (256, 512))
        self.hog_layers = nn.ModuleList(Bilinear(HOG_FEATURE_COUNT, width) for _ in self.stages)
        self.classifier = nn.Linear(2 * width, NUM_CLASSES)

    def forward(self, images: Tensor, hog_features: Tensor) -> Tensor:
        """Return the logits of the six heads, [6, batch, classes]. `hog_features` is [batch, 2, 216]."""
        maps = images.reshape(-1, 1, IMAGE_SIZE, IMAGE_SIZE)
        fused = []
        for stage, projection, hog_layer in zip(self.stages, self.projections, self.hog_layers, strict=True):
            maps = stage(maps)
            deep_features = projection(pool_band_pairs(maps))
            hog_embedding = hog_layer(hog_features[:, 0], hog_features[:, 1]).to(deep_features.dtype)
            fused.append(torch.cat([deep_features, hog_embedding.expand_as(deep_features)], -1))
        return self.classifier(torch.cat(fused))


class Siamese(nn.Module):
    """`sarjax.models.Siamese`: two bands' feature maps, fused by their product or by grouped bilinear pooling."""

    def __init__(self, bilinear: bool) -> None:
        super().__init__()
        self.bilinear = bilinear
        self.backbone = create_resnet50_stages(2, band_count=1)
        self.pixel_count = (IMAGE_SIZE // 8) ** 2  # of a feature map
        feature_count = 512 * (GROUP_SIZE if bilinear else self.pixel_count)
        self.head = nn.Sequential(nn.Linear(feature_count, 128), nn.ReLU(), nn.Linear(128, NUM_CLASSES))

    def forward(self, images: Tensor) -> Tensor:
        maps = self.backbone(torch.cat(images.split(1, dim=1)))
        co, cross = maps.reshape(BAND_COUNT, len(images), -1, GROUP_SIZE, self.pixel_count)
        if not self.bilinear:
            return self.head((co * cross).flatten(1))
        products = (co @ cross.mT).flatten(1) / self.pixel_count
        return self.head(functional.normalize(torch.sqrt(products + _EPSILON)))


def create_baseline(name: str) -> nn.Module:
    """Return the PyTorch equivalent of `sarjax.models.BASELINES[name]`, with random weights."""
    vit_options = {"num_classes": NUM_CLASSES, "mlp_ratio": 2}
    match name:
        case "vit":
            return VisionTransformer(IMAGE_SIZE, 8, BAND_COUNT, embed_dim=512, depth=6, num_heads=8, **vit_options)
        case "resnet50_vit":
            vit = VisionTransformer(IMAGE_SIZE // 16, 1, 1024, embed_dim=192, depth=4, num_heads=3, **vit_options)
            return nn.Sequential(create_resnet50_stages(3, BAND_COUNT), vit)
        case "siamese_mul" | "siamese_bilinear":
            return Siamese(bilinear=name == "siamese_bilinear")
        case "alexnet":
            alexnet = torchvision.models.alexnet(num_classes=NUM_CLASSES)
            alexnet.features[0] = nn.Conv2d(BAND_COUNT, 64, kernel_size=11, stride=4, padding=2)
            return alexnet
        case _:
            timm_name = "mobilenetv2_100" if name == "mobilenet_v2" else name
            return timm.create_model(timm_name, in_chans=BAND_COUNT, num_classes=NUM_CLASSES)


def count_parameters(model: nn.Module) -> int:
    """Return the number of trainable values, which excludes the batch statistics."""
    return sum(parameter.numel() for parameter in model.parameters())
