"""`taximeter save`: which suite gets the case, and under what name."""

from pathlib import Path

import pytest
from typer.testing import CliRunner

from taximeter import UsageError
from taximeter.cli.app import build_app
from taximeter.evals.suites.load import load_suite

BOT = """
from taximeter import Agent, ScriptedModel
agent = Agent(ScriptedModel(["Hello"]))
cases = [{"name": "greets", "prompt": "Hi", "checks": ["no_tool_calls"]}]
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("greeter.py").write_text(BOT)


def taximeter(*words):
    return CliRunner().invoke(build_app(), words, catch_exceptions=False)


def write_suite(path, *names):
    cases = "".join(f"  - {{name: {name}, prompt: Hi, checks: [no_tool_calls]}}\n" for name in names)
    Path(path).write_text(f"agent: greeter.py:agent\ncases:\n{cases}")


def names_in(path):
    return [case.name for case in load_suite(path).cases]


def test_a_python_suites_trial_goes_to_suite_yaml_and_a_taken_name_gets_its_number():
    Path("suite.yaml").write_text("cases: []\n")
    taximeter("eval", "greeter.py")
    assert "suite.yaml needs an agent" in taximeter("save", "last").stdout
    taximeter("save", "last")
    assert names_in("suite.yaml") == ["greets", "greets (trial 1)"]
    with pytest.raises(UsageError, match="already has a case named 'greets'"):
        taximeter("save", "last", "--name", "greets")


@pytest.mark.parametrize(("part", "saved"), [("own", "own (trial 1)"), ("b - c.yaml: both", "both (trial 1)")])
def test_of_several_suites_the_one_that_holds_the_case_gets_it(part, saved):
    write_suite("a.yaml", "both")
    write_suite("b - c.yaml", "both", "own")
    taximeter("eval", "a.yaml", "b - c.yaml", "-k", "o")
    assert "needs an agent" not in taximeter("save", "last", part).stdout
    assert (names_in("a.yaml"), names_in("b - c.yaml")) == (["both"], ["both", "own", saved])


def test_a_run_of_several_cases_asks_for_a_name():
    write_suite("a.yaml", "one", "two")
    taximeter("eval", "a.yaml")
    with pytest.raises(UsageError, match="has 2 cases; name one"):
        taximeter("save", "last")


SHOP = """
from taximeter import Agent, ScriptedModel, ToolCall

def stock() -> str:
    "Count the mugs."
    return "17"

def pay() -> str:
    "Take the money."
    open("paid", "w").close()
    return "paid"

def shelf():
    return {}

agent = Agent(ScriptedModel([ToolCall("stock"), ToolCall("pay"), "Done."]), tools=[stock, pay])
"""


@pytest.mark.parametrize("target", ["a.yaml", "other.yaml"])
@pytest.mark.parametrize(("shared", "own"), [("stop_at: pay", ""), ("", "stop_at: pay,")])
def test_a_saved_case_keeps_its_scene_so_a_stopped_tool_still_does_not_run(target, shared, own):
    Path("till.py").write_text(SHOP)
    Path("other.yaml").write_text("agent: till.py:agent\n")
    scene = "tool_results: {stock: {returns: none}}, fixture: till.py:shelf"
    case = f"{{name: 7, prompt: Buy, {own} {scene}, checks: [{{tool_call: pay}}]}}"
    Path("a.yaml").write_text(f"agent: till.py:agent\n{shared}\ncases:\n  - {case}\n")
    taximeter("eval", "a.yaml")
    taximeter("save", "last", "--suite", target)
    assert taximeter("eval", target).exit_code == 0 and not Path("paid").exists()
    saved = load_suite(target).cases[-1]
    assert (saved.tool_results, bool(saved.fixture)) == ({"stock": {"returns": "none"}}, target == "a.yaml")


def test_a_simulated_conversation_keeps_the_check_of_the_turn_that_failed(provider):
    turns = "[{prompt: Hi, checks: [{reply_contains: Bye}]}, Thanks]"
    case = f"{{name: rude, turns: {turns}, user: {{goal: Leave}}, checks: [no_tool_calls]}}"
    Path("a.yaml").write_text(f"agent: greeter.py:agent\ncases:\n  - {case}\n")
    taximeter("eval", "a.yaml")
    taximeter("save", "last", "--name", "again")
    assert taximeter("eval", "a.yaml", "-k", "again").exit_code == 1
