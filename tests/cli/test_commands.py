"""The commands on chips, end to end."""

import json
import shutil
import sys

import lxml.html
import numpy as np
import pytest
from PIL import Image

import sarjax
from tests.helpers import (
    TINY_CONFIG_PATH,
    build_command,
    create_tiny_ensemble_config,
    format_kaggle_json,
    read_csv,
    run_process,
    write_files,
    write_manifest,
)

METRICS = (
    *("accuracy", "weighted_precision", "weighted_recall", "weighted_f1"),
    *("macro_f1", "balanced_accuracy", "log_loss"),
)
FAST_LEARNERS = [
    "--config.learners=('knn','lightgbm')",
    "--config.lightgbm.num_iterations=10",
    "--config.lightgbm.min_child_samples=3",
]
FORMULA_LABEL, MARKUP_LABEL = "=1+1", "<script>$\\bad{$</script>"


@pytest.fixture
def kaggle_file(tmp_path):
    return write_files(tmp_path, {"train.json": format_kaggle_json(sarjax.simulate(40, "iceberg"))}) / "train.json"


def test_train_script_runs_hog_siam_on_opensarship_and_evaluate_reproduces_its_scores(tmp_path, real_data):
    command = [sys.executable, "scripts/train.py", "--config", "configs/hog_siam.py", "--config.train.epochs=1"]
    result = run_process([*command, "--data", str(real_data / "opensarship"), "--workdir", str(tmp_path), "--json"])
    assert "180 (single-polarisation)" in result.stderr
    assert "class left out: tug" in result.stderr
    assert [noise for noise in ("tensorflow", "xla", "warning", "absl") if noise in result.stderr.lower()] == []
    scores = json.loads(result.stdout)
    restored_scores = json.loads(run_process(build_command("evaluate", tmp_path, "--json")).stdout)
    assert [restored_scores[metric] for metric in METRICS] == [scores[metric] for metric in METRICS]
    assert scores["classes"] == ["cargo", "other type", "tanker"]


def test_inspect_prints_a_summary(cli, manifest):
    summary = json.loads(cli("inspect", manifest, "--json").stdout)
    expected = {"chips": 48, "groups": 24, "polarisations": ["VV", "VH"], "radiometry": "sigma0_db", "skipped": {}}
    assert {key: summary[key] for key in expected} == expected


def test_inspect_writes_each_band_of_each_chip_to_the_contact_sheet(cli, manifest, tmp_path):
    assert cli("inspect", manifest, "--sheet", tmp_path / "sheet.html").status == 0
    assert len(lxml.html.parse(tmp_path / "sheet.html").findall(".//img")) == 2 * 48


def test_config_prints_only_the_effective_settings(cli):
    lines = cli("config", "ship_type_fast", "--config.train.epochs=5", "--config.model.widths=4,8").stdout.splitlines()
    assert {"train.epochs = 5", "model.widths = (4, 8)", "learners = ('network',)"} <= set(lines)
    assert not any(line.startswith(("catboost", "lightgbm", "embedding", "descriptors")) for line in lines)


def test_config_prints_json(cli):
    assert json.loads(cli("config", "baseline:vit", "--config.model.depth", 2, "--json").stdout)["model"]["depth"] == 2


@pytest.mark.parametrize(("command", "name"), [("predict", "out.csv"), ("embed", "out.npz")])
def test_command_writes_the_same_file_as_its_python_function(cli, manifest, network_run, tmp_path, command, name):
    result = cli(command, network_run, manifest, "--output", tmp_path / name)
    getattr(sarjax, command)(network_run, manifest, tmp_path / "python" / name)
    assert result.stdout == ""
    assert (tmp_path / name).read_bytes() == (tmp_path / "python" / name).read_bytes()


def test_evaluate_excludes_training_chips(cli, manifest, network_run):
    expected = json.loads(cli("evaluate", network_run, "--json").stdout)
    scores = json.loads(cli("evaluate", network_run, "--data", manifest, "--json").stdout)
    assert scores["log_loss"] == expected["log_loss"]
    assert scores["skipped"] == {"used in training": 48 - expected["chips"]}


def test_evaluate_excludes_unknown_classes(cli, manifest, network_run, tmp_path):
    relabelled = shutil.copytree(manifest.parent, tmp_path / "data") / "labels.csv"
    relabelled.write_text(manifest.read_text().replace(",tanker,", ",dredger,"))
    scores = json.loads(cli("evaluate", network_run, "--data", relabelled, "--include-training", "--json").stdout)
    assert scores["chips"] == 36
    assert scores["skipped"] == {"class left out: dredger": 12}


