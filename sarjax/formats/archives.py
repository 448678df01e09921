"""One interface to the files in directories, zip archives and 7z archives.

No member is extracted under its stored name, which rules out path traversal. The limits guard against zip bombs.
"""

import copy
import io
import os
import tempfile
import zipfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import IO, Any, NamedTuple

import imagecodecs

from sarjax.errors import SarjaxError, wrap_read_errors
from sarjax.formats.text import decode_text

MAX_FILE_BYTES = 256 << 20
"""The largest file that is read into memory at once."""

_MAX_COMPRESSION_RATIO = 100
_RATIO_EXEMPT_BYTES = 256 << 20  # an archive that unpacks to at most this size may have any ratio
_MAX_NESTING_DEPTH = 2
_MAX_LIBDEFLATE_BYTES = 16 << 20
_UTF8_NAME_FLAG = 1 << 11  # among a zip entry's general-purpose flags


class File(NamedTuple):
    """A file on disk or in an archive.

    Attributes:
        name: The path relative to the listed directory or archive, with forward slashes.
        origin: The full location for messages, such as `data.zip!chips/a.tif`.
        size: The uncompressed size in bytes.
        open: A function that opens it for binary reading.
        gdal_path: The path by which GDAL can open it without extraction, or "" if there is none.
    """

    name: str
    origin: str
    size: int
    open: Callable[[], IO[bytes]]
    gdal_path: str = ""

    @classmethod
    def from_path(cls, path: Path, name: str | None = None) -> File:
        """Refer to a file on disk.

        Args:
            path: The file.
            name: The value of the attribute `name`. Defaults to the file name.

        Raises:
            SarjaxError: If `path` is not a file.
        """
        if not path.is_file():
            raise SarjaxError(f"{path}: no such file")
        absolute_path = str(path.absolute())
        return cls(
            name=_decode_name(os.fsencode(name or path.name), "cp1252"),
            origin=str(path),
            size=path.stat().st_size,
            open=lambda: path.open("rb"),
            gdal_path=absolute_path if absolute_path.isprintable() else "",  # GDAL accepts only UTF-8
        )

    @property
    def is_on_disk(self) -> bool:
        """Whether it is a regular file rather than a member of an archive."""
        return Path(self.origin).is_file()

    def has_suffix(self, *suffixes: str) -> bool:
        """Return whether the lower-cased name ends with one of `suffixes`."""
        return self.name.lower().endswith(suffixes)

    def read(self) -> bytes:
        """Read the whole file.

        Raises:
            SarjaxError: If it is larger than `MAX_FILE_BYTES`, or cannot be read.
        """
        if self.size > MAX_FILE_BYTES:
            raise SarjaxError(f"{self.origin}: {self.size >> 20} MB exceeds the limit of {MAX_FILE_BYTES >> 20} MB")
        return self.read_head(self.size)

    def read_head(self, size: int) -> bytes:
        """Read at most the first `size` bytes."""
        with wrap_read_errors(self.origin, "a file"), self.open() as stream:
            return stream.read(size)


def list_directory(directory: Path) -> list[File]:
    """List the files below a directory, sorted by name. Symbolic links are followed, and hidden files are omitted.

    Raises:
        SarjaxError: If a subdirectory cannot be listed, or if a link is broken.
    """

    def raise_error(error: OSError) -> None:
        raise SarjaxError(f"{error.filename}: {error.strerror}") from error

    files = []
    for parent_name, subdirectory_names, file_names in os.walk(directory, onerror=raise_error, followlinks=True):
        parent = Path(parent_name)
        resolved_parent = parent.resolve()
        ancestors = {resolved_parent, *resolved_parent.parents}  # a link to one of these is a cycle
        subdirectory_names[:] = [
            name for name in subdirectory_names if not _is_hidden(name) and (parent / name).resolve() not in ancestors
        ]
        prefix = parent.relative_to(directory)
        for name in file_names:
            if not _is_hidden(name):
                files.append(File.from_path(parent / name, (prefix / name).as_posix()))
    return sorted(files, key=lambda file: file.name)


def list_zip(archive: File) -> list[File]:
    """List the files in a zip archive, sorted by name. Hidden files are omitted.

    Raises:
        SarjaxError: If the archive is corrupt, or exceeds the maximum compression ratio.
    """
    with wrap_read_errors(archive.origin, "a zip archive"):
        # Seeking in a compressed member restarts its decompression, so a nested zip is read into memory first.
        is_on_disk = archive.is_on_disk
        zip_file = zipfile.ZipFile(archive.origin if is_on_disk else io.BytesIO(archive.read()))
    _require_safe_compression_ratio(archive, sum(entry.file_size for entry in zip_file.infolist()))
    files = []
    for entry in zip_file.infolist():
        name = _get_member_name(entry)
        if name.endswith("/") or _is_hidden(name):
            continue
        has_gdal_path = is_on_disk and archive.gdal_path and name == entry.filename
        gdal_path = f"/vsizip/{{{archive.gdal_path}}}/{name}" if has_gdal_path else ""
        open_member = partial(_open_member, zip_file, entry)
        files.append(File(name, f"{archive.origin}!{name}", entry.file_size, open_member, gdal_path))
    return sorted(files, key=lambda file: file.name)


