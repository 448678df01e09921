"""Process settings and fixtures for all tests."""

import logging
import os
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
from hypothesis import settings

# Set before JAX is imported. The workers and the tests' subprocesses share the compilation cache.
os.environ["SARJAX_CACHE"] = str(Path(__file__).parents[1] / ".test_cache")
os.environ["OMP_NUM_THREADS"] = "1"  # the boosters' threads spin-wait, which is very slow beside another worker

from sarjax.cli.process import configure

configure()
settings.register_profile("quick", max_examples=30, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")


class CommandResult(NamedTuple):
    status: int
    stdout: str
    stderr: str


@pytest.fixture(scope="session")
def real_data():
    """The directory of third-party data sets. A test that uses it is skipped unless `SARJAX_DATA` is set."""
    if not os.environ.get("SARJAX_DATA"):
        pytest.skip("SARJAX_DATA is not set")
    return Path(os.environ["SARJAX_DATA"]).resolve(strict=True)


@pytest.fixture
def caplog(caplog):
    """pytest's fixture, attached to the `sarjax` logger, which `configure` detaches from the root logger."""
    logging.getLogger("sarjax").addHandler(caplog.handler)
    yield caplog
    logging.getLogger("sarjax").removeHandler(caplog.handler)


@pytest.fixture
def cli(capfd):
    """A function that runs a command in this process, and returns its `CommandResult`."""
    from sarjax.cli.main import main

    def run_command(*arguments):
        capfd.readouterr()
        status = main([str(argument) for argument in arguments])
        return CommandResult(status, *capfd.readouterr())

    handlers = logging.getLogger("sarjax").handlers[:]
    yield run_command
    logging.getLogger("sarjax").handlers = handlers  # the command's handler writes to a capture that is now closed


@pytest.fixture(scope="session")
def manifest(tmp_path_factory):
    """The manifest of 48 simulated chips. Chips that are read from files are not marked as simulated."""
    import sarjax
    from tests.helpers import write_manifest

    return write_manifest(tmp_path_factory.mktemp("manifest"), sarjax.simulate(48, "easy_ship_type", seed=5))


@pytest.fixture(scope="session")
def network_run(tmp_path_factory, manifest):
    """The run directory of a tiny network, trained on `manifest`."""
    import sarjax
    from tests.helpers import create_tiny_network_config

    return Path(
        sarjax.train(create_tiny_network_config(), manifest, tmp_path_factory.mktemp("runs") / "network")["run"]
    )


@pytest.fixture(scope="module")
def cluster():
    """The address of a Dask scheduler with two workers on this machine."""
    import distributed

    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(**options) as local_cluster:
        yield local_cluster.scheduler_address


@pytest.fixture
def geotiff(tmp_path):
    """A function that writes a VV+VH GeoTIFF to the test's directory. It takes the options of `write_geotiff`."""
    from tests.helpers import write_geotiff

    def write_scene(values, names=("VV", "VH"), name="scene.tif", **options):
        return write_geotiff(tmp_path / name, values, names, **options)

    return write_scene


@pytest.fixture
def sea():
    """Linear σ⁰ of sea clutter with 4.4 looks, of shape [2, 700, 603]."""
    speckle = np.random.default_rng(0).gamma(4.4, 1 / 4.4, (2, 700, 603))
    return (speckle * [[[0.02]], [[0.002]]]).astype(np.float32)
