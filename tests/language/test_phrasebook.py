import subprocess
import sys

import pytest

from optui.output import language
from optui.output.language.phrasebook import Phrasebook
from optui.output.table import Column

BOOK = Phrasebook(
    {
        "Memory": "内存",
        "Total": "总耗时",
        "Try again": "请重试",
        "it is damaged": "它已损坏",
        "{} row": "{0} 行",
        "{} of {}": "{0}/{1}",
        "Skipped {} of {}{}": "跳过了 {1} 的 {*0}{*2}",
        "such as {}": "例如 {0}",
        "Did you mean {}?": "是否想输入 {0}？",
        "Task Type": "",
    }
)


@pytest.mark.parametrize(
    ("english", "chinese"),
    [
        (" Memory ", " 内存 "),
        ("Total(μs)", "总耗时(μs)"),
        ("It is damaged. Try again.", "它已损坏。请重试。"),
        ("Did you mean x? Try again.\nMemory", "是否想输入 x？请重试。\n内存"),
        ("Skipped 1,200 rows of a.csv.", "跳过了 a.csv 的 1,200 行。"),
        ("Skipped 1 row of a.csv, such as 7. Try again.", "跳过了 a.csv 的 1 行，例如 7。请重试。"),
        ("3 of 8", "3/8"),
    ],
)
def test_finished_text_is_translated(english, chinese):
    assert BOOK.translate(english) == chinese


@pytest.mark.parametrize("name", ["Memory", "Total, Memory", "2 rows", "a. b", "{0} {*1}", "[b]注意 力\\1"])
def test_a_name_inside_a_message_is_left_alone(name):
    assert BOOK.translate(f"Did you mean {name}?") == f"是否想输入 {name}？"


def test_a_name_before_a_message_is_left_alone():
    assert BOOK.translate("Memory: it is damaged.") == "Memory: 它已损坏。"


@pytest.mark.parametrize("text", ["This is one of the new sentences.", "MODE=1 of 2", "Task Type", "", "."])
def test_what_is_not_known_stays_as_it_is(text):
    assert BOOK.translate(text) == text


def test_known_sentences_are_translated_around_an_unknown_one():
    assert (
        BOOK.translate("It is damaged. Well, who knows. Try again.") == "它已损坏。Well, who knows. 请重试。"
    )


@pytest.mark.parametrize(
    "output",
    [
        "RuntimeError: CUDA error: out of memory",
        'File "a.py", line 3, in f | raise X: no such row in it, or in the next',
        "CUDA out of memory. Tried to allocate 2 GiB. Try again",
    ],
)
def test_a_programs_output_is_quoted_as_it_is(output):
    language.choose("zh")
    note = f"It exited with status 1. Last lines: {output}. The whole log is in /logs/1."
    assert language.translate(note) == f"以状态码 1 退出。最后几行：{output}。完整日志位于 /logs/1。"


def test_a_programs_long_output_is_not_searched():
    output = "Skipped 1 of 2, " * 5000
    assert BOOK.translate(f"Try again.\n{output}") == f"请重试。\n{output}"


def test_only_our_own_titles_and_cells_are_translated():
    language.choose("zh")
    assert Column("name", "Name").heading == "名称"
    assert Column("metric:Name", "Name", named_by_user=True).heading == "Name"
    assert Column("name", "Name").show("copy") == "copy"
    assert Column("category", "Category", worded=True).show("copy") == "拷贝"
    owner = Column("owner", "Owner", worded=("(no operator)",))
    assert [owner.show("copy"), owner.show("(no operator)")] == ["copy", "(无算子)"]


def test_english_loads_no_catalogue():
    code = (
        "import sys, optui.tui.app; from optui.output.language import translate; translate('Name');"
        "print([name for name in sys.modules if name.startswith('optui.output.language.')])"
    )
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "[]\n"
