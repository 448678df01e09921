"""`detect` on many scenes with AIS: formats, resuming, clusters, areas, structures, and the exported training set."""

import json
import shutil
import signal
import subprocess
import time

import distributed
import numpy as np
import pyogrio
import pytest
import rasterio
import rasterio.warp
import shapely

import sarjax
from sarjax.formats.vectors import read_layers
from sarjax.inference import scene_processor
from sarjax.scene.simulator import simulate_scene
from sarjax.utils.files import write_csv
from sarjax.utils.outputs import Output, protect_outputs
from tests.helpers import add_ship, build_command, read_csv, write_geotiff

DAYS = range(1, 7)
STRUCTURE_PIXEL = (400, 100)
UTM = "EPSG:32626"


def locate_pixel(row, column):
    return np.ravel(rasterio.warp.transform(UTM, "EPSG:4326", [500_005 + 10 * column], [4_999_995 - 10 * row]))


def compute_utm_bounds(geometry):
    return shapely.transform(
        geometry, lambda x, y: rasterio.warp.transform("EPSG:4326", UTM, x, y), interleaved=False
    ).bounds


def write_utm_vector(path, geometry):
    pyogrio.raw.write(path, shapely.to_wkb([geometry]), [], [], geometry_type=geometry.geom_type, crs=UTM)
    return path


def get_column(rows, name):
    return [row[name] for row in rows]


def list_saved_results(directory):
    return sorted(directory.glob(".*.scenes/[!.]*"))


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    """Six daily scenes and their AIS. Each has a matched ship, a dark ship, a structure and an undetected vessel."""
    directory, reports = tmp_path_factory.mktemp("scenes"), []
    (directory / "scenes").mkdir()
    for day in DAYS:
        sea = np.random.default_rng(day).gamma(4.4, 1 / 4.4, (2, 512, 512)) * [[[0.02]], [[0.002]]]
        for pixel in ((100, 60 * day), (250, 60 * day), STRUCTURE_PIXEL):
            add_ship(sea, *pixel)
        write_geotiff(directory / "scenes" / f"S1_2024030{day}T120000.tif", sea.astype(np.float32), ("VV", "VH"))
        for mmsi, pixel in ((219_000_000 + day, (100, 60 * day)), (219_000_100, (450, 450))):
            reports.append([mmsi, f"2024-03-0{day} 12:00:10", *locate_pixel(*pixel), 0, "=A1 <b>", 70, 200])
    write_csv(directory / "ais.csv", ["mmsi", "time", "lon", "lat", "sog", "name", "shiptype", "length"], reports)
    return directory


@pytest.fixture(scope="module")
def scene(directory):
    return directory / "scenes/S1_20240301T120000.tif"


@pytest.fixture(scope="module")
def ais(directory):
    return directory / "ais.csv"


@pytest.fixture(scope="module")
def geopackage(directory, ais):
    """The output of an uninterrupted call in one process."""
    sarjax.detect(directory / "scenes", directory / "expected.gpkg", ais=ais, land=None)
    return directory / "expected.gpkg"


@pytest.fixture
def opened_scenes(monkeypatch):
    """The file names of the scenes that `detect` has opened in this process."""
    names, open_scene = [], scene_processor.open_scene

    def record_and_open(*paths, **options):
        names.append(paths[0].rpartition("/")[2])
        return open_scene(*paths, **options)

    monkeypatch.setattr(scene_processor, "open_scene", record_and_open)
    return names


@pytest.fixture
def partly_corrupt_scenes(scene, tmp_path):
    """A directory with the valid scene a.tif and the corrupt scene b.tif."""
    (tmp_path / "scenes").mkdir()
    shutil.copy(scene, tmp_path / "scenes/a.tif")
    (tmp_path / "scenes/b.tif").write_text("an incomplete download")
    return tmp_path / "scenes"


