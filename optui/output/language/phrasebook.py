"""Translating finished English text, by finding the templates that it was made from.

Messages come from other processes, the cache and the history, so only their text is left. Where a text can
be read in several ways, the one that accounts for the most letters wins. What nothing fits stays English.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import lru_cache
from itertools import islice
from typing import NamedTuple

from optui.output.language.template import GAP, Template, letters

_JOINTS = {". ": "。", "; ": "；", ": ": "：", ", ": "，", " · ": " · ", "? ": "？"}
_JOINT = re.compile("|".join(map(re.escape, _JOINTS)))
_WORD = re.compile("[A-Za-z]+")
_PROSE = re.compile(r"(?:^| )[A-Za-z][a-z]* [a-z]+(?: |$)")
_PLURAL = re.compile(r"([\d,]+ [A-Za-z -]+)s")
_WITH_UNIT = re.compile(r"([^()]+?)( ?\([^()]+\))")
_HAN = "[\u3400-\u9fff]"
_NEEDLESS_SPACE = re.compile(f"(?<={_HAN}) ?\0 ?(?={_HAN})|(?<=[，。；：）]) ?\0 ?| ?\0 ?(?=[，。；：（）])|\0")
# These bound the work for text that is not a message, such as a program's output inside an error.
_LONGEST_LINE, _MOST_JOINTS, _MOST_FILLINGS = 2000, 40, 64
_REMEMBERED = 8192


class Rendering(NamedTuple):
    text: str
    known_letters: int = 0
    """How much of the English the catalogue accounts for."""


class Phrasebook:
    def __init__(self, catalogue: Mapping[str, str]) -> None:
        self._phrases: dict[str, str] = {}
        self._templates: dict[str, list[Template]] = defaultdict(list)
        for english, translation in catalogue.items():
            if translation and GAP in english:
                template = Template(english, translation)
                self._templates[template.keyword].append(template)
            elif translation:
                self._phrases[english] = translation
        self.translate = lru_cache(_REMEMBERED)(self._translate)
        self._passage = lru_cache(_REMEMBERED)(self._best_passage)
        self._phrase = lru_cache(_REMEMBERED)(self._best_phrase)

    def _translate(self, text: str) -> str:
        return "\n".join(self._line(line) for line in text.split("\n"))

    def _line(self, line: str) -> str:
        if len(line) > _LONGEST_LINE or len(_JOINT.findall(line)) > _MOST_JOINTS or "\0" in line:
            return line
        return _NEEDLESS_SPACE.sub("", self._passage(line, True).text)

    def _best_passage(self, text: str, may_be_label: bool) -> Rendering:
        """Any number of phrases, with the punctuation and the spaces around them."""
        core = text.strip()
        if core != text:
            inner = self._passage(core, may_be_label)
            return inner._replace(text=text.replace(core, inner.text, 1))
        body, end = (text[:-1], text[-1]) if text.endswith(tuple(".,;:")) else (text, "")
        best = self._phrase(body, may_be_label)
        best = best._replace(text=best.text + (_JOINTS[end + " "] if end and best.known_letters else end))
        for joint in _JOINT.finditer(body):
            head = text[: joint.start()]
            left = self._phrase(head + "?" if joint[0] == "? " else head, joint[0] in (". ", " · "))
            if not left.known_letters and joint.start() > 0 and _JOINT.search(head):
                continue  # The cut at its first joint covers this one.
            right = self._passage(text[joint.end() :], joint[0] in (". ", " · "))
            if (known := left.known_letters + right.known_letters) > best.known_letters:
                mark = _JOINTS[joint[0]] if left.known_letters or not head else joint[0]
                best = Rendering(left.text.rstrip("?？") + mark + right.text, known)
        return best

    def _best_phrase(self, text: str, may_be_label: bool) -> Rendering:
        """One entry of the catalogue. A word or two beside a comma or a colon may be a user's name."""
        if may_be_label or text.count(" ") >= 2:
            for spelling in _spellings(text):
                if spelling in self._phrases:
                    return Rendering(self._phrases[spelling], letters(text))
        found = [each for spelling in _spellings(text) for each in self._from_templates(spelling)]
        if may_be_label and (titled := _WITH_UNIT.fullmatch(text)) and titled[1] in self._phrases:
            found.append(Rendering(self._phrases[titled[1]] + titled[2], letters(titled[1])))
        return max(found, key=lambda each: each.known_letters, default=Rendering(text))

    def _from_templates(self, text: str) -> Iterator[Rendering]:
        for word in dict.fromkeys(["", *_WORD.findall(text)]):
            for template in self._templates.get(word, ()):
                for values in islice(template.fillings(text), _MOST_FILLINGS):
                    if rendering := self._filled(template, values):
                        yield rendering

    def _filled(self, template: Template, values: tuple[str, ...]) -> Rendering | None:
        worded = template.worded_gaps
        parts = [self._passage(value, True) if at in worded else Rendering(value) for at, value in enumerate(values)]
        if template.is_vague and any(_PROSE.search(part.text) for part in parts if not part.known_letters):
            return None
        # A zero marks each edge of a translated value, where Chinese needs no space.
        texts = [f"\0{part.text}\0" if part.known_letters else part.text for part in parts]
        known = letters(template.english) + sum(part.known_letters for part in parts)
        return Rendering(template.filled(texts), known)


def _spellings(text: str) -> list[str]:
    """The code gives a phrase a capital to start a sentence, and adds an s to a counted noun."""
    spellings = [text, text[:1].swapcase() + text[1:]]
    if counted := _PLURAL.fullmatch(text):
        spellings.append(counted[1])
    return list(dict.fromkeys(spellings))
