"""Task execution on a Dask cluster, whose workers share the client's file system and version of sarjax."""

import contextlib
import threading
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

from sarjax import registry
from sarjax.errors import SarjaxError, format_option, get_first_line

_CONNECT_TIMEOUT_SECONDS = 20
_TASK_LOCK = threading.Lock()  # the working directory and the registry are global to a worker process


def run_on_cluster[K, T](address: str, tasks: Mapping[K, Callable[[], T]]) -> Iterator[tuple[K, T | SarjaxError]]:
    """Run tasks on a Dask cluster, in the client's working directory and with its custom code loaded.

    Dask reschedules the tasks of a worker that dies.

    Args:
        address: The address of the Dask scheduler.
        tasks: Picklable functions, by any key.

    Yields:
        The key of each task with its result or its error, in order of completion.

    Raises:
        SarjaxError: If Dask is not installed, or the scheduler cannot be reached.
    """
    try:
        import distributed
    except ImportError as error:
        raise SarjaxError(f"{format_option('cluster')} needs the cluster extra: pip install '.[cluster]'") from error
    try:
        client = distributed.Client(address, set_as_default=False, timeout=_CONNECT_TIMEOUT_SECONDS)
    except (OSError, ValueError) as error:
        raise SarjaxError(f"{address}: cannot connect to a Dask scheduler ({get_first_line(error)})") from error
    with client:
        keys_by_future = {
            client.submit(_run_on_worker, task, Path.cwd(), registry.get_loaded_files(), pure=False): key
            for key, task in tasks.items()
        }
        for future in distributed.as_completed(list(keys_by_future), loop=client.loop):
            key = keys_by_future.pop(future)
            try:
                yield key, future.result()
            except Exception as error:
                yield key, SarjaxError(get_first_line(error))
            future.release()


def iter_cluster_results[T](address: str, tasks: Mapping[str, Callable[[], T]]) -> Iterator[tuple[str, T]]:
    """Run tasks as `run_on_cluster` does, but defer their errors until all have ended.

    Yields:
        The name and the result of each task that succeeds, in order of completion.

    Raises:
        SarjaxError: The error of the first failed task in the order of `tasks`.
    """
    errors = {}
    for name, result in run_on_cluster(address, tasks):
        if isinstance(result, SarjaxError):
            errors[name] = result
        else:
            yield name, result
    if errors:
        first_name = next(name for name in tasks if name in errors)
        suffix = f" ({len(errors) - 1} more failed)" if len(errors) > 1 else ""
        raise SarjaxError(f"{first_name}: {errors[first_name]}{suffix}")


def require_shared_directory(directory: Path) -> None:
    """Raise a `SarjaxError` on a worker that cannot access a directory which the client has created."""
    if not directory.is_dir():
        raise SarjaxError(f"a worker cannot access {directory}. Put {format_option('workdir')} on a shared file system")


def _run_on_worker[T](task: Callable[[], T], working_directory: Path, code_files: list[Path]) -> T:
    with (
        _TASK_LOCK,
        contextlib.chdir(working_directory if working_directory.is_dir() else "."),
        registry.load_code_files(code_files),
    ):
        return task()
