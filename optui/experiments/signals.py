"""Turning the signals that would end optui into an orderly stop."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Protocol


class Cancellable(Protocol):
    def cancel(self, *, interrupted: bool = False) -> None: ...


@contextmanager
def cancel_on_signals(runner: Cancellable, *, second_interrupts: bool = False) -> Iterator[list[int]]:
    """Ctrl-C, SIGTERM and a dropped connection cancel the runner. Gives the signals received."""
    received: list[int] = []

    def stop(number: int, _frame: object) -> None:
        received.append(number)
        if len(received) == 1:
            runner.cancel(interrupted=number != signal.SIGINT)
        elif second_interrupts:
            runner.cancel(interrupted=True)

    on_main_thread = threading.current_thread() is threading.main_thread()
    previous = {
        number: signal.signal(number, stop)
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
        # Under nohup the user wants the sweep to outlive the connection.
        if on_main_thread and not (number == signal.SIGHUP and signal.getsignal(number) == signal.SIG_IGN)
    }
    try:
        yield received
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
