"""The immutable record of a target, which each stage of `detect` and `match` copies with more fields set."""

import dataclasses
import enum
import math
from typing import Any

import numpy as np

FLAGGED_MAX_CONFIDENCE = 0.4
"""The upper bound on the confidence of a flagged or a round target."""

COORDINATE_DECIMALS = 6
"""Of a longitude or a latitude, which is about 0.1 m."""


class Flag(enum.StrEnum):
    """A reason why a target may not be a vessel.

    Attributes:
        GHOST: It is an azimuth ambiguity of a bright scatterer.
        INTERFERENCE: It lies on a line of radio-frequency interference.
        STRUCTURE: It is a fixed structure, such as a platform or a wind turbine.
        OTHER: Another detector's table flags it for a reason that is none of these.
    """

    GHOST = "ghost"
    INTERFERENCE = "interference"
    STRUCTURE = "structure"
    OTHER = "other"


class AisStatus(enum.StrEnum):
    """The result of matching a target with AIS.

    Attributes:
        MATCHED: A vessel was assigned to it.
        DARK: No vessel was, although the AIS files cover its position and time.
        UNKNOWN: The AIS files do not cover its position and time.
    """

    MATCHED = "matched"
    DARK = "dark"
    UNKNOWN = "unknown"


@dataclasses.dataclass(frozen=True, slots=True)
class Footprint:
    """The shape of a target in the pixels of its scene.

    Attributes:
        covariance: The second moments of the detection over rows and columns.
        area: The area of the connected component, if only the CFAR detected the target.
        hull_extent: The rows and columns that the hull's length spans. OpenSARShip frames a chip by the larger.
        is_round: Whether it is too wide for its length to be a ship, and too large to be an unresolved boat.
    """

    covariance: tuple[tuple[float, ...], ...] = ((1.0, 0.0), (0.0, 1.0))
    area: float = math.nan
    hull_extent: tuple[float, ...] = (math.nan, math.nan)
    is_round: bool = False


@dataclasses.dataclass(frozen=True, slots=True)
class Measurements:
    """The size and the backscatter of a target.

    Attributes:
        length: Of the hull, in metres.
        width: Of the hull, in metres.
        axis: The direction of the hull, in degrees from north, from 0 to 180.
        area: Of the bright pixels, in square metres.
        peak_db: The peak σ⁰ over all bands.
        band_peaks_db: The peak σ⁰ of each band, by polarisation.
        contrast_db: The peak above the clutter level.
    """

    length: float = math.nan
    width: float = math.nan
    axis: float = math.nan
    area: float = math.nan
    peak_db: float = math.nan
    band_peaks_db: dict[str, float] = dataclasses.field(default_factory=dict)
    contrast_db: float = math.nan


@dataclasses.dataclass(frozen=True, slots=True)
class Classification:
    """A classifier's prediction for a target.

    Attributes:
        label: The most probable class, or None if the target has no chip to classify.
        probabilities: By class; NaN without a label.
        prediction_set: The conformal prediction set, or None if none was requested.
        is_simulated: Whether the classifier was trained on simulated chips only.
    """

    label: str | None
    probabilities: dict[str, float]
    prediction_set: tuple[str, ...] | None = None
    is_simulated: bool = False


@dataclasses.dataclass(frozen=True, slots=True)
class Vessel:
    """A vessel as its AIS messages describe it, with `length` and `width` in metres."""

    mmsi: int
    name: str = ""
    type: str = ""
    length: float = math.nan
    width: float = math.nan


@dataclasses.dataclass(frozen=True, slots=True)
class AisMatch:
    """The vessel that was assigned to a target.

    Attributes:
        vessel: The vessel.
        distance: From the target to the vessel's predicted position in the image, in metres.
        is_ambiguous: Whether another assignment was nearly as likely.
    """

    vessel: Vessel
    distance: float
    is_ambiguous: bool = False


@dataclasses.dataclass(frozen=True, slots=True, kw_only=True)
class Target:
    """An object in a scene, detected by sarjax or read from another detector's table.

    An unknown number is NaN, and the result of a stage that has not run is None. A field that is an output column is
    rounded to that column's precision when it is computed, so thresholds and matching use the numbers that users see.

    Attributes:
        id: Unique within the scene.
        scene: The name of the scene.
        longitude: In degrees, WGS 84.
        latitude: In degrees, WGS 84.
        time: When the target was imaged, in seconds since 1970.
        incidence: The incidence angle, in degrees.
        track: The satellite's heading, in degrees from north.
        row: The subpixel row of the centre in the processed `Scene`, which may be a window of the product.
        col: The subpixel column, likewise.
        pixel: The nearest row and column of the whole product, or None for a target that was read from a table.
        footprint: The shape in pixels.
        is_empty: Whether it is a user's position at which the scene shows only sea clutter.
        confidence: That it is one whole vessel, from 0 to 1.
        flags: In the order in which they were added.
        measurements: The size and the backscatter.
        classification: The predicted class.
        ais_status: The result of matching with AIS.
        ais_match: The vessel, if `ais_status` is `MATCHED`.
        extra_columns: The cells of the input row by column title, which are written back unchanged.
    """

    id: str = ""
    scene: str = ""
    longitude: float = math.nan
    latitude: float = math.nan
    time: float | None = None
    incidence: float = math.nan
    track: float = math.nan
    row: float = math.nan
    col: float = math.nan
    pixel: tuple[int, int] | None = None
    footprint: Footprint = Footprint()
    is_empty: bool = False
    confidence: float = math.nan
    flags: tuple[Flag, ...] = ()
    measurements: Measurements | None = None
    classification: Classification | None = None
    ais_status: AisStatus | None = None
    ais_match: AisMatch | None = None
    extra_columns: dict[str, Any] = dataclasses.field(default_factory=dict)

    @property
    def center(self) -> np.ndarray:
        """`row` and `col` as an array."""
        return np.array([self.row, self.col])

    @property
    def has_coordinates(self) -> bool:
        """Whether `longitude` and `latitude` are known."""
        return math.isfinite(self.latitude)

    def add_flag(self, flag: Flag) -> Target:
        """Return a copy that has `flag`, and a confidence of at most `FLAGGED_MAX_CONFIDENCE`."""
        flags = self.flags if flag in self.flags else (*self.flags, flag)
        return dataclasses.replace(self, flags=flags, confidence=min(self.confidence, FLAGGED_MAX_CONFIDENCE))
