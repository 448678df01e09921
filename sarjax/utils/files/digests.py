"""SHA-256 digests of files and JSON values."""

import hashlib
import json
from pathlib import Path


def compute_file_digest(path: Path) -> str:
    """Return the hexadecimal SHA-256 digest of a file's contents."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def compute_json_digest(value: object) -> str:
    """Return the hexadecimal SHA-256 digest of a JSON-compatible value, independent of the order of its keys."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()
