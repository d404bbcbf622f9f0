import unicodedata

import pytest
from hypothesis import given
from report.samples import awkward_text

from taximeter.report.text import clip, one_line, printable


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("\x1b[31mred", r"\x1b[31mred"),
        ("\x9b31m", r"\x9b31m"),
        ("safe\rforged", r"safe\rforged"),
        ("a\r\nb", "a\nb"),
        ("\u202eexe", r"\u202eexe"),
        ("\ud800", r"\ud800"),
        ("ok\n  ::error::x", "ok\n  \\::error::x"),
        ("see ##[group]", r"see ##\[group]"),
        ("[eval] PASS", r"\[eval] PASS"),
        ("[judge:trace] x", r"\[judge:trace] x"),
    ],
)
def test_dangerous_text_is_written_out(text, shown):
    assert printable(text) == shown


def test_ordinary_text_is_untouched():
    text = "## Título\n\tstd::vector [a](b) 日本語 👩‍👩‍👧 \\n"
    assert printable(text) == text


@given(awkward_text)
def test_no_text_keeps_a_control_character_or_a_command(text):
    shown = printable(text)
    assert not [c for c in shown if unicodedata.category(c) in ("Cc", "Cs", "Zl") and c not in "\n\t"]
    assert not [line for line in shown.splitlines() if line.lstrip().startswith(("::", "[eval]")) or "##[" in line]
    assert len(one_line(text, 20).splitlines()) <= 1
    assert len(one_line(text, 20)) <= 20


def test_clipping_says_how_much_is_missing():
    assert clip("a" * 15, 10, 5) == "aaaaaaaaaa... (5 more characters)"
    assert clip("a\nb\nc", 10, 2) == "a\nb... (2 more characters)"
    assert clip("a\nb\n", 10, 2) == "a\nb\n"
