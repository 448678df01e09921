"""Deferred handling of SIGINT and SIGTERM, so that training can save a checkpoint before it stops."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager


class TrainingInterrupted(KeyboardInterrupt):
    """Training received a signal, and stopped after saving a checkpoint.

    Attributes:
        signal_number: The signal, from which the command line derives its exit status.
    """

    def __init__(self, signal_number: int) -> None:
        super().__init__(signal.Signals(signal_number).name)
        self.signal_number = signal_number


@contextmanager
def defer_signals() -> Iterator[list[int]]:
    """Record SIGINT and SIGTERM within the block instead of handling them. It has no effect outside the main thread.

    Yields:
        The list to which the number of each received signal is appended. The block should poll it.

    Raises:
        TrainingInterrupted: If a signal was received and the block ended normally.
    """
    received_signals: list[int] = []
    is_main_thread = threading.current_thread() is threading.main_thread()
    previous_handlers = {
        number: signal.signal(number, lambda number, _: received_signals.append(number))
        for number in ((signal.SIGINT, signal.SIGTERM) if is_main_thread else ())
    }
    try:
        yield received_signals
    finally:
        for number, handler in previous_handlers.items():
            signal.signal(number, handler)
    if received_signals:  # it arrived after the block's last poll
        raise TrainingInterrupted(received_signals[0])
