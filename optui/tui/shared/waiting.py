"""What a tab shows until a capture is on the screen."""

from textual.content import Content

from optui.formats.source import State
from optui.output.language import translate
from optui.tui.drawing import BAD, CAUTION, KEY, MUTED, STRONG, bar, line
from optui.tui.shared.state import ScreenState


def waiting_text(state: ScreenState) -> list[Content]:
    navigator, path, keys = state.navigator, state.options.path, state.keys
    snapshot = navigator.snapshot
    captures = [capture for run in navigator.runs for capture in run.captures]
    if snapshot.error:
        return [
            line((translate("The capture cannot be read."), f"bold {BAD}")),
            line(translate(snapshot.error)),
        ]
    if navigator.cancelled:
        return [
            line((translate("Loading was cancelled."), STRONG)),
            line(translate("Press "), (keys["pick_run"], KEY), translate(" to choose a run.")),
        ]
    if not navigator.scanned or any(capture.source for capture in captures):
        return [
            line((translate(f"Reading {path}"), STRONG)),
            line((bar(snapshot.progress or 0, 30), "$primary on $panel")),
        ]
    if not captures:
        where = f"in {path}" if path.exists() else f"in {path}, which does not exist yet"
        hint = "Tell your profiler to write into this folder. Tables appear as soon as a capture is parsed."
        return [line((translate(f"Waiting for a capture {where}"), STRONG)), line((translate(hint), MUTED))]
    newest = captures[-1]
    tone = BAD if newest.state is State.BROKEN else CAUTION
    return [
        line((translate("The newest capture is "), STRONG), (translate(newest.state), f"bold {tone}")),
        line(translate(newest.reason)),
        line(
            (keys["captures"], KEY), (translate(" lists every capture, with the command to run next."), MUTED)
        ),
    ]
