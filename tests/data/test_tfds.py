import contextlib

import pytest

import sarjax
from tests.helpers import (
    PRODUCT,
    create_db_pixels,
    create_opensarship_files,
    format_kaggle_json,
    write_files,
    write_zip,
)


@contextlib.contextmanager
def use_data_directory(directory):
    """Make TFDS work offline in `directory`, and yield its directory for manual downloads."""
    import tensorflow_datasets as tfds

    import sarjax.data.tfds  # noqa: F401

    manual_directory = directory / "downloads" / "manual"
    manual_directory.mkdir(parents=True)
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr(tfds.core.utils.gcs_utils, "_is_gcs_disabled", True)
        monkeypatch.setattr(tfds.core.constants, "DATA_DIR", str(directory))
        yield manual_directory


def load_dataset(name, **options):
    import tensorflow_datasets as tfds

    return tfds.as_numpy(tfds.load(name, **options))


@pytest.fixture(scope="module")
def opensarship_archive(tmp_path_factory):
    """Eight chips of four tankers, and a tug, which is not one of the builder's classes."""
    labels = ["Tanker"] * 8 + ["Tug"]
    ships = [(label, 1 + index // 2, create_db_pixels(index, (9 + index,) * 2)) for index, label in enumerate(labels)]
    with use_data_directory(tmp_path_factory.mktemp("tfds")) as manual_directory:
        yield write_zip(manual_directory / "scene.zip", create_opensarship_files(PRODUCT.format("DV", "AAAA"), ships))


@pytest.fixture(scope="module")
def opensarship_examples(opensarship_archive):
    return {split: list(examples) for split, examples in load_dataset("opensarship").items()}


def test_opensarship_builder_splits_by_vessel(opensarship_examples):
    train_examples, test_examples = opensarship_examples["train"], opensarship_examples["test"]
    assert len(train_examples) == 6
    assert len(test_examples) == 2
    assert not {example["group"] for example in train_examples} & {example["group"] for example in test_examples}


def test_opensarship_builder_encodes_labels_as_class_indices(opensarship_examples):
    assert opensarship_examples["test"][0]["label"] == 3


def test_opensarship_builder_batches_chips_of_different_sizes(opensarship_archive):
    batch = next(iter(load_dataset("opensarship", split="train", batch_size=4)))
    assert batch["image"].shape == (4, 64, 64, 2)


def test_read_tfds_restores_the_original_chips_with_their_splits(opensarship_archive, opensarship_examples):
    chips, expected = sarjax.read("tfds:opensarship"), sarjax.read(opensarship_archive)[:8]
    assert chips.compute_digests() == expected.compute_digests()
    assert list(chips.groups) == list(expected.groups)
    assert set(chips.ids[chips.splits == "test"]) == {
        example["id"].decode() for example in opensarship_examples["test"]
    }


@pytest.mark.parametrize(
    ("path", "message"),
    [
        ("tfds:opensarship", r"Put the scene archives.*downloads.manual"),
        ("tfds:foo", "must be one of opensarship, statoil_iceberg, got 'foo'"),
    ],
)
def test_read_tfds_explains_a_missing_data_set(tmp_path, path, message):
    with use_data_directory(tmp_path), pytest.raises(sarjax.SarjaxError, match=message):
        sarjax.read(path)


def test_iceberg_builder_labels_only_the_training_split(tmp_path):
    chips = sarjax.simulate(2, "iceberg")
    files = {"train.json": format_kaggle_json(chips), "test.json": format_kaggle_json(chips, labelled=False)}
    with use_data_directory(tmp_path) as manual_directory:
        write_files(manual_directory, files)
        splits = load_dataset("statoil_iceberg")
    assert sorted(example["label"] for example in splits["train"]) == [0, 1]
    assert [example["label"] for example in splits["test"]] == [-1, -1]