def test_detect_writes_statuses_and_recurring_structures_to_a_geopackage(geopackage):
    rows = read_layers(geopackage)["targets"].rows
    assert len(rows) == 3 * len(DAYS)
    assert get_column(rows[:3], "row") == [100, 250, 400]
    assert get_column(rows[:3], "ais_status") == ["matched", "dark", "dark"]
    assert get_column(rows[:3], "mmsi") == [219_000_001, None, None]
    assert get_column(rows[:3], "flags") == ["", "", "structure"]


def test_detect_writes_undetected_vessels_and_searched_areas_to_a_geopackage(geopackage):
    layers = read_layers(geopackage)
    assert get_column(layers["undetected"].rows, "mmsi") == [219_000_100] * len(DAYS)
    bounds = compute_utm_bounds(layers["searched"].geometries[0])
    assert bounds == pytest.approx((500_000, 4_994_880, 505_120, 5_000_000), abs=2)


def test_detect_writes_each_scenes_outline_and_the_total_areas_to_geojson(scene, tmp_path):
    targets = sarjax.detect([scene, shutil.copy(scene, tmp_path)], tmp_path / "t.geojson", land=None)
    searched = json.loads((tmp_path / "t.geojson").read_text())["searched"]
    scenes = searched.pop("scenes")
    assert searched == {"unit": "km²", "sea": pytest.approx(52.4, abs=0.1), "land": 0, "unjudged": 0, "no_data": 0}
    assert targets.searched == searched
    assert get_column(scenes, "scene") == [scene.stem, f"{scene.stem}#2"]
    assert get_column(scenes, "time") == ["2024-03-01T12:00:00.000Z"] * 2
    assert get_column(scenes, "sea") == pytest.approx([5.12**2] * 2, abs=0.05)
    bounds = compute_utm_bounds(shapely.geometry.shape(scenes[1]["geometry"]))
    assert bounds == pytest.approx((500_000, 4_994_880, 505_120, 5_000_000), abs=2)


@pytest.mark.parametrize("suffix", [".csv", ".geojson", ".kml", ".shp", ".gpkg"])
def test_detect_replaces_its_output_with_a_file_that_match_reads(scene, ais, tmp_path, suffix):
    output = tmp_path / f"t{suffix}"
    for _ in range(2):
        targets = sarjax.detect(scene, output, ais=ais, land=None)
    rematched = sarjax.match(output, ais)
    assert get_column(rematched, "mmsi") == [219_000_001, None, None]
    assert rematched[0]["ais_name"].endswith("=A1 <b>")
    np.testing.assert_allclose(get_column(rematched, "longitude"), get_column(targets, "longitude"))
    assert list(tmp_path.glob(".*")) == []


@pytest.mark.parametrize("suffix", [".csv", ".shp"])
def test_detect_without_ais_deletes_the_stale_undetected_file(scene, ais, tmp_path, suffix):
    sarjax.detect(scene, tmp_path / f"t{suffix}", ais=ais, land=None)
    assert (tmp_path / f"t_undetected{suffix}").exists()
    sarjax.detect(scene, tmp_path / f"t{suffix}", land=None)
    assert list(tmp_path.glob("t_undetected*")) == []


def test_detect_replaces_an_edited_manifest_only_with_overwrite(scene, tmp_path):
    manifest = tmp_path / "chips/labels.csv"
    sarjax.detect(scene, chips=manifest.parent, land=None)
    original = manifest.read_bytes()
    manifest.write_bytes(edited := original.replace(b".tif,,", b".tif,tug,"))
    with pytest.raises(sarjax.SarjaxError, match=r"chips: exists.*overwrite=True"):
        sarjax.detect(scene, chips=manifest.parent, land=None)
    assert manifest.read_bytes() == edited
    sarjax.detect(scene, chips=manifest.parent, land=None, overwrite=True)
    assert manifest.read_bytes() == original


@pytest.mark.parametrize("parameter", ["land", "more_land", "aoi", "structures", "positions"])
def test_detect_never_replaces_a_vector_input(scene, tmp_path, parameter):
    path = write_utm_vector(tmp_path / "input.shp", shapely.box(500_000, 4_995_000, 505_000, 4_996_800))
    with pytest.raises(sarjax.SarjaxError, match="is also an input"):
        sarjax.detect(scene, path, overwrite=True, **{parameter: path})


