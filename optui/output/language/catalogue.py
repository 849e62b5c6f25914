"""The translations, which are TOML files in a folder for each language.

A key is one English sentence or phrase as it stands in the source, with `{}` for each formatted value and
without its final full stop. In the translation, `{0}` is the first value, kept as it is. `{*0}` is a value
that is made of optui's own words, and is translated in its turn. An empty translation leaves the text alone.
A key such as `fit|broken` holds only in that context, which for a title or a cell is the key of its column.
"""

import tomllib
from pathlib import Path


def catalogue_files(language: str) -> list[Path]:
    return sorted((Path(__file__).parent / language).glob("*.toml"))


def read_catalogue(language: str) -> dict[str, str]:
    entries: dict[str, str] = {}
    for file in catalogue_files(language):
        entries |= tomllib.loads(file.read_text(encoding="utf-8"))
    return entries
