"""The config of a network that trains in about a second."""

from sarjax.config import network_defaults


def get_config():
    config = network_defaults()
    config.model = {"name": "compact", "widths": (4, 8), "dropout": 0.2}
    config.input.update(size=32, native=True)
    config.augment.update(flip=True, shift=1)
    config.predict.flips = True
    config.train.update(epochs=3, batch_size=8, learning_rate=1e-2, cosine=True)
    config.data.update(simulated_chips=48, simulator="easy_ship_type")
    return config
