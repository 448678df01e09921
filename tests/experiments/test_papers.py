import json
import shutil

import pytest

import sarjax
from sarjax.experiments.papers.run import run_paper
from tests.helpers import read_csv

TRIAL = "siamese_mul"
SETTINGS = {"train.epochs": 1, "train.batch_size": 8, "input.size": 32, "data.simulated_chips": 16}


def run_ship_type(directory, **options):
    return run_paper("ship_type", None, directory, settings=SETTINGS, only=[TRIAL], **options)


@pytest.fixture(scope="module")
def finished_paper(tmp_path_factory):
    directory = tmp_path_factory.mktemp("paper")
    return directory, run_ship_type(directory)


@pytest.fixture
def workdir(finished_paper, tmp_path):
    return shutil.copytree(finished_paper[0], tmp_path / "paper")


def test_run_paper_tabulates_the_scores_of_its_runs(workdir):
    (row,) = read_csv(workdir / "table1.csv")
    scores = json.loads((workdir / TRIAL / "scores.json").read_text())
    assert row["run"] == f"{TRIAL} (simulated)"
    for column, key in {"accuracy": "accuracy", "macro F1": "macro_f1", "log loss": "log_loss"}.items():
        assert float(row[column]) == pytest.approx(scores[key])


def test_run_paper_writes_each_format_of_the_table_that_it_returns(finished_paper):
    directory, tables = finished_paper
    assert {path.name for path in directory.iterdir()} == {TRIAL, "table1.md", "table1.csv", "table1.tex"}
    assert tables["table1"].to_markdown() in (directory / "table1.md").read_text()


def test_run_paper_reuses_finished_trials(finished_paper, workdir, monkeypatch):
    monkeypatch.delattr("sarjax.experiments.experiment.Experiment.fit")
    assert run_ship_type(workdir) == finished_paper[1]


@pytest.mark.parametrize(("paper", "name"), [("ship_type", "table1.tex"), ("iceberg", "figure9.pdf")])
def test_run_paper_refuses_a_users_file_before_any_trial(tmp_path, paper, name):
    (tmp_path / name).write_text("my notes")
    with pytest.raises(sarjax.SarjaxError, match=f"{name}: exists.*overwrite=True"):
        run_paper(paper, None, tmp_path)
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {name: "my notes"}


def test_run_paper_replaces_an_edited_table_only_with_overwrite(workdir):
    path = workdir / "table1.md"
    expected = path.read_text()
    path.write_text(f"{expected}my notes")
    with pytest.raises(sarjax.SarjaxError, match=r"table1\.md: exists"):
        run_ship_type(workdir)
    run_ship_type(workdir, overwrite=True)
    assert path.read_text() == expected


def test_run_paper_refuses_an_unknown_trial(tmp_path):
    with pytest.raises(sarjax.SarjaxError, match=r"only must be among .*hog_siam, got 'resnet'"):
        run_paper("ship_type", None, tmp_path, only=["resnet"])


def test_run_paper_refuses_an_unknown_paper(tmp_path):
    with pytest.raises(sarjax.SarjaxError, match="paper must be one of ship_type, iceberg, got 'base'"):
        run_paper("base", None, tmp_path)
