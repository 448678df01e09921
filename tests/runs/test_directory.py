"""A run directory belongs to one experiment, and every file that is read from it is verified."""

import errno
import json
import shutil

import pytest
from filelock import FileLock

import sarjax
from sarjax.utils.files import TEMPORARY_PREFIX, compute_json_digest, write_csv
from tests.helpers import ROOT, create_db_pixels, create_tiny_ensemble_config, create_tiny_network_config


@pytest.fixture
def run(tmp_path, network_run):
    return shutil.copytree(network_run, tmp_path / "run")


def read_files(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file() and path.name != ".lock"}


def assert_train_is_refused(config, data, directory, message):
    expected_files = read_files(directory)
    with pytest.raises(sarjax.SarjaxError, match=message):
        sarjax.train(config, data, directory)
    assert read_files(directory) == expected_files


def test_train_refuses_a_run_with_another_seed(run, manifest):
    config = sarjax.override(create_tiny_network_config(), {"seed": 1})
    assert_train_is_refused(config, manifest, run, r"config\.seed differs")


def test_train_refuses_a_run_with_other_data(run):
    assert_train_is_refused(create_tiny_network_config(), None, run, "the data differs")


def test_train_refuses_a_run_without_an_added_setting(tmp_path):
    config = create_tiny_ensemble_config("lightgbm")
    assert not sarjax.train(config, None, tmp_path)["reused"]
    config = sarjax.override(config, {"lightgbm.lambda_l2": 5})
    assert_train_is_refused(config, None, tmp_path, r"config\.lightgbm\.lambda_l2 differs")


def test_train_refuses_a_directory_with_other_files(run, manifest):
    assert_train_is_refused(create_tiny_network_config(), manifest, run.parent, "not empty and not a run directory")


def test_train_refuses_a_locked_run(run, manifest):
    with FileLock(run / ".lock"):
        assert_train_is_refused(create_tiny_network_config(), manifest, run, "another process")


def test_train_reuses_a_finished_run_without_changing_it(run, manifest):
    expected_files = read_files(run)
    assert sarjax.train(create_tiny_network_config(), manifest, run)["reused"]
    assert read_files(run) == expected_files


def test_train_deletes_the_temporary_files_of_a_killed_process(run, manifest):
    temporary_path = run / f"{TEMPORARY_PREFIX}0123abcd.json"
    temporary_path.write_text("{")
    sarjax.train(create_tiny_network_config(), manifest, run)
    assert not temporary_path.exists()


def test_train_rebuilds_damaged_results_from_the_model(run, manifest):
    expected = (run / "predictions.csv").read_text()
    (run / "predictions.csv").write_text(expected[:200])
    sarjax.train(create_tiny_network_config(), manifest, run)
    assert (run / "predictions.csv").read_text() == expected


def test_load_refuses_a_newer_format(run):
    metadata = json.loads((run / "run.json").read_text())
    (run / "run.json").write_text(json.dumps(metadata | {"format_version": 3}))
    with pytest.raises(sarjax.SarjaxError, match=r"format version 3.*Upgrade"):
        sarjax.load(run)


def test_load_detects_one_flipped_bit_in_the_weights(run):
    largest_file = max((run / "model").rglob("d/*"), key=lambda path: path.stat().st_size)
    data = bytearray(largest_file.read_bytes())
    data[len(data) // 2] ^= 1
    largest_file.write_bytes(data)
    with pytest.raises(sarjax.SarjaxError, match="missing or damaged"):
        sarjax.load(run)


def test_load_does_not_import_code_that_a_run_names(run):
    metadata = json.loads((run / "run.json").read_text())
    metadata["config"]["model"]["name"] = "os.system"
    del metadata["checksum"]
    (run / "run.json").write_text(json.dumps(metadata | {"checksum": compute_json_digest(metadata)}))
    with pytest.raises(sarjax.SarjaxError, match=r"model\.name must be one of"):
        sarjax.load(run)


@pytest.mark.parametrize(
    ("name", "corrupt_text", "read_run"),
    [
        ("run.json", lambda text: text.replace('"cargo"', '"zebra"'), sarjax.load),
        ("predictions.csv", lambda text: "".join(text.splitlines(True)[:3]), sarjax.compare),
        ("scores.json", lambda text: text.replace('"accuracy": 0', '"accuracy": 1'), sarjax.compare),
        ("split.json", lambda text: "{}", sarjax.evaluate),
    ],
)
def test_run_directory_names_a_damaged_file(run, name, corrupt_text, read_run):
    (run / name).write_text(corrupt_text((run / name).read_text()))
    with pytest.raises(sarjax.SarjaxError, match=f"{name}: .*damaged"):
        read_run(run)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"polarisations": ("HH", "HV")}, r"polarisations differ.*VV\+VH.*HH\+HV"),
        ({"radiometry": "display_8bit"}, "radiometry differs.*dB.*8-bit"),
        ({"spacing": [(40, 40)]}, "spacing differs.*10 m.*40 m"),
        ({"simulated": False}, "trained on simulated chips"),
    ],
)
def test_predict_proba_refuses_chips_that_differ_from_the_stored_input_spec(fields, message):
    chips = sarjax.Chips([create_db_pixels() + 40], ("VV", "VH"), "sigma0_db", simulated=True).replace(**fields)
    classifier = sarjax.load(ROOT / "tests" / "runs" / "format1" / "network")
    with pytest.raises(sarjax.SarjaxError, match=message):
        classifier.predict_proba(chips)


def test_write_csv_keeps_the_old_file_if_the_disk_is_full(tmp_path):
    def iter_rows():
        yield ["new"]
        raise OSError(errno.ENOSPC, "No space left on device")

    (tmp_path / "out.csv").write_text("old")
    with pytest.raises(OSError, match=r"out\.csv"):
        write_csv(tmp_path / "out.csv", ["id"], iter_rows())
    assert read_files(tmp_path) == {tmp_path / "out.csv": b"old"}
