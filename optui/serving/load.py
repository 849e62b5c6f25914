"""Sending a load to an OpenAI-compatible server, and timing every event that comes back."""

import asyncio
import gc
import itertools
import random
import resource
import socket
import time
from collections import Counter
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

import aiohttp
import msgspec
from msgspec.structs import replace

from optui.errors import OptuiError
from optui.serving.address import Reply, ServerAddress, quoted, refusal
from optui.serving.api_key import authorization
from optui.serving.figures import LoadResult, load_figures
from optui.serving.lag import LagMeter
from optui.serving.load_spec import LoadSpec
from optui.serving.prompts import request_bodies
from optui.serving.stream import Completion, FailedRequestError, StreamReader
from optui.serving.wire_clock import WireTimes, ask_for_stamps, current_times, timed_socket

_QUOTED_BYTES = 65_536
_SLOW_CONNECTION_S = 0.5
_SPARE_FILES = 64
_WARMING_TOKENS = 2


class _Model(msgspec.Struct):
    id: str


class _Models(msgspec.Struct):
    data: list[_Model]


def run_load(address: ServerAddress, spec: LoadSpec, *, warm_first: bool = False) -> LoadResult:
    """Raises OptuiError if the server cannot be reached at all. A request that fails is a result."""
    model = _model_name(address, spec)
    _allow_connections(min(spec.most_streams, spec.request_count))
    if warm_first:
        one = replace(spec, requests=1, rate=None, output=min(spec.output, _WARMING_TOKENS))
        asyncio.run(_LoadRun(address, one).run(request_bodies(one, model)))
    bodies = request_bodies(spec, model)
    gc.freeze()  # A full collection would hold every stream up for tens of milliseconds.
    try:
        # The kernel stamps packets only while some socket wants it, and takes a moment to begin.
        with socket.socket() as keeper:
            ask_for_stamps(keeper)
            return asyncio.run(_LoadRun(address, spec).run(bodies))
    finally:
        gc.unfreeze()


def _model_name(address: ServerAddress, spec: LoadSpec) -> str | None:
    """Asking also shows, before any load is sent, that the address, the certificate and the key work."""
    reply = address.ask("GET", "/v1/models", spec.timeout)
    if reply.status == 401:
        raise OptuiError(refusal(reply))
    with suppress(msgspec.DecodeError, UnicodeDecodeError, IndexError):
        return spec.model or msgspec.json.decode(reply.body, type=_Models).data[0].id
    return None


def _allow_connections(count: int) -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= soft < count + _SPARE_FILES:
        resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))


def arrival_times(spec: LoadSpec) -> list[float]:
    """Poisson arrivals, the same in every load, and stretched so that the rate is exactly the one given."""
    if not spec.rate:
        return [0.0] * spec.request_count
    draw = random.Random(0)
    times = list(itertools.accumulate(draw.expovariate(1) for _ in range(spec.request_count)))
    return [each / times[-1] * len(times) / spec.rate for each in times]


@asynccontextmanager
async def _unless_silent(times: WireTimes, seconds: float) -> AsyncIterator[None]:
    """Raises TimeoutError once nothing has been sent or received for this long."""
    loop = asyncio.get_running_loop()
    timer: asyncio.TimerHandle

    def look() -> None:
        nonlocal timer
        if (left := max(times.sent, times.arrived) + seconds - time.perf_counter()) > 0:
            timer = loop.call_later(left, look)
        else:
            deadline.reschedule(loop.time())

    async with asyncio.timeout(None) as deadline:
        timer = loop.call_later(seconds, look)
        try:
            yield
        finally:
            timer.cancel()


class _LoadRun:
    def __init__(self, address: ServerAddress, spec: LoadSpec) -> None:
        self._address, self._spec = address, spec
        self._completions: list[Completion] = []
        self._failures = Counter[str]()
        self._slow_connections = 0
        self._lag = LagMeter()

    async def run(self, bodies: list[bytes]) -> LoadResult:
        arrivals, streams = arrival_times(self._spec), asyncio.Semaphore(self._spec.most_streams)
        async with self._session() as session, self._lag.measuring():
            began = time.perf_counter()
            async with asyncio.TaskGroup() as group:
                for body, arrival in zip(bodies, arrivals, strict=True):
                    # Even with no wait, this lets the streams that are open be read between two requests.
                    await asyncio.sleep(began + arrival - time.perf_counter())
                    await streams.acquire()
                    request = group.create_task(self._request(session, body))
                    request.add_done_callback(lambda _: streams.release())
            seconds, lag = time.perf_counter() - began, self._lag.lag()
        figures = load_figures(self._completions, self._failures.total(), seconds)
        return LoadResult(figures, dict(self._failures.most_common()), tuple(self._cautions()), lag)

    def _session(self) -> aiohttp.ClientSession:
        context = self._address.certificates.context() if self._address.is_secure else True
        return aiohttp.ClientSession(
            # A kept connection that the server has just closed would count as a failed request.
            connector=aiohttp.TCPConnector(
                limit=0, force_close=True, ssl=context, socket_factory=timed_socket
            ),
            timeout=aiohttp.ClientTimeout(),  # Its time-out for reads costs a timer for every token.
            headers={"Content-Type": "application/json", "Accept-Encoding": "identity", **authorization()},
            cookie_jar=aiohttp.DummyCookieJar(),
        )

    async def _request(self, session: aiohttp.ClientSession, body: bytes) -> None:
        current_times.set(times := WireTimes(time.perf_counter()))
        try:
            async with _unless_silent(times, self._spec.timeout):
                self._completions.append(await self._complete(session, body, times))
        except FailedRequestError as failure:
            self._failures[str(failure)] += 1
        except TimeoutError:
            self._failures[f"The server was silent for {self._spec.timeout:g} s."] += 1
        except aiohttp.ClientConnectorError as error:
            self._failures[f"No connection could be made. {quoted(str(error.os_error))}"] += 1
        except (aiohttp.ClientError, OSError):
            self._failures["The stream was cut before its end."] += 1

    async def _complete(self, session: aiohttp.ClientSession, body: bytes, times: WireTimes) -> Completion:
        began, reader = times.sent, StreamReader(self._spec.output)
        async with session.post(
            f"{self._address.root}/v1/completions", data=body, allow_redirects=False
        ) as response:
            sent = times.sent  # Closing a TLS connection sends once more.
            self._slow_connections += sent - began > _SLOW_CONNECTION_S
            if response.status != 200:
                answer = await response.content.read(_QUOTED_BYTES)
                raise FailedRequestError(refusal(Reply(response.status, answer)))
            while not reader.is_done and (chunk := await response.content.readany()):
                self._lag.count_read(reader.feed(chunk, times.arrived), times.is_exact)
        return reader.completion(sent)

    def _cautions(self) -> list[str]:
        cautions = []
        if self._slow_connections:
            cautions.append(
                f"Some connections took over {_SLOW_CONNECTION_S:g} s to open, which TTFT leaves out. "
                "The server's queue of new connections may have been full."
            )
        if (self._spec.concurrency or 0) > self._spec.request_count:
            cautions.append("The load has fewer requests than its concurrency, so it never reached that.")
        return cautions
