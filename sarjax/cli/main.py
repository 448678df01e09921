"""The entry point, which runs a command and converts a failure to one line and an exit status."""

import os
import signal
import sys
import threading
from collections.abc import Sequence
from typing import NoReturn

from sarjax.errors import SarjaxError, use_cli_spelling

_RESUMABLE_COMMANDS = ("train", "crossval", "sweep", "tables", "detect")


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command.

    Args:
        argv: The arguments after the program's name. The default is `sys.argv[1:]`.

    Returns:
        The exit status: 0 on success, 1 on an error, or 128 plus the number of the signal that stopped the command.
    """
    argv = list(sys.argv[1:] if argv is None else argv)
    is_resumable = bool(argv) and argv[0] in _RESUMABLE_COMMANDS
    _install_signal_handlers(is_resumable)
    try:
        with use_cli_spelling():
            _run_command(argv)
    except SarjaxError as error:
        return _report_error(str(error))
    except BrokenPipeError:  # the consumer of stdout, such as head, has exited
        return 1
    except OSError as error:
        return _report_error(f"{error.filename}: {error.strerror}" if error.filename else str(error))
    except KeyboardInterrupt as interrupt:  # raised by the training loop, after it has saved a checkpoint
        _report_interrupt(is_resumable)
        return 128 + getattr(interrupt, "signal_number", signal.SIGINT)
    return 0


def _run_command(argv: list[str]) -> None:
    """Import each module only when it is needed: `--help` must be fast, and `configure` must precede JAX."""
    from sarjax.cli.parser import parse_arguments

    arguments = parse_arguments(argv)

    from sarjax.cli.process import configure

    configure()

    from sarjax import registry
    from sarjax.cli.commands import COMMANDS

    with registry.load_code_files(arguments.code):
        COMMANDS[arguments.command](arguments)


def _install_signal_handlers(is_resumable: bool) -> None:
    """Exit immediately on SIGINT and SIGTERM, which is safe because every file is written atomically.

    A `KeyboardInterrupt` is not raised, because a library's callback can swallow it and an import can convert it to
    another exception.
    """

    def handle_signal(signal_number: int, _frame: object) -> NoReturn:
        try:
            if files := sys.modules.get("sarjax.utils.files"):  # otherwise nothing has been written
                files.remove_temporary_paths()
            _report_interrupt(is_resumable)
        finally:
            os._exit(128 + signal_number)

    if threading.current_thread() is threading.main_thread():
        for signal_number in (signal.SIGINT, signal.SIGTERM):
            if signal.getsignal(signal_number) != signal.SIG_IGN:
                signal.signal(signal_number, handle_signal)


def _report_interrupt(is_resumable: bool) -> None:
    os.write(2, b"\nsarjax: stopped. Run the same command to resume.\n" if is_resumable else b"\nsarjax: stopped.\n")


def _report_error(message: str) -> int:
    print(f"sarjax: error: {message}", file=sys.stderr)
    return 1
