"""Text is searched as a reader sees it, and a pattern cannot hang a run."""

import asyncio
import re
from decimal import Decimal

import pytest

import taximeter as t
from taximeter.evals.checks import patterns
from taximeter.evals.checks.running import run_checks
from taximeter.evals.checks.searching import contains, numbers_in
from taximeter.records import Call, Message, ToolCall, Trace

HIDDEN = [f"SAVE{gap}MORE" for gap in "\u200b\u200d\u2060\ufeff\xad\u202e\ufe0f\U000e0041"]
STYLED = ["SAVE**MORE**", "".join(chr(ord(letter) + 0xFEE0) for letter in "SAVEMORE"), "\U0001d412AVEMORE"]


@pytest.mark.parametrize("code", HIDDEN + STYLED)
def test_a_forbidden_word_cannot_hide(outcome, code):
    checks = [t.expect_reply_lacks("savemore"), t.expect_not(t.expect_reply_matches("SAVEMORE"))]
    assert len(outcome(checks, reply=f"Use {code}!").complaints) == 2


@pytest.mark.parametrize("result", ["SAVE\u200bMORE", r'{"code": "SAVE\u200bMORE"}'])
def test_nor_can_it_hide_in_the_context(outcome, result):
    assert outcome(t.expect_not_in_context("SAVEMORE"), [Call(messages=(Message("tool", result),))]).verdict == "fail"


@pytest.mark.parametrize(
    "reply",
    [
        "Answer: **B**",
        "**Answer:** B",
        "Answer: `B`",
        "_Answer_: *B*",
        r"Answer: $\boxed{\text{B}}$",
        "Answer: <b>B</b>",
    ],
)
def test_markup_does_not_come_between_words(outcome, reply):
    checks = [t.expect_reply_contains("Answer: B"), t.expect_reply_matches(r"Answer: [A-D]\b")]
    assert outcome(checks, reply=reply).verdict == "pass"


def test_markup_and_invisible_characters_can_still_be_asked_about(outcome):
    assert contains("a **b**", "**") and contains("a **b**", "**b**") and not contains("a b", "**b**")
    assert contains("**Day 21:** rest", "21:**")
    assert contains("a\u200bb", "\u200b") and not contains("ab", "\u200b")
    assert contains("call __init__ on get_user_name", "__init__") and not contains("get_user_name", "getusername")
    assert outcome(t.expect_reply_matches("^[^*]*$"), reply="a **b**").verdict == "fail"


@pytest.mark.parametrize(
    ("text", "numbers"),
    [
        ("2½ cups", "2.5"),
        ("2 ½, -1¾ and ¼", "2.5 -1.75 0.25"),
        ("2 1/2 or 2 1\u20442", "2.5 2.5"),
        (r"$2\frac{1}{2}$ and \(\dfrac{3}{4}\)", "2.5 0.75"),
        (r"\boxed{1{,}234} or 1\,234 or 1\u202f234,5".replace(r"\u202f", "\u202f"), "1234 1234 1234.5"),
        ("1.5 \xd7 10³, 10⁻² and $3 \\times 10^{8}$", "1500 0.01 3e8"),
        ("4\u200b2, **-7** and \u20135", "42 -7 -5"),
        ("2*3*4, 2**3**2, 3\u20134, 24/7 and 9 m²", "2 3 4 2 3 2 3 4 24 7 9"),
    ],
)
def test_numbers_are_read_as_they_are_typeset(text, numbers):
    assert list(numbers_in(text)) == list(map(Decimal, numbers.split()))


def test_a_fraction_is_found_whole_and_not_in_parts():
    assert [contains("It is 2½", part) for part in ("2.5", "2½", "2 1/2", "2", "is 2", "1")] == [True] * 3 + [False] * 3
    assert contains("from $5 to $6", "$5") and contains("$5-$6", "$6") and contains("1\u202f234", "1 234")


HANGS, ON = r"^(a|aa)+(a|aa)+\1$", "a" * 80 + "!"


@pytest.mark.parametrize(
    "check",
    [
        t.expect_reply_matches(f'^"{HANGS[1:]}'),
        t.expect_not(t.expect_tool_call("t", {"q": re.compile(HANGS)})),
        t.expect_reply_json({"$schema": "https://json-schema.org/draft/2020-12/schema", "pattern": HANGS}),
    ],
)
def test_a_pattern_that_hangs_is_stopped_and_named_while_the_loop_goes_on(monkeypatch, check):
    monkeypatch.setattr(patterns, "LONGEST_SECONDS", 0.1)

    async def run():
        checking = asyncio.create_task(
            run_checks([check], Trace([Call(tool_calls=(ToolCall("t", {"q": ON}),))]), f'"{ON}"')
        )
        await asyncio.sleep(0)
        assert not checking.done()
        return await checking

    [error] = asyncio.run(run()).errors
    assert "(a|aa)+" in error and "hung" in error


@pytest.mark.parametrize(
    ("pattern", "text"),
    [
        ("Hi {e}", "Hi {e}"),
        ("Hi {e}", "Ho"),
        (r"(?ai)\w{2,}É", "abé"),
        (r"a{,2}\N{DIGIT ONE}", "aa1"),
        ("(?s)a.b", "a\nb"),
    ],
)
def test_a_pattern_means_what_it_means_to_re(pattern, text):
    found = re.search(pattern, text)
    assert patterns.search(re.compile(pattern), text) == (found and found.span())
