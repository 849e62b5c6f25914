"""The language that people read. Text is made, stored and exported in English, and translated when shown."""

from __future__ import annotations

import os
from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from optui.output.language.phrasebook import Phrasebook

LANGUAGES = ("en", "zh")
_chosen = "en"


def choose(language: str | None) -> None:
    """Set the language for the process; None follows the locale."""
    global _chosen
    locale = next((os.environ[name] for name in ("LC_ALL", "LC_MESSAGES", "LANG") if os.getenv(name)), "")
    _chosen = language or ("zh" if locale.startswith("zh") else "en")


def translate(text: str, context: str = "") -> str:
    """optui's own words in the chosen language. Names and values inside a message stay as they are.

    Never pass a user's text on its own, since it may equal a word of the interface.
    `context` tells the meanings of one word apart.
    """
    return text if _chosen == "en" else _phrasebook(_chosen).translate(text, context)


@cache
def _phrasebook(language: str) -> Phrasebook:
    from optui.output.language.catalogue import read_catalogue
    from optui.output.language.phrasebook import Phrasebook

    return Phrasebook(read_catalogue(language))
