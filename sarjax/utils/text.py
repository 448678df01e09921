"""Canonical forms of the names in user data: labels, groups, splits, ids and column titles."""

import enum
import unicodedata

from sarjax.errors import SarjaxError


class SplitName(enum.StrEnum):
    """A partition of a data set."""

    TRAIN = "train"
    VALIDATION = "validation"
    TEST = "test"


SPLIT_ALIASES = {
    **dict.fromkeys(("train", "training", "trainval"), SplitName.TRAIN),
    **dict.fromkeys(("validation", "val", "valid", "dev"), SplitName.VALIDATION),
    **dict.fromkeys(("test", "testing"), SplitName.TEST),
}


def format_cell(value: object) -> str:
    """Convert a table cell to a string. None, NaN and NA become "", and 7.0 becomes "7".

    A data frame stores an integer column with missing values as floats, which must compare equal to the integers.
    """
    if isinstance(value, str):
        return str(value)  # a plain string, also for a subclass such as np.str_
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    text = str(value)
    return "" if text in ("None", "nan", "<NA>") else text.removesuffix(".0")


def normalize_name(value: object) -> str:
    """Return `format_cell(value)` in Unicode NFKC and lower case, with single spaces between its words."""
    return " ".join(unicodedata.normalize("NFKC", format_cell(value)).lower().split())


def parse_split_name(value: object) -> str:
    """Return the plain value of the `SplitName` that an alias such as "Val" stands for, or "" for an empty cell.

    Raises:
        SarjaxError: If the value is not in `SPLIT_ALIASES`.
    """
    name = normalize_name(value)
    if name and name not in SPLIT_ALIASES:
        raise SarjaxError(f"split must be one of {', '.join(SplitName)}, got {value!r}")
    return str(SPLIT_ALIASES.get(name, ""))


class UniqueNames:
    """Makes repeated names unique by a numeric suffix: `a`, `a#2`, `a#3`."""

    def __init__(self) -> None:
        self._counts: dict[str, int] = {}

    def allocate(self, name: str) -> str:
        """Return `name` on its first use, and otherwise `name` with the lowest suffix that is not in use."""
        unique_name = name
        while unique_name in self._counts:
            self._counts[name] += 1
            unique_name = f"{name}#{self._counts[name]}"
        self._counts[unique_name] = 1
        return unique_name
