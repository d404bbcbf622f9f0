"""Runs every example in docs/reference/checks.md."""

import json
import re

import pytest
from support.markdown import DOCS, code_blocks

import taximeter
from taximeter.evals.cases import Case
from taximeter.evals.checks.identity import fingerprint
from taximeter.evals.checks.judge import Judge
from taximeter.evals.checks.trial_trace import TimedTrace
from taximeter.evals.suites.forms import CHECK_NAMES
from taximeter.evals.suites.load import load_suite
from taximeter.models.scripted import ScriptedModel
from taximeter.records import Message, ToolCall

PAGE = (DOCS / "reference" / "checks.md").read_text(encoding="utf-8")
EXAMPLES = re.findall(r"^\| `(.+?)` \| `(.+?)` \|", PAGE, re.MULTILINE)
OWN_CHECK = code_blocks("checks.md", "python")[0].text


def test_every_check_has_an_example():
    assert {in_file.partition(":")[0] for in_file, _ in EXAMPLES} == set(CHECK_NAMES)


@pytest.mark.parametrize(("in_file", "in_python"), EXAMPLES)
def test_both_forms_are_the_same_check_and_hold(tmp_path, monkeypatch, call, outcome, in_file, in_python):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(Judge, "resolve", lambda judge: ScriptedModel(['{"verdict": "pass"}']))
    (tmp_path / "checks.py").write_text(OWN_CHECK)
    (tmp_path / "suite.yaml").write_text(f"checks:\n  - {in_file}\n")
    names = {"re": re} | {name: getattr(taximeter, name) for name in taximeter.__all__ if name.startswith("expect_")}
    exec(compile(OWN_CHECK, tmp_path / "checks.py", "exec"), names)
    checks = [*load_suite(tmp_path / "suite.yaml").shared_checks, eval(in_python, names)]

    request = {"messages": (Message("user", "Book a hotel"),), "cache_read_tokens": 200}
    search = call(ToolCall("search", {"q": "paris hotels", "n": 5}, result="Lutetia, Ritz"), **request)
    book = call(ToolCall("book", {"hotel": "Lutetia"}, result="B-1234"), compacted=True, **request)
    reply = json.dumps({"hotel": "Lutetia", "booking": "B-1234", "price": 1180})
    assert outcome(checks, TimedTrace([search, book], 3), reply).verdict == "pass"
    assert len({fingerprint(Case("", "", [check])) for check in checks}) == 1
