"""From a command and a trial's settings to what is run: its words, its environment and its config files."""

import json
import os
import re
import shlex
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from optui.environment.edits import applied
from optui.errors import OptuiError
from optui.experiments.config_keys import edited_config
from optui.experiments.executor import Settings
from optui.experiments.flags import script_place, with_flags
from optui.experiments.job import MeasuredCommand
from optui.experiments.parameters import ParameterKind, file_and_key, of_kind
from optui.serving import api_key

USUAL_PORT = "8000"
# `${out}` and `${port}` belong to the shell.
_PLACEHOLDER = re.compile(r"(?<!\$)\{([a-z_.]+)\}")
_PATH_IN_TEXT = re.compile(r"""[^\s=:'",;|&<>()]+\.json(?![\w.])""", re.IGNORECASE)
_PRIVATE_MODE = 0o640
"""MindIE refuses a config that others can read."""


@dataclass(frozen=True)
class Invocation:
    command: list[str]
    environment: dict[str, str]
    variables: Settings
    """Those that the settings change."""
    shell_line: str
    """The same, for the user to deploy."""


def filled(text: str, places: Mapping[str, str]) -> str:
    return _PLACEHOLDER.sub(lambda found: places.get(found[1], found[0]), text)


def placeholders(*texts: str | None) -> set[str]:
    return {name for text in texts for name in _PLACEHOLDER.findall(text or "")}


def invocation(
    job: MeasuredCommand, environment: Mapping[str, str], settings: Settings, places: Mapping[str, str]
) -> Invocation:
    """Edited configs are written into `places["out"]`. The originals are never changed."""
    words = with_flags(job.command, of_kind(settings, ParameterKind.FLAG))
    variables = of_kind(settings, ParameterKind.VARIABLE)
    for path, document in edited_configs(job, settings, places).items():
        copy = _write_copy(path, document, Path(places["out"]))
        words, redirected = redirect(job.cwd, words, applied(environment, variables), path, copy)
        variables |= redirected
    exact = {name: text and filled(text, places) for name, text in variables.items()}
    return Invocation(
        [filled(word, places) for word in words],
        applied(environment, exact),
        exact,
        _shell_line(words, variables, places),
    )


def edited_configs(job: MeasuredCommand, settings: Settings, places: Mapping[str, str]) -> dict[Path, Any]:
    edits: dict[Path, Settings] = defaultdict(dict)
    for name, text in of_kind(settings, ParameterKind.JSON_KEY).items():
        file, key = file_and_key(name)
        edits[resolved(job.cwd, file)][key] = text and filled(text, places)
    return {path: edited_config(path, keys, adds_keys=job.force) for path, keys in edits.items()}


def resolved(cwd: str, file: str) -> Path:
    return Path(os.path.realpath(Path(cwd, os.path.expanduser(file))))  # noqa: PTH111


def redirect(
    cwd: str, words: Sequence[str], environment: Mapping[str, str], original: Path, copy: Path
) -> tuple[list[str], dict[str, str]]:
    """The words with the copy in place of the original, and the variables that now name the copy."""

    def is_original(text: str) -> bool:
        return text.lower().endswith(".json") and resolved(cwd, text) == original

    def in_word(word: str) -> str:
        name, equals, value = word.partition("=")
        if is_original(word):
            return str(copy)
        return f"{name}={copy}" if equals and is_original(value) else word

    def in_script(found: re.Match[str]) -> str:
        if not is_original(found[0]):
            return found[0]
        quote, quoted = _open_quote(found.string[: found.start()]), shlex.quote(str(copy))
        return quoted if quoted == str(copy) else quote + quoted + quote

    script = script_place(words)
    changed = [
        _PATH_IN_TEXT.sub(in_script, word) if at == script else in_word(word) for at, word in enumerate(words)
    ]
    variables = {name: str(copy) for name, text in environment.items() if is_original(text)}
    if changed == list(words) and not variables:
        raise OptuiError(
            f"Neither the command nor a variable names {original}, so its edited copy would not be read. "
            "Pass its path to the program. For MindIE, set MIES_CONFIG_JSON_PATH to it."
        )
    return changed, variables


def _open_quote(script: str) -> str:
    """The quotation mark that is still open at the end of this much of a script."""
    unclosed = re.sub(r"""\\.|'[^']*'|"(?:\\.|[^"\\])*"|(['"].*)|[^\\'"]+""", r"\1", script, flags=re.DOTALL)
    return unclosed[:1]


def _write_copy(original: Path, document: Any, folder: Path) -> Path:
    copy = folder / original.name
    while copy.exists():  # Two configs may have the same name.
        copy = copy.parent / "other" / original.name
    copy.parent.mkdir(exist_ok=True)
    copy.touch(mode=original.stat().st_mode & _PRIVATE_MODE | 0o600)
    text = json.dumps(document, indent=4, ensure_ascii=False) + "\n"
    copy.write_text(text, encoding="utf-8", errors="backslashreplace")
    return copy


def _shell_line(words: Sequence[str], variables: Settings, places: Mapping[str, str]) -> str:
    # NUL marks the key's place, since no word of a command can hold one.
    stand_ins = {"port": USUAL_PORT, "api_key": "\0"}
    shown = {name: stand_ins.get(name, text) for name, text in places.items()}

    def quoted(text: str) -> str:
        parts = filled(text, shown).split("\0")
        return f'"${api_key.VARIABLE}"'.join(shlex.quote(part) if part else "" for part in parts) or "''"

    removed = [f"-u {name}" for name, text in variables.items() if text is None]
    assigned = [f"{name}={quoted(text)}" for name, text in variables.items() if text is not None]
    return " ".join([*(["env", *removed] if removed else []), *assigned, *map(quoted, words)])
