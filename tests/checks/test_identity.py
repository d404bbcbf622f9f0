import re
import runpy
from functools import partial

import pytest

from taximeter.evals.cases import Case, Turn
from taximeter.evals.checks.identity import fingerprint
from taximeter.evals.checks.limits import expect_max_cost
from taximeter.evals.checks.logic import expect_not
from taximeter.evals.checks.reply import expect_reply_contains, expect_reply_lacks
from taximeter.evals.checks.tools import expect_tool_call

SOURCE = "def check(trace, reply):\n    return None if 'é' in reply else f'{reply!r}'\n"


def of(*checks):
    return fingerprint(Case("name", "prompt", checks))


def says(*words):
    return lambda trace, reply: None if words[0] in reply else "no"


class Shorter:
    def __init__(self, limit):
        self.limit = limit

    def __call__(self, trace, reply):
        return None if len(reply) < self.limit else "long"


@pytest.fixture
def from_source(tmp_path):
    def load(source):
        path = tmp_path / f"{len(list(tmp_path.iterdir()))}.py"
        path.write_bytes(source.encode())
        return runpy.run_path(str(path))["check"]

    return load


def test_fingerprints_in_saved_baselines_stay_valid(from_source):
    built_in = expect_not(expect_tool_call("t", {"a": re.compile("x"), "b": [1, None]})), expect_max_cost(0.01)
    assert of(*built_in, from_source(SOURCE)) == "970768531d6a"


def test_it_changes_with_prompts_and_checks():
    check = expect_reply_contains("a")
    prints = [
        *map(of, [check, expect_reply_contains("b"), expect_reply_lacks("a"), expect_not(check)]),
        *map(of, [says("a"), says("b"), says({"a"}), Shorter(1), Shorter(2), partial(says, 1), partial(says, 2)]),
        fingerprint(Case("name", "other", [check])),
        fingerprint(Case("name", turns=[Turn("prompt", [check])])),
    ]
    assert len(set(prints)) == len(prints)


def test_it_ignores_what_does_not_change_the_question():
    assert of(expect_max_cost(0.5)) == fingerprint(
        Case("b", "prompt", [expect_max_cost("0.50")], tags=["x"], timeout=3)
    )
    assert of(expect_tool_call("t", {"a": 1, "b": 2})) == of(expect_tool_call("t", {"b": 2, "a": 1}))
    assert of(says("a", object())) == of(says("a", object()))


def test_a_function_is_known_by_its_source_wherever_it_is(from_source):
    assert of(from_source(SOURCE)) == of(from_source(f"# moved\n\n{SOURCE}".replace("\n", "\r\n")))
    assert of(from_source(SOURCE)) != of(from_source(SOURCE.replace(" in ", " not in ")))


def test_a_check_that_keeps_notes_keeps_its_fingerprint():
    notes = []

    def check(trace, reply):
        notes.append(check)

    before = of(check)
    check(None, "")
    assert of(check) == before
