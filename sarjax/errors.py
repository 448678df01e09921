"""The exception for invalid input, and helpers that build its messages."""

import difflib
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from pathlib import PurePath

_NO_VALUE = object()
_uses_cli_spelling = False


class SarjaxError(ValueError):
    """Invalid input data, settings or run directory. The message names the file or parameter, and the cause."""


@contextmanager
def wrap_read_errors(source: object, expected_format: str) -> Iterator[None]:
    """Convert any exception of a decoder to a `SarjaxError`, since each library has its own exception types.

    Args:
        source: The file that is being read.
        expected_format: What it should contain, such as "a TIFF image".
    """
    try:
        yield
    except SarjaxError:
        raise
    except Exception as error:
        raise SarjaxError(f"{source}: cannot be read as {expected_format} ({get_first_line(error)})") from error


def require_choice(name: str, value: object, choices: Collection[str]) -> None:
    """Raise `SarjaxError` if `value` is not one of `choices`. `name` is the subject of the message."""
    if value not in choices:
        raise SarjaxError(f"{name} must be one of {', '.join(choices)}, got {value!r}")


def get_first_line(error: BaseException) -> str:
    """Return the first line of an exception's message, or its type name if the message is empty."""
    lines = str(error).strip().splitlines()
    return lines[0] if lines else type(error).__name__


def find_closest_name(name: str, valid_names: Iterable[str]) -> str | None:
    """Return the valid name that is most similar to `name`, or None if none is similar."""
    return next(iter(difflib.get_close_matches(name, list(valid_names), n=1)), None)


def format_suggestion(name: str, valid_names: Iterable[str]) -> str:
    """Return ". Did you mean X?" for the valid name that is most similar to `name`, or "" if none is similar."""
    closest_name = find_closest_name(name, valid_names)
    return f". Did you mean {closest_name}?" if closest_name else ""


def format_option(name: str, value: object = _NO_VALUE) -> str:
    """Spell a parameter for a message, in the syntax of the interface that the user called.

    Call it when the message is built, not at import time.

    | call | in Python | on the command line |
    |---|---|---|
    | `format_option("min_confidence")` | `min_confidence` | `--min-confidence` |
    | `format_option("bands", "vh,vv")` | `bands='vh,vv'` | `--bands vh,vv` |
    | `format_option("overwrite", True)` | `overwrite=True` | `--overwrite` |
    | `format_option("config.data.stretch", True)` | `config.data.stretch=True` | `--config.data.stretch=True` |

    Args:
        name: The Python name of a parameter, or `config.` and the dotted key of a setting.
        value: A value to suggest, if any. An enum member or a path is shown as a plain string.
    """
    if isinstance(value, str | PurePath):
        value = str(value)
    if not _uses_cli_spelling:
        return name if value is _NO_VALUE else f"{name}={value!r}"
    if name.startswith("config."):
        return f"--{name}" if value is _NO_VALUE else f"--{name}={value}"
    flag = f"--{name.replace('_', '-')}"
    return flag if value is _NO_VALUE or value is True else f"{flag} {value}"


@contextmanager
def use_cli_spelling() -> Iterator[None]:
    """Make `format_option` return command-line flags within the block, in every thread."""
    global _uses_cli_spelling
    previous, _uses_cli_spelling = _uses_cli_spelling, True
    try:
        yield
    finally:
        _uses_cli_spelling = previous
