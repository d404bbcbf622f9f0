import json
import sys
from pathlib import Path

import pytest

from taximeter import UsageError
from taximeter.errors import warn_once
from taximeter.evals.suites.imports import import_object
from taximeter.run.options import Options
from taximeter.run.plan import Plan

HERE = Path()
CASES = "cases: [{name: a, prompt: b, checks: [no_tool_calls]}]\n"


@pytest.mark.parametrize("first", ["agent.py:state", "checks.py:state", "agent:state"])
def test_a_file_is_executed_once_whoever_asks(write, first):
    write("agent.py", "state = []")
    write("checks.py", "from agent import state")
    state = import_object(first, HERE)
    assert all(import_object(ref, HERE) is state for ref in ("agent.py:state", "checks.py:state", "agent:state"))


def test_two_suites_each_get_their_own_modules(write):
    for name in "ab":
        write(f"{name}/agent.py", f"state = ['{name}']")
        write(f"{name}/toolbox/__init__.py", "")
        write(f"{name}/toolbox/db.py", f"name = '{name}'")
        write(f"{name}/checks.py", "from agent import state\nfrom toolbox.db import name")
    states = [import_object("agent.py:state", Path(name)) for name in "ab"]
    assert states == [["a"], ["b"]]
    for name, state in zip("ab", states, strict=True):
        assert import_object("checks.py:state", Path(name)) is state
        assert import_object("checks.py:name", Path(name)) == name


def test_a_file_in_a_package_can_import_relatively(write):
    write("shop/__init__.py", "")
    write("shop/stock.py", "items = []")
    write("shop/clerk.py", "from .stock import items")
    assert import_object("shop/clerk.py:items", HERE) is import_object("shop.stock:items", HERE)


def test_a_packages_own_modules_hide_no_library(write, monkeypatch):
    monkeypatch.delitem(sys.modules, "colorsys", raising=False)
    write("app/__init__.py", "")
    write("app/colorsys.py", "")
    write("app/paint.py", "from colorsys import rgb_to_hsv")
    assert import_object("app/paint.py:rgb_to_hsv", HERE)(0, 0, 0) == (0, 0, 0)


def test_a_file_named_like_a_library_does_not_replace_it(write):
    assert import_object(write("json.py", "x = 1") + ":x", HERE) == 1
    assert sys.modules["json"] is json


@pytest.mark.parametrize(
    ("source", "ref", "message"),
    [
        ("agent = 1", "agent.py:agnet", "agent.py has no 'agnet'; did you mean 'agent'"),
        ("agent = 1", "agnt.py:agent", "agnt.py: no such file; did you mean 'agent.py'"),
        ("agent = 1", "no_such.module:agent", "cannot import no_such.module: ModuleNotFoundError"),
        ("x = 1\ndef (", "agent.py:agent", "agent.py:2: SyntaxError"),
        ("import json\njson.loads('')", "agent.py:agent", "agent.py:2: JSONDecodeError"),
        ("x = 1\nimport no_such_library", "agent:agent", "agent.py:2: ModuleNotFoundError"),
        ("raise SystemExit(3)", "agent.py:agent", "agent.py:1: SystemExit: 3"),
        ("import taximeter\ntaximeter.expect_judge('')", "agent.py:agent", "agent.py:2: the criterion is blank"),
    ],
)
def test_a_failure_names_the_users_file_and_line(write, source, ref, message):
    write("agent.py", source)
    with pytest.raises(UsageError, match=f"^{message}"):
        import_object(ref, HERE)


def test_the_agents_file_waits_for_the_run_even_if_it_holds_the_setup(load, write):
    write("agent.py", "open('imported', 'w').close()\nagent = []\ndef reset(): agent.append('reset')")
    suite = load(CASES + "agent: agent.py:agent\nsetup: agent.py:reset")
    assert not Path("imported").exists()
    agent = suite.load_agent()
    suite.cases[0].setup()
    assert agent == ["reset"]


def test_a_misspelt_setup_is_found_before_any_trial(load, write):
    write("agent.py", "agent = 1\ndef reset(): pass")
    message = "^suite.yaml:2: .*did you mean 'reset'"
    with pytest.raises(UsageError, match=message):
        Plan.of([load(CASES + "setup: agent.py:rest\nagent: agent.py:agent")], Options())
    with pytest.raises(UsageError, match=message):
        Plan.of([load(CASES + "setup: agent.py:rest\ncommand: x")], Options())


def test_a_users_check_is_named_with_or_without_the_python_key(load, write):
    write("checks.py", "def mine(trace, reply): pass")
    first, second = load("checks: [checks.py:mine, python: checks.py:mine]").shared_checks
    assert first is second is import_object("checks.py:mine", HERE)


def test_a_python_suite_is_its_modules_variables(load, write):
    write("checks.py", "")
    source = """
        import checks
        version, timeout = "3.1", 9
        def agent(prompt): return prompt.upper()
        cases = [{"name": "a", "prompt": "b", "checks": ["no_tool_calls"]}]
    """
    suite = load(source, "suite.py")
    assert (suite.load_agent()("hi"), suite.cases[0].timeout, suite.shared_checks) == ("HI", 9, ())


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("cases = [\n  {'name': 'a', 'prompt': 'b'},\n]", "2: 'a' has no checks"),
        ("cases = []\ntimeout = 'soon'", "2: timeout must be a number"),
        ("agent = print", "1: a suite is needed, and this file has no `cases`"),
    ],
)
def test_a_mistake_in_a_python_suite_has_a_line(load, source, message):
    with pytest.raises(UsageError, match=f"^suite.py:{message}"):
        load(source, "suite.py")


@pytest.mark.parametrize(("keywords", "warnings"), [("", 1), (", 'stop_at': stop_at", 0)])
def test_a_stop_at_of_the_module_that_no_case_has_gets_a_warning(load, capsys, keywords, warnings):
    warn_once.cache_clear()
    case = f"{{'name': 'a', 'prompt': 'b', 'checks': ['no_tool_calls']{keywords}}}"
    load(f"stop_at, tool_results = ['refund'], []\ncases = [{case}]", "suite.py")
    assert capsys.readouterr().err.count("has no effect") == warnings
