import inspect
import json

import pytest

import sarjax
from sarjax.bands import UnitName
from sarjax.data.options import LabelSource, ReadArguments
from tests.helpers import create_band_files, create_db_pixels, format_kaggle_json, write_files

HH_HV = ("hh", "hv")


@pytest.fixture(scope="module")
def mixed_directory(tmp_path_factory):
    """Two VV+VH chips, one quad-polarisation chip and one HH+HV chip."""
    files = (
        create_band_files("cargo/a", create_db_pixels(0))
        | create_band_files("tug/b", create_db_pixels(1))
        | create_band_files("quad", create_db_pixels(2))
        | create_band_files("quad", create_db_pixels(3), HH_HV)
        | create_band_files("horizontal", create_db_pixels(4), HH_HV)
    )
    return write_files(tmp_path_factory.mktemp("mixed"), files)


@pytest.fixture(scope="module")
def kaggle_directory(tmp_path_factory):
    """Two HH+HV chips."""
    files = {"train.json": format_kaggle_json(sarjax.simulate(2, "iceberg"))}
    return write_files(tmp_path_factory.mktemp("data") / "kaggle", files)


def test_read_selects_vv_vh_from_mixed_polarisations(mixed_directory, caplog):
    chips = sarjax.read(mixed_directory)
    assert len(chips) == 3
    assert chips.polarisations == ("VV", "VH")
    assert chips.skipped == {"other polarisations": 1}
    assert "bands not selected: HH, HV" in caplog.text


def test_read_selects_the_polarisations_that_all_data_sets_have(kaggle_directory, mixed_directory):
    chips = sarjax.read(kaggle_directory, mixed_directory)
    assert len(chips) == 4
    assert chips.polarisations == ("HH", "HV")


def test_read_rejects_data_sets_without_common_polarisations(kaggle_directory, mixed_directory):
    with pytest.raises(sarjax.SarjaxError, match=r"kaggle: has HH\+HV, but the other data has VV\+VH"):
        sarjax.read(kaggle_directory, mixed_directory / "tug")


def test_read_selects_the_preferred_polarisations_unless_bands_is_set(mixed_directory):
    assert sarjax.read(mixed_directory, prefer=("HH", "HV")).polarisations == ("HH", "HV")
    assert sarjax.read(mixed_directory, prefer=("HH", "HV"), bands="vv").polarisations == ("VV",)


def test_read_drops_duplicates_and_makes_ids_unique(tmp_path):
    ids_and_seeds = [("a", 0), ("a", 1), ("a", 1), ("a#2", 2), ("a", 3)]
    directories = [
        write_files(tmp_path / str(index), create_band_files(chip_id, create_db_pixels(seed)))
        for index, (chip_id, seed) in enumerate(ids_and_seeds)
    ]
    chips = sarjax.read(*directories)
    assert list(chips.ids) == ["a", "a#2", "a#2#2", "a#3"]
    assert chips.skipped == {"duplicate": 1}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"unit": "foo"}, "^unit must be one of db, linear, amplitude, dn, display, got 'foo'"),
        ({"label": "foo"}, "^label must be one of type, elaborated, got 'foo'"),
        ({"bands": "vv,vv"}, "^bands must be distinct names .*, got 'vv,vv'"),
        ({"bands": "red"}, "^bands must be distinct names .*, got 'red'"),
        ({"reader": "foo"}, "^reader='foo' is not registered"),
    ],
)
def test_read_names_an_invalid_option_and_its_value(mixed_directory, options, message):
    with pytest.raises(sarjax.SarjaxError, match=message):
        sarjax.read(mixed_directory, **options)


def test_read_raises_type_error_for_an_unknown_keyword(mixed_directory):
    with pytest.raises(TypeError, match=r"read\(\) got an unexpected keyword argument 'band'"):
        sarjax.read(mixed_directory, band="vv")


def test_read_accepts_enum_members(kaggle_directory):
    assert len(sarjax.read(kaggle_directory, unit=UnitName.DB, label=LabelSource.ELABORATED)) == 2


def test_read_arguments_lists_the_keywords_of_read():
    assert set(ReadArguments.__annotations__) == set(inspect.signature(sarjax.read).parameters) - {"paths"}


def test_read_arguments_serialize_as_plain_strings():
    options = ReadArguments(unit=UnitName.DB, label=LabelSource.ELABORATED)
    assert json.dumps(options) == '{"unit": "db", "label": "elaborated"}'
