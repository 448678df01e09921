"""The manual's examples run, its links resolve, and its reference pages match the code."""

import glob
import inspect
import re
import shlex
import shutil
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

import sarjax
from sarjax.config import flatten_settings, to_json
from sarjax.config.defaults import DEFAULTS
from scripts.generate_reference import API_SECTIONS, REFERENCE_DIRECTORY, generate_pages
from tests.helpers import ROOT, read_csv

PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")]
FAST_OVERRIDES = {"ship_type_fast": "--config.train.epochs=1", "iceberg_features": "--config.catboost.iterations=9"}


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def read_code_blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(encoding="utf-8"), re.DOTALL)


def run_page_commands(cli, page, overrides=None):
    """Run the `sarjax` commands of a page's `sh` blocks. `overrides` holds an extra argument for some recipes."""
    lines = "".join(read_code_blocks(page, "sh")).splitlines()
    commands = [shlex.split(line.removeprefix("scripts/run ")) for line in lines]
    results = []
    for _, *arguments in (command for command in commands if command[0] == "sarjax"):
        arguments = [name for argument in arguments for name in (glob.glob(argument) or [argument])]  # noqa: PTH207
        results.append(cli(*arguments, *(value for recipe, value in (overrides or {}).items() if recipe in arguments)))
        assert results[-1].status == 0, results[-1].stderr
    assert results
    return results


def list_anchors(page):
    """Return the anchors that GitHub gives to the headings of a page."""
    headings = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_api_guide_runs():
    variables = {}
    exec("\n".join(read_code_blocks("docs/api.md", "python")), variables)
    assert len(variables["dark_targets"]) == 3
    assert variables["saliency"].shape == variables["images"].shape


def test_readme_detects_the_simulated_ships(cli):
    assert "9 matched, 3 dark" in run_page_commands(cli, "README.md")[-1].stderr


def test_analyst_tutorial_classifies_the_dark_vessels(cli):
    run_page_commands(cli, "docs/tutorial-analyst.md", FAST_OVERRIDES)
    targets = read_csv(Path("classified.csv"))
    assert Counter(target["ais_status"] for target in targets) == {"matched": 9, "dark": 3}
    assert all(target["label"] for target in targets)


def test_researcher_tutorial_writes_a_table_of_three_rows(cli):
    Path("models.py").write_text(read_code_blocks("docs/tutorial-researcher.md", "python")[0])
    run_page_commands(cli, "docs/tutorial-researcher.md", {"--workdir": "--config.train.epochs=1"})
    assert [row["seeds"] for row in read_csv(Path("table.csv"))] == ["2", "2", "1"]


@pytest.mark.parametrize("page", ["training", "extending", "protocol"])
def test_manual_commands_run(cli, manifest, tmp_path, page):
    shutil.copytree(manifest.parent, tmp_path, dirs_exist_ok=True)
    Path("custom.py").write_text(read_code_blocks("docs/extending.md", "python")[0])
    np.savez("chips.npz", decibels=sarjax.simulate(2).pixels, labels=["cargo", "tanker"])
    run_page_commands(cli, f"docs/{page}.md", FAST_OVERRIDES if page == "training" else None)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_resolve(page):
    prose = re.sub(r"`[^`\n]+`", "", page.read_text(encoding="utf-8"))
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in list_anchors(target), f"{path}#{anchor}"


def test_reference_pages_are_up_to_date():
    for name, expected in generate_pages().items():
        assert (REFERENCE_DIRECTORY / name).read_text(encoding="utf-8") == expected, "run scripts/generate_reference.py"


def test_api_reference_covers_every_export():
    assert set(sarjax.__all__) <= {path for paths in API_SECTIONS.values() for path in paths}


@pytest.mark.parametrize("module", [sarjax, sarjax.ops])
def test_public_functions_document_every_parameter(module):
    for name in module.__all__:
        function = inspect.unwrap(getattr(module, name))
        for parameter in inspect.signature(function).parameters if inspect.isfunction(function) else ():
            assert re.search(rf"^ +\**{parameter}: ", function.__doc__, re.MULTILINE), (name, parameter)


@pytest.mark.parametrize("model_type", DEFAULTS)
def test_settings_reference_describes_every_setting(model_type):
    page = (REFERENCE_DIRECTORY / "settings.md").read_text(encoding="utf-8")
    for key, _ in flatten_settings(to_json(DEFAULTS[model_type]())):
        assert re.search(rf"^\| `{key}` \| `.*` \| \w", page, re.MULTILINE), key
