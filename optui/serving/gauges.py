"""A server's own gauges, from its `/metrics`."""

import math
import re
import time
from collections import defaultdict
from dataclasses import dataclass
from statistics import fmean

from optui.errors import OptuiError
from optui.serving.address import ServerAddress, refusal

_ANSWER_SECONDS = 3
_NAMES = {
    "running": ("num_requests_running", "num_running_reqs", "requests_processing"),
    "waiting": ("num_requests_waiting", "num_queue_reqs", "requests_deferred"),
    "kv_cache": ("kv_cache_usage_perc", "gpu_cache_usage_perc", "npu_cache_usage_perc", "token_usage"),
    "tokens": ("generation_tokens_total", "tokens_predicted_total"),
    "prompt_tokens": ("prompt_tokens_total",),
}
"""As vLLM, SGLang, MindIE and llama.cpp name them, after their prefixes. The first that is there counts."""
_ANY_NAME = "|".join(name for names in _NAMES.values() for name in names)
# vLLM's page is mostly histograms, which the parser need not see.
_WANTED_LINE = re.compile(rf"^(?:(?:vllm|sglang|llamacpp)[:_])?({_ANY_NAME})([{{ ].*)", re.MULTILINE)
_HOW_TO_ENABLE = (
    "Start SGLang with --enable-metrics, llama-server with --metrics, or MindIE with "
    "MIES_SERVICE_MONITOR_MODE=1. MindIE has a port of its own for them."
)


@dataclass(frozen=True)
class ServerReading:
    running: float | None = None
    waiting: float | None = None
    kv_cache_percent: float | None = None
    tokens_per_s: float | None = None
    prompt_tokens_per_s: float | None = None


class ServerMeter:
    """Rates cover the time since the reading before, so the first reading has none."""

    def __init__(self, address: ServerAddress) -> None:
        self._address = address
        self._before: dict[str, float] = {}
        self._asked_at = 0.0

    def read(self) -> ServerReading:
        before, self._before = self._before, {}
        reply = self._address.ask("GET", "/metrics", _ANSWER_SECONDS)
        if reply.status in (404, 501):
            raise OptuiError(f"The server has no /metrics. {_HOW_TO_ENABLE}")
        if reply.status != 200:
            raise OptuiError(refusal(reply))
        now, values = time.monotonic(), parse_gauges(reply.body.decode(errors="replace"))
        seconds, self._asked_at, self._before = now - self._asked_at, now, values

        def rate(name: str) -> float | None:
            # A counter falls when the server has restarted.
            has_risen = name in values and values[name] >= before.get(name, math.inf)
            return (values[name] - before[name]) / seconds if has_risen else None

        cache = values["kv_cache"] * 100 if "kv_cache" in values else None
        return ServerReading(
            values.get("running"), values.get("waiting"), cache, rate("tokens"), rate("prompt_tokens")
        )


def parse_gauges(text: str) -> dict[str, float]:
    """Added up over the server's engines, except the share of the KV cache, which is their mean."""
    from prometheus_client.parser import text_string_to_metric_families

    samples = defaultdict(list)
    try:
        for family in text_string_to_metric_families("\n".join(map("".join, _WANTED_LINE.findall(text)))):
            for sample in family.samples:
                if math.isfinite(sample.value):
                    samples[sample.name].append(sample.value)
    except (ValueError, IndexError):
        raise OptuiError("The server's /metrics is not in the text format of Prometheus.") from None
    values = {}
    for gauge, names in _NAMES.items():
        if found := next((samples[name] for name in names if name in samples), None):
            values[gauge] = fmean(found) if gauge == "kv_cache" else sum(found)
    if not values:
        raise OptuiError(f"The server's /metrics has none of the gauges that optui knows. {_HOW_TO_ENABLE}")
    return values
