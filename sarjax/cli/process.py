"""Process-wide settings. The command line applies them; the library never does."""

import atexit
import contextlib
import ctypes
import gc
import io
import logging
import os
import platform
import sys
from collections.abc import Iterator
from pathlib import Path

from sarjax.errors import SarjaxError

_GENERATION_2_THRESHOLD = 100  # Python's default is 10
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8  # the parameters of glibc's mallopt
_MAX_HEAP_BLOCK_BYTES = 200 << 20  # larger blocks would fragment the heap by gigabytes
_SHUTDOWN_TIMEOUT_SECONDS = 86_400  # the other hosts wait while process 0 evaluates; they detect its failure at once
_VERBOSE_LOGGERS = ("absl", "tifffile", "rasterio", "huggingface_hub", "matplotlib")


def configure() -> None:
    """Set up logging, JAX's compilation cache, the allocator and garbage collection. Call it before importing JAX."""
    _configure_environment()
    _configure_logging()
    configure_allocator()
    _configure_garbage_collection()


def configure_allocator() -> None:
    """Make glibc reuse large freed blocks. By default it unmaps them, and each batch pays for the page faults."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_TRIM_THRESHOLD, 2 * _MAX_HEAP_BLOCK_BYTES)
        libc.mallopt(_M_MMAP_THRESHOLD, _MAX_HEAP_BLOCK_BYTES)
        libc.mallopt(_M_ARENA_MAX, 1)


def initialize_distributed(coordinator: str | None, process_count: int | None, process_id: int | None) -> None:
    """Join the processes of a multi-host run. JAX detects the arguments that are None under Slurm and on a TPU pod.

    Raises:
        SarjaxError: If an argument is missing and cannot be detected.
    """
    import jax

    jax.config.update("jax_enable_preemption_service", False)  # it would swallow SIGTERM
    if os.environ.get("JAX_COMPILATION_CACHE_DIR") == str(_get_compilation_cache_directory()):
        # Only process 0 writes the cache, so it is useful only if the user has set a directory that all hosts share.
        jax.config.update("jax_enable_compilation_cache", False)
    try:
        jax.distributed.initialize(
            coordinator, process_count, process_id, shutdown_timeout_seconds=_SHUTDOWN_TIMEOUT_SECONDS
        )
    except ValueError as error:
        message = f"cannot join the other hosts: give --coordinator, --processes and --process-id ({error})"
        raise SarjaxError(message) from error


@contextlib.contextmanager
def redirect_stdout_to_stderr() -> Iterator[None]:
    """Redirect file descriptor 1 within the block, because Gloo logs to it and stdout is reserved for results."""
    sys.stdout.flush()
    stdout_descriptor = os.dup(1)
    os.dup2(2, 1)
    try:
        yield
    finally:
        os.dup2(stdout_descriptor, 1)
        os.close(stdout_descriptor)


def _get_compilation_cache_directory() -> Path:
    from sarjax.utils.files import get_cache_directory  # not at the top: the benchmark runs without its dependencies

    return get_cache_directory("xla")


def _configure_environment() -> None:
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")  # otherwise it logs a notice at every log level
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0.1")
    with contextlib.suppress(OSError):  # without a writable cache, programs are compiled again
        cache_directory = _get_compilation_cache_directory()
        cache_directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(cache_directory))


def _configure_logging() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # a console without Unicode cannot print σ⁰ or some labels
        sys.stdout.reconfigure(errors="backslashreplace")
    logger = logging.getLogger("sarjax")
    logger.handlers, logger.propagate = [logging.StreamHandler()], False
    logger.setLevel(logging.INFO)
    for name in _VERBOSE_LOGGERS:
        logging.getLogger(name).setLevel(logging.CRITICAL)
    sys.unraisablehook = _report_unraisable


def _report_unraisable(unraisable: "sys.UnraisableHookArgs") -> None:
    """Suppress the errors that Orbax's pending writes raise after one write of a checkpoint has failed."""
    if str(unraisable.exc_value) != "Event loop is closed":
        sys.__unraisablehook__(unraisable)


def _configure_garbage_collection() -> None:
    """Make full collections rare: imports and tracing create a million long-lived objects, which each one visits."""
    threshold_0, threshold_1, _ = gc.get_threshold()
    gc.set_threshold(threshold_0, threshold_1, _GENERATION_2_THRESHOLD)
    atexit.register(gc.freeze)  # skips the collections at exit