def test_detect_resumes_after_a_kill_and_writes_the_same_file(directory, ais, geopackage, tmp_path, opened_scenes):
    output = tmp_path / "out.gpkg"
    command = build_command("detect", directory / "scenes", "--ais", ais, "--land", "none", "--output", output)
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
        while not list_saved_results(tmp_path) and process.poll() is None:
            time.sleep(0.005)
        process.send_signal(signal.SIGKILL)
    finished_count = len(list_saved_results(tmp_path))
    sarjax.detect(directory / "scenes", output, ais=ais, land=None)
    assert finished_count > 0
    assert len(opened_scenes) == len(DAYS) - finished_count
    assert output.read_bytes() == geopackage.read_bytes()
    assert list(tmp_path.iterdir()) == [output]


@pytest.mark.parametrize("chips", ["chips", "scenes/chips"])
def test_detect_resumes_with_chips_after_a_failed_scene(scene, partly_corrupt_scenes, tmp_path, opened_scenes, chips):
    options = {"output": tmp_path / "t.csv", "chips": tmp_path / chips, "land": None}
    with pytest.raises(sarjax.SarjaxError, match="1 of 2 scenes failed"):
        sarjax.detect(partly_corrupt_scenes, **options)
    shutil.copy(scene, partly_corrupt_scenes / "b.tif")
    sarjax.detect(partly_corrupt_scenes, **options)
    assert opened_scenes == ["a.tif", "b.tif", "b.tif"]
    assert get_column(read_csv(tmp_path / chips / "labels.csv"), "id") == ["a/1", "a/2", "a/3", "b/1", "b/2", "b/3"]


def test_detect_leaves_the_saved_results_of_a_locked_output_alone(partly_corrupt_scenes, tmp_path, opened_scenes):
    output = tmp_path / "t.csv"
    with pytest.raises(sarjax.SarjaxError, match="1 of 2 scenes failed"):
        sarjax.detect(partly_corrupt_scenes, output, land=None)
    saved_results = list_saved_results(tmp_path)
    with protect_outputs([Output(output)], [], False), pytest.raises(sarjax.SarjaxError, match="another process"):
        sarjax.detect(partly_corrupt_scenes, output, land=None)
    assert list_saved_results(tmp_path) == saved_results
    assert opened_scenes == ["a.tif", "b.tif"]


class KillWorkerOnce(distributed.WorkerPlugin):
    def __init__(self, marker_path):
        self.marker_path = marker_path

    def transition(self, key, start, finish, **_):
        if finish == "executing" and not self.marker_path.exists():
            self.marker_path.touch()
            signal.raise_signal(signal.SIGKILL)


def test_detect_on_a_cluster_writes_the_same_file_although_a_worker_dies(cluster, directory, ais, geopackage, tmp_path):
    with distributed.Client(cluster) as client:
        client.register_plugin(KillWorkerOnce(tmp_path / "killed"))
        sarjax.detect(directory / "scenes", tmp_path / "out.gpkg", ais=ais, land=None, cluster=cluster)
    assert (tmp_path / "killed").exists()
    assert (tmp_path / "out.gpkg").read_bytes() == geopackage.read_bytes()


def test_detect_names_a_corrupt_scene_and_one_without_ais_and_writes_the_others(scene, ais, cli, tmp_path):
    (tmp_path / "broken.tif").write_text("no raster")
    shutil.copy(scene, tmp_path / "S1_20240401T120000.tif")
    result = cli("detect", tmp_path, scene, "--ais", ais, "--output", tmp_path / "t.csv")
    assert result.status == 1
    assert "2 of 3 scenes failed: broken.tif" in result.stderr
    assert "S1_20240401T120000 (" in result.stderr
    assert "2024-04-01" in result.stderr
    statuses_by_month = {(row["scene"][7:9], row["ais_status"]) for row in read_csv(tmp_path / "t.csv")}
    assert statuses_by_month == {("04", "unknown"), ("03", "matched"), ("03", "dark")}


