"""Errors and signals at the entry point."""

import signal
import subprocess
import time

import pytest

from tests.helpers import build_command


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("train --config hog_siam --config.train.epoch=5", "Did you mean config.train.epochs?"),
        ("train --config ship_type --config.lightgbm.lambda_l3=1", "Did you mean config.lightgbm.lambda_l"),
        ("train --config ship_type_fast --config.catboost.depth=3", "config.learners"),
        ("sweep --config hog_siam --grid train.epochs=1,x --workdir s", "got 'x'"),
        ("sweep --config hog_siam --grid train.epochs --workdir s", "--grid must be"),
        ("train --config hog_siam --config.train.epochs many", "got 'many'"),
        ("train --config hog_siam --config.model.bands=red", "bands"),
        ("train --config hog_siam --config.model.group_size=7", "divide"),
        ("train --config hog", "hog_siam"),
        ("train --config baseline:resnet", "resnet18"),
        ("train --config hog_siam --data nowhere", "nowhere: no such file"),
        ("inspect DATA --bands xx", "--bands must be"),
        ("evaluate .", "not a run directory"),
        ("predict RUN DATA --output DATA", "is also an input"),
        ("predict RUN DATA --output p.csv --coverage 0.9", "no held-out predictions"),
        ("predict RUN DATA --output p.csv --format kaggle", "no class 'iceberg', which --format kaggle needs"),
    ],
)
def test_main_reports_one_error_and_writes_nothing(cli, network_run, manifest, tmp_path, monkeypatch, line, message):
    monkeypatch.chdir(tmp_path)
    result = cli(*({"RUN": network_run, "DATA": manifest}.get(argument, argument) for argument in line.split()))
    assert result.status == 1
    assert result.stdout == ""
    assert result.stderr.count("sarjax: error: ") == 1
    assert message in result.stderr.splitlines()[-1]
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("delay_seconds", [0.3, 0.9])
def test_main_exits_without_a_traceback_on_sigint_during_imports(tmp_path, delay_seconds):
    command = build_command("train", "--config", "hog_siam", "--workdir", tmp_path)
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a subprocess would inherit SIG_IGN
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        time.sleep(delay_seconds)
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 130
        assert "Traceback" not in process.stderr.read()
