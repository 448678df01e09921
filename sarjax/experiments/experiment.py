"""The preparation that every fit starts from: a resolved and validated config, and the metadata of its run."""

import dataclasses
import functools
import logging
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

from sarjax.classifiers.model_type import Dataset, DataSource, ExperimentInputs, FitInputs, ValidatedConfig
from sarjax.config import drop_unused_settings, fill_defaults, require_setting, to_json
from sarjax.data.input_spec import InputSpec
from sarjax.data.readers.discovery import parse_tfds_name
from sarjax.data.reading import log_skipped
from sarjax.data.splits import Split
from sarjax.runs.loading import open_parent_run
from sarjax.runs.metadata import DataProvenance, RunMetadata, Task, get_library_versions
from sarjax.runs.model_types import get_model_type, get_role

log = logging.getLogger(__name__)


def resolve_config(config: ConfigDict) -> ConfigDict:
    """Complete a user's config. Each entry point calls this once, and all the code below it takes the result.

    Returns:
        A copy that has every setting, with those that have no effect reset to their defaults. It equals the
        `RunMetadata.resolved_config` of the run.

    Raises:
        SarjaxError: If a setting does not exist, or a seed is negative.
    """
    config = fill_defaults(drop_unused_settings(config))
    require_setting(config, "seed", config.seed >= 0, "at least 0")
    require_setting(config, "data.split_seed", config.data.split_seed >= 0, "at least 0")
    return config


def describe_provenance(dataset: Dataset, source: DataSource) -> DataProvenance:
    """Summarise a data set that was read from `source`, for the metadata of a run."""
    return DataProvenance(
        **vars(dataset.chips.summarize()),
        paths=[path if parse_tfds_name(path) else str(Path(path).resolve()) for path in source.paths],
        options=dict(source.options),
        in_memory=source.is_in_memory,
        fingerprint=dataset.compute_fingerprint(),
    )


@dataclasses.dataclass(frozen=True)
class Experiment:
    """An experiment that is ready to be fitted.

    Attributes:
        validated: The config, and what its model type found that it depends on.
        dataset: All its data.
        metadata: The initial metadata of its run.
    """

    validated: ValidatedConfig[Any]
    dataset: Dataset
    metadata: RunMetadata

    @classmethod
    def prepare(cls, task: Task, config: ConfigDict, source: DataSource, dataset: Dataset, split: Split) -> Experiment:
        """Validate an experiment, without writing anything.

        Args:
            task: The command that runs it.
            config: The resolved config.
            source: Where `dataset` was read from.
            dataset: All its data.
            split: The split of `dataset.chips`. In a cross-validation, every chip is a test chip.

        Raises:
            SarjaxError: If the model type rejects the config or the data.
        """
        chips, settings = dataset.chips, config.data
        input_spec = InputSpec.from_chips(chips, settings.get("stretch", False), settings.get("pixel_size", 0))
        if len(split.train):
            input_spec = input_spec.fit_statistics(split.train)
        inputs = ExperimentInputs(
            config=config,
            input_spec=input_spec,
            chips=chips,
            test_chips=split.test,
            has_validation_split=bool(len(split.validation)),
            open_parent_run=functools.partial(open_parent_run, role=get_role(config)),
        )
        validated = get_model_type(config).validate(inputs)
        log.info("%s", chips)
        log_skipped(chips.skipped)
        metadata = RunMetadata(
            task=task,
            config=to_json(drop_unused_settings(validated.config)),
            domain=input_spec,
            data=describe_provenance(dataset, source),
            code=validated.code_hashes,
            weights=validated.weight_hashes,
            versions=get_library_versions(),
        )
        return cls(validated, dataset, metadata)

    def fit(self, split: Split, input_spec: InputSpec, directory: Path) -> Any:
        """Train a model.

        Args:
            split: A split of the data set's chips. Its test chips are not used.
            input_spec: The input specification, with the statistics of `split.training`.
            directory: Receives checkpoints and logs. Training resumes from the checkpoints that are already there.

        Returns:
            The model, whose class depends on the model type.
        """
        config = self.validated.config
        inputs = FitInputs(
            config=config,
            parent_run=self.validated.parent_run,
            input_spec=input_spec,
            training=self.dataset.select(split.train),
            validation_chips=split.validation,
            directory=directory,
            seed=config.seed,
        )
        return get_model_type(config).fit(inputs)
