"""What the Runs tab shows before any experiment: how to start one, and the most recent ones."""

import time

from textual.content import Content

from optui.experiments.experiment import Experiment
from optui.experiments.history import History
from optui.output.table import Column, RecordTable
from optui.tui.drawing import KEY, MUTED, line, lines, padded
from optui.tui.shared.keymap import Keymap
from optui.tui.shared.leaderboard import verdict_line
from optui.tui.widgets.preview import PreviewRows

_HISTORY_READ = 200
_RECENT_READ = 30
_STEPS = (
    ("workload", "Choose the command that runs your job."),
    ("measuring", "Choose what to measure. The default is the wall time."),
    ("environment", "Stage the environment variables that you want to try."),
    ("rerun", "Run the job with and without them. optui says whether they helped."),
)
_OTHER_WAYS = (
    ("tune", "Search several values for the best one."),
    ("server", "Treat the command as an inference server, and measure it under load."),
    ("history", "Open an earlier experiment."),
)
_COLUMNS = (
    Column("id", "Id", "number"),
    Column("started", "Started"),
    Column("result", "Result", essential=True, prose=True),
    Column("command", "Command", essential=True, prose=True),
)


def how_to_start(keys: Keymap) -> Content:
    width = max(line(keys[name]).cell_length for name, _ in (*_STEPS, *_OTHER_WAYS)) + 2

    def row(number: str, name: str, text: str) -> Content:
        return line((padded(number, 3), MUTED), (padded(keys[name], width), KEY), text)

    steps = [row(f"{number}.", *step) for number, step in enumerate(_STEPS, 1)]
    return lines([*steps, line(), *(row("", *other) for other in _OTHER_WAYS)])


def past_experiments(history: History, most: int = _HISTORY_READ) -> list[Experiment]:
    """Newest first, and without the bench's."""
    return [each for each in history.experiments(most) if each.subject.kind == "workload"]


def recent_rows(history: History) -> PreviewRows:
    records = [
        {
            "id": each.id,
            "started": time.strftime("%m-%d %H:%M", time.localtime(each.started)),
            "result": verdict_line(each).plain,
            "command": each.subject.title,
        }
        for each in past_experiments(history, _RECENT_READ)
    ]
    return PreviewRows(RecordTable(_COLUMNS, records))
