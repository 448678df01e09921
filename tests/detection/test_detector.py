"""The ship detector: its training targets, augmentation, training through the command line, and built-in weights."""

import contextlib
import io
import json
import logging
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scipy.special import logit
from skimage import draw, measure
from sklearn.metrics import average_precision_score

import sarjax
from sarjax.cli.main import main
from sarjax.data.annotated_images import read_annotated_images
from sarjax.data.readers.annotations import Box
from sarjax.data.splits import split_holdout
from sarjax.detection.detector import augmentation, heatmaps
from sarjax.detection.detector.ellipses import Ellipses
from sarjax.detection.detector.images import convert_to_amplitude_image, is_inshore
from sarjax.detection.detector.scoring import compute_scores_by_subset
from sarjax.detection.detector.ship_detector import BUILT_IN_DIRECTORY, WEIGHTS_FILE, ShipDetector
from sarjax.evaluation.detection import compute_detection_scores, match_detections
from sarjax.utils.text import SplitName
from tests.helpers import ROOT, encode_image, write_files

OUTLINE = ((40, 30), (120, 70), (112, 86), (60, 66))  # x, y
SHIP = Ellipses.from_boxes([Box(40, 30, 120, 86, "ship", OUTLINE)])
SHIP_MASK = draw.polygon2mask((128, 160), np.array(OUTLINE)[:, ::-1] - 0.5)

# Two parallel ships that nearly touch, and one of the smallest size.
ADJACENT_SHIPS = Ellipses(
    centers=np.array([[30.3, 41.7], [37.0, 47.5], [90, 90]]),
    covariances=np.array([[[40, -36], [-36, 40]], [[40, -36], [-36, 40]], np.eye(2)]),
)

TRAIN_COMMAND = (
    *("train", "--config", "ship_detector"),
    *("--config.model.widths=8,8", "--config.model.blocks=0,1", "--config.input.size=64"),
)


def compute_mask_moments(mask):
    region = measure.regionprops(mask.astype(np.uint8))[0]
    return np.add(region.centroid, 0.5), np.cov(region.coords.T, bias=True)


def create_perfect_output(targets):
    logits = logit(targets[..., heatmaps.HEATMAP].clip(1e-6, 1 - 1e-6))
    return np.dstack([logits, targets[..., heatmaps.REGRESSION]])


def test_ellipses_from_boxes_has_the_moments_of_the_rasterized_outline():
    center, covariance = compute_mask_moments(SHIP_MASK)

    np.testing.assert_allclose(SHIP.centers[0], center, atol=0.3)
    np.testing.assert_allclose(SHIP.covariances[0], covariance, rtol=0.03)


@given(st.integers(0, 1000))
def test_sample_affine_crop_transforms_the_ship_with_its_pixels(seed):
    example = augmentation.TrainingImage(Image.fromarray(255 * SHIP_MASK.astype(np.uint8)), SHIP, is_inshore=False)

    image, ships = augmentation.sample_affine_crop(example, 512, (0.5, 0.7), np.random.default_rng(seed))

    center, covariance = compute_mask_moments(image > 0.5)
    np.testing.assert_allclose(ships.centers[0], center, atol=0.6)
    np.testing.assert_allclose(ships.covariances[0], covariance, atol=0.06 * covariance.max())


def test_decode_heatmaps_inverts_encode_targets():
    maps = create_perfect_output(heatmaps.encode_targets(ADJACENT_SHIPS, 128))

    ellipses = heatmaps.decode_heatmaps(maps, 0.5).ellipses

    np.testing.assert_allclose(ellipses.centers, ADJACENT_SHIPS.centers, atol=1e-3)
    np.testing.assert_allclose(ellipses.covariances, ADJACENT_SHIPS.covariances, atol=1e-3)


def test_compute_heatmap_loss_is_zero_for_a_perfect_output():
    targets = heatmaps.encode_targets(ADJACENT_SHIPS, 128)

    (loss,) = heatmaps.compute_heatmap_loss(create_perfect_output(targets)[None], targets[None])

    assert loss == pytest.approx(0, abs=1e-4)


def test_detection_scores_count_at_most_one_true_positive_per_ship():
    boxes = np.array([[10, 10, 20, 20], [50, 50, 60, 60], [80, 80, 90, 90]])
    points, scores = np.array([[15, 15], [16, 16], [61.9, 55], [63, 55]]), np.array([0.9, 0.8, 0.6, 0.3])

    matches = match_detections(points, scores, boxes)

    assert matches.is_true_positive.tolist() == [True, False, True, False]
    expected = {"precision": 2 / 3, "recall": 2 / 3, "f1": 2 / 3, "images": 1, "ships": 3}
    expected["average_precision"] = average_precision_score(matches.is_true_positive, scores) * 2 / 3
    assert compute_detection_scores([matches], 0.5) == pytest.approx(expected)


class DetectorRun(NamedTuple):
    directory: Path
    scores: dict
    data_directory: Path
    ship_centers: list[tuple[int, int]]


