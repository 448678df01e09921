import json

import lxml.html
import numpy as np
import pytest

import sarjax
from tests.helpers import create_tiny_ensemble_config, read_csv

NETWORK_FIGURE_STEMS = ("learning_curves", "confusion", "reliability", "embeddings", "grad_cam")


def train_ensemble(learner_name, chips, run_directory):
    config = sarjax.override(create_tiny_ensemble_config(learner_name), {"fusion.method": "pool"})
    sarjax.train(config, chips, run_directory)


def test_report_of_a_network_saves_every_figure_as_svg_and_pdf(network_run):
    expected = {stem + suffix for stem in NETWORK_FIGURE_STEMS for suffix in (".svg", ".pdf")}
    assert {path.name for path in (network_run / "figures").iterdir()} == expected


def test_report_of_a_network_embeds_every_figure(network_run):
    images = lxml.html.parse(network_run / "report.html").xpath("//img[starts-with(@src, 'data:image/svg')]")
    assert len(images) == len(NETWORK_FIGURE_STEMS)


def test_report_ranks_mislabeled_chips_first_among_the_possible_label_errors(tmp_path):
    chips = sarjax.simulate(160, "iceberg")
    labels = chips.labels.copy()
    labels[:4] = labels[3::-1]
    train_ensemble("svm", chips.replace(labels=labels), tmp_path)
    top_ids = {row["id"] for row in read_csv(tmp_path / "doubtful.csv")[:6]}
    assert len(top_ids & set(chips.ids[:4])) >= 3


@pytest.fixture(scope="module")
def run_with_200_classes(tmp_path_factory):
    run_directory = tmp_path_factory.mktemp("many_classes")
    pixels = np.random.default_rng(0).normal(size=(800, 9, 9))
    train_ensemble("knn", sarjax.Chips(pixels, ["VV"], "sigma0_db", labels=np.arange(800) % 200), run_directory)
    return run_directory


def test_scores_include_each_of_200_classes(run_with_200_classes):
    assert len(json.loads((run_with_200_classes / "scores.json").read_text())["per_class"]) == 200


def test_report_of_200_classes_is_under_2_mib(run_with_200_classes):
    assert (run_with_200_classes / "report.html").stat().st_size < 2 << 20
