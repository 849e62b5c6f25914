"""An English phrase with gaps for values, and the ways in which a finished text can fill them."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

GAP = "{}"
PLACEHOLDER = re.compile(r"\{(\*?)(\d+)\}")
_WHOLE_WORD = re.compile(r"(?<![A-Za-z}])[A-Za-z]+(?![A-Za-z{])")
_PHRASE_START = re.compile(r"(?= |[,;:.] )|$")
FEWEST_TELLING_LETTERS = 12


def letters(text: str) -> int:
    return sum(map(str.isalpha, text))


@dataclass(frozen=True)
class Template:
    english: str
    translation: str

    @property
    def words(self) -> list[str]:
        """Those that every text of this template has."""
        return _WHOLE_WORD.findall(self.english)

    @cached_property
    def is_vague(self) -> bool:
        """One such as `{} of {}` also fits sentences that were not made from it."""
        is_labelled_quotation = self.ends_in_quotation and not self.english.startswith(GAP)
        return letters(self.english) < FEWEST_TELLING_LETTERS and not is_labelled_quotation

    @cached_property
    def worded_gaps(self) -> set[int]:
        return {int(number) for star, number in PLACEHOLDER.findall(self.translation) if star}

    @property
    def ends_in_quotation(self) -> bool:
        """Its last value follows a colon, and is another program's words, such as its output or its error."""
        return self.english.endswith(f": {GAP}") and self.english.count(GAP) - 1 not in self.worded_gaps

    def fillings(self, text: str) -> Iterator[tuple[str, ...]]:
        """Each list of values that gives this text."""
        first, *rest = parts = self.english.split(GAP)
        if text.startswith(first) and text.endswith(rest[-1]) and all(part in text for part in parts):
            yield from _values_before(rest, text[len(first) :])

    def filled(self, values: Sequence[str]) -> str:
        return PLACEHOLDER.sub(lambda found: values[int(found[2])], self.translation)


def _values_before(parts: Sequence[str], text: str) -> Iterator[tuple[str, ...]]:
    part, *rest = parts
    if not rest:
        if text.endswith(part):
            yield (text.removesuffix(part),)
        return
    # Nothing marks where one of two adjoining values ends, but the second is empty or starts a phrase.
    for found in re.finditer(re.escape(part), text) if part else _PHRASE_START.finditer(text):
        for others in _values_before(rest, text[found.end() :]):
            yield text[: found.start()], *others
