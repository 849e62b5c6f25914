"""What optui knows about each server's settings: spaces worth searching, and rules between their values."""

import os
import tomllib
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cache
from importlib.resources import files
from typing import Any

import msgspec

from optui.errors import OptuiError
from optui.experiments.config_keys import locate
from optui.experiments.executor import Settings
from optui.experiments.flags import flag_value, with_flags
from optui.experiments.invocation import USUAL_PORT, edited_configs, resolved
from optui.experiments.job import MeasuredCommand
from optui.experiments.parameters import ParameterKind, file_and_key, of_kind


class ReadySpace(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    budget: int
    values: dict[str, tuple[str, ...]]
    config_variable: str | None = None


class _Knowledge(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    spaces: dict[str, ReadySpace]
    at_most: dict[str, str]


@cache
def _knowledge() -> _Knowledge:
    text = files("optui.experiments").joinpath("spaces.toml").read_text(encoding="utf-8")
    return msgspec.convert(tomllib.loads(text), _Knowledge)


def ready_space(name: str, fixed: Settings) -> ReadySpace:
    """Without the parameters that the user has fixed."""
    if name not in (spaces := _knowledge().spaces):
        raise OptuiError(f"There is no space {name!r}. The spaces are {', '.join(spaces)}.")
    space, file = spaces[name], ""
    if variable := space.config_variable:
        file = fixed.get(variable) or os.environ.get(variable, "")
        if not file.lower().endswith(".json"):
            raise OptuiError(
                f"The {name} space edits a copy of the server's config.json. Set {variable} to its path."
            )
    values = {file + key if key.startswith(":") else key: listed for key, listed in space.values.items()}
    return ReadySpace(space.budget, {key: listed for key, listed in values.items() if key not in fixed})


def broken_rule(job: MeasuredCommand, settings: Settings) -> str | None:
    """Why the server would refuse these settings. Skipping them saves a start."""
    for values, changed in _neighbourhoods(job, settings):
        for smaller, larger in _knowledge().at_most.items():
            with suppress(TypeError, ValueError):  # One of the two is not given, or is not a plain number.
                if changed & {smaller, larger} and float(values[smaller]) > float(values[larger]) > 0:
                    return f"{smaller} must not be larger than {larger}."
    return None


def _neighbourhoods(job: MeasuredCommand, settings: Settings) -> Iterator[tuple[Mapping[str, Any], set[str]]]:
    """Values that a rule may compare, and which of them the settings change."""
    names = [name for pair in _knowledge().at_most.items() for name in pair]
    if flags := of_kind(settings, ParameterKind.FLAG):
        words = with_flags(job.command, flags)
        yield {name: flag_value(words, name) for name in names}, set(flags)
    documents = edited_configs(job, settings, {"port": USUAL_PORT})
    for setting, text in of_kind(settings, ParameterKind.JSON_KEY).items():
        file, dotted = file_and_key(setting)
        if text is not None and dotted.rpartition(".")[2] in names:
            parent, key = locate(documents[resolved(job.cwd, file)], dotted)
            yield {name: parent.get(name) for name in names}, {key}
