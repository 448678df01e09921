"""The result for one scene: its targets, the searched area, and the AIS vessels that were not detected."""

import dataclasses
import enum
from collections.abc import Iterable, Sequence

import numpy as np

from sarjax.targets.target import Target, Vessel


class AreaUnit(enum.StrEnum):
    """The unit of `AreaStatistics`: megapixels where the pixel size is unknown."""

    SQUARE_KILOMETERS = "km²"
    MEGAPIXELS = "megapixels"


@dataclasses.dataclass(frozen=True)
class AreaStatistics:
    """A partition of a scene's area.

    Attributes:
        unit: Of the other fields.
        sea: Searched by the CFAR and the ship detector.
        land: Masked as land.
        unjudged: Sea with too few clutter pixels around it for a CFAR threshold, which only the ship detector searched.
        no_data: Without valid pixels.
    """

    unit: AreaUnit
    sea: float
    land: float
    unjudged: float
    no_data: float

    def __str__(self) -> str:
        sea, land, unjudged, no_data = (
            f"{area:,.{0 if area > 100 else 2}f}" for area in (self.sea, self.land, self.unjudged, self.no_data)
        )
        return (
            f"{sea} {self.unit} of sea searched; {land} masked as land, {unjudged} without a CFAR threshold, "
            f"{no_data} without data"
        )


@dataclasses.dataclass(frozen=True)
class UndetectedVessel:
    """A vessel that transmitted AIS within the searched area, and was matched with no target.

    Attributes:
        vessel: The vessel.
        longitude: At the time of the scene, in degrees.
        latitude: At the time of the scene, in degrees.
        report_age: Seconds between the scene and the nearest position report.
    """

    vessel: Vessel
    longitude: float
    latitude: float
    report_age: int


@dataclasses.dataclass(frozen=True)
class SceneTargets:
    """The targets of one scene.

    Attributes:
        name: The name of the scene.
        targets: In the order of the output.
        time: Of the middle row, in seconds since 1970.
        outline: The searched area, as the WKB of a multipolygon in longitude and latitude.
        areas: None if the targets were not found by a search.
        undetected: Empty until the scene has been matched with AIS.
    """

    name: str
    targets: Sequence[Target]
    time: float | None = None
    outline: bytes | None = None
    areas: AreaStatistics | None = None
    undetected: Sequence[UndetectedVessel] = ()

    def replace_targets(self, targets: Iterable[Target]) -> SceneTargets:
        """Return a copy with other targets."""
        return dataclasses.replace(self, targets=list(targets))

    def rename(self, name: str) -> SceneTargets:
        """Return a copy in which the scene and its targets have another scene name."""
        targets = [dataclasses.replace(target, scene=name) for target in self.targets]
        return dataclasses.replace(self, name=name, targets=targets)


def get_coordinates(targets: Sequence[Target]) -> tuple[np.ndarray, np.ndarray]:
    """Return the longitudes and the latitudes of some targets, as two arrays of shape [targets]."""
    return np.array([target.longitude for target in targets]), np.array([target.latitude for target in targets])


def filter_by_confidence(targets: Iterable[Target], min_confidence: float) -> list[Target]:
    """Return the targets with a confidence of at least `min_confidence`."""
    return [target for target in targets if target.confidence >= min_confidence]
