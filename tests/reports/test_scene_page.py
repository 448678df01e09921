"""The page of `detect`, in a real browser."""

import os
import shutil

import numpy as np
import pytest
from playwright.sync_api import sync_playwright

import sarjax
from sarjax.reports.scene_page import write_scene_page
from sarjax.reports.scene_preview import ScenePreview
from sarjax.targets.scene_targets import SceneTargets
from sarjax.targets.target import AisStatus, Measurements, Target
from sarjax.utils.files import write_csv
from tests.helpers import add_ship, write_geotiff

MARKUP_NAME = '</script><img src=x onerror="document.title=1">'


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if not chromium:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture(scope="module")
def tab(browser):
    """An offline browser tab, which must raise no script error and make no network request."""
    tab = browser.new_page(offline=True, viewport={"width": 1500, "height": 900})
    errors, urls = [], []
    tab.on("pageerror", lambda error: errors.append(error))
    tab.on("request", lambda request: urls.append(request.url))
    yield tab
    assert errors == []
    assert [url for url in urls if not url.startswith(("file:", "data:"))] == []


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    return tmp_path_factory.mktemp("page")


@pytest.fixture(scope="module")
def targets(directory):
    """A matched ship and a dark one 3 km to its north. Rows run northwards, as in an ascending pass."""
    sea = np.random.default_rng(0).gamma(4.4, 1 / 4.4, (2, 512, 512)) * [[[0.02]], [[0.002]]]
    add_ship(sea, 100, 200)
    add_ship(sea, 400, 200, columns=13)
    scene = write_geotiff(directory / "s.tif", sea.astype("f4"), ("VV", "VH"), "EPSG:32726", (5e5, 72e5), (-10, 10))
    ship = sarjax.detect(scene, land=None)[0]
    report = [219000001, "2024-03-05 12:00:00", ship["longitude"], ship["latitude"], MARKUP_NAME]
    write_csv(directory / "ais.csv", ["mmsi", "time", "lon", "lat", "name"], [report])
    return sarjax.detect(
        scene, land=None, ais=directory / "ais.csv", time="2024-03-05T12:00", page=directory / "p.html"
    )


@pytest.fixture
def page(tab, directory, targets):
    tab.goto((directory / "p.html").as_uri())
    return tab


def get_column(page, name):
    return page.locator(f"td.{name}").all_inner_texts()


def test_scene_page_shows_status_position_time_and_bands(page, targets):
    assert get_column(page, "status") == ["matched", "dark: no AIS"]
    assert get_column(page, "latitude")[0] == f"{-targets[0]['latitude']:.4f}° S"
    assert page.inner_text("#time") == "2024-03-05 12:00:00 UTC."
    assert page.locator("figure span").all_inner_texts() == ["VV", "VH"] * 2


def test_scene_page_shows_markup_in_a_vessel_name_as_text(page):
    assert get_column(page, "ais_name") == [MARKUP_NAME, ""]
    assert page.title() == "s"


def test_scene_page_has_north_up_and_a_true_scale_bar(page):
    south_y, north_y = (marker.bounding_box()["y"] for marker in page.locator("circle").all())
    scale_meters = {"1 km": 1000, "500 m": 500}[page.inner_text("#scale")]
    meters_per_pixel = scale_meters / page.locator("#scale").bounding_box()["width"]
    assert (south_y - north_y) * meters_per_pixel == pytest.approx(3000, rel=0.01)


def test_scene_page_sorts_by_a_column(page):
    page.get_by_role("button", name="length").click()
    assert get_column(page, "id") == ["2", "1"]


def test_scene_page_filters_rows_and_markers(page):
    page.fill("#filter", "2190")
    assert get_column(page, "id") == ["1"]
    assert page.locator("circle").count() == 1


def test_scene_page_sorts_and_filters_ten_thousand_targets(tab, tmp_path):
    targets = [
        Target(
            id=str(index),
            pixel=divmod(index, 100),
            confidence=0.9,
            measurements=Measurements(length=index),
            ais_status=AisStatus.MATCHED if index == 7_777 else AisStatus.DARK,
        )
        for index in range(10_000)
    ]
    preview = ScenePreview(["VV"], "", (100, 100), "", 10, None, {target.id: target.pixel for target in targets}, {})
    scenes = [(SceneTargets("a", targets), preview), (SceneTargets("b", targets[:1]), preview)]
    write_scene_page(tmp_path / "p.html", scenes)
    tab.goto((tmp_path / "p.html").as_uri())
    assert tab.inner_text("#count") == "200 of 10,000 rows"
    for _ in range(2):
        tab.get_by_role("button", name="length").click()
    assert get_column(tab, "id")[0] == "9999"
    tab.uncheck("input[value=dark]")
    assert get_column(tab, "id") == ["7777"]
    tab.select_option("#scene", label="b")
    assert tab.inner_text("#legend") == "dark: no AIS (1)"
