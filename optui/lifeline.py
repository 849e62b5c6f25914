"""How a child process learns that it must stop. The system closes its input however optui dies."""

import os
import signal
import sys
import threading
from collections.abc import Callable


def on_end_of_input(action: Callable[[], object]) -> None:
    """Call this once the request has been read."""

    def wait() -> None:
        os.read(sys.stdin.fileno(), 1)
        action()

    threading.Thread(target=wait, daemon=True).start()


def set_on_signals(event: threading.Event) -> None:
    for number in (signal.SIGTERM, signal.SIGHUP, signal.SIGINT):
        # From a thread, since the handler may interrupt code that holds the event's lock.
        signal.signal(number, lambda *_: threading.Thread(target=event.set).start())