@pytest.fixture(scope="module")
def detector_run(tmp_path_factory):
    """A tiny detector that `sarjax train` has fitted to 24 images, each with one ship and its YOLO box."""
    rng, size = np.random.default_rng(0), 96
    files, ship_centers = {}, []
    for index in range(24):
        image = rng.integers(5, 40, (size, size), np.uint8)
        row, column = rng.integers(20, 76, 2)
        image[row - 3 : row + 3, column - 8 : column + 8] = 250
        files[f"images/{index}.png"] = encode_image(image)
        files[f"labels/{index}.txt"] = f"0 {column / size} {row / size} {16 / size} {6 / size}"
        ship_centers.append((row, column))
    data_directory = write_files(tmp_path_factory.mktemp("data"), files)
    run_directory = tmp_path_factory.mktemp("runs") / "detector"

    # The `cli` fixture has function scope, so this one captures the output and restores the log handlers itself.
    settings = ("--config.train.epochs=200", "--config.train.learning_rate=0.02")
    logger = logging.getLogger("sarjax")
    with pytest.MonkeyPatch.context() as patch, contextlib.redirect_stdout(io.StringIO()) as stdout:
        patch.setattr(logger, "handlers", logger.handlers[:])
        status = main([*TRAIN_COMMAND, *settings, f"--data={data_directory}", f"--workdir={run_directory}", "--json"])
    assert status == 0
    return DetectorRun(run_directory, json.loads(stdout.getvalue()), data_directory, ship_centers)


@pytest.fixture
def fine_tuning_command(detector_run, tmp_path):
    """A `train` command that starts from `detector_run`, and hardly changes its weights."""
    return (
        *TRAIN_COMMAND,
        f"--config.train.init={detector_run.directory}",
        *("--config.train.epochs=1", "--config.train.learning_rate=1e-6"),
        *("--data", detector_run.data_directory, "--workdir", tmp_path / "run"),
    )


def test_train_command_fits_a_detector_to_yolo_boxes(detector_run):
    assert detector_run.scores["detection"]["offshore"]["f1"] == 1


def test_evaluate_reproduces_the_test_scores_of_a_detector(detector_run):
    assert sarjax.evaluate(detector_run.directory)["detection"] == detector_run.scores["detection"]


def test_evaluate_excludes_the_training_images_of_a_detector(detector_run):
    scores = sarjax.evaluate(detector_run.directory, detector_run.data_directory)

    assert scores["detection"] == detector_run.scores["detection"]


def test_evaluate_command_prints_the_average_precision_of_a_detector(detector_run, cli):
    assert "average precision" in cli("evaluate", detector_run.directory).stdout


def test_detect_finds_a_ship_with_a_trained_detector(detector_run):
    image_path = detector_run.data_directory / "images" / "23.png"

    (ship,) = sarjax.detect(image_path, detector=detector_run.directory, min_confidence=0.5)

    assert (ship["row"], ship["col"]) == pytest.approx(detector_run.ship_centers[23], abs=2)


def test_train_command_initializes_a_detector_from_a_run(fine_tuning_command, cli):
    scores = json.loads(cli(*fine_tuning_command, "--json").stdout)

    assert scores["detection"]["all"]["f1"] == 1


def test_train_command_rejects_test_images_that_the_initial_detector_was_trained_on(fine_tuning_command, cli):
    assert "would leak" in cli(*fine_tuning_command, "--config.data.split_seed=1").stderr


def test_predict_command_rejects_a_detector(detector_run, cli, tmp_path):
    result = cli("predict", detector_run.directory, detector_run.data_directory, "--output", tmp_path / "out.csv")

    assert "only train, evaluate and detect" in result.stderr


def test_built_in_weights_are_under_3_megabytes():
    assert (BUILT_IN_DIRECTORY / WEIGHTS_FILE).stat().st_size < 3_000_000


class CardRow(NamedTuple):
    image_count: int
    ship_count: int
    f1: float


def read_model_card_row(subset):
    lines = (ROOT / "docs/model-card.md").read_text(encoding="utf-8").splitlines()
    cells = next(line for line in lines if line.startswith(f"| {subset} |")).split("|")
    return CardRow(image_count=int(cells[2]), ship_count=int(cells[3]), f1=float(cells[6]))


@pytest.fixture(scope="module")
def validation_subsets(real_data):
    """The model card's validation images, by subset: 15% of SSDD's official training split, held out with seed 0."""
    images = read_annotated_images([real_data / "ssdd"])
    _, chips = split_holdout(images.chips[images.chips.splits == SplitName.TRAIN], 0.15, 0)
    inshore_mask = np.array(
        [
            is_inshore(convert_to_amplitude_image(pixels, chips.radiometry), boxes)
            for pixels, boxes in zip(chips.pixels, images.select(chips).boxes, strict=True)
        ]
    )
    return {"offshore": images.select(chips[~inshore_mask]), "ports and shores": images.select(chips[inshore_mask])}


@pytest.mark.parametrize("subset", ["offshore", "ports and shores"])
def test_model_card_states_the_size_of_each_validation_subset(validation_subsets, subset):
    images, card_row = validation_subsets[subset], read_model_card_row(subset)

    assert len(images.chips) == card_row.image_count
    assert sum(map(len, images.boxes)) == card_row.ship_count


@pytest.mark.parametrize(("subset", "image_stride", "min_f1"), [("offshore", 4, 0.965), ("ports and shores", 1, 0.75)])
def test_built_in_detector_reaches_the_f1_of_its_model_card(validation_subsets, subset, image_stride, min_f1):
    """To save time, the many offshore images are subsampled. The few inshore ones, which are harder, are all scored."""
    images = validation_subsets[subset]

    scores = compute_scores_by_subset(ShipDetector.load_built_in(), images.select(images.chips[::image_stride]))

    assert scores[subset]["f1"] >= min_f1
    assert scores[subset]["f1"] == pytest.approx(read_model_card_row(subset).f1, abs=0.015)
