"""Loading of recipes: Python files that define `get_config`."""

import runpy
from pathlib import Path

from ml_collections import ConfigDict

from sarjax.config.schema import fill_defaults, find_unused_settings, prune_settings
from sarjax.config.serialization import to_json
from sarjax.errors import SarjaxError, wrap_read_errors
from sarjax.utils.files import StrPath

# Unused settings of these sections are retained, so that a program can enable an option and then set its parameters.
_RETAINED_PREFIXES = ("embedding.", "fusion.")


def load_config(recipe: StrPath) -> ConfigDict:
    """Load the config of a recipe. The file is executed as Python code.

    Args:
        recipe: The path of a config file, or the name of a built-in recipe such as `ship_type`. Text after a colon is
            passed to the file's `get_config`, as in `baseline:resnet18`.

    Returns:
        A locked config with the settings that apply to the recipe. Its `name` defaults to the file's stem.

    Raises:
        SarjaxError: If the recipe does not exist, raises an exception, or contains an unknown setting.
    """
    name, separator, argument = str(recipe).rpartition(":")
    if not separator or Path(recipe).is_file():
        name, argument = str(recipe), ""
    path = _find_recipe(name)
    with wrap_read_errors(path, "a config"):
        get_config = runpy.run_path(str(path))["get_config"]
        settings = to_json(fill_defaults(get_config(argument) if argument else get_config()))
    settings["name"] = settings["name"] or path.stem
    unused_keys = [key for key in find_unused_settings(settings) if not key.startswith(_RETAINED_PREFIXES)]
    return prune_settings(settings, unused_keys)


def list_recipes() -> dict[str, Path]:
    """Return the file of each built-in recipe, by name in alphabetical order."""
    package_directory = Path(__file__).parents[1]
    directory = package_directory / "recipes"  # in a wheel
    if not directory.is_dir():
        directory = package_directory.parent / "configs"  # in a checkout
    return dict(sorted((path.stem, path) for path in directory.glob("*.py")))


def _find_recipe(name: str) -> Path:
    if Path(name).is_file():
        return Path(name)
    recipes = list_recipes()
    if name not in recipes:
        raise SarjaxError(f"{name}: is neither a config file nor a built-in recipe ({', '.join(recipes)})")
    return recipes[name]
