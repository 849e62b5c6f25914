"""Finds the English that the screen can show, and compares it with the Chinese catalogue.

`python -m tests.language.templates` lists the entries to add, ready to paste, and those to remove.
"""

import ast
import json
import re
import tomllib
from dataclasses import dataclass
from pathlib import Path

import optui
from optui.output.language.catalogue import read_catalogue

PACKAGE = Path(optui.__file__).parent
NOT_ON_SCREEN = ("cli/", "demo/", "bench/codegen/", "api/sharing/", "api/notebook", "output/page/")
PROSE_FIELDS = {"meaning", "caution", "goal", "now", "numerics", "otherwise", "name", "ascend", "other"}
"""The fields of the data files that hold words."""
LABEL_ARGUMENTS = {"translate": 0, "Binding": 2, "named_key": 4, "Column": 1, "heading": 0, "field": 0}
"""Functions that take a label, which may be a single word, and its position."""

VALUE = re.compile("\0(.*?)\1", re.DOTALL)
SENTENCE_END = re.compile(r"\n|(?<!e\.g)(?<!\.)\.(?: +|$|(?=(?:\x00[^\x01]*\x01)+$))|(?<=\?) +| · ")
WORDS = re.compile(
    r"(?:^|[ (])[A-Za-z][a-z']+[,:]? [A-Za-z{\d`(-]"  # A word and what follows it.
    r"|\}[,:%)]? \(?[a-z]{2,}\b"  # A value and a word.
    r"|^[A-Z][a-z]+(?:-[a-z]+)?(?: [a-z]+)?[…?]?$"  # A title.
)
SQL = re.compile(r"\b(?:SELECT|FROM|WHERE|JOIN|CREATE|INSERT|UPDATE|PRAGMA|ORDER BY)\b")
CODE = re.compile(r"\(\?|\\[wdsb.(]|\$[a-z]+|^import |^bold |%[sd]\b")
"""Patterns, styles and the debug log's lines."""


@dataclass(frozen=True)
class Found:
    english: str
    values: tuple[str, ...]
    """The code of each formatted value."""
    file: str
    is_required: bool
    """It reads as words for people. The others may have an entry, as a verdict or a state does."""


def marked(node):
    """The text of a string or an f-string, with the code of each value between two control characters."""
    if isinstance(node, ast.Constant):
        return node.value.replace("\0", "").replace("\1", "").replace("{}", "\0\1")
    return "".join(
        marked(part)
        if isinstance(part, ast.Constant)
        else f"\0{ast.unparse(part.value).replace('. ', '.')}\1"
        for part in node.values
    )


def is_text(node):
    return isinstance(node, ast.JoinedStr) or (isinstance(node, ast.Constant) and isinstance(node.value, str))


def texts(node, is_label=False):
    """Each string below a node, and whether it is known to be a label."""
    if isinstance(node, ast.Expr) and is_text(node.value):
        return  # A docstring.
    if is_text(node):
        yield marked(node), is_label
        for part in getattr(node, "values", ()):
            if isinstance(part, ast.FormattedValue):
                yield from texts(part.value)
        return
    called = getattr(node.func, "id", "") if isinstance(node, ast.Call) else ""
    if called == "TypeVar":
        return
    if called == "plural" and is_text(node.args[1]):
        yield "\0count\1 " + marked(node.args[1]), True
    label = node.args[LABEL_ARGUMENTS[called] :][:1] if called in LABEL_ARGUMENTS else []
    for child in ast.iter_child_nodes(node):
        is_branch = isinstance(node, ast.IfExp) and child is not node.test
        yield from texts(child, child in label or (is_label and is_branch))


def data_texts(value, field=""):
    if isinstance(value, dict):
        for name, each in value.items():
            yield from data_texts(each, name)
    elif isinstance(value, list):
        for each in value:
            yield from data_texts(each, field)
    elif isinstance(value, str):
        yield value, field in PROSE_FIELDS


def phrases(text, is_label, file, may_be_required=True):
    may_be_required = may_be_required and not SQL.search(text)
    for sentence in SENTENCE_END.split(text):
        english = VALUE.sub("{}", sentence).strip(" ,;:·")
        if re.search("[A-Za-z]{2}", english):
            is_required = (
                may_be_required and not CODE.search(english) and bool(is_label or WORDS.search(english))
            )
            yield Found(english, tuple(VALUE.findall(sentence)), file, is_required)


def found_in(package):
    for path in sorted(package.rglob("*")):
        file = path.relative_to(package).as_posix()
        if file.startswith("output/language/"):
            continue
        is_shown = not file.startswith(NOT_ON_SCREEN)
        if path.suffix == ".py":
            for text, is_label in texts(ast.parse(path.read_text())):
                yield from phrases(text, is_label, file, is_shown)
        elif path.suffix == ".toml" and is_shown:
            for text, is_prose in data_texts(tomllib.loads(path.read_text())):
                yield from phrases(text, False, file, is_prose)


def missing(found, catalogue):
    return list(
        {each.english: each for each in found if each.is_required and each.english not in catalogue}.values()
    )


def stale(found, catalogue):
    """The entries of assembled.toml never stand whole in the source."""
    assembled = tomllib.loads((PACKAGE / "output/language/zh/assembled.toml").read_text("utf-8"))
    in_source = {each.english for each in found} | set(assembled)
    return [english for english in catalogue if english not in in_source]


def main():
    found, catalogue = list(found_in(PACKAGE)), read_catalogue("zh")
    for each in missing(found, catalogue):
        print(f'{json.dumps(each.english, ensure_ascii=False)} = ""  # {each.file}', *each.values, sep=" | ")
    for english in stale(found, catalogue):
        print(f"# No longer in the source: {english}")


if __name__ == "__main__":
    main()
