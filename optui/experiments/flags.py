"""Setting, adding and removing the flags of a command."""

import re
from collections.abc import Collection, Mapping, Sequence
from pathlib import PurePath

from optui.errors import OptuiError

ON, OFF = "on", "off"
_SHELLS = frozenset({"sh", "bash", "dash", "zsh", "ksh"})
_OPTION = re.compile(r"--?[A-Za-z]|--$")
_RUNS_SCRIPT = re.compile(r"-[a-z]*c[a-z]*")
_PASSES_ARGUMENTS = re.compile(r"\$\{?[@*]")


def with_flags(command: Sequence[str], flags: Mapping[str, str | None]) -> list[str]:
    """A flag that is there is changed in its place, and a new one goes last. None removes it."""
    words = list(command)
    for flag, value in flags.items():
        places = _places(words, flag)
        # Some switches take `on`, `off` or `auto` as their value, as llama.cpp's --flash-attn does.
        is_switch = value in (ON, OFF) and flag_value(words, flag) not in (ON, OFF, "auto")
        if value is None or (is_switch and value == OFF):
            for at in reversed(places):
                del words[at : at + (2 if value is None and _has_value_after(words, at) else 1)]
        elif is_switch:
            words += [] if places else [flag]
        elif places:
            for at in reversed(places):
                _set_value(words, at, flag, value)
        else:
            # argparse would take a separate `-x` for another flag.
            words += [f"{flag}={value}"] if _OPTION.match(value) else [flag, value]
    return words


def flag_value(command: Sequence[str], flag: str) -> str | None:
    """The last one, which is what most programs use."""
    for at in _places(command, flag)[-1:]:
        return command[at + 1] if _has_value_after(command, at) else command[at].partition("=")[2] or None
    return None


def script_place(command: Sequence[str]) -> int | None:
    """Which word is a script for a shell, as in `bash -c SCRIPT`."""
    for at, word in enumerate(command):
        if PurePath(word).name in _SHELLS:
            for place in range(at + 1, len(command) - 1):
                if _RUNS_SCRIPT.fullmatch(command[place]):
                    return place + 1
                if not command[place].startswith("-") and not command[place - 1].endswith("o"):
                    break
    return None


def takes_flags(command: Sequence[str]) -> bool:
    """A shell keeps the words after its script to itself, unless the script passes them on."""
    at = script_place(command)
    return at is None or (bool(_PASSES_ARGUMENTS.search(command[at])) and at + 1 < len(command))


def check_flag(command: Sequence[str], flag: str, values: Collection[str | None]) -> None:
    if not takes_flags(command):
        raise OptuiError(
            f"The command is a shell script, so {flag} would not reach the program. Write "
            f"`{flag} ${{NAME}}` in the script and vary the variable NAME, or run it without a shell."
        )
    takes_value = any(value not in (ON, OFF, None) for value in values)
    has_own_word = any(_has_value_after(command, at) for at in _places(command, flag))
    if OFF in values and takes_value and has_own_word and flag_value(command, flag) not in (ON, OFF, "auto"):
        raise OptuiError(f"`off` would remove {flag} and leave its value. Take both out of the command.")


def _places(words: Sequence[str], flag: str) -> list[int]:
    first = (script_place(words) or 0) + 1
    return [at for at in range(first, len(words)) if words[at].partition("=")[0] == flag]


def _has_value_after(words: Sequence[str], at: int) -> bool:
    return "=" not in words[at] and at + 1 < len(words) and not _OPTION.match(words[at + 1])


def _set_value(words: list[str], at: int, flag: str, value: str) -> None:
    end = at + (2 if _has_value_after(words, at) else 1)
    joined = "=" in words[at] or _OPTION.match(value)
    words[at:end] = [f"{flag}={value}"] if joined else [flag, value]
