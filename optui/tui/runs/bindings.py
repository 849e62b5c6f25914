"""The keys of the Runs tab."""

from textual.binding import BindingType

from optui.tui.shared.keymap import named_key

RUNS_KEYS: list[BindingType] = [
    named_key("enter", "open", "open", "Compare this arm's capture with the baseline's", "compare"),
    named_key("t", "tune", "tune", "Search for the best of several values", "tune"),
    named_key("w", "workload", "workload", "Choose the command", "workload"),
    named_key("m", "measuring", "measuring", "Choose the metrics, limits and repeats", "metric"),
    named_key("s", "server", "server", "Set up a server, its load and its limits", "server"),
    named_key("a", "parameters", "parameters", "Stage flags, keys of a JSON config, or a load"),
    named_key("i", "inspect", "inspect", "Show this arm's metrics and limits"),
    named_key("d", "deploy", "deploy", "Copy this arm's command", "deploy"),
    named_key("v", "plot", "plot", "Show or hide the plot"),
    named_key("H", "history", "history", "Open an earlier experiment", "history"),
    named_key("shift+up", "scroll_log(-1)", "log_up", "Scroll the log back"),
    named_key("shift+down", "scroll_log(1)", "log_down", "Scroll the log on"),
]
