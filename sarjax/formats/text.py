"""Character encoding detection for text files and file names."""

from charset_normalizer import CharsetMatch, from_bytes


def decode_text(data: bytes, western_encoding: str = "cp1252") -> str:
    """Decode bytes as UTF-8 if they are valid UTF-8, and otherwise in the most likely other encoding.

    Args:
        data: The encoded text.
        western_encoding: The single-byte encoding to consider beside UTF-16 and GB 18030.

    Returns:
        The text, or "" if no encoding fits.
    """
    return str(_find_best_match(data, western_encoding) or "")


def detect_encoding(data: bytes) -> str:
    """Return the name of the Python codec that `decode_text` would use, or `utf_8` if no encoding fits."""
    match = _find_best_match(data, "cp1252")
    return "utf_8" if match is None or "utf_8" in match.could_be_from_charset else match.encoding


def _find_best_match(data: bytes, western_encoding: str) -> CharsetMatch | None:
    matches = from_bytes(data, cp_isolation=["utf_8", "utf_16", western_encoding, "gb18030"], threshold=10)
    return min(matches, key=lambda match: "utf_8" not in match.could_be_from_charset, default=None)
