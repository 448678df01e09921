import dataclasses

import pytest

import sarjax
from sarjax.data.duplicates import ChipIndex

CHIPS = sarjax.simulate(4)
ROUNDED_CHIPS = CHIPS.replace(pixels=[pixels.round(2) for pixels in CHIPS.pixels])
OTHER_IDS = ["a", "b", "c", "d"]
INDEX = ChipIndex.from_chips(CHIPS[:2])
DIGEST_INDEX = dataclasses.replace(INDEX, signatures=[], angles=[])


def test_chip_index_finds_rounded_chips_under_other_ids():
    assert INDEX.contains_chips(ROUNDED_CHIPS.replace(ids=OTHER_IDS)).tolist() == [True, True, False, False]


@pytest.mark.parametrize(
    ("chips", "expected"),
    [
        (CHIPS.replace(ids=OTHER_IDS), [True, True, False, False]),
        (ROUNDED_CHIPS, [True, True, False, False]),
        (ROUNDED_CHIPS.replace(ids=OTHER_IDS), [False] * 4),
    ],
    ids=["same digest", "same id and label", "neither"],
)
def test_chip_index_without_signatures_matches_by_digest_or_id(chips, expected):
    assert DIGEST_INDEX.contains_chips(chips).tolist() == expected


def test_matches_exactly_tolerates_rounding_only_with_signatures():
    assert INDEX.matches_exactly(ROUNDED_CHIPS[:2])
    assert DIGEST_INDEX.matches_exactly(CHIPS[:2])
    assert not DIGEST_INDEX.matches_exactly(ROUNDED_CHIPS[:2])
