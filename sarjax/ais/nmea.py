"""Decoding of raw NMEA 0183 AIS sentences to CSV, with times from tag blocks, `$PGHP` lines or a logger."""

import csv
import dataclasses
import datetime
import re
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sarjax.errors import SarjaxError
from sarjax.utils.timestamps import parse_timestamp

if TYPE_CHECKING:
    from pyais.messages import AISSentence

_COLUMNS = ("mmsi", "time", "longitude", "latitude", "sog", "cog", "name", "ship_type", "length", "width")

_POSITION_MESSAGE_TYPES = frozenset((1, 2, 3, 4, 9, 18, 19, 21, 27))
_STATIC_MESSAGE_TYPES = frozenset((5, 24))
_DECODED_MESSAGE_TYPES = _POSITION_MESSAGE_TYPES | _STATIC_MESSAGE_TYPES
_LONG_RANGE_MESSAGE_TYPE = 27
_LONG_RANGE_SPEED_NOT_AVAILABLE = 63

_SENTENCE_START = re.compile(rb"![\w-]{2}VD[MO],\d,\d,")
_LOG_LINE = re.compile(rb"(?P<prefix>[^!\\]*)(?P<sentence>![^*]*\*[0-9A-Fa-f]{2})(?P<suffix>.*)")
_TIMESTAMP = re.compile(
    rb"\b(?:(?P<unix>\d{10})(?:\d{3})?\b|\d{4}-\d\d-\d\d[ T]\d\d:\d\d:\d\d(?:\.\d+)?(?:[+-]\d\d:\d\d)?)"
)


def is_nmea(head: bytes) -> bool:
    """Return whether the first bytes of a file contain an AIS sentence."""
    return bool(_SENTENCE_START.search(head))


def convert_to_csv(nmea_path: Path, origin: str, csv_path: Path, skipped: Counter[str]) -> None:
    """Write one CSV row for each position or static message of an NMEA file.

    Args:
        nmea_path: The file to decode.
        origin: Its name, for messages.
        csv_path: The file to write.
        skipped: Counts by reason, to which the messages that cannot be decoded are added.

    Raises:
        SarjaxError: If no message has a time, or a logger's timestamp is not a valid date.
    """
    from pyais.exceptions import AISBaseException
    from pyais.stream import FileReaderStream

    has_times = False
    with (
        FileReaderStream(str(nmea_path), preprocessor=_TimestampPreprocessor(origin)) as messages,
        csv_path.open("w", newline="", encoding="utf-8") as csv_file,
    ):
        writer = csv.writer(csv_file)
        writer.writerow(_COLUMNS)
        for message in messages:
            if message.ais_id not in _DECODED_MESSAGE_TYPES:
                continue
            try:
                fields = message.decode().asdict(enum_as_int=True) if message.is_valid else None
                time = _get_receiver_time(message)
            except AISBaseException, ValueError:
                fields = None
            if fields is None:
                skipped["damaged"] += 1
                continue
            has_times = has_times or time is not None
            writer.writerow([fields["mmsi"], time, *_get_position_cells(fields), *_get_static_cells(fields)])
    if not has_times:
        raise SarjaxError(f"{origin}: its sentences have no times. Tag blocks, $PGHP lines or timestamps are required")


@dataclasses.dataclass(frozen=True)
class _TimestampPreprocessor:
    """A pyais preprocessor that converts a logger's timestamp, before or after a sentence, to a tag block."""

    origin: str

    def process(self, line: bytes) -> bytes:
        line_match = _LOG_LINE.match(line)
        timestamp_match = line_match and _TIMESTAMP.search(line_match["prefix"] + b" " + line_match["suffix"])
        if not line_match or not timestamp_match:
            return line
        timestamp = timestamp_match["unix"] or timestamp_match[0]
        return b"\\c:%d*00\\%s" % (parse_timestamp(timestamp.decode(), self.origin), line_match["sentence"])


def _get_receiver_time(message: AISSentence) -> float | None:
    """Return the Unix seconds of a message's tag block, or else of its `$PGHP` line."""
    if message.tag_block:
        message.tag_block.init()
        if timestamp := message.tag_block.receiver_timestamp:
            return float(timestamp)
    if message.wrapper_msg:
        return message.wrapper_msg.timestamp.replace(tzinfo=datetime.UTC).timestamp()
    return None


def _get_position_cells(fields: Mapping[str, Any]) -> list[float | None]:
    speed = fields.get("speed")
    if fields["msg_type"] == _LONG_RANGE_MESSAGE_TYPE and speed == _LONG_RANGE_SPEED_NOT_AVAILABLE:
        speed = None
    return [fields.get("lon"), fields.get("lat"), speed, fields.get("course")]


def _get_static_cells(fields: Mapping[str, Any]) -> list[str | int | None]:
    length = (fields.get("to_bow") or 0) + (fields.get("to_stern") or 0)
    width = (fields.get("to_port") or 0) + (fields.get("to_starboard") or 0)
    return [fields.get("shipname"), fields.get("ship_type"), length or None, width or None]
