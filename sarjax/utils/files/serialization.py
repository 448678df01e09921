"""Typed reading and atomic writing of JSON, and atomic writing of CSV."""

import csv
import json
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, overload

import msgspec
import numpy as np

from sarjax.errors import wrap_read_errors
from sarjax.utils.files.atomic import atomic_write, write_text

_FORMULA_PREFIXES = ("=", "+", "-", "@", "\t", "\r")


def to_builtins(value: object) -> Any:
    """Convert dataclasses, enums and arrays, recursively, to dicts, lists and scalars."""
    return msgspec.to_builtins(value, enc_hook=lambda array: array.tolist())


def from_builtins[T](value: object, value_type: type[T]) -> T:
    """Convert the result of `to_builtins` back to `value_type`. Arrays are restored as float64.

    Raises:
        msgspec.ValidationError: If `value` does not match the type. The message names the field.
    """
    return msgspec.convert(value, value_type, dec_hook=lambda _, rows: np.array(rows, float))


def write_json(path: Path, value: object, indent: int | None = 1) -> None:
    """Write anything that `to_builtins` accepts as JSON, atomically. NaN and infinity raise a `ValueError`."""
    write_text(path, json.dumps(to_builtins(value), indent=indent, allow_nan=False) + "\n")


@overload
def read_json(path: Path) -> Any: ...
@overload
def read_json[T](path: Path, value_type: type[T]) -> T: ...
def read_json(path: Path, value_type: Any = Any) -> Any:
    """Read a JSON file, and convert it to `value_type` if there is one.

    Raises:
        SarjaxError: If the file cannot be read, is not JSON, or does not match the type.
    """
    with wrap_read_errors(path, "JSON"):
        return from_builtins(json.loads(path.read_bytes()), value_type)


def escape_formula[T](cell: T) -> T | str:
    """Prevent CSV injection: prefix an apostrophe to a string that a spreadsheet would evaluate as a formula."""
    if isinstance(cell, str) and cell.lstrip(" ").startswith(_FORMULA_PREFIXES):
        return f"'{cell}"
    return cell


def write_csv(
    path: Path, header: Sequence[str], rows: Iterable[Iterable[Any]], escape: Callable[[Any], Any] = escape_formula
) -> None:
    """Write a UTF-8 CSV file atomically, with `escape` applied to every cell. `rows` is consumed lazily."""
    with (
        atomic_write(path) as temporary_path,
        temporary_path.open("w", newline="", encoding="utf-8", errors="backslashreplace") as file,
    ):
        writer = csv.writer(file)
        writer.writerow(map(escape, header))
        writer.writerows(map(escape, row) for row in rows)
