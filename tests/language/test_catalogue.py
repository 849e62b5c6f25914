"""The Chinese catalogue keeps up with the source.

`python -m tests.language.templates` lists the entries to add and to remove.
"""

import tomllib
import unicodedata
from collections import Counter

import pytest

from optui.output.language.catalogue import catalogue_files, read_catalogue
from optui.output.language.phrasebook import Phrasebook
from optui.output.language.template import GAP, PLACEHOLDER, Template
from tests.language.templates import PACKAGE, found_in, missing, stale

CATALOGUE = read_catalogue("zh")
MAKES_WORDS = ("plural(", "ranks_in_words(", "explain(")
ASSEMBLED = {"in {}"}
"""Its value is usually a name, so assembled.toml has its other uses."""


@pytest.fixture(scope="module")
def found():
    return list(found_in(PACKAGE))


def test_templates_are_found_sentence_by_sentence(tmp_path):
    (tmp_path / "a.py").write_text(
        '"""Not this docstring."""\n'
        "note = f\"Skipped {plural(n, 'row')} of {path}. Try again.\"\n"
        'query, key = "SELECT a FROM b", "total_us"\n'
    )
    absent = missing(list(found_in(tmp_path)), {"Try again": "请重试"})
    assert [each.english for each in absent] == ["Skipped {} of {}", "{} row"]
    assert stale(list(found_in(tmp_path)), {"Try again": "请重试", "Gone": "已消失"}) == ["Gone"]


def test_nothing_is_missing_or_stale(found):
    assert [each.english for each in missing(found, CATALOGUE)] == [], __doc__
    assert stale(found, CATALOGUE) == [], __doc__


def test_each_entry_is_in_one_file():
    keys = Counter(key for file in catalogue_files("zh") for key in tomllib.loads(file.read_text("utf-8")))
    assert [key for key, count in keys.items() if count > 1] == []


def test_a_translation_keeps_every_value():
    for english, chinese in CATALOGUE.items():
        numbers = {int(number) for _, number in PLACEHOLDER.findall(chinese)}
        assert not chinese or numbers == set(range(english.count(GAP))), english


def test_values_made_of_our_words_are_translated_too(found):
    for each in (each for each in found if each.english not in ASSEMBLED):
        for number, code in enumerate(each.values):
            if code.startswith(MAKES_WORDS) and (chinese := CATALOGUE.get(each.english)):
                assert f"{{*{number}}}" in chinese, each.english


def unspaced(text):
    return unicodedata.normalize("NFKC", text).replace(" ", "")


def test_no_entry_is_hidden_by_another():
    """Each template is filled in as the code would fill it, and must come back as its own translation."""
    book, hidden = Phrasebook(CATALOGUE), []
    for english, chinese in CATALOGUE.items():
        if chinese and GAP in english and GAP * 2 not in english:
            template = Template(english, chinese)
            values = [
                "3 rows" if at in template.worded_gaps else f"V{at}" for at in range(english.count(GAP))
            ]
            first, *parts = english.split(GAP)
            text = first + "".join(value + part for value, part in zip(values, parts, strict=True))
            expected = template.filled([book.translate(value) for value in values])
            if unspaced(book.translate(text)) != unspaced(expected):
                hidden.append((text, book.translate(text)))
    assert not hidden, hidden
