"""The import rules of docs/architecture.md."""

import ast
import graphlib
import importlib.util
import re
import sys

import pytest

from tests.helpers import ROOT, run_process

LAYERS = [
    {"utils", "registry", "bands", "errors"},
    {"formats", "config", "chips", "models", "ops"},
    {"data"},
    {"evaluation"},
    {"training"},
    {"features"},
    {"classifiers"},
    {"scene"},
    {"targets"},
    {"detection"},
    {"reports", "ais"},
    {"runs"},
    {"experiments"},
    {"inference"},
    {"cli", "__main__", "__init__"},
]
LAYER_INDEX = {package: index for index, packages in enumerate(LAYERS) for package in packages}
MODULE_PATHS = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
    for path in (ROOT / "sarjax").rglob("*.py")
}
PURE_MODULES = (
    "sarjax.ops",
    "sarjax.models",
    *(f"sarjax.training.{name}" for name in ("step", "executor", "forward", "losses")),
)


def iter_imports(source, package="sarjax"):
    """Yield the qualified name of everything that `source` imports, inside functions too."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{module}.{alias.name}" for alias in node.names)


def list_imported_modules(module):
    """Return the modules of sarjax that `module` imports."""
    names = iter_imports(MODULE_PATHS[module].read_text(encoding="utf-8"))
    return {name if name in MODULE_PATHS else name.rpartition(".")[0] for name in names} & set(MODULE_PATHS)


def find_upward_imports(source, package):
    """Return the packages above `package` that `source` imports. The top-level exports are above all packages."""
    names = [name.split(".") for name in iter_imports(source, f"sarjax.{package}") if name != "sarjax.__version__"]
    imported = {name[1] if name[1:] and name[1] in LAYER_INDEX else "__init__" for name in names if name[0] == "sarjax"}
    return {name for name in imported if LAYER_INDEX[name] > LAYER_INDEX[package]}


def get_package(module):
    return [*module.split("."), "__init__"][1]


def test_architecture_page_lists_the_layers():
    section = (ROOT / "docs" / "architecture.md").read_text(encoding="utf-8").split("## Packages")[1].split("##")[0]
    rows = [set(re.findall(r"`(\w+)`", line.split("|")[1])) for line in section.splitlines() if line.startswith("| `")]
    assert rows[::-1] == [packages - {"__main__", "__init__"} for packages in LAYERS]


def test_imports_point_down_the_layers():
    for module, path in MODULE_PATHS.items():
        assert not find_upward_imports(path.read_text(encoding="utf-8"), get_package(module)), module


@pytest.mark.parametrize(
    "statement",
    ["from sarjax import evaluation", "import sarjax.runs.loading", "from .. import runs", "from sarjax import load"],
)
def test_find_upward_imports_detects_every_form_of_import(statement):
    assert find_upward_imports(statement, "data")


@pytest.mark.parametrize("get_node", [str, get_package], ids=["modules", "packages"])
def test_imports_have_no_cycle(get_node):
    sorter = graphlib.TopologicalSorter()
    for module in MODULE_PATHS:
        sorter.add(get_node(module), *set(map(get_node, list_imported_modules(module))) - {get_node(module)})
    assert list(sorter.static_order())  # raises CycleError, which names the cycle


def test_pure_modules_import_only_jax_flax_optax_and_numpy():
    allowed_libraries = {"jax", "jaxtyping", "flax", "optax", "numpy", *sys.stdlib_module_names}
    for module, path in MODULE_PATHS.items():
        if module.startswith(PURE_MODULES):
            for name in iter_imports(path.read_text(encoding="utf-8")):
                assert name.partition(".")[0] in allowed_libraries or name.startswith(PURE_MODULES), (module, name)


@pytest.mark.parametrize(
    ("statement", "heavy_module"),
    [("import sarjax.cli.parser", "numpy"), ("import sarjax; sarjax.load, sarjax.read, sarjax.train", "tensorflow")],
)
def test_import_is_lazy_and_leaves_logging_unconfigured(statement, heavy_module):
    code = f"import logging, sys; {statement}; print({heavy_module!r} in sys.modules, logging.root.handlers)"
    assert run_process([sys.executable, "-c", code]).stdout == "False []\n"
