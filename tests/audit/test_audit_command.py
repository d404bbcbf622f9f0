import json
import os
import signal
import sys
import threading
from decimal import Decimal
from pathlib import Path

import pytest
from support.provider import Reply

from taximeter.audit import consent
from taximeter.errors import UsageError
from taximeter.store.reader import Store


@pytest.mark.parametrize("typed", ["", "n\n", "\n", "yellow\n"])
def test_nothing_runs_without_a_yes(project, provider, typed):
    project.suite()
    result = project.audit(typed=typed)
    assert (result.code, provider.requests, project.tools_run) == (2, [], [])
    assert "first a clean pass of 1 case" in result.text
    assert not Path(os.environ["TAXIMETER_DIR"]).exists()


def test_the_plan_comes_from_the_stored_run_with_its_cost(project, provider):
    project.suite({}, {"name": "greets", "prompt": "Hello"})
    project.evaluate()
    provider.requests.clear()
    result = project.audit(typed="")
    assert (result.code, provider.requests) == (2, [])
    assert f"plan: 3 sabotages, from stored run {Store.open().load().id}" in result.text
    assert "hide the tool 'calculator': 1 case ('sums')" in result.text
    assert "3 to 4 trials, estimated cost $0.002735 to $0.003829" in result.text
    assert project.audit(typed="y\n").cost == Decimal("0.003282")


def test_only_changed_cases_get_a_clean_pass(project):
    project.suite({}, {"name": "greets", "prompt": "Hello"})
    project.evaluate()
    project.suite({}, {"name": "greets", "prompt": "Good day"})
    assert "as they are now: 'greets'\n" in project.audit(typed="").text


def test_a_piped_yes_stands_for_both_questions(project):
    project.suite()
    assert project.audit(typed="y\n").code == 1


def test_a_clean_pass_is_kept_when_the_sabotages_are_declined(project, provider):
    project.suite()
    result = project.audit(typed="y\nn\n")
    assert (result.code, result.cost, provider.billed_calls) == (2, provider.bill, 2)
    assert "clean pass" not in project.audit(typed="").text


def test_answers_are_read_from_a_real_pipe_one_at_a_time(monkeypatch):
    reading, writing = os.pipe()
    monkeypatch.setattr(consent, "_PIPE_SECONDS", 0)
    with os.fdopen(reading) as pipe, os.fdopen(writing, "wb", buffering=0) as left_open:
        left_open.write(b"y\nn\n")
        monkeypatch.setattr(sys, "stdin", pipe)
        assert [consent._piped_line() for _ in range(3)] == ["y\n", "n\n", ""]


def test_an_agent_that_calls_a_model_on_import_waits_for_consent_too(project, provider):
    Path("eager.py").write_text(
        "import openai\nfrom taximeter import Agent\n"
        "openai.OpenAI().responses.create(model='gpt-4o-mini', input='x')\nagent = Agent()\n"
    )
    project.suite(agent="eager.py:agent")
    with pytest.raises(UsageError, match="calls a model as it is imported"):
        project.audit(typed="")
    assert provider.requests == []
    assert project.audit().cost == provider.bill == Store.open().load().cost.dollars


def test_failing_and_flaky_cases_are_left_out(project, provider):
    project.suite({"prompt": "Hi"}, {"name": "wrong", "checks": [{"reply_contains": "43"}]})
    provider.script("42", "41")
    project.evaluate("--trials", "2", "-j", "1")
    provider.requests.clear()
    result = project.audit()
    assert (result.code, provider.requests) == (3, [])
    assert [each["reason"][:11] for each in result.report["not_auditable"]] == ["it is flaky", "it fails wi"]


def test_one_budget_covers_the_clean_pass_and_the_sabotages(project, provider):
    project.suite({"checks": [{"tool_call": "calculator"}]})
    result = project.audit("--budget", "0.0016", "-j", "1")
    assert (result.code, provider.billed_calls, result.cost) == (3, 3, provider.bill)
    assert list(result.outcomes.values()) == ["noticed", "undecided", "undecided"]
    assert "stopped: the budget of $0.001600 is used up" in result.text


def test_ctrl_c_reports_what_finished(project, provider, interruptible):
    def respond(seen):
        if len(provider.requests) < 4:
            return project.able(seen)
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        return Reply(hold=threading.Event())

    provider.respond = respond
    project.suite()
    result = project.audit("-j", "1")
    assert (result.code, list(result.outcomes.values())) == (130, ["unnoticed", "undecided", "undecided"])
    stored = Store.open().load()
    assert (stored.stop.cause, stored.cost.calls, stored.cost.unknown) == ("interrupted", 4, 1)


def test_it_is_stored_as_one_run_that_show_and_cost_read(project, provider):
    project.suite()
    project.audit()
    assert "in the checks of" in project.run("show").output
    assert [(run.kind, run.cost.calls) for run in Store.open().runs()] == [("audit", provider.billed_calls)]
    assert "UNNOTICED hide the tool 'calculator'" in project.run("show").output
    assert "(no data)" in project.run("show", "spoil").output
    assert f"${provider.bill:.6f}" in project.run("cost").output


def test_a_store_without_text_keeps_no_suggested_check(project):
    project.suite()
    project.audit("--store", "no-text")
    findings = Store.open().load().findings
    assert ("unnoticed", "hide the tool 'calculator'") in [(each.outcome, each.sabotage) for each in findings]
    assert not any(each.advice for each in findings)


def test_json_can_have_stdout_to_itself(project):
    project.suite()
    result = project.run("audit", "suite.json", "--yes", "--json", "-", "--store", "off")
    assert json.loads(result.stdout)["verdict"] == "fail"
    assert not Path(os.environ["TAXIMETER_DIR"]).exists()


def test_a_name_cannot_drive_the_terminal(project):
    project.suite({"checks": [{"reply_contains": "43\x1b[2J"}]}, side_effects=["\x1b[2J"])
    text = project.audit().text
    assert "\x1b" not in text
    assert "\\x1b[2J" in text
