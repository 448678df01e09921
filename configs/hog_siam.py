"""HOG-SiamShipCLSNet with the hyperparameters of Xie et al. (2023).

    sarjax train --config configs/hog_siam.py --data OpenSARShip/

The paper reports 70.2% accuracy on a random split of OpenSARShip 2 (--config.data.grouped=False), where the majority
class, cargo, gives 63.9%. It does not state the number of epochs. Measured scores: docs/results.md.
"""

from ml_collections import ConfigDict

from sarjax.config import network_defaults


def get_config() -> ConfigDict:
    config = network_defaults()
    config.model = {
        "name": "hog_siam",
        "group_size": 8,
        "use_hog": True,
        "levels": (1, 2),
        "bands": "both",  # or "co" or "cross"
    }
    config.input.size = 64
    config.train.update(epochs=20, batch_size=32, learning_rate=1e-4)
    return config
