"""Tests of `Chips`: construction, validation, indexing and fingerprints."""

import dataclasses
import inspect

import numpy as np
import pytest

from sarjax import Chips, SarjaxError
from sarjax.bands import Radiometry
from sarjax.chips.collection import ChipsArguments

PIXELS = np.arange(24.0).reshape(3, 2, 2, 2)
CHIPS = Chips(PIXELS, ("vv", "vh"), "sigma0_db", labels=["a", "b", ""], incidence=[30, 31, 32])


@pytest.mark.parametrize(
    ("index", "expected_indices"),
    [(-1, [2]), (slice(1, None), [1, 2]), ([2, 0], [2, 0]), (CHIPS.labels == "b", [1]), ([], [])],
)
def test_getitem_selects_pixels_and_columns(index, expected_indices):
    subset = CHIPS[index]
    assert subset.ids.tolist() == [str(i) for i in expected_indices]
    assert subset.incidence.tolist() == [30 + i for i in expected_indices]
    assert [array.tolist() for array in subset.pixels] == PIXELS[expected_indices].tolist()


def test_chips_converts_radiometry_to_enum():
    assert CHIPS.radiometry is Radiometry.SIGMA0_DB


def test_chips_repr_shows_plain_radiometry():
    assert repr(CHIPS) == "Chips(3, VV+VH, sigma0_db, labels={'a': 1, 'b': 1})"


def test_chips_without_polarisations_has_one_unnamed_band():
    chips = Chips([np.eye(5) * 200], None, "display_8bit")
    assert chips.polarisations == ("",)
    assert chips.pixels[0].shape == (5, 5, 1)


def test_chips_rejects_unknown_keyword():
    with pytest.raises(TypeError, match="'label'"):
        Chips(PIXELS, ("VV", "VH"), "sigma0_db", label=["a", "b", "c"])


def test_chips_parameters_match_fields_and_replace_keywords():
    parameters = set(inspect.signature(Chips).parameters)
    assert parameters == {field.name for field in dataclasses.fields(Chips)}
    assert parameters == ChipsArguments.__optional_keys__


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"polarisations": ("VH", "VV")}, "polarisations must start with a co-polarised band"),
        ({"polarisations": ("VV", "VV")}, "polarisations must be distinct"),
        ({"radiometry": "linear"}, "radiometry must be one of sigma0_db, .*, got 'linear'"),
        ({"labels": ["a"]}, "labels must have one value for each of the 3 chips, got 1"),
        ({"pixels": PIXELS * np.nan}, "chip 0: pixels must be finite"),
        ({"pixels": PIXELS[..., 0]}, r"pixels must have shape \[rows, columns, 2\], got \(2, 2, 1\)"),
        ({"pixels": PIXELS / 24, "radiometry": "display_8bit"}, "from 0 to 255"),
        ({"pixels": PIXELS * 1j}, "pixels must be real"),
        ({"splits": ["train", "test", "holdout"]}, "split must be one of train, validation, test, got 'holdout'"),
        ({"spacing": [10, -1, np.nan]}, "spacing must be a positive number .*, got -1"),
        ({"spacing": np.ones((3, 3))}, r"spacing must have shape .*, got \(3, 3\)"),
    ],
)
def test_replace_rejects_invalid_values(changes, message):
    with pytest.raises(SarjaxError, match=message):
        CHIPS.replace(**changes)


@pytest.mark.parametrize(
    ("column", "values", "expected"),
    [
        ("labels", [" Bulk  Carrier", None, np.nan], ["bulk carrier", "", ""]),
        ("groups", [477207300.0, "477207300", None], ["477207300", "477207300", ""]),
        ("splits", ["Train", "VAL", None], ["train", "validation", ""]),
    ],
)
def test_replace_normalizes_text_columns(column, values, expected):
    assert list(getattr(CHIPS.replace(**{column: values}), column)) == expected


def test_replace_updates_default_classes_after_relabeling():
    chips = CHIPS.replace(default_classes=("a", "b"))
    assert chips.replace(labels=["a", "new", ""]).default_classes == ("a", "new")


def test_from_records_inverts_iter_chips():
    chips = CHIPS.replace(groups="xyz", splits=["train", "", "test"], spacing=[10, 20, 30])
    assert Chips.from_records(list(chips.iter_chips())).compute_fingerprint() == chips.compute_fingerprint()


def test_from_records_accepts_no_records():
    chips = Chips.from_records([], skipped={"no valid pixel": 2})
    assert len(chips) == 0
    assert chips.skipped == {"no valid pixel": 2}


def test_from_records_rejects_mixed_radiometry():
    first, second, _ = CHIPS.iter_chips()
    with pytest.raises(SarjaxError, match=r"set config\.data\.stretch=True"):
        Chips.from_records([first, second._replace(radiometry=Radiometry.DISPLAY)])


def test_compute_fingerprint_ignores_sources():
    assert CHIPS.replace(sources=["other"] * 3).compute_fingerprint() == CHIPS.compute_fingerprint()


@pytest.mark.parametrize("changes", [{"labels": ["b", "a", ""]}, {"pixels": PIXELS + 1}], ids=["labels", "pixels"])
def test_compute_fingerprint_depends_on_contents(changes):
    assert CHIPS.replace(**changes).compute_fingerprint() != CHIPS.compute_fingerprint()


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ({}, "791c0bd6ecd116b040e99c8d27a2a4cb083eb86f946c4d77248f915507c67aa1"),
        (
            {"labels": ["Cargo", "tanker", None], "ids": ["a", "b", 7.0], "incidence": [30, np.nan, 32.5]},
            "ea90122a233b5342fe6466b1e9cd80b787c3fb23c7ecdee58ff3cc1c2168b1b6",
        ),
        ({"groups": [477207300, "b", ""]}, "ec2e0b43599e2232277a541d546b923a2d4a66874cae7411872fe8802b646521"),
        ({"splits": ["train", "VAL", "test"]}, "ba638e08cd9d6c232f9803766ddef97dfbc0898384f4c0339b0c19aa1181699c"),
        ({"spacing": [10, 20, np.nan]}, "de9c9c08f762dbfebfc98b12b1e0651e94616ffd676fe2e95cd4afc9a230b3a2"),
        (
            {"spacing": [[14, 2.3]] * 3, "groups": ["a", "a", "b"], "splits": ["train", "", None]},
            "6c6c4df6574ba522bdefc97bdf737d62b2bcddd703095d63eb71ce0cb9ff0260",
        ),
        (
            {"pixels": PIXELS[..., 0], "polarisations": None, "radiometry": "display_8bit"},
            "09229a218625d1db61d97aec33df1b42ecc98bbf4a51f494100789220bc0979d",
        ),
    ],
    ids=["defaults", "labels", "groups", "splits", "square spacing", "combined", "unnamed band"],
)
def test_compute_fingerprint_matches_version_0_2(arguments, expected):
    """Runs store fingerprints, so the values that sarjax 0.2.0 computed must never change."""
    chips = Chips(**{"pixels": PIXELS, "polarisations": ("VV", "VH"), "radiometry": "sigma0_db"} | arguments)
    assert chips.compute_fingerprint() == expected