def test_train_without_data_marks_the_run_as_simulated_and_predict_refuses_it(cli, manifest, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert "(simulated)" in cli("train", "--config", TINY_CONFIG_PATH).stdout
    (run,) = tmp_path.glob("checkpoints/*-simulated-*")
    assert "Simulated" in (run / "report.html").read_text(encoding="utf-8")
    result = cli("predict", run, manifest, "--output", "p.csv")
    assert result.status == 1
    assert "--allow-simulated" in result.stderr
    assert not (tmp_path / "p.csv").exists()
    cli("predict", run, manifest, "--output", "p.csv", "--allow-simulated")
    assert read_csv(tmp_path / "p.csv")[0]["trained_on"] == "simulated"


def test_train_combines_kaggle_and_annotated_images_and_predict_writes_a_submission(cli, tmp_path):
    kaggle_file = tmp_path / "train.json"
    kaggle_file.write_text(format_kaggle_json(sarjax.simulate(24, "iceberg")))
    images = write_files(tmp_path / "ssdd", {f"s_hh_{index}.txt": "0 .5 .5 .1 .1" for index in range(12)})
    for index in range(12):
        for band in ("hh", "hv"):
            pixels = np.random.default_rng(index).integers(0, 255, (256, 256), np.uint8)
            Image.fromarray(pixels).save(images / f"s_{band}_{index}.jpg")
    run = tmp_path / "run"
    train = ["train", "--config", "iceberg_features", *FAST_LEARNERS, "--data", kaggle_file, "--data", images]
    assert "--config.data.stretch=True" in cli(*train, "--workdir", run).stderr
    scores = json.loads(cli(*train, "--workdir", run, "--config.data.stretch=True", "--json").stdout)
    assert set(scores["sources"]) == {str(kaggle_file), str(images)}
    assert scores["features"] == 48  # without the incidence angle, which half of the ships lack

    cli("predict", run, kaggle_file, "--format", "kaggle", "--output", tmp_path / "submission.csv")
    rows = read_csv(tmp_path / "submission.csv")
    assert list(rows[0]) == ["id", "is_iceberg"]
    expected = sarjax.load(run).predict_proba(sarjax.read(kaggle_file))[:, 0]
    np.testing.assert_allclose([float(row["is_iceberg"]) for row in rows], expected, atol=1e-7)


@pytest.fixture(scope="module")
def run_with_special_text(tmp_path_factory):
    """A run whose labels and ids are a spreadsheet formula, HTML and Matplotlib's math text."""
    directory = tmp_path_factory.mktemp("special_text")
    labels = np.random.default_rng(0).choice([FORMULA_LABEL, MARKUP_LABEL], 40)
    manifest = write_manifest(directory, sarjax.simulate(40, "iceberg").replace(labels=labels))
    manifest.write_text(manifest.read_text().replace("\nc", "\n@<b>c"))
    config = create_tiny_ensemble_config("lightgbm")
    config.fusion.refit = False
    sarjax.train(config, manifest, directory / "run")
    return directory / "run"


def test_report_escapes_labels_and_ids(run_with_special_text):
    page = lxml.html.parse(run_with_special_text / "report.html")
    assert not page.findall(".//script")
    for text in (MARKUP_LABEL, "@<b>c", "Feature importance", "Reliability"):
        assert text in page.getroot().text_content()
    assert all(image.get("src").startswith("data:") for image in page.findall(".//img"))


def test_predictions_escape_formulas(cli, run_with_special_text, tmp_path):
    run = run_with_special_text
    assert cli("predict", run, run.parent / "labels.csv", "--coverage", 0.9, "--output", tmp_path / "p.csv").status == 0
    for path in (tmp_path / "p.csv", run / "predictions.csv"):
        assert not any(cell.startswith(("=", "@")) for row in read_csv(path) for cell in row.values())


def test_compare_reads_escaped_predictions(cli, run_with_special_text):
    assert json.loads(cli("compare", run_with_special_text, "--json").stdout)[0]["chips"] > 0


def test_compare_merges_seeds_and_pairs_rows_on_the_same_chips(cli, kaggle_file, tmp_path):
    crossval = ["crossval", "--config", "iceberg_features", *FAST_LEARNERS, "--data", kaggle_file, "--folds", 2]
    overrides = {"a": [], "b": ["--config.seed=1"], "weak": ["--config.descriptors.blobs=False"]}
    runs = [tmp_path / name for name in overrides]
    for run in runs:
        result = cli(*crossval, *overrides[run.name], "--random-folds", "--workdir", run)
        assert "2 random, stratified folds" in result.stdout
    best, weak = json.loads(cli("compare", *runs, "--merge-seeds", "--json", "--output", tmp_path / "table").stdout)
    assert best["accuracy"] == np.mean([json.loads((run / "scores.json").read_text())["accuracy"] for run in runs[:2]])
    assert best["difference"] is None
    assert weak["difference"]["accuracy"]["interval"][1] < 0
    assert [row["run"] for row in read_csv(tmp_path / "table.csv")] == ["a (2 seeds)", "weak"]


def test_tables_writes_the_iceberg_tables_and_reuses_finished_trials(cli, tmp_path):
    command = ["tables", "iceberg", "--only", "descriptors", *FAST_LEARNERS, "--config.data.simulated_chips=40"]
    first = cli(*command, "--folds", 2, "--workdir", tmp_path)
    assert [row["band"] for row in read_csv(tmp_path / "table3.csv")] == ["HH", "HV", "HH+HV", "HH-HV"]
    assert "simulated" in (tmp_path / "table6.md").read_text()
    assert [name for name in read_csv(tmp_path / "table6.csv")[0] if "knn" in name] == ["knn accuracy", "knn log_loss"]
    assert all((tmp_path / f"figure{number}.pdf").exists() for number in (4, 6, 7, 8, 9))
    assert "fold 1" in first.stderr

    second = cli(*command, "--folds", 2, "--workdir", tmp_path)
    assert second.stdout == first.stdout
    assert "fold 1" not in second.stderr
