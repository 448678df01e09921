"""The registry of custom models, losses, optimisers, learners and readers.

Only the user registers code. A run stores the names and source hashes of the code that it needs, and loading a run
never imports anything.
"""

import contextlib
import sys
import types
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from sarjax.errors import SarjaxError, wrap_read_errors
from sarjax.utils.source_hash import compute_source_hash

REGISTRATION_HINT = "give its file with --code on the command line, or call sarjax.register in Python"
"""The end of a message about an unregistered name. It covers both interfaces, so it can be used at import time."""

_registry: dict[str, Any] = {}
_loaded_files: list[Path] = []


def register[T](thing: T, name: str | None = None) -> T:
    """Register custom code, so that a config can refer to it by name. This function also works as a decorator.

    Args:
        thing: A Flax module class, a loss function, an optimiser, a learner class or a reader function.
        name: The name to register it under, a Python identifier. Defaults to its `__name__`. An existing entry of that
            name is replaced.

    Returns:
        `thing`, unchanged.

    Raises:
        SarjaxError: If the name is not an identifier, as for a lambda or an Optax transformation without `name`.
    """
    name = name or getattr(thing, "__name__", "")
    if not name.isidentifier():
        raise SarjaxError(
            f"name must be a Python identifier, got {name!r} for {thing!r:.60}. "
            "Pass one, as in sarjax.register(..., name='my_loss')"
        )
    compute_source_hash(thing)  # caches the source now, before the file can be edited
    _registry[name] = thing
    return thing


def get_registry() -> Mapping[str, Any]:
    """Return the registered objects by name."""
    return _registry


def get_loaded_files() -> list[Path]:
    """Return the resolved paths of the files that the enclosing `load_code_files` blocks have executed."""
    return list(_loaded_files)


def compute_source_hashes(*names: str) -> dict[str, str]:
    """Return the source hash of each of `names` that is registered. Other names are ignored."""
    return {name: compute_source_hash(_registry[name]) for name in names if name in _registry}


def require_unchanged_code(name: str, recorded_hashes: Mapping[str, str], run_directory: Path) -> None:
    """Check that custom code that a run was trained with is registered, and has the same source.

    Args:
        name: A name from the run's config. A built-in name always passes.
        recorded_hashes: The run's source hashes by name.
        run_directory: The run, for the error message.

    Raises:
        SarjaxError: If the code is not registered or has changed.
    """
    if name not in recorded_hashes:
        return
    if name not in _registry:
        raise SarjaxError(f"{run_directory}: needs the code of {name}: {REGISTRATION_HINT}")
    if compute_source_hash(_registry[name]) != recorded_hashes[name]:
        raise SarjaxError(
            f"{run_directory}: the code of {name} has changed since training. "
            "Register the version that the run was trained with"
        )


@contextlib.contextmanager
def load_code_files(paths: Iterable[Path]) -> Iterator[None]:
    """Execute Python files, and register their public callables and optimisers for the duration of the block.

    Raises:
        SarjaxError: If a file cannot be read, or raises an exception.
    """
    previous_registry, previous_sys_path, previous_files = dict(_registry), list(sys.path), list(_loaded_files)
    try:
        for path in paths:
            _loaded_files.append(path.resolve())
            sys.path.append(str(path.resolve().parent))  # so that it can import sibling modules
            for name, value in vars(_execute_file(path)).items():
                if not name.startswith("_") and (callable(value) or hasattr(value, "update")):
                    register(value, name)
        yield
    finally:
        sys.path[:] = previous_sys_path
        _loaded_files[:] = previous_files
        _registry.clear()
        _registry.update(previous_registry)


def _execute_file(path: Path) -> types.ModuleType:
    """Compile from source, because the bytecode cache misses an edit that keeps the file's size and mtime second."""
    module = types.ModuleType(f"sarjax_code_{path.stem}")
    module.__file__ = str(path.resolve())
    sys.modules[module.__name__] = module  # dataclasses, and therefore Flax modules, look it up there
    with wrap_read_errors(path, "Python code"):
        exec(compile(path.read_bytes(), module.__file__, "exec"), vars(module))
    return module
