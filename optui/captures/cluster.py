"""A Dask cluster as an executor. Dask itself gives a dead worker's ranks to the others."""

import logging
import time
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, Executor
from contextlib import contextmanager
from typing import Any

from optui.code_version import code_version
from optui.errors import OptuiError

CONNECT_S = 10
NO_WORKERS_S = 30
"""How long to wait for a cluster that has no worker, since Dask restarts one that dies."""
_CHECK_EVERY_S = 1.0


@contextmanager
def cluster_executor(address: str) -> Iterator[tuple[Executor, Callable[[], None]]]:
    """The executor, and a check to call while waiting, which raises OptuiError if the cluster is lost."""
    try:
        import distributed
    except ImportError:
        raise OptuiError("--cluster needs Dask. Install optui with its extra: optui[cluster].") from None
    with _quiet_dask():
        try:
            with warnings.catch_warnings(action="ignore"):
                client = distributed.Client(address, timeout=CONNECT_S, set_as_default=False)
        except (OSError, TypeError, ValueError) as error:
            raise OptuiError(
                f"There is no Dask scheduler at {address}. Give its address as tcp://HOST:PORT. ({error})"
            ) from None
        try:
            _check_workers(client, address)
            yield client.get_executor(pure=False), _liveness_check(client, address)
        except distributed.KilledWorker:
            raise OptuiError(
                "Every Dask worker that read one of the ranks died. The workers may need more memory."
            ) from None
        except (CancelledError, distributed.comm.CommClosedError):
            raise _lost(address) from None
        finally:
            client.close()


@contextmanager
def _quiet_dask() -> Iterator[None]:
    """Its log would write over the screen. A notebook gets it back afterwards."""
    logger = logging.getLogger("distributed")
    level = logger.level
    logger.setLevel(logging.CRITICAL + 1)
    try:
        yield
    finally:
        logger.setLevel(level)


def _lost(address: str) -> OptuiError:
    return OptuiError(f"The connection to the Dask scheduler at {address} was lost.")


def _check_workers(client: Any, address: str) -> None:
    def installed_version() -> str | None:  # Nested, so that it travels to a worker that lacks optui.
        try:
            from optui.code_version import code_version
        except ImportError:
            return None
        return code_version()

    try:
        client.wait_for_workers(1, timeout=NO_WORKERS_S)
    except TimeoutError:
        raise OptuiError(f"The Dask cluster at {address} has no workers.") from None
    for worker, version in client.run(installed_version, on_error="ignore").items():
        if version != code_version():
            fault = "has another version of optui" if version else "does not have optui"
            raise OptuiError(f"The Dask worker {worker} {fault}. Install this version on every worker.")


def _liveness_check(client: Any, address: str) -> Callable[[], None]:
    checked = staffed = time.monotonic()

    def check() -> None:
        nonlocal checked, staffed
        if time.monotonic() - checked < _CHECK_EVERY_S:
            return
        checked = time.monotonic()
        if client.status != "running":
            raise _lost(address)
        try:
            workers = client.nthreads()
        except OSError:
            raise _lost(address) from None
        if workers:
            staffed = checked
        elif checked - staffed > NO_WORKERS_S:
            raise OptuiError(f"The Dask cluster at {address} has lost all its workers.")

    return check
