"""Resolution of a manifest's header to chip fields, by the aliases of `formats.columns`."""

from collections.abc import Sequence

from sarjax.bands import POLARISATIONS
from sarjax.formats.columns import find_columns
from sarjax.formats.tables import InputTable
from sarjax.utils.text import SPLIT_ALIASES, normalize_name

_PATH_FIELDS = (*POLARISATIONS, "file")


def has_path_column(columns: Sequence[str]) -> bool:
    """Return whether a header has a column of image paths, which is all that a manifest requires."""
    return bool(find_columns(columns, *_PATH_FIELDS))


def is_vessel_number_column(column: str) -> bool:
    """Return whether a column holds MMSI or IMO numbers."""
    return bool(find_columns([column], "mmsi", "imo"))


def resolve_columns(table: InputTable) -> dict[str, str]:
    """Return the column for each field that a manifest has: its first candidate with a value, else its first."""
    column_by_field = {}
    for field, candidates in _find_candidate_columns(table.columns).items():
        if candidates:
            non_empty_columns = (column for column in candidates if any(row[column] for _, row in table.rows))
            column_by_field[field] = next(non_empty_columns, candidates[0])
    # Beside a height and without a length, a width is the image's and not the vessel's.
    if "height" in table.columns and not column_by_field.get("length", "").startswith("length"):
        column_by_field.pop("width", None)
    # An alias such as `set` may name something other than a split.
    split_column = column_by_field.get("split", "split")
    if split_column != "split" and not _has_only_split_names(table, split_column):
        del column_by_field["split"]
    return column_by_field


def _find_candidate_columns(columns: Sequence[str]) -> dict[str, list[str]]:
    """Return the columns that may hold each field, in order of precedence.

    The exact names adapt the shared order of aliases, which suits AIS files, to manifests. A change of precedence
    would change the labels, groups and fingerprints of existing data sets.
    """
    # Of two spellings of one alias, `filename` precedes `file_name`. In SAR metadata, `beam` is not a ship's width.
    columns = sorted((column for column in columns if column != "beam"), key=len)

    def find_aliases(*fields: str) -> list[str]:
        return find_columns(columns, *fields)

    def find_exact(*names: str) -> list[str]:
        return [name for name in names if name in columns]

    return {
        **{field: find_aliases(field) for field in (*_PATH_FIELDS, "id", "split", "spacing", "framing")},
        "label": find_aliases("label") + find_exact("ship_type", "vessel_type", "type") + find_aliases("type"),
        "group": find_aliases("group") + find_exact("mmsi") + find_aliases("imo", "vessel_id", "scene", "mmsi"),
        "incidence": find_exact("incidence", "incidence_angle") + find_aliases("incidence"),
        "length": find_exact("length") + find_aliases("length"),
        "width": find_exact("width") + find_aliases("width"),
    }


def _has_only_split_names(table: InputTable, column: str) -> bool:
    return {normalize_name(row[column]) for _, row in table.rows} <= {"", *SPLIT_ALIASES}
