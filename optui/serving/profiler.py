"""Switching a running server's profiler on and off."""

import json
import time
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path, PurePath

from optui.errors import OptuiError
from optui.serving.address import ServerAddress, refusal

SWITCH_VARIABLE = "SERVICE_PROF_CONFIG_PATH"
VLLM_FLAG = "--profiler-config"
_START_SECONDS = 120
_STOP_SECONDS = 3600
"""A server answers only when its traces are written, and over 20 minutes has been reported."""
_SWITCH_SECONDS = 3
"""msServiceProfiler polls its file, and gives no answer."""


class PreparedProfiler:
    """For a server that optui starts itself: what to start it with, so that its traces go into `folder`."""

    def __init__(self, command: Sequence[str], folder: Path) -> None:
        names = [PurePath(word).name for word in command]
        self._switch: Path | None = None
        # The second is for vLLM before 0.16, which newer ones ignore.
        self.variables = {"SGLANG_TORCH_PROFILER_DIR": str(folder), "VLLM_TORCH_PROFILER_DIR": str(folder)}
        self.flags: dict[str, str] = {}
        if any(name.startswith("mindie") for name in names):
            self._switch = folder / "service-profiler.json"
            fields = {
                "enable": 0,
                "prof_dir": str(folder),
                "acl_task_time": 1,
                "acl_prof_task_time_level": "L1",
            }
            self._switch.touch(mode=0o640)
            self._switch.write_text(json.dumps(fields), encoding="utf-8")
            self.variables = {SWITCH_VARIABLE: str(self._switch)}
        elif any(name == "vllm" or name.startswith("vllm.entrypoints") for name in names):
            # Python stacks make a trace many times larger, and slow the host down.
            config = {
                "profiler": "torch",
                "torch_profiler_dir": str(folder),
                "torch_profiler_with_stack": False,
            }
            self.flags = {VLLM_FLAG: json.dumps(config)}

    def recording(self, address: ServerAddress) -> AbstractContextManager[None]:
        return switched_on(self._switch) if self._switch else started_by_request(address)


@contextmanager
def started_by_request(address: ServerAddress) -> Iterator[None]:
    """As vLLM, vllm-ascend and SGLang do it."""
    reply = address.ask("POST", "/start_profile", _START_SECONDS)
    if reply.status in (404, 405, 501):
        raise OptuiError(
            f"The server has no /start_profile. vLLM has it only when it is started with {VLLM_FLAG}."
        )
    if reply.status != 200:
        raise OptuiError(f"The profiler did not start. {refusal(reply)}")
    yield
    if (reply := address.ask("POST", "/stop_profile", _STOP_SECONDS)).status != 200:
        raise OptuiError(f"The profiler did not stop. {refusal(reply)}")


@contextmanager
def switched_on(path: Path) -> Iterator[None]:
    """As msServiceProfiler does it, in MindIE."""

    def switch(state: int) -> None:
        fields = json.loads(path.read_bytes())
        path.write_text(json.dumps(fields | {"enable": state}), encoding="utf-8")
        time.sleep(_SWITCH_SECONDS)

    switch(1)
    yield
    switch(0)
