"""A simulator of Sentinel-1 GRD chips, for running the software without data.

Scores on simulated chips do not predict scores on real ones.
"""

import enum
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.ndimage import gaussian_filter

from sarjax.bands import Bands, Radiometry
from sarjax.chips import Chips
from sarjax.data.resampling import GRD_SPACING
from sarjax.errors import SarjaxError
from sarjax.utils.spool import Spool

LOOK_COUNT = 4
NESZ = 10 ** (-27 / 10)  # the thermal noise, as linear σ⁰
IMPULSE_RESPONSE_SIGMA = 0.85  # pixels: a half-power width of about 20 m
LABEL_NOISE_RATE = 0.05
"""The fraction of `ship_type` chips that show another class than their label, as happens with AIS labels."""

_LOG_LENGTH_STD = 0.3
LENGTH_TO_WIDTH_RATIO = 6.5


class SimulatorTask(enum.StrEnum):
    """A classification task that `simulate` generates chips for."""

    SHIP_TYPE = "ship_type"
    EASY_SHIP_TYPE = "easy_ship_type"
    ICEBERG = "iceberg"


class ShipModel(NamedTuple):
    """The scattering model of a ship type.

    Attributes:
        deck_db: The mean σ⁰ of the deck.
        scatterer_positions: The positions of point scatterers along the keel, from the stern (-0.5) to the bow (0.5).
        median_length: In metres, for `ship_type`. Lengths are log-normal, so the classes overlap as real ones do.
        length_range: The range of uniform lengths in metres, for the other tasks.
    """

    deck_db: float
    scatterer_positions: tuple[float, ...]
    median_length: float
    length_range: tuple[float, float]


SHIP_MODELS = {
    "cargo": ShipModel(2, (-0.42, -0.25, -0.08, 0.09, 0.26, 0.42), 150, (120, 300)),  # bridge, hatches and cranes
    "tanker": ShipModel(-4, (-0.42, 0.0), 130, (120, 300)),  # a smooth deck between bridge and manifold
    "fishing": ShipModel(-2, (0.1,), 50, (20, 50)),
    "other type": ShipModel(1, (0.3, -0.2), 85, (50, 110)),
}


class _TaskSpec(NamedTuple):
    classes: tuple[str, ...]
    polarisations: Bands
    chip_size: int


_TASK_SPECS: dict[str, _TaskSpec] = {
    SimulatorTask.SHIP_TYPE: _TaskSpec(tuple(SHIP_MODELS), ("VV", "VH"), 64),
    SimulatorTask.EASY_SHIP_TYPE: _TaskSpec(tuple(SHIP_MODELS), ("VV", "VH"), 64),
    SimulatorTask.ICEBERG: _TaskSpec(("ship", "iceberg"), ("HH", "HV"), 75),
}


class TargetFrame(NamedTuple):
    """The [size, size] coordinates of a chip's pixels in metres, along the target's main axis and normal to it."""

    longitudinal: np.ndarray
    lateral: np.ndarray


def simulate(count: int = 480, task: SimulatorTask | str = "ship_type", seed: int = 0) -> Chips:
    """Simulate labelled chips of ships or icebergs in sea clutter.

    Args:
        count: The number of chips. Their labels cycle through the task's classes.
        task: `ship_type` has four ship types with overlapping lengths and 5% label noise, in 64×64 VV+VH chips.
            `easy_ship_type` has the same types with less variation and no label noise. `iceberg` has ships and
            icebergs in 75×75 HH+HV chips.
        seed: The random seed.

    Returns:
        Chips of σ⁰ in dB with a pixel spacing of 10 m, marked as `simulated`.

    Raises:
        SarjaxError: If `task` is unknown.
    """
    if task not in _TASK_SPECS:
        raise SarjaxError(f"the simulator's task must be one of {', '.join(SimulatorTask)}, got {task!r}")
    classes, polarisations, chip_size = _TASK_SPECS[task]
    rng = np.random.default_rng(seed)
    labels = [classes[index % len(classes)] for index in range(count)]
    incidence = rng.uniform(30, 45, count)
    lengths = np.full(count, np.nan)
    spool, pixels = Spool(), []
    for index, label in enumerate(labels):
        frame = _sample_target_frame(rng, chip_size)
        if label == "iceberg":
            target = _sample_iceberg(rng, frame)
        elif task == SimulatorTask.SHIP_TYPE:
            target, lengths[index] = _sample_perturbed_ship(rng, label, frame)
        else:
            ship_type = label if label in SHIP_MODELS else str(rng.choice(list(SHIP_MODELS)))
            target = _sample_nominal_ship(rng, ship_type, frame)
        pixels.append(spool.store(_synthesize_image(rng, target, incidence[index])))
    return Chips(
        pixels,
        polarisations,
        Radiometry.SIGMA0_DB,
        ids=[f"simulated-{index:05d}" for index in range(count)],
        labels=labels,
        incidence=incidence,
        spacing=np.full((count, 2), GRD_SPACING),
        lengths=lengths,
        widths=lengths / LENGTH_TO_WIDTH_RATIO,
        sources=["simulated"] * count,
        simulated=True,
    )


