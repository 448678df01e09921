"""Pure array functions without trainable parameters. All of them work under `jit`, `vmap` and `grad`."""

from sarjax.ops.augmentation import augment, flips
from sarjax.ops.bilinear import dual_bilinear_pool, grouped_bilinear_pool
from sarjax.ops.cfar import lognormal_cfar
from sarjax.ops.despeckle import bilateral_filter, lee_filter
from sarjax.ops.gradients import hog
from sarjax.ops.scaling import stretch

__all__ = [
    "augment",
    "bilateral_filter",
    "dual_bilinear_pool",
    "flips",
    "grouped_bilinear_pool",
    "hog",
    "lee_filter",
    "lognormal_cfar",
    "stretch",
]
