"""The contract between the experiment drivers and a model type: a network, an ensemble or a detector."""

import dataclasses
import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Protocol, Self

from ml_collections import ConfigDict

from sarjax.chips import Chips
from sarjax.classifiers.base import Classifier, ModelSummary
from sarjax.data.duplicates import ChipIndex, require_no_leakage
from sarjax.data.input_spec import InputSpec
from sarjax.data.splits import Split
from sarjax.evaluation.prediction import Prediction
from sarjax.evaluation.scores import Scores
from sarjax.utils.files import StrPath

Data = Chips | StrPath | Sequence[StrPath] | None
"""The `data` argument of an experiment: chips, one or more paths to read, or None for the simulator."""


@dataclasses.dataclass(frozen=True)
class DataSource:
    """The `data` argument of an experiment, and the keyword `options` of `read`."""

    data: Data
    options: Mapping[str, Any]

    @property
    def is_in_memory(self) -> bool:
        """Whether the caller passed `Chips`."""
        return isinstance(self.data, Chips)

    @property
    def paths(self) -> list[str]:
        """The paths to read, if any."""
        if self.data is None or isinstance(self.data, Chips):
            return []
        return [str(path) for path in ([self.data] if isinstance(self.data, str | os.PathLike) else self.data)]

    def __str__(self) -> str:
        return ", ".join(self.paths) or "the data"


class Dataset(Protocol):
    """Chips or whole images with their annotations. The drivers split and filter only the `chips`."""

    @property
    def chips(self) -> Chips:
        """The pixels and the metadata."""

    def select(self, chips: Chips) -> Self:
        """Return a subset of `self.chips` with its annotations."""

    def compute_fingerprint(self) -> str:
        """Hash the chips and their annotations."""


@dataclasses.dataclass(frozen=True)
class LabelledChips:
    """The `Dataset` of a classifier, whose only annotations are the labels that chips already have."""

    chips: Chips

    def select(self, chips: Chips) -> LabelledChips:
        return LabelledChips(chips)

    def compute_fingerprint(self) -> str:
        return self.chips.compute_fingerprint()


@dataclasses.dataclass(frozen=True)
class ParentRun[Model = Classifier]:
    """A trained run that an experiment builds on.

    Attributes:
        directory: The run directory.
        model: Its trained model.
        digest: The hash of the saved model.
        training_indexes: The chips that it, or one of its own parents, was trained on.
    """

    directory: Path
    model: Model
    digest: str
    training_indexes: list[ChipIndex]

    def require_no_leakage(self, chips: Chips, key: str, description: str) -> None:
        """Reject chips that the run was trained on.

        Args:
            chips: Chips that will be held out.
            key: The dotted key of the setting that names the run.
            description: A phrase for `chips`, for the message.

        Raises:
            SarjaxError: If the run was trained on one of the chips or on its group.
        """
        require_no_leakage(self.training_indexes, chips, f"config.{key}: {self.directory}", description)


@dataclasses.dataclass(frozen=True)
class ExperimentInputs[Model = Classifier]:
    """The argument of `ModelType.validate`.

    Attributes:
        config: The resolved config.
        input_spec: The specification of `chips`.
        chips: All the chips of the experiment.
        test_chips: Those that will be scored.
        has_validation_split: Whether the data comes with a validation split.
        open_parent_run: Opens the run directory that a setting names.
    """

    config: ConfigDict
    input_spec: InputSpec
    chips: Chips
    test_chips: Chips
    has_validation_split: bool
    open_parent_run: Callable[[str], ParentRun[Model]]


@dataclasses.dataclass(frozen=True)
class ValidatedConfig[Model = Classifier]:
    """A config that can be trained, and everything besides the data that its result depends on.

    Attributes:
        config: The resolved config, with its automatic settings chosen.
        code_hashes: The source hash of each piece of custom code, by its registered name.
        weight_hashes: The hash of each set of initial weights, by the setting or the network that it belongs to.
        parent_run: The run that it builds on, if any.
    """

    config: ConfigDict
    code_hashes: dict[str, str] = dataclasses.field(default_factory=dict)
    weight_hashes: dict[str, str] = dataclasses.field(default_factory=dict)
    parent_run: ParentRun[Model] | None = None