def _sample_target_frame(rng: np.random.Generator, size: int) -> TargetFrame:
    """Sample a heading, and an origin within two pixels of the chip's centre on each axis."""
    y, x = (np.mgrid[:size, :size] - (size - 1) / 2 + rng.uniform(-2, 2, (2, 1, 1))) * GRD_SPACING
    heading = rng.uniform(0, 2 * np.pi)
    cosine, sine = np.cos(heading), np.sin(heading)
    return TargetFrame(y * cosine + x * sine, x * cosine - y * sine)


def _synthesize_image(rng: np.random.Generator, target: np.ndarray, incidence: float) -> np.ndarray:
    """Return a multi-look image in dB of a target's linear [size, size, 2] σ⁰, with sea clutter and thermal noise.

    The mean backscatter modulates complex Gaussian speckle, which is filtered by the impulse response, detected, and
    averaged over the looks.
    """
    size = len(target)
    sea_db = -18 - 0.5 * (incidence - 37) + rng.normal(0, 2)  # decreases with incidence, and varies with the wind
    swell = np.exp(gaussian_filter(rng.normal(0, 2, (size, size)), 3))
    clutter = swell[..., None] * 10 ** (np.array([sea_db, sea_db - 14]) / 10)
    mean_intensity = target + clutter + NESZ
    speckle = rng.standard_normal((2 * LOOK_COUNT, size, size, 2), np.float32)  # I and Q of each look
    filtered = gaussian_filter(np.sqrt(mean_intensity) * speckle, IMPULSE_RESPONSE_SIGMA, axes=(1, 2))
    focused = filtered * 2 * np.sqrt(np.pi) * IMPULSE_RESPONSE_SIGMA  # restores the power that the filter removes
    return 10 * np.log10((focused**2).mean(0))


def _sample_nominal_ship(rng: np.random.Generator, ship_type: str, frame: TargetFrame) -> np.ndarray:
    """Return the linear σ⁰ of a ship with the deck and scatterers of its type."""
    model = SHIP_MODELS[ship_type]
    length = rng.uniform(*model.length_range)
    return render_hull(rng, length, model.deck_db, model.scatterer_positions, frame)


def _sample_perturbed_ship(rng: np.random.Generator, ship_type: str, frame: TargetFrame) -> tuple[np.ndarray, float]:
    """Return the linear σ⁰ and the length of a ship with label noise, and shifted, missing or extra scatterers."""
    if rng.random() < LABEL_NOISE_RATE:
        ship_type = str(rng.choice([name for name in SHIP_MODELS if name != ship_type]))
    model = SHIP_MODELS[ship_type]
    length = model.median_length * np.exp(rng.normal(0, _LOG_LENGTH_STD))
    positions = [position + rng.normal(0, 0.03) for position in model.scatterer_positions if rng.random() < 0.85]
    if rng.random() < 0.2:
        positions.append(rng.uniform(-0.5, 0.5))
    return render_hull(rng, length, model.deck_db + rng.normal(0, 2), positions, frame), length


def render_hull(
    rng: np.random.Generator, length: float, deck_db: float, scatterer_positions: Sequence[float], frame: TargetFrame
) -> np.ndarray:
    """Return the linear [size, size, 2] σ⁰ of a rectangular deck with point scatterers."""
    half_width = max(length / (2 * LENGTH_TO_WIDTH_RATIO), GRD_SPACING * 0.7)
    deck_mask = (np.abs(frame.longitudinal) < length / 2) & (np.abs(frame.lateral) < half_width)
    co_pol = deck_mask * _sample_intensity(rng, deck_db, 1.5)
    for position in scatterer_positions:
        distance = np.hypot(frame.longitudinal - position * length, frame.lateral) / GRD_SPACING
        co_pol += _sample_intensity(rng, 13, 2.5) * np.exp(-(distance**2))
    cross_pol_ratio = _sample_intensity(rng, -9, 2)  # double-bounce scattering depolarises in part
    return co_pol[..., None] * [1, cross_pol_ratio]


def _sample_iceberg(rng: np.random.Generator, frame: TargetFrame) -> np.ndarray:
    """Return the linear [size, size, 2] σ⁰ of a uniform disc whose radius is perturbed by three harmonics."""
    angle = np.arctan2(frame.lateral, frame.longitudinal)
    radius_factor = 1 + sum(rng.normal(0, 0.12) * np.cos(order * angle + rng.uniform(0, 7)) for order in (2, 3, 5))
    mask = np.hypot(frame.longitudinal, frame.lateral) < rng.uniform(15, 70) * radius_factor
    co_pol = mask * _sample_intensity(rng, -2, 2.5)
    cross_pol_ratio = _sample_intensity(rng, -11, 2)
    return co_pol[..., None] * [1, cross_pol_ratio]


def _sample_intensity(rng: np.random.Generator, mean_db: float, std_db: float) -> float:
    """Sample a linear intensity that is normally distributed in dB."""
    return 10 ** (rng.normal(mean_db, std_db) / 10)