def iter_containers(files: list[File], depth: int = 0) -> Iterator[list[File]]:
    """Yield the files that are not zip archives, and then, recursively, the files of each archive.

    Args:
        files: The listing of a directory or an archive.
        depth: The number of archives that enclose `files`.

    Raises:
        SarjaxError: If an archive is invalid or nested too deeply.
    """
    yield [file for file in files if not file.has_suffix(".zip")]
    for archive in (file for file in files if file.has_suffix(".zip")):
        if depth >= _MAX_NESTING_DEPTH:
            raise SarjaxError(f"{archive.origin}: archives are nested more than {_MAX_NESTING_DEPTH} deep")
        yield from iter_containers(list_zip(archive), depth + 1)


def unpack_7z(archive: File, suffix: str) -> Iterator[File]:
    """Yield the members of a 7z archive whose names end with `suffix`.

    Each is extracted to an anonymous temporary file, which can be opened once and only until the next iteration.

    Raises:
        SarjaxError: If the archive is corrupt, or exceeds the maximum compression ratio.
    """
    import py7zr
    from py7zr.io import WriterFactory

    class TemporaryFileFactory(WriterFactory):
        def create(self, filename: str) -> Any:
            return _NonClosingWriter(temporary_file)

    with (
        wrap_read_errors(archive.origin, "a 7z archive"),
        archive.open() as stream,
        py7zr.SevenZipFile(stream) as seven_zip_file,
    ):
        entries = seven_zip_file.list()
        _require_safe_compression_ratio(archive, sum(entry.uncompressed for entry in entries))
        for entry in entries:
            name = entry.filename
            if name.lower().endswith(suffix) and not _is_hidden(name):
                with tempfile.TemporaryFile() as temporary_file:
                    seven_zip_file.reset()
                    seven_zip_file.extract(targets=[name], factory=TemporaryFileFactory())
                    temporary_file.seek(0)
                    yield File(name, f"{archive.origin}!{name}", entry.uncompressed, lambda: temporary_file)


class _NonClosingWriter:
    """Protects a temporary file from py7zr, which closes its output and would thereby delete it."""

    def __init__(self, file: IO[bytes]) -> None:
        self.write, self.seek, self.flush = file.write, file.seek, file.flush

    def close(self) -> None:
        self.flush()


def _get_member_name(entry: zipfile.ZipInfo) -> str:
    name = entry.filename
    if not entry.flag_bits & _UTF8_NAME_FLAG:  # zipfile then assumes code page 437, which most archivers do not use
        name = _decode_name(name.encode("cp437"), "cp437")
    return name.replace("\\", "/")


def _decode_name(name: bytes, western_encoding: str) -> str:
    if name.isascii():
        return name.decode()
    return decode_text(name, western_encoding) or name.decode("latin-1")


def _open_member(zip_file: zipfile.ZipFile, entry: zipfile.ZipInfo) -> IO[bytes]:
    """Open a member, and inflate a small one with libdeflate: zlib would take half the time of reading a data set."""
    is_small = 0 < max(entry.file_size, entry.compress_size) < _MAX_LIBDEFLATE_BYTES
    if entry.compress_type != zipfile.ZIP_DEFLATED or not is_small:
        return zip_file.open(entry)
    raw_entry = copy.copy(entry)
    raw_entry.compress_type, raw_entry.file_size = zipfile.ZIP_STORED, entry.compress_size
    del raw_entry.CRC  # it applies to the inflated bytes
    data = imagecodecs.deflate_decode(zip_file.read(raw_entry), raw=True, out=entry.file_size + 1)
    if imagecodecs.deflate_crc32(data) != entry.CRC:
        raise zipfile.BadZipFile("CRC-32 checksum mismatch")
    return io.BytesIO(data)


def _require_safe_compression_ratio(archive: File, uncompressed_bytes: int) -> None:
    if uncompressed_bytes > max(_RATIO_EXEMPT_BYTES, _MAX_COMPRESSION_RATIO * archive.size):
        raise SarjaxError(
            f"{archive.origin}: unpacks to {uncompressed_bytes >> 20} MB, "
            f"which exceeds the limit of {_MAX_COMPRESSION_RATIO} times its size"
        )


def _is_hidden(name: str) -> bool:
    """Return whether a relative path has a component that starts with a dot, or is a macOS resource fork."""
    return "__MACOSX" in name or "/." in f"/{name.removeprefix('./')}"
