"""TensorFlow Datasets builders that use sarjax's readers. Importing this module registers them for `tfds.load`."""

import contextlib
import sys
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import tensorflow_datasets as tfds

from sarjax.bands import Bands, Radiometry
from sarjax.chips import Chip, Chips
from sarjax.data.collection import collect_records, stream_records
from sarjax.data.options import ReadOptions
from sarjax.data.pipeline import import_tensorflow
from sarjax.data.readers.discovery import read_path
from sarjax.data.readers.opensarship import PAPER_CLASSES
from sarjax.data.resampling import resize_image
from sarjax.data.selection import select_classes
from sarjax.data.splits import split_holdout
from sarjax.errors import SarjaxError, require_choice, wrap_read_errors
from sarjax.utils.spool import Spool

type Example = dict[str, Any]
type KeyedExamples = Iterator[tuple[str, Example]]

_NO_LABEL = -1
_PIXEL_DTYPE = "<f4"


class _LocalDatasetInfo(tfds.core.DatasetInfo):
    def initialize_from_bucket(self) -> None:
        """Skip the request to Google Cloud Storage, which has no metadata for these data sets."""


class _ChipBuilder(tfds.core.GeneratorBasedBuilder, skip_registration=True):  # type: ignore[call-arg]
    """The base of the builders.

    The feature `image` has a fixed size, so that examples can be batched. `pixels` and `shape` hold the original chip.
    """

    VERSION = tfds.core.Version("2.0.0")
    CLASSES: ClassVar[tuple[str, ...]]
    BANDS: ClassVar[Bands]
    IMAGE_SIZE: ClassVar[int]
    FRAMED_BY_LENGTH: ClassVar[bool] = False

    def _info(self) -> tfds.core.DatasetInfo:
        image_shape = (self.IMAGE_SIZE, self.IMAGE_SIZE, len(self.BANDS))
        features = {
            "id": tfds.features.Text(),
            "image": tfds.features.Tensor(shape=image_shape, dtype=np.float32, encoding="bytes"),
            "label": tfds.features.ClassLabel(names=self.CLASSES),
            "group": tfds.features.Text(),
            "incidence": np.float32,
            "spacing": tfds.features.Tensor(shape=(2,), dtype=np.float32),
            "pixels": tfds.features.Tensor(shape=(), dtype=np.str_),
            "shape": tfds.features.Tensor(shape=(3,), dtype=np.int32),
        }
        return _LocalDatasetInfo(
            builder=self,
            description=self.__doc__,
            features=tfds.features.FeaturesDict(features),
            supervised_keys=("image", "label"),
            metadata=tfds.core.MetadataDict(),
        )

    def _generate_examples(self, chips: Iterable[Chip]) -> KeyedExamples:
        for chip in chips:
            example = {
                "id": chip.id,
                "image": resize_image(chip.pixels, self.IMAGE_SIZE, self.IMAGE_SIZE),
                "label": chip.label or _NO_LABEL,
                "group": chip.group,
                "incidence": chip.incidence,
                "spacing": np.array(chip.spacing, np.float32),
                "pixels": chip.pixels.astype(_PIXEL_DTYPE).tobytes(),
                "shape": chip.pixels.shape,
            }
            yield chip.id, example

    def decode_chip(self, example: Example, split: str) -> Chip:
        """Convert a NumPy example of `split` back to a chip. An unlabelled chip gets no split."""
        has_label = example["label"] != _NO_LABEL
        return Chip(
            np.frombuffer(example["pixels"], _PIXEL_DTYPE).reshape(example["shape"]),
            example["id"].decode(),
            self.BANDS,
            Radiometry.SIGMA0_DB,
            label=self.CLASSES[example["label"]] if has_label else "",
            group=example["group"].decode(),
            split=split if has_label else "",
            incidence=float(example["incidence"]),
            spacing=tuple(example["spacing"]),
            framed_by_length=self.FRAMED_BY_LENGTH,
        )


class OpenSarShip(_ChipBuilder):
    """OpenSARShip's VV+VH chips of four ship types as σ⁰ in dB, split 3:1 by vessel."""

    name = "opensarship"
    MANUAL_DOWNLOAD_INSTRUCTIONS = "Put the scene archives from https://opensar.sjtu.edu.cn in `manual_dir`."
    CLASSES = PAPER_CLASSES
    BANDS = ("VV", "VH")
    IMAGE_SIZE = 64
    FRAMED_BY_LENGTH = True

    def _split_generators(self, dl_manager: tfds.download.DownloadManager) -> dict[str, KeyedExamples]:
        records, skipped = collect_records([dl_manager.manual_dir], ReadOptions(prefer=self.BANDS), read_path)
        chips = select_classes(Chips.from_records([record.chip for record in records], skipped=skipped), self.CLASSES)
        self.info.metadata["skipped"] = chips.skipped
        train_chips, test_chips = split_holdout(chips, 0.25, seed=0)
        return {
            "train": self._generate_examples(train_chips.iter_chips()),
            "test": self._generate_examples(test_chips.iter_chips()),
        }


class StatoilIceberg(_ChipBuilder):
    """The Statoil/C-CORE challenge's HH+HV chips as σ⁰ in dB. Test chips have the label -1."""

    MANUAL_DOWNLOAD_INSTRUCTIONS = "Put Kaggle's train.json and test.json, plain, .7z or .zip, in `manual_dir`."
    CLASSES = ("ship", "iceberg")
    BANDS = ("HH", "HV")
    IMAGE_SIZE = 75

    def _split_generators(self, dl_manager: tfds.download.DownloadManager) -> dict[str, KeyedExamples]:
        directory = Path(dl_manager.manual_dir)
        generators = {}
        for split in ("train", "test"):
            if path := min(directory.glob(f"{split}.json*"), default=None):
                records = stream_records([path], ReadOptions(prefer=self.BANDS), read_path, Counter())
                generators[split] = self._generate_examples(record.chip for record in records)
        if not generators:
            raise SarjaxError(f"{directory}: contains neither train.json nor test.json")
        return generators


BUILDERS = {builder.name: builder for builder in (OpenSarShip, StatoilIceberg)}


def read_tfds_dataset(name: str) -> Chips:
    """Read a builder's chips with their splits, sorted by id. The first call prepares them from TFDS's `manual_dir`.

    Raises:
        SarjaxError: If `name` is not in `BUILDERS`, or the source files are missing or invalid.
    """
    require_choice(f"tfds:{name}: the builder", name, BUILDERS)
    import_tensorflow()
    builder = BUILDERS[name]()
    manual_directory = Path(builder.data_dir_root) / "downloads" / "manual"
    if not builder.is_prepared() and not any(manual_directory.glob("*")):
        instructions = builder.MANUAL_DOWNLOAD_INSTRUCTIONS.replace("`manual_dir`", str(manual_directory))
        raise SarjaxError(f"tfds:{name}: {instructions}")
    # TFDS prints its progress to stdout, which is reserved for a command's result.
    with wrap_read_errors(f"tfds:{name}", "a TFDS data set"), contextlib.redirect_stdout(sys.stderr):
        builder.download_and_prepare(download_config=tfds.download.DownloadConfig(try_download_gcs=False))
        spool = Spool()
        chips = [
            builder.decode_chip(example, str(split)).spool_pixels(spool)
            for split, examples in tfds.as_numpy(builder.as_dataset()).items()
            for example in examples
        ]
    return Chips.from_records(sorted(chips, key=lambda chip: chip.id))