@pytest.fixture
def southern_area(tmp_path):
    """A Shapefile in UTM around the structure."""
    return write_utm_vector(tmp_path / "south.shp", shapely.box(500_000, 4_995_000, 505_000, 4_996_800))


def test_detect_in_an_area_of_interest_gives_the_targets_of_the_full_scene(scene, southern_area):
    expected = sarjax.detect(scene, land=None)[2] | {"id": "1"}
    bounding_box = ",".join(map(str, [*locate_pixel(500, 0), *locate_pixel(320, 500)]))
    assert sarjax.detect(scene, aoi=southern_area, land=None) == [expected]
    assert sarjax.detect(scene, aoi=bounding_box, land=None) == [expected]


def test_detect_rejects_an_area_of_interest_without_a_scene(scene):
    with pytest.raises(sarjax.SarjaxError, match="no scene lies in this area"):
        sarjax.detect(scene, aoi="10,55,11,56")


def test_detect_masks_more_land(scene, southern_area):
    assert get_column(sarjax.detect(scene, more_land=southern_area), "row") == [100, 250]


def test_detect_flags_targets_near_a_listed_point_or_within_a_listed_polygon(scene, southern_area, tmp_path):
    platform = write_utm_vector(tmp_path / "platform.gpkg", shapely.Point(500_650, 4_999_000))
    assert get_column(sarjax.detect(scene, structures=platform, land=None), "flags") == ["structure", "", ""]
    assert get_column(sarjax.detect(scene, structures=southern_area, land=None), "flags") == ["", "", "structure"]


@pytest.fixture(scope="module")
def simulation(tmp_path_factory):
    return simulate_scene(tmp_path_factory.mktemp("simulation"), shape=(1000, 1000), ship_count=64)


@pytest.fixture(scope="module")
def simulated_targets(simulation):
    """The targets of a call that also exports the chips."""
    chips = simulation.ais_path.with_name("chips")
    return sarjax.detect(simulation.product_path, ais=simulation.ais_path, chips=chips, land=None)


@pytest.fixture(scope="module")
def exported_manifest(simulation, simulated_targets):
    return simulation.ais_path.with_name("chips") / "labels.csv"


def test_detect_labels_chips_with_the_type_of_their_vessel(simulation, exported_manifest):
    types_by_mmsi = {str(ship.mmsi): ship.type for ship in simulation.ships}
    rows = [row for row in read_csv(exported_manifest) if row["label"]]
    assert len(rows) >= 42  # of 47 visible ships with AIS
    assert get_column(rows, "label") == [types_by_mmsi[row["group"]] for row in rows]


def test_detect_georeferences_each_chip_at_its_target(simulated_targets, exported_manifest):
    with rasterio.open(exported_manifest.with_name(read_csv(exported_manifest)[0]["vv"])) as chip:
        expected = [simulated_targets[0]["longitude"], simulated_targets[0]["latitude"]]
        np.testing.assert_allclose(chip.lnglat(), expected, atol=2e-4)


def test_detect_classifies_dark_vessels_with_a_model_trained_on_its_chips(simulation, exported_manifest, tmp_path):
    config = sarjax.override(sarjax.load_config("iceberg_features"), {"learners": ("svm",), "fusion.folds": 3})
    sarjax.train(config, exported_manifest, tmp_path / "run")
    targets = sarjax.detect(simulation.product_path, ais=simulation.ais_path, model=tmp_path / "run", land=None)
    dark_targets = [target for target in targets if target["ais_status"] == "dark"]
    expected_labels = [
        min(simulation.ships, key=lambda ship: np.hypot(ship.row - target["row"], ship.col - target["col"])).type
        for target in dark_targets
    ]
    assert len(dark_targets) >= 10
    assert np.mean(np.array(get_column(dark_targets, "label")) == expected_labels) > 0.75
