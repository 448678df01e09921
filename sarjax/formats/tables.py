"""Reading of tables as spreadsheets save them: CSV with any common separator, and workbooks."""

import csv
import functools
import io
import math
import re
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from sarjax.errors import SarjaxError, wrap_read_errors
from sarjax.formats.archives import File
from sarjax.formats.text import decode_text
from sarjax.utils.text import format_cell, normalize_name

TEXT_SUFFIXES = (".csv", ".tsv", ".txt")
WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xls", ".ods")
MISSING_VALUES = ("", "na", "n/a", "#n/a", "nan", "null", "none", "-")
"""The spellings of a missing value, in lower case."""

_SEPARATORS = ",;\t|"
_MAX_PREAMBLE_LINES = 50
_PEEK_BYTES = 64 << 10

TableRow = dict[str, str]
"""Cells without surrounding white space, by normalised column name."""

IsHeader = Callable[[Sequence[str]], bool]
"""Tests whether a row is the header, given its cells as normalised column names."""

_NumberedRows = Iterator[tuple[int, list[str]]]


class Header(NamedTuple):
    """The header row of a table.

    Attributes:
        columns: The normalised names; empty for a title without a letter or a digit.
        titles: The names as the file spells them.
        line: The line number, from 1.
        separator: Of a CSV file; empty for a workbook.
        first_row: The first non-empty row below the header.
    """

    columns: list[str]
    titles: list[str]
    line: int
    separator: str
    first_row: TableRow


class InputTable(NamedTuple):
    """A table whose columns are addressed by normalised name.

    Attributes:
        titles: The names as the file spells them, by normalised name.
        rows: The line number and the cells of each non-empty row below the header.
    """

    titles: dict[str, str]
    rows: list[tuple[int, TableRow]]

    @property
    def columns(self) -> list[str]:
        """The normalised names."""
        return list(self.titles)


class RawTable(NamedTuple):
    """A table with every column, including those whose titles are empty or repeated.

    Attributes:
        titles: The names as the file spells them.
        rows: The line number and the unstripped cells of each non-empty row below the header, one for each title.
    """

    titles: list[str]
    rows: list[tuple[int, list[str]]]


def read_raw_table(file: File, is_header: IsHeader) -> RawTable | None:
    """Read a CSV file, or the first sheet of a workbook that has a header.

    Returns:
        The table, or None if no row satisfies `is_header`.

    Raises:
        SarjaxError: If the file is unreadable, or a row does not fit the header.
    """
    with wrap_read_errors(file.origin, "a table"):
        for separator, rows in _iter_interpretations(file, file.read()):
            if header := _read_header(rows, separator, is_header):
                return RawTable(header.titles, _read_body(header.columns, rows, file.origin))
    return None


def read_table(file: File, is_header: IsHeader) -> InputTable | None:
    """Read a table like `read_raw_table`, with normalised column names and stripped cells.

    Raises:
        SarjaxError: Also if two columns have the same normalised name.
    """
    table = read_raw_table(file, is_header)
    if table is None:
        return None
    columns = _normalize_titles(table.titles)
    if duplicates := [column for column in columns if column and columns.count(column) > 1]:
        raise SarjaxError(f"{file.origin}: has two columns named {duplicates[0]!r}")
    titles = {column: title for column, title in zip(columns, table.titles, strict=True) if column}
    return InputTable(titles, [(line, _create_row(columns, cells)) for line, cells in table.rows])


def find_header(file: File, is_header: IsHeader) -> Header | None:
    """Find the header and the first row of a table, reading only the start of a large CSV file.

    Returns:
        The header, or None if no row satisfies `is_header`.

    Raises:
        SarjaxError: If the file is unreadable.
    """
    reads_whole_file = file.size <= _PEEK_BYTES or file.has_suffix(*WORKBOOK_SUFFIXES)
    data = file.read() if reads_whole_file else file.read_head(_PEEK_BYTES).rpartition(b"\n")[0]
    with wrap_read_errors(file.origin, "a table"):
        for separator, rows in _iter_interpretations(file, data):
            if header := _read_header(rows, separator, is_header):
                cells = next((cells for _, cells in rows if _has_content(cells)), [])
                return header._replace(first_row=_create_row(header.columns, cells))
    return None


def parse_number(text: str, minimum: float, maximum: float, location: str) -> float:
    """Parse a number with a decimal point or a decimal comma, or return NaN for one of `MISSING_VALUES`.

    Raises:
        SarjaxError: If `text` is not a number from `minimum` to `maximum`. The message starts with `location`.
    """
    if text.lower() in MISSING_VALUES:
        return math.nan
    try:
        value = float(text.replace(",", ".").replace("−", "-").removesuffix("°"))
    except ValueError:
        value = math.nan
    if not minimum <= value <= maximum:
        raise SarjaxError(f"{location}: {text!r} is not a number from {minimum} to {maximum}")
    return value


def _iter_interpretations(file: File, data: bytes) -> Iterator[tuple[str, _NumberedRows]]:
    """Yield the separator and the rows for each sheet of a workbook, or for each possible separator of a text."""
    if file.has_suffix(*WORKBOOK_SUFFIXES):
        from python_calamine import CalamineWorkbook

        workbook = CalamineWorkbook.from_filelike(io.BytesIO(data))
        for name in workbook.sheet_names:
            rows = workbook.get_sheet_by_name(name, load_merged_cells=False).to_python(skip_empty_area=False)
            yield "", enumerate((list(map(format_cell, cells)) for cells in rows), 1)
    else:
        text = decode_text(data)
        yield from ((separator, _split_rows(text, separator)) for separator in _SEPARATORS)


def _split_rows(text: str, separator: str) -> _NumberedRows:
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
    return ((reader.line_num, cells) for cells in reader)


def _read_header(rows: _NumberedRows, separator: str, is_header: IsHeader) -> Header | None:
    for line, cells in rows:
        if is_header(columns := _normalize_titles(cells)):
            return Header(columns, [cell.strip() for cell in cells], line, separator, {})
        if line > _MAX_PREAMBLE_LINES:
            break
    return None


def _read_body(columns: list[str], rows: _NumberedRows, origin: str) -> list[tuple[int, list[str]]]:
    body, column_count = [], len(columns)
    for line, cells in rows:
        has_unclosed_quote = len(cells) < column_count and any(len(cell.strip().splitlines()) > 1 for cell in cells)
        if has_unclosed_quote or _has_content(cells[column_count:]):
            raise SarjaxError(f"{origin}, line {line}: cells do not match the header. Check its separators and quotes")
        repeats_header = _normalize_titles(cells[:1]) == columns[:1] and _normalize_titles(cells) == columns
        if _has_content(cells) and not repeats_header:
            body.append((line, cells[:column_count] + [""] * (column_count - len(cells))))
    return body


@functools.lru_cache(4096)
def _normalize_title(title: str) -> str:
    """Normalise a column title to lower case, with an underscore between words."""
    return re.sub(r"[\W_]+", "_", normalize_name(title)).strip("_")


def _normalize_titles(titles: Sequence[str]) -> list[str]:
    return list(map(_normalize_title, titles))


def _create_row(columns: Sequence[str], cells: Sequence[str]) -> TableRow:
    return dict(zip(columns, map(str.strip, cells), strict=False))


def _has_content(cells: Sequence[str]) -> bool:
    return any(map(str.strip, cells))
