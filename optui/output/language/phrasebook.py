"""Translating finished English text, by finding the templates that it was made from.

Messages come from other processes, the cache and the history, so only their text is left. Where a text can
be read in several ways, the one that accounts for the most letters wins. What nothing fits stays English.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from functools import lru_cache
from itertools import islice
from typing import NamedTuple

from optui.output.language.template import FEWEST_TELLING_LETTERS, GAP, Template, letters

_JOINTS = {". ": "。", "; ": "；", ": ": "：", ", ": "，", " · ": " · ", "? ": "？"}
_JOINT = re.compile("|".join(map(re.escape, _JOINTS)))
_WORD = re.compile("[A-Za-z]+")
_PROSE = re.compile(r"(?:^| )[A-Za-z][a-z]* [a-z]+(?: |$)")
_PLURAL = re.compile(r"([\d,]+ [A-Za-z -]+)s")
_WITH_BRACKETS = re.compile(r"([^()]+?)( ?\([^()]+\))")
_HAN = "[\u3400-\u9fff]"
# While a line is put together, a zero marks each edge between its translated parts.
_EDGE_NEEDING_SPACE = re.compile(f"(?<={_HAN})\0+(?=[A-Za-z0-9])|(?<=[A-Za-z0-9])\0+(?={_HAN})")
_NEEDLESS = re.compile(
    f"，\0(?=[，。])|(?<={_HAN}) ?\0 ?(?={_HAN})|(?<=[，。；：）]) ?\0 ?| ?\0 ?(?=[，。；：（）])|\0"
)
# These bound the work for text that is not a message, such as a program's output inside an error.
_LONGEST_LINE, _LONGEST_CLAUSE, _MOST_JOINTS, _MOST_FILLINGS = 2000, 200, 40, 64
_REMEMBERED = 8192


class Rendering(NamedTuple):
    text: str
    known_letters: int = 0
    """How much of the English the catalogue accounts for."""
    unknown_length: int = 0
    """How much text is left over where optui's own words were expected."""
    entries: int = 0
    """How many entries it took. One long entry reads better than several short ones."""
    ends_in_quotation: bool = False

    @property
    def merit(self) -> tuple[int, int, int]:
        return self.known_letters, -self.entries, -self.unknown_length


