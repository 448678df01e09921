"""The saved results of scenes: which changes invalidate them, and what happens when they are damaged."""

import os
from pathlib import Path

import pytest

from sarjax import registry
from sarjax.inference import scene_queue
from sarjax.inference.scene_processor import SceneOptions, SceneResult
from sarjax.inference.scene_queue import SceneQueue
from sarjax.scene.land import LandMaskOptions
from sarjax.targets.scene_targets import SceneTargets
from tests.helpers import write_files

SCENES = [["s_vv.tif"], ["image.png"], ["snap.dim"], ["p.SAFE/manifest.safe"]]
SCENE_FILES = [
    *("s_vv.tif", "s_vv.tif.aux.xml", "s_vv.tif.msk", "s_vv.tif.ovr", "s_vv.tfw", "s_vv.prj", "s_inc_map.tif"),
    *("s_inc_map.tif.aux.xml", "image.png", "image.pgw", "image.WLD", "snap.dim", "snap.data/grids/latitude.img"),
    *("p.SAFE/manifest.safe", "p.SAFE/annotation/calibration/vv.xml"),
]
OPTION_FILES = [
    *("land.shp", "land.prj", "more.gpkg", "more.gpkg-wal", "aoi.shp", "aoi.SHX", "positions.shp", "positions.dbf"),
    *("run/run.json", "run/model/weights", "detector/model/weights", "weights/vgg/model.safetensors", "code.py"),
]
OPTIONS = SceneOptions(
    model="run",
    detector="detector",
    bands=None,
    unit=None,
    land_options=LandMaskOptions("land.shp", "more.gpkg"),
    aoi="aoi.shp",
    false_alarm_rate=1e-9,
    min_confidence=0,
    positions="positions.shp",
    coverage=None,
    time=None,
    allow_simulated=False,
    weights="weights",
    has_ais=False,
    encodes_chips=False,
    renders_preview=False,
)


class FakeProcessor:
    def __init__(self, options):
        pass

    def process_scene(self, paths):
        return SceneResult(SceneTargets(Path(paths[0]).name, []))


@pytest.fixture(autouse=True)
def input_files(tmp_path, monkeypatch):
    monkeypatch.chdir(write_files(tmp_path, dict.fromkeys(SCENE_FILES + OPTION_FILES, "# 1")))
    monkeypatch.setattr(scene_queue, "SceneProcessor", FakeProcessor)


def create_queue():
    with registry.load_code_files([Path("code.py")]):
        return SceneQueue([list(map(Path, paths)) for paths in SCENES], OPTIONS, Path("results"))


def count_changed_jobs(jobs):
    return sum(old != new for old, new in zip(jobs, create_queue().jobs, strict=True))


def replace_keeping_size_and_mtime(path):
    status, replacement = path.stat(), Path("replacement")
    replacement.write_text("# 2")
    os.utime(replacement, ns=(status.st_atime_ns, status.st_mtime_ns))
    replacement.replace(path)


@pytest.mark.parametrize("name", SCENE_FILES + OPTION_FILES)
def test_scene_queue_invalidates_the_results_that_depend_on_a_replaced_file(name):
    jobs = create_queue().jobs
    replace_keeping_size_and_mtime(Path(name))
    assert count_changed_jobs(jobs) == (1 if name in SCENE_FILES else len(SCENES))


def test_scene_queue_invalidates_a_result_when_a_sidecar_is_deleted():
    jobs = create_queue().jobs
    Path("s_vv.tfw").unlink()
    assert count_changed_jobs(jobs) == 1


@pytest.mark.parametrize("name", ["s_vv.csv", "run/targets.csv", "p.SAFE/targets.gpkg", "p.SAFE/.t.csv.scenes/0"])
def test_scene_queue_keeps_its_results_when_an_output_appears_beside_an_input(name):
    jobs = create_queue().jobs
    write_files(Path(), {name: "output"})
    assert count_changed_jobs(jobs) == 0


@pytest.fixture(params=["deleted", "truncated", "altered"])
def damaged_queue(request):
    """A finished queue whose first saved result is damaged. The altered one is still valid MessagePack."""
    queue = create_queue()
    queue.run_jobs(None)
    path = queue.jobs[0].result_path
    data = path.read_bytes()
    path.unlink()
    if request.param != "deleted":
        path.write_bytes(data[:-5] if request.param == "truncated" else data.replace(b"s_vv", b"s_xx"))
    return queue


def test_scene_queue_recomputes_a_damaged_result_when_it_resumes(damaged_queue, caplog):
    with caplog.at_level("INFO", "sarjax"):
        create_queue().run_jobs(None)
    assert "3 of 4 scenes are finished already" in caplog.text


def test_scene_queue_recomputes_a_damaged_result_when_it_loads_it(damaged_queue):
    assert damaged_queue.load_result(damaged_queue.jobs[0]).scene.name == "s_vv.tif"
