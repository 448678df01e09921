"""Locking of a run that several hosts train. Only process 0 writes to the run directory."""

import contextlib
import json
from collections.abc import Iterator
from pathlib import Path

from sarjax.errors import SarjaxError
from sarjax.runs.directory import RunDirectory, lock_run_directory
from sarjax.runs.metadata import MODEL_DIRECTORY, RunMetadata, format_differences
from sarjax.training import distributed


@contextlib.contextmanager
def lock_run_on_primary_host(directory: Path, metadata: RunMetadata) -> Iterator[tuple[RunDirectory | None, bool]]:
    """Call `lock_run_directory` on process 0. Every process must enter this context.

    Yields:
        The run, which is None on the other processes, and whether it already has a trained model.

    Raises:
        SarjaxError: On every process, if their experiments differ or process 0 cannot lock the directory.
    """
    primary_identity, *other_identities = map(json.loads, distributed.gather_text(json.dumps(metadata.identity)))
    for process_index, identity in enumerate(other_identities, 1):
        if differences := format_differences(primary_identity, identity):
            raise SarjaxError(
                f"processes 0 and {process_index} were given different experiments ({differences} differs)"
            )
    with contextlib.ExitStack() as stack:
        with distributed.propagate_errors_to_hosts():
            run = stack.enter_context(lock_run_directory(directory, metadata)) if distributed.is_primary() else None
        (is_trained,) = distributed.reduce_max_over_hosts(bool(run and run.get_digests(MODEL_DIRECTORY)))
        yield run, bool(is_trained)
