"""A table of results that renders as plain text, Markdown, CSV and LaTeX."""

import dataclasses
import re
from collections.abc import Iterable
from pathlib import Path

from tabulate import tabulate

from sarjax.utils.files import write_csv, write_text

type Cell = str | int | float | None

_SUFFIXES = (".md", ".csv", ".tex")
_LATEX_PACKAGE_COMMENT = r"% Requires \usepackage{booktabs}."
_LATEX_ESCAPES = str.maketrans(
    {
        **{character: f"\\{character}" for character in "&%$#_{}"},
        **{character: f"{{{character}}}" for character in "[*"},  # after \\ they would be parsed as its arguments
        **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"},
        **{"<": r"\textless{}", ">": r"\textgreater{}", "±": r"$\pm$", "Δ": r"$\Delta$", "−": "$-$"},
    }
)
_MARKDOWN_SYNTAX = re.compile(r"[|<`]|\](?=\()")  # a column separator, HTML, a code span or a link


@dataclasses.dataclass(frozen=True)
class ReportTable:
    """A table with a header and an optional note.

    Attributes:
        header: The column titles.
        rows: The cells. A float is shown with three decimals, except in CSV, and None is shown as empty.
        note: The text below the table.
        numeric_table: The table that replaces this one in CSV, if its cells combine several numbers.
        narrow_table: The table that replaces this one in LaTeX, if it is wider than a page.
    """

    header: list[str]
    rows: list[list[Cell]]
    note: str = ""
    numeric_table: ReportTable | None = None
    narrow_table: ReportTable | None = None

    @property
    def formatted_rows(self) -> list[list[str]]:
        """The cells as text."""
        return [[_format_cell(cell) for cell in row] for row in self.rows]

    def to_text(self) -> str:
        """Return the table and its note as aligned plain text."""
        return f"{tabulate(self.formatted_rows, self.header, 'simple', disable_numparse=True)}\n\n{self.note}".strip()

    def to_markdown(self) -> str:
        """Return the table and its note as GitHub-flavoured Markdown."""
        header, *rows = (list(map(_escape_markdown, row)) for row in (self.header, *self.formatted_rows))
        return f"{tabulate(rows, header, 'github', disable_numparse=True)}\n\n{self.note}".strip()

    def latex(self) -> str:
        """Return a booktabs `tabular` to put in a `table`. The note becomes a comment, for use in the caption."""
        table = self.narrow_table or self
        lines = [
            _LATEX_PACKAGE_COMMENT,
            f"% {_collapse_whitespace(table.note)}",
            rf"\begin{{tabular}}{{l{'r' * (len(table.header) - 1)}}}",
            r"\toprule",
            _format_latex_row(table.header),
            r"\midrule",
            *map(_format_latex_row, table.formatted_rows),
            r"\bottomrule",
            r"\end{tabular}",
        ]
        return "\n".join(lines)

    def save(self, stem: Path) -> None:
        """Write the table as Markdown, CSV and LaTeX, replacing existing files.

        Args:
            stem: The path of the three files, with or without one of the suffixes `.md`, `.csv` and `.tex`.
        """
        markdown_path, csv_path, latex_path = get_table_paths(stem)
        csv_table = self.numeric_table or self
        write_text(markdown_path, self.to_markdown() + "\n")
        write_csv(csv_path, csv_table.header, csv_table.rows)
        write_text(latex_path, self.latex() + "\n")


def get_table_paths(stem: Path) -> list[Path]:
    """Return the Markdown, CSV and LaTeX paths that `ReportTable.save` writes for `stem`."""
    name = stem.stem if stem.suffix.lower() in _SUFFIXES else stem.name
    return [stem.with_name(name + suffix) for suffix in _SUFFIXES]


def _format_cell(cell: Cell) -> str:
    if isinstance(cell, float):
        return f"{cell:.3f}"
    return "" if cell is None else str(cell)


def _escape_markdown(text: str) -> str:
    return _MARKDOWN_SYNTAX.sub(r"\\\g<0>", text)


def _format_latex_row(cells: Iterable[str]) -> str:
    return " & ".join(_collapse_whitespace(cell).translate(_LATEX_ESCAPES) for cell in cells) + r" \\"


def _collapse_whitespace(text: str) -> str:
    return " ".join(text.split())
