"""The help page and the command palette, both made from the key bindings so that neither can go stale."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING

from textual.app import SystemCommand
from textual.binding import Binding
from textual.content import Content
from textual.dom import DOMNode
from textual.keys import format_key

from optui.tui.drawing import KEY, MUTED, heading, line
from optui.tui.widgets.grid import Grid

if TYPE_CHECKING:
    from optui.tui.app import OptuiApp


def documented(node: DOMNode | type[DOMNode]) -> list[Binding]:
    return [binding for binding in node.BINDINGS if isinstance(binding, Binding) and binding.id]


def keys_of(app: OptuiApp, binding: Binding) -> list[str]:
    """As the user would type them, after their own remapping."""
    keys = app.config.keys.get(binding.id or "", binding.key).split(",")
    return [key if key == "enter" else format_key(key) for key in map(str.strip, keys)]


def help_page(app: OptuiApp) -> list[Content]:
    others = [pane for pane in app.main.panes if pane is not app.pane]
    sections: list[tuple[str, DOMNode | type[DOMNode]]] = [
        (app.pane.TITLE, app.pane),
        ("Everywhere", app.main),
    ]
    sections += [("Tables", Grid), *((pane.TITLE, pane) for pane in others)]
    rows = []
    for title, node in sections:
        rows += heading(title)
        for binding in documented(node):
            keys = " ".join(keys_of(app, binding))
            rows.append(line((keys.ljust(14), KEY), " " + (binding.tooltip or binding.description)))
    matching = "Text filters show values that contain the text, or else near matches. Digits are never fuzzy."
    return [
        *rows[1:],
        *heading("Matching"),
        line((matching, MUTED)),
        line(("Numbers take >100, <5 or 10..20.", MUTED)),
    ]


def palette_commands(app: OptuiApp) -> Iterator[SystemCommand]:
    for node in (app.pane, app.main):
        for binding in documented(node):
            run = partial(app.run_action, binding.action, node)
            yield SystemCommand(
                binding.tooltip or binding.description, "Key: " + keys_of(app, binding)[0], run
            )
    yield SystemCommand("Theme", "Change the colours", app.action_change_theme)


def keymap_problems(app: OptuiApp) -> list[str]:
    shared = [*documented(app.main), *documented(Grid)]
    known = {binding.id for pane in app.main.panes for binding in [*shared, *documented(pane)]}
    problems = []
    if unknown := [name for name in app.config.keys if name not in known]:
        problems.append(f"optui.toml maps unknown keys: {', '.join(unknown)}. See docs/keys.md.")
    for pane in app.main.panes:
        owners: dict[str, str] = {}
        for binding in [*shared, *documented(pane)]:
            name = binding.id or ""
            for key in keys_of(app, binding):
                owner = owners.setdefault(key, name)
                if owner != name and app.config.keys.keys() & {owner, name}:
                    problems.append(f"optui.toml gives {key} to both {owner} and {name}; only one will work.")
    return list(dict.fromkeys(problems))
