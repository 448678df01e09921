"""A baseline network of Xie et al. (2023), trained from random weights with HOG-Siam's hyperparameters.

    sarjax train --config configs/baseline.py:resnet18 --data OpenSARShip/

The name after the colon is a built-in network or a registered Flax module (docs/extending.md).
`sarjax tables ship_type` trains all baselines. Measured scores: docs/results.md.
"""

from ml_collections import ConfigDict

from sarjax.config import load_config
from sarjax.errors import SarjaxError
from sarjax.models import BASELINES


def get_config(name: str = "") -> ConfigDict:
    if not name:
        raise SarjaxError(f"baseline needs a network name, as in baseline:resnet18. Choose from {', '.join(BASELINES)}")
    config = load_config("hog_siam").unlock()
    config.name = name
    config.model = {"name": name}
    return config
