"""File helpers: paths, atomic writes, digests, and JSON and CSV serialisation."""

from sarjax.utils.files.atomic import (
    TEMPORARY_PREFIX,
    atomic_write,
    remove_temporary_paths,
    sync_file,
    track_temporary_path,
    wrap_write_errors,
    write_bytes,
    write_text,
)
from sarjax.utils.files.digests import compute_file_digest, compute_json_digest
from sarjax.utils.files.paths import (
    StrPath,
    get_cache_directory,
    is_stream,
    list_tree_files,
    remove_path,
    require_local,
    to_path_list,
)
from sarjax.utils.files.serialization import (
    escape_formula,
    from_builtins,
    read_json,
    to_builtins,
    write_csv,
    write_json,
)

__all__ = [
    "TEMPORARY_PREFIX",
    "StrPath",
    "atomic_write",
    "compute_file_digest",
    "compute_json_digest",
    "escape_formula",
    "from_builtins",
    "get_cache_directory",
    "is_stream",
    "list_tree_files",
    "read_json",
    "remove_path",
    "remove_temporary_paths",
    "require_local",
    "sync_file",
    "to_builtins",
    "to_path_list",
    "track_temporary_path",
    "wrap_write_errors",
    "write_bytes",
    "write_csv",
    "write_json",
    "write_text",
]
