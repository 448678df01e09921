"""The stages of `detect` that need the pixels of one scene. They run in this process or on a Dask worker."""

import contextlib
import dataclasses
import logging
from collections.abc import Sequence
from pathlib import Path

import rasterio

from sarjax.classifiers.base import Classifier
from sarjax.detection.chip_extraction import extract_chips, require_compatible_classifier
from sarjax.detection.detector.ship_detector import ShipDetector
from sarjax.detection.positions import score_positions
from sarjax.detection.search import search_scene
from sarjax.errors import SarjaxError, format_option
from sarjax.inference.chip_export import EncodedChip, encode_chips
from sarjax.inference.classification import classify_targets
from sarjax.reports.scene_preview import ScenePreview, render_scene_preview
from sarjax.runs.directory import RunDirectory
from sarjax.runs.loading import load, restore_detector
from sarjax.scene.area import compute_outline, crop_scene, parse_area_of_interest
from sarjax.scene.land import LandMaskOptions
from sarjax.scene.opening import open_scene
from sarjax.scene.raster import Scene
from sarjax.targets.scene_targets import SceneTargets, filter_by_confidence

log = logging.getLogger(__name__)

_GDAL_OPTIONS = {"GDAL_CACHEMAX": 128 << 20, "GTIFF_DIRECT_IO": "YES"}  # the default cache is 5% of the memory


@dataclasses.dataclass(frozen=True, kw_only=True)
class SceneOptions:
    """The arguments of `detect` that affect the result of a single scene, with absolute paths.

    Attributes:
        time: In seconds since 1970.
        has_ais: Whether the scene will be matched with AIS, which needs its georeference and time.
        encodes_chips: Whether the result includes chips.
        renders_preview: Whether the result includes a preview.
    """

    model: str | None
    detector: str | None
    bands: str | None
    unit: str | None
    land_options: LandMaskOptions
    aoi: str | None
    false_alarm_rate: float
    min_confidence: float
    positions: str | None
    coverage: float | None
    time: float | None
    allow_simulated: bool
    weights: str | None
    has_ais: bool
    encodes_chips: bool
    renders_preview: bool

    def __post_init__(self) -> None:
        if not 1e-15 <= self.false_alarm_rate <= 1e-3:
            option = format_option("false_alarm_rate")
            raise SarjaxError(f"{option} must be from 1e-15 to 1e-3, got {self.false_alarm_rate}")
        if not 0 <= self.min_confidence <= 1:
            raise SarjaxError(f"{format_option('min_confidence')} must be from 0 to 1, got {self.min_confidence}")
        if self.coverage is not None and not self.model:
            raise SarjaxError(f"{format_option('coverage', self.coverage)} needs {format_option('model')}")


@dataclasses.dataclass(frozen=True)
class SceneResult:
    """Everything that later stages need of a scene. msgspec can serialise it.

    Attributes:
        scene: The targets, or None if the scene lies outside the area of interest.
        chips: By the id of their target.
        preview: The images for the page.
    """

    scene: SceneTargets | None
    chips: dict[str, EncodedChip] = dataclasses.field(default_factory=dict)
    preview: ScenePreview | None = None


class SceneProcessor:
    """Processes scenes with models and an area of interest that are loaded once.

    Raises:
        SarjaxError: If a model or the area of interest cannot be loaded.
    """

    def __init__(self, options: SceneOptions) -> None:
        self._options = options
        self._detector = _load_detector(options.detector)
        self._aoi = parse_area_of_interest(options.aoi) if options.aoi else None
        self._classifier: Classifier | None = None
        if options.model:
            self._classifier = load(options.model, allow_simulated=options.allow_simulated, weights=options.weights)

    def process_scene(self, paths: Sequence[str]) -> SceneResult:
        """Open the scene that `paths` make up, and detect, measure and classify its targets.

        Raises:
            SarjaxError: If the scene is unreadable, or does not suit the options.
        """
        options = self._options
        with (
            rasterio.Env(**_GDAL_OPTIONS),
            contextlib.closing(open_scene(*paths, bands=options.bands, unit=options.unit)) as scene,
        ):
            scene.start_time = options.time or scene.start_time
            if options.has_ais:
                _require_georeference_and_time(scene)
            if self._classifier:
                require_compatible_classifier(scene, self._classifier)
            window = scene if self._aoi is None else crop_scene(scene, self._aoi)
            if window is None:
                log.warning("%s lies outside the area of interest", scene.name)
                return SceneResult(None)
            return self._run_stages(window)

    def _run_stages(self, scene: Scene) -> SceneResult:
        options = self._options
        search, outline, areas = None, None, None
        if options.positions:
            targets = score_positions(scene, Path(options.positions), self._detector)
        else:
            search = search_scene(scene, self._detector, options.land_options, self._aoi, options.false_alarm_rate)
            targets, outline, areas = search.targets, compute_outline(scene, search.sea), search.areas
            log.info("%s: %s", scene.name, areas)
        targets = filter_by_confidence(targets, options.min_confidence)
        if self._classifier:
            targets = classify_targets(scene, targets, self._classifier, options.coverage)
        chips = {}
        if options.encodes_chips:
            input_spec = self._classifier.domain if self._classifier else None
            chips = encode_chips(scene, targets, extract_chips(scene, targets, input_spec))
        preview = render_scene_preview(scene, targets, search) if options.renders_preview else None
        time = scene.get_row_time(scene.shape[0] / 2)
        return SceneResult(SceneTargets(scene.name, targets, time, outline, areas), chips, preview)


def _require_georeference_and_time(scene: Scene) -> None:
    if scene.geolocation is None:
        raise SarjaxError(f"{scene.name}: has no georeference, so it cannot be matched with AIS")
    if scene.start_time is None:
        raise SarjaxError(
            f"{scene.name}: has no acquisition time, which matching with AIS needs. Pass {format_option('time')}"
        )


def _load_detector(run: str | None) -> ShipDetector:
    return ShipDetector.load_built_in() if run is None else restore_detector(RunDirectory.open(run))
