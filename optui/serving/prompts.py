"""The bodies of a load's requests. No prefix cache can have seen them in an earlier load."""

import itertools
import random
import secrets
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec

from optui.errors import OptuiError, explain
from optui.serving.load_spec import LoadSpec

PromptContent = str | list[int]

_FIRST_ORDINARY_ID = 10
"""Most tokenizers keep their first ids for padding and for the start and end of a text."""
_LARGEST_FILE = 256 << 20
_CHECKED_CHARACTERS = 1 << 18


class _PromptLine(msgspec.Struct):
    prompt: str | list[int]


def request_bodies(spec: LoadSpec, model: str | None) -> list[bytes]:
    """All are made before the load starts, so that making one never delays the reading of another."""
    common: dict[str, Any] = {"model": model} if model else {}
    common |= {"max_tokens": spec.output, "temperature": 0, "ignore_eos": True}
    common |= {"stream": True, "stream_options": {"include_usage": True}}
    if spec.prompts:
        prompts = read_prompts(Path(spec.prompts))
        return [
            # The user's text stays as it is. vLLM and SGLang read the salt, and llama.cpp the switch.
            msgspec.json.encode(common | {"prompt": prompt, "cache_salt": salt, "cache_prompt": False})
            for salt, prompt in itertools.islice(_salted(prompts), spec.request_count)
        ]
    draw, ids = random.Random(), range(_FIRST_ORDINARY_ID, spec.vocabulary)
    return [
        msgspec.json.encode(common | {"prompt": draw.choices(ids, k=spec.input)})
        for _ in range(spec.request_count)
    ]


def _salted(prompts: list[PromptContent]) -> Iterator[tuple[str, PromptContent]]:
    """Each pass through the file has a salt of its own, so that only real shared prefixes are cached."""
    while True:
        salt = secrets.token_hex(16)
        yield from ((salt, prompt) for prompt in prompts)


def check_prompts(path: Path) -> None:
    """Only its beginning is read, since the screen asks on every keystroke."""
    read_prompts(path, _CHECKED_CHARACTERS)


def read_prompts(path: Path, about_characters: int = -1) -> list[PromptContent]:
    """One prompt on each line: as text, or in a `.jsonl` file as the field `prompt`."""
    try:
        if not path.is_file() or path.stat().st_size > _LARGEST_FILE:
            raise OptuiError(
                f"The prompts must be a file of at most {_LARGEST_FILE >> 20} MiB. {path} is not."
            )
        with path.open(encoding="utf-8-sig") as file:
            text = "".join(file.readlines(about_characters))
    except UnicodeDecodeError:
        raise OptuiError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except OSError as error:
        raise OptuiError(explain(error)) from None
    if "\0" in text:
        raise OptuiError(f"{path} is not UTF-8 text. Save it as UTF-8.")
    lines = {number: line for number, line in enumerate(text.split("\n"), 1) if line.strip()}
    if not lines:
        raise OptuiError(f"{path} holds no prompt.")
    if path.suffix.lower() not in (".jsonl", ".json"):
        return list(lines.values())
    return [_json_prompt(path, number, line) for number, line in lines.items()]


def _json_prompt(path: Path, number: int, line: str) -> PromptContent:
    try:
        return msgspec.json.decode(line, type=_PromptLine).prompt
    except (msgspec.DecodeError, RecursionError) as error:
        raise OptuiError(
            f'Line {number} of {path} must be one object such as {{"prompt": "text"}}. {error}.'
        ) from None
