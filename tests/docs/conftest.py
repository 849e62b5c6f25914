from unittest import mock

import pytest

from optui.demo import program
from optui.demo.capture import write_run
from optui.demo.model import Behaviour, simulate
from tests.build import age


def _synthetic_run(folder, **behaviour):
    # One layer is quick to read, and a slow loader keeps the run long enough for the snippets' windows.
    with mock.patch.object(program, "_LAYERS", 1):
        list(write_run(folder, simulate(Behaviour(loader_us=40_000, **behaviour), seed=0)))
    # With a server's annotations in it, one capture also serves the snippets that choose a phase.
    for timeline in folder.rglob("trace_view.json"):
        events = timeline.read_bytes().replace(b'"forward pass"', b'"step[EXTEND bs=4]"', 1)
        timeline.write_bytes(events.replace(b'"forward pass"', b'"step[DECODE bs=4]"'))
    return age(folder)


@pytest.fixture(scope="session")
def capture(tmp_path_factory):
    return _synthetic_run(tmp_path_factory.mktemp("capture"))


@pytest.fixture(scope="session")
def slower_capture(tmp_path_factory):
    return _synthetic_run(tmp_path_factory.mktemp("slower"), operator_us=95, collective_us=300)


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("OPTUI_PROF_DIR", raising=False)