class Phrasebook:
    def __init__(self, catalogue: Mapping[str, str]) -> None:
        self._phrases: dict[str, str] = {}
        self._templates: dict[str, list[Template]] = defaultdict(list)
        self._quoting: dict[str, Template] = {}
        uses = Counter(_WORD.findall(" ".join(catalogue)))
        for english, translation in catalogue.items():
            if translation and GAP in english:
                template = Template(english, translation)
                rarest_word = min(template.words, key=uses.__getitem__, default="")
                self._templates[rarest_word].append(template)
                if template.ends_in_quotation:
                    self._quoting[english] = template
            elif translation:
                self._phrases[english] = translation
        self.translate = lru_cache(_REMEMBERED)(self._translate)
        self._passage = lru_cache(_REMEMBERED)(self._best_passage)
        self._clause = lru_cache(_REMEMBERED)(self._best_clause)
        self._phrase = lru_cache(_REMEMBERED)(self._best_phrase)

    def _translate(self, text: str, context: str = "") -> str:
        in_context = self._phrases.get(f"{context}|{text}")
        return in_context or "\n".join(self._line(line) for line in text.split("\n"))

    def _line(self, line: str) -> str:
        if len(line) > _LONGEST_LINE or len(_JOINT.findall(line)) > _MOST_JOINTS or "\0" in line:
            return line
        text = _EDGE_NEEDING_SPACE.sub(" ", self._passage(line, True).text)
        return _NEEDLESS.sub("", text)

    def _best_passage(self, text: str, may_be_label: bool) -> Rendering:
        """Any number of phrases, with the punctuation and the spaces around them."""
        core = text.strip(" ·")
        if core != text:
            inner = self._passage(core, may_be_label)
            return inner._replace(text=text.replace(core, inner.text, 1))
        if may_be_label and text in self._phrases:  # It may end in a full stop, as `Comm.` does.
            return self._phrase(text, True)
        body, end = (text[:-1], text[-1]) if text.endswith(tuple(".,;:")) else (text, "")
        first, *others = sentences = body.split(". ")
        if not self._phrase(first, True).ends_in_quotation:
            for count, sentence in enumerate(others, 1):
                if self._phrase(sentence, True).ends_in_quotation:
                    return self._at_sentence(text, len(". ".join(sentences[:count])))
            return self._best_cut(body, end, may_be_label)
        # A quotation ends only where one of optui's sentences begins.
        for count, sentence in enumerate(others, 1):
            if self._phrase(sentence, True).known_letters >= FEWEST_TELLING_LETTERS:
                return self._at_sentence(text, len(". ".join(sentences[:count])))
        quotation = self._phrase(body, True)
        return quotation._replace(text=quotation.text + end)

    def _at_sentence(self, text: str, stop: int) -> Rendering:
        left, right = self._passage(text[:stop], True), self._passage(text[stop + 2 :], True)
        return _joined(left, ". ", right)

    def _best_cut(self, body: str, end: str, may_be_label: bool) -> Rendering:
        """The text as one clause, or as a clause and the rest. `end` is its last mark, if it has one."""
        best = self._clause(body, may_be_label)
        best = best._replace(text=best.text + (_JOINTS[end + " "] if end and best.known_letters else end))
        for joint in _JOINT.finditer(body):
            head, stands_alone = body[: joint.start()], joint[0] in (". ", "? ", " · ")
            left = self._clause(head + "?" if joint[0] == "? " else head, stands_alone)
            if not left.known_letters and _JOINT.search(head):
                continue  # The cut at its first joint covers this one.
            right = self._passage(body[joint.end() :] + end, stands_alone)
            joined = _joined(left, joint[0], right)
            # Otherwise the last value of a sentence would swallow the next sentence.
            wins_ties = stands_alone and right.known_letters > 0
            if joined.known_letters and (joined.merit, wins_ties) > (best.merit, False):
                best = joined
        return best

    def _best_clause(self, text: str, may_be_label: bool) -> Rendering:
        whole = self._phrase(text, may_be_label)
        is_settled = whole.ends_in_quotation or not whole.unknown_length
        has_other_cuts = not whole.known_letters and _JOINT.search(text)
        if is_settled or has_other_cuts or len(text) > _LONGEST_CLAUSE:
            return whole
        return max([whole, *self._two_parts(text)], key=lambda each: each.merit)

    def _two_parts(self, text: str) -> Iterator[Rendering]:
        """The code often puts a name or a second phrase beside a phrase, with only a space between."""
        for space in re.finditer(" ", text):
            head, tail = text[: space.start()], text[space.end() :]
            left = self._phrase(head, False)
            right = self._phrase(tail, left.known_letters >= FEWEST_TELLING_LETTERS)
            joined = _made_of(f"{left.text} \0{right.text}", left, right)
            is_whole = all(part.known_letters or not _PROSE.search(part.text) for part in (left, right))
            if is_whole and joined.known_letters >= FEWEST_TELLING_LETTERS:
                yield joined

    def _best_phrase(self, text: str, may_be_label: bool) -> Rendering:
        """One entry of the catalogue. A word or two beside a comma or a colon may be a user's name."""
        label, colon, quoted = text.partition(": ")
        if (template := self._quoting.get(label + colon + GAP)) and (
            rendering := self._filled(template, (quoted,))
        ):
            return rendering
        if may_be_label or text.count(" ") >= 2:
            for spelling in _spellings(text):
                if spelling in self._phrases:
                    return Rendering(self._phrases[spelling], letters(text), entries=1)
        found = [each for spelling in _spellings(text) for each in self._from_templates(spelling)]
        if bracketed := _WITH_BRACKETS.fullmatch(text):
            before = self._phrase(bracketed[1], may_be_label)
            found += [before._replace(text=before.text + bracketed[2])] if before.known_letters else []
        return max(found, key=lambda each: each.merit, default=Rendering(text, 0, len(text)))

    def _from_templates(self, text: str) -> Iterator[Rendering]:
        for word in dict.fromkeys(["", *_WORD.findall(text)]):
            for template in self._templates.get(word, ()):
                for values in islice(template.fillings(text), _MOST_FILLINGS):
                    if rendering := self._filled(template, values):
                        yield rendering

    def _filled(self, template: Template, values: tuple[str, ...]) -> Rendering | None:
        worded = template.worded_gaps
        parts = [
            self._passage(value, True) if at in worded else _as_it_is(value)
            for at, value in enumerate(values)
        ]
        if template.is_vague and "=" in values[0] and template.english.startswith(GAP):
            return None  # In NAME=VALUE, all that follows is the user's.
        if template.is_vague and any(_PROSE.search(part.text) for part in parts if not part.known_letters):
            return None
        texts = [f"\0{part.text}\0" if part.known_letters else part.text for part in parts]
        own = Rendering("", letters(template.english), entries=1)
        return _made_of(template.filled(texts), own, *parts)._replace(
            ends_in_quotation=template.ends_in_quotation
        )


def _as_it_is(value: str) -> Rendering:
    """A value that reads like prose may be a further phrase, which another reading can account for."""
    return Rendering(value, 0, len(value) if _PROSE.search(value) else 0)


def _joined(left: Rendering, joint: str, right: Rendering) -> Rendering:
    """Punctuation after a user's name or an unknown sentence stays as it is."""
    mark = _JOINTS[joint] if left.known_letters or not left.text else joint
    return _made_of(left.text.removesuffix(mark[0]) + mark + right.text, left, right)


def _made_of(text: str, *parts: Rendering) -> Rendering:
    return Rendering(
        text,
        sum(part.known_letters for part in parts),
        sum(part.unknown_length for part in parts),
        sum(part.entries for part in parts),
    )


def _spellings(text: str) -> list[str]:
    """The code gives a phrase a capital to start a sentence, and adds an s to a counted noun."""
    spellings = [text, text[:1].swapcase() + text[1:]]
    if counted := _PLURAL.fullmatch(text):
        spellings.append(counted[1])
    return list(dict.fromkeys(spellings))
