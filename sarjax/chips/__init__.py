"""Chips: the small images, with their metadata, that every reader returns and every classifier takes."""

from sarjax.chips.collection import Chips
from sarjax.chips.record import Chip, require_same_format
from sarjax.chips.summary import ChipSummary

__all__ = ["Chip", "ChipSummary", "Chips", "require_same_format"]
