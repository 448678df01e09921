"""Hashing of a user's class or function, together with the user code and constants that it refers to.

Comments, docstrings, formatting and unrelated definitions in the same file do not affect the hash. Runs store these
hashes, so any change to the result invalidates existing runs.
"""

import ast
import dataclasses
import functools
import hashlib
import inspect
import sys
import sysconfig
import textwrap
from collections.abc import Iterator, Mapping
from pathlib import Path
from types import CodeType, FunctionType, ModuleType

_PACKAGE_DIRECTORY = Path(__file__).parents[1]  # all of sarjax is library code, also in a checkout
_LIBRARY_DIRECTORIES = (sysconfig.get_path("stdlib"), str(_PACKAGE_DIRECTORY))
_CONSTANT_TYPES = (bool, int, float, complex, str, bytes, type(None))


def compute_source_hash(value: object) -> str:
    """Return 24 hexadecimal digits that identify a class, a function or any other object by its source."""
    return hashlib.sha256("\n".join(_iter_constants(value, {})).encode()).hexdigest()[:24]


def _iter_constants(value: object, visited: dict[int, object]) -> Iterator[str]:
    """Traverse the dependencies of `value` depth first, and yield the repr of each leaf."""
    if isinstance(value, _CONSTANT_TYPES):
        yield repr(value)
    elif id(value) not in visited:
        visited[id(value)] = value  # the reference prevents the reuse of its id
        for dependency in _list_dependencies(value):
            yield from _iter_constants(dependency, visited)


def _list_dependencies(value: object) -> list[object]:
    if isinstance(value, tuple | list):
        return list(value)
    if isinstance(value, set | frozenset):
        return sorted(value, key=repr)
    if isinstance(value, Mapping):
        return list(value.items())
    if isinstance(value, functools.partial):
        return [value.func, value.args, value.keywords]
    if isinstance(value, type):
        return _list_class_dependencies(value) if _is_user_module(inspect.getmodule(value)) else [value.__qualname__]
    if isinstance(value, ModuleType):
        return [value.__name__]
    if hasattr(value, "__wrapped__"):  # by Flax, jax.jit or another decorator
        return [value.__wrapped__]
    if isinstance(value, FunctionType):
        return _list_function_dependencies(value)
    if hasattr(value, "tobytes"):
        return [hashlib.sha256(value.tobytes()).hexdigest()]
    if _is_user_module(inspect.getmodule(type(value))):
        return [type(value), getattr(value, "__dict__", {})]
    return [type(value).__qualname__]


def _list_class_dependencies(cls: type) -> list[object]:
    dependencies: list[object] = list(cls.__bases__)
    if dataclasses.is_dataclass(cls):
        dependencies += [(field.name, field.default) for field in dataclasses.fields(cls) if field.name != "parent"]
    for name, member in vars(cls).items():
        member = getattr(member, "wrapped", member)  # Flax wraps properties
        function = inspect.unwrap(getattr(member, "fget", member))  # a property's getter, or the member itself
        if isinstance(function, FunctionType):
            if _is_user_module(sys.modules.get(function.__module__)) and not _is_generated(function):
                dependencies.append((name, function))
        elif not name.startswith("_") and name not in ("parent", "scope"):
            dependencies.append((name, member))
    return dependencies


def _is_generated(function: FunctionType) -> bool:
    """Detect dataclass methods and annotation functions, whose code varies with Python's version and the formatting."""
    return "__create_fn__" in function.__code__.co_qualname or function.__code__.co_name == "__annotate__"


def _list_function_dependencies(function: FunctionType) -> list[object]:
    closure_values = list(inspect.getclosurevars(function).nonlocals.values())
    if not _is_user_module(sys.modules.get(function.__module__)):
        return [function.__qualname__, closure_values]  # the closure holds arguments such as that of optax.sgd(0.1)
    names = sorted(set(_iter_referenced_names(function.__code__)))
    references = [(name, function.__globals__[name]) for name in names if name in function.__globals__]
    for _, module in list(references):
        if isinstance(module, ModuleType) and _is_user_module(module):
            references += [(name, getattr(module, name)) for name in names if hasattr(module, name)]
    source = _normalize_source(function.__code__)
    return [source, function.__defaults__, function.__kwdefaults__, closure_values, references]


def _iter_referenced_names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _iter_referenced_names(constant)


@functools.cache
def _normalize_source(code: CodeType) -> str:
    """Return the source in a canonical format that is independent of Python's version, or else the bytecode."""
    try:
        tree = ast.parse(textwrap.dedent(inspect.getsource(code)))
    except OSError, SyntaxError:  # defined interactively, or a lambda within a larger expression
        constants = [
            _normalize_source(constant) if isinstance(constant, CodeType) else repr(constant)
            for constant in code.co_consts
        ]
        return f"{code.co_code.hex()} {code.co_names} {constants}"
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef | ast.ClassDef) and ast.get_docstring(node) is not None:
            del node.body[0]
    return ast.unparse(tree)


def _is_user_module(module: ModuleType | None) -> bool:
    if module is None:  # code that was run by exec
        return True
    if module.__name__.partition(".")[0] in sys.stdlib_module_names:
        return False
    path = getattr(module, "__file__", None) or ""
    is_installed = bool({"site-packages", "dist-packages"} & set(Path(path).parts))
    return not is_installed and not path.startswith(_LIBRARY_DIRECTORIES)
