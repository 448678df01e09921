"""Spooling of pixel arrays to a temporary file, for data sets that do not fit in memory."""

import dataclasses
import math
import os
import tempfile
import weakref
from collections.abc import Iterable, Iterator, Sequence
from typing import cast, overload

import numpy as np
from numpy.typing import DTypeLike

from sarjax.utils.files import wrap_write_errors

MAX_IN_MEMORY_BYTES = 256 << 20
"""The amount of a data set's pixels that stays in memory."""

_FLOAT32_BYTES = 4


class TemporaryFile:
    """An append-only anonymous file, whose space the operating system frees however the process ends.

    Attributes:
        descriptor: The file descriptor, which stays open until this object is garbage-collected.
    """

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        self.descriptor = self._file.fileno()
        weakref.finalize(self, self._file.close)

    def append(self, data: bytes) -> int:
        """Write `data` at the end of the file, and return its offset in bytes."""
        offset, remaining = self._file.tell(), memoryview(data)
        with wrap_write_errors(describe_temporary_directory()):
            while remaining:  # a write can be partial, and only the next one raises the error
                remaining = remaining[self._file.write(remaining) :]
        return offset


def describe_temporary_directory() -> str:
    """Return the path of the temporary directory and how to change it, for an error message."""
    return f"{tempfile.gettempdir()} (the temporary directory, set by TMPDIR)"


@dataclasses.dataclass(frozen=True, slots=True)
class SpooledArray:
    """A handle of a float32 array at a byte offset in a temporary file. `np.asarray` reads it."""

    file: TemporaryFile
    offset: int
    shape: tuple[int, ...]

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> np.ndarray:
        """Read the array. Unless it is copied it is read-only, because a change would not be written back."""
        data = os.pread(self.file.descriptor, _FLOAT32_BYTES * math.prod(self.shape), self.offset)
        return np.array(np.frombuffer(data, np.float32).reshape(self.shape), dtype, copy=copy)


type PixelEntry = np.ndarray | SpooledArray
"""A chip's pixels in memory or in a file. Both have a `shape`."""


class Spool:
    """Leaves the first `MAX_IN_MEMORY_BYTES` of arrays in memory, and moves the rest to a temporary file."""

    def __init__(self) -> None:
        self._remaining_bytes = MAX_IN_MEMORY_BYTES
        self._file: TemporaryFile | None = None

    def store(self, pixels: PixelEntry) -> PixelEntry:
        """Return `pixels` if it fits in the memory budget or is already spooled, and otherwise its spooled copy."""
        if isinstance(pixels, SpooledArray):
            return pixels
        self._remaining_bytes -= pixels.nbytes
        if self._remaining_bytes >= 0:
            return pixels
        self._file = self._file or TemporaryFile()
        offset = self._file.append(np.asarray(pixels, np.float32).tobytes())
        return SpooledArray(self._file, offset, pixels.shape)


class SpooledPixels(Sequence[np.ndarray]):
    """A tuple-like sequence of arrays that reads its spooled entries on access."""

    def __init__(self, entries: Iterable[PixelEntry]) -> None:
        self.entries = tuple(entries)

    def __len__(self) -> int:
        return len(self.entries)

    @overload
    def __getitem__(self, index: int) -> np.ndarray: ...
    @overload
    def __getitem__(self, index: slice) -> SpooledPixels: ...
    def __getitem__(self, index: int | slice) -> np.ndarray | SpooledPixels:
        return SpooledPixels(self.entries[index]) if isinstance(index, slice) else np.asarray(self.entries[index])

    def __iter__(self) -> Iterator[np.ndarray]:
        return map(np.asarray, self.entries)

    def __add__(self, other: Sequence[np.ndarray]) -> SpooledPixels:
        return SpooledPixels([*self.entries, *get_entries(other)])

    def __radd__(self, other: Sequence[np.ndarray]) -> SpooledPixels:
        return SpooledPixels([*other, *self.entries])

    def __reduce__(self) -> tuple[type, tuple[list[np.ndarray]]]:
        """Pickle as a tuple of arrays, because another process cannot open the file."""
        return tuple, (list(self),)


def get_entries(pixels: Sequence[np.ndarray]) -> Sequence[PixelEntry]:
    """Return the entries of a sequence of arrays without reading the spooled ones."""
    return pixels.entries if isinstance(pixels, SpooledPixels) else pixels


def wrap_entries(entries: Iterable[PixelEntry]) -> Sequence[np.ndarray]:
    """Return entries as a sequence of arrays, a plain tuple if none is spooled: the inverse of `get_entries`."""
    entries = tuple(entries)
    if any(isinstance(entry, SpooledArray) for entry in entries):
        return SpooledPixels(entries)
    return cast(tuple[np.ndarray, ...], entries)
