"""Discovery of AIS files, and conversion of each format (CSV, Parquet, NMEA) to a relation that DuckDB can scan."""

import shutil
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from sarjax.ais import nmea
from sarjax.ais.columns import is_ais_header
from sarjax.errors import SarjaxError
from sarjax.formats import tables
from sarjax.formats.archives import File, list_directory, list_zip
from sarjax.formats.text import detect_encoding
from sarjax.utils.files import StrPath

_SUFFIXES = (".csv", ".tsv", ".txt", ".gz", ".parquet", ".pq", ".nmea", ".nm4", ".log", ".ais", ".zip")
_PARQUET_MAGIC = b"PAR1"
_HEAD_BYTES = 1 << 16
_COPY_BUFFER_BYTES = 1 << 20

_CSV_OPTIONS = """header=true, all_varchar=true, quote='"', escape='"'"""
_LENIENT_CSV_OPTIONS = f"{_CSV_OPTIONS}, strict_mode=false, null_padding=true, store_rejects=true, rejects_limit=100000"
_DUCKDB_ENCODINGS = {"utf_8": "utf-8", "utf_16": "utf-16"}  # any other is read as Latin-1


class AisRelation(NamedTuple):
    """An AIS file as a table.

    Attributes:
        sql: The call of a DuckDB table function that reads it.
        allow_decimal_commas: Whether a comma in a number is a decimal separator.
        has_static_rows: Whether the format has rows of static data, whose lack of a position is no error.
    """

    sql: str
    allow_decimal_commas: bool = False
    has_static_rows: bool = False


def list_ais_files(paths: Sequence[StrPath]) -> list[File]:
    """Expand directories and zip archives to the AIS files in them.

    Args:
        paths: Files, directories and zip archives. In the last two, files are chosen by suffix, except for READMEs.

    Raises:
        SarjaxError: If a directory or an archive contains no AIS file.
    """
    ais_files = []
    for path in map(Path, paths):
        files = list_directory(path) if path.is_dir() else [File.from_path(path)]
        files = [member for file in files for member in (list_zip(file) if file.has_suffix(".zip") else [file])]
        if path.is_dir() or path.suffix.lower() == ".zip":
            files = [file for file in files if file.has_suffix(*_SUFFIXES) and "readme" not in file.name.lower()]
        if not files:
            raise SarjaxError(f"{path}: contains no AIS file. The supported suffixes are {', '.join(_SUFFIXES)}")
        ais_files += files
    return ais_files


def create_relation(file: File, temporary_directory: Path, skipped: Counter[str]) -> AisRelation:
    """Detect the format of an AIS file, and return the relation that reads it.

    Args:
        file: A file on disk or in an archive.
        temporary_directory: An empty directory, which must exist for as long as the relation is used.
        skipped: Counts by reason, to which the NMEA messages that cannot be decoded are added.

    Raises:
        SarjaxError: If the format is not recognised, or NMEA sentences have no times.
    """
    path = _link_or_extract_file(file, temporary_directory)
    local_file = File.from_path(path)
    head = local_file.read_head(_HEAD_BYTES)
    if head.startswith(_PARQUET_MAGIC):
        return AisRelation(f"read_parquet({_quote_literal(path)})")
    if nmea.is_nmea(head):
        csv_path = temporary_directory / "decoded.csv"
        nmea.convert_to_csv(path, file.origin, csv_path, skipped)
        return AisRelation(f"read_csv({_quote_literal(csv_path)}, {_CSV_OPTIONS})", has_static_rows=True)
    if file.has_suffix(".gz"):
        return AisRelation(f"read_csv({_quote_literal(path)}, {_LENIENT_CSV_OPTIONS})")

    header = tables.find_header(local_file, is_ais_header)
    if header is None:
        raise SarjaxError(f"{file.origin}: is neither NMEA, Parquet nor a table with MMSI, time and position columns")
    complete_lines = head.rpartition(b"\n")[0]
    encoding = _DUCKDB_ENCODINGS.get(detect_encoding(complete_lines), "latin-1")
    dialect = f"skip={header.line - 1}, delim={_quote_literal(header.separator)}, encoding='{encoding}', comment=''"
    sql = f"read_csv({_quote_literal(path)}, {_LENIENT_CSV_OPTIONS}, {dialect})"
    return AisRelation(sql, allow_decimal_commas=header.separator != ",")


def _link_or_extract_file(file: File, directory: Path) -> Path:
    """Give a file a fixed name in `directory`, because DuckDB interprets `*` and `[` in a path as a glob pattern."""
    path = directory / f"reports{Path(file.name).suffix.lower()}"
    if file.is_on_disk:
        path.symlink_to(Path(file.origin).resolve())
    else:
        with file.open() as source, path.open("wb") as destination:
            shutil.copyfileobj(source, destination, _COPY_BUFFER_BYTES)
    return path


def _quote_literal(value: str | Path) -> str:
    return "'{}'".format(str(value).replace("'", "''"))