@dataclasses.dataclass(frozen=True)
class FitInputs[Model = Classifier, DatasetT: Dataset = LabelledChips]:
    """The argument of `ModelType.fit`.

    Attributes:
        config: The config that `validate` returned.
        parent_run: The parent run that `validate` returned.
        input_spec: The input specification, with the statistics of the training chips.
        training: The training data.
        validation_chips: The validation split that came with the data, or no chips.
        directory: Receives checkpoints and logs. Training resumes from the checkpoints that are already there.
        seed: The seed of this fit.
    """

    config: ConfigDict
    parent_run: ParentRun[Model] | None
    input_spec: InputSpec
    training: DatasetT
    validation_chips: Chips
    directory: Path
    seed: int


@dataclasses.dataclass(frozen=True)
class SavedModel:
    """The argument of `ModelType.load`.

    Attributes:
        directory: The directory that `save` wrote.
        config: The resolved config of the run.
        input_spec: The input specification of the run.
        code_hashes: The source hashes that its custom code had in training.
        imagenet_directory: Replaces `config.embedding.weights`, unless it is empty.
        allow_simulated: Whether a model that was trained on simulated chips accepts real ones.
    """

    directory: Path
    config: ConfigDict
    input_spec: InputSpec
    code_hashes: Mapping[str, str]
    imagenet_directory: str = ""
    allow_simulated: bool = False


class ClassifiedChips(NamedTuple):
    """A classifier's prediction for its test chips."""

    classifier: Classifier
    chips: Chips
    prediction: Prediction


@dataclasses.dataclass(frozen=True)
class Evaluation:
    """The result of `ModelType.evaluate`.

    Attributes:
        metrics: The scores that are specific to the model type.
        summary: The size and the training history of the model.
        classified_chips: The input of `predictions.csv` and of the report. Without it, neither is written.
    """

    metrics: Scores
    summary: ModelSummary
    classified_chips: ClassifiedChips | None = None


@dataclasses.dataclass(frozen=True, kw_only=True)
class ModelType[Model, DatasetT: Dataset]:
    """The functions that `train` and `evaluate` call. `runs.model_types.MODEL_TYPES` lists the instances.

    Each takes a resolved config, and raises `SarjaxError` for invalid settings or data.

    Attributes:
        read_training_data: Reads the data that an experiment splits.
        split: Splits its chips, and describes the split for the `split` key of the scores.
        validate: Checks an experiment before anything is written.
        fit: Trains a model, which must predict exactly as it will after `save` and `load`.
        save: Writes a model to a new directory.
        load: Restores what `save` wrote.
        read_test_data: Reads the data that a saved model is evaluated on.
        select_test_chips: Converts the chips of new data for a model, and drops those that it cannot score.
        evaluate: Scores a model on test data, given the indexes of its training chips.
        has_unindexed_annotations: Whether the data has annotations that `split.json` does not record, so that only
            the fingerprint of the whole data set shows whether the test split has changed.
    """

    read_training_data: Callable[[ConfigDict, DataSource], DatasetT]
    split: Callable[[ConfigDict, Chips], tuple[Split, str]]
    validate: Callable[[ExperimentInputs[Model]], ValidatedConfig[Model]]
    fit: Callable[[FitInputs[Model, DatasetT]], Model]
    save: Callable[[Model, Path], None]
    load: Callable[[SavedModel], Model]
    read_test_data: Callable[[ConfigDict, DataSource], DatasetT]
    select_test_chips: Callable[[Model, Chips], Chips] = lambda model, chips: chips
    evaluate: Callable[[Model, DatasetT, Sequence[ChipIndex]], Evaluation]
    has_unindexed_annotations: bool = False
