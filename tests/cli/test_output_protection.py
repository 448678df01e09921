"""Every command that writes a file protects the user's files in the same way."""

import shutil

import numpy as np
import pytest

from tests.helpers import write_geotiff

COMMANDS_AND_OUTPUTS = [
    ("predict RUN DATA --output out.csv", "out.csv"),
    ("embed RUN DATA --output out.npz", "out.npz"),
    ("inspect DATA --sheet out.html", "out.html"),
    ("compare RUN --output out", "out.csv"),
    ("compare RUN --output out", "out.md"),
    ("compare RUN --output out.tex", "out.tex"),
    ("DETECT --model RUN --output out.csv", "out.csv"),
    ("DETECT --output out.geojson", "out.geojson"),
    ("DETECT --output t.csv --page out.html", "out.html"),
]


@pytest.fixture
def run_command(cli, network_run, manifest, tmp_path, monkeypatch):
    """A function that runs a command line in a directory with one scene. RUN, DATA and DETECT are placeholders."""
    monkeypatch.chdir(tmp_path)
    sea = np.random.default_rng(0).gamma(4.4, 0.004, (2, 200, 200)).astype(np.float32)
    sea[:, 98:103, 90:110] = 9
    write_geotiff(tmp_path / "scene.tif", sea, ("VV", "VH"))
    placeholders = {"RUN": network_run, "DATA": manifest, "DETECT": "detect scene.tif --land none"}

    def run_line(line):
        for name, value in placeholders.items():
            line = line.replace(name, str(value))
        return cli(*line.split())

    return run_line


@pytest.mark.parametrize(("line", "name"), COMMANDS_AND_OUTPUTS)
def test_command_replaces_its_output_only_while_it_is_unedited(run_command, tmp_path, line, name):
    assert run_command(line).status == 0
    assert run_command(line).status == 0
    edited = (tmp_path / name).read_bytes() + b"checked\n"
    (tmp_path / name).write_bytes(edited)
    result = run_command(line)
    assert result.status == 1
    assert f"{name}: exists" in result.stderr
    assert "--overwrite" in result.stderr
    assert (tmp_path / name).read_bytes() == edited


@pytest.mark.parametrize(("line", "name"), COMMANDS_AND_OUTPUTS)
def test_overwrite_replaces_a_foreign_file_unless_it_is_read_only(run_command, tmp_path, line, name):
    (tmp_path / name).write_bytes(b"id,label\n1,cargo\n")
    (tmp_path / name).chmod(0o444)
    assert f"{name}: is read-only" in run_command(f"{line} --overwrite").stderr
    (tmp_path / name).chmod(0o644)
    assert run_command(f"{line} --overwrite").status == 0
    assert (tmp_path / name).read_bytes() != b"id,label\n1,cargo\n"


def test_overwrite_does_not_replace_the_manifest_of_an_input_directory(run_command, manifest, tmp_path):
    shutil.copytree(manifest.parent, tmp_path / "data")
    assert "is also an input" in run_command("predict RUN data --output data/labels.csv --overwrite").stderr


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("predict RUN DATA --output RUN/predictions.csv --overwrite", "belongs to the run"),
        ("predict RUN DATA --output RUN/model/p.csv", "belongs to the run"),
        ("predict RUN DATA --output p.xlsx", "must be .csv, got .xlsx"),
        ("predict RUN DATA --output scene.tif/p.csv", "is a file"),
        ("DETECT --output t.gpx", "got .gpx"),
        ("DETECT --output chips/labels.csv --chips chips", "collides"),
        ("DETECT --output out --page out", "collides"),
    ],
)
def test_command_refuses_an_invalid_output_before_reading_its_input(run_command, tmp_path, line, message):
    result = run_command(line)
    assert result.status == 1
    assert message in result.stderr
    assert "read VV" not in result.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["scene.tif"]
