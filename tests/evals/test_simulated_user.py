import json
import shlex

import pytest
from support.agents import CALL_A, ask
from support.provider import Failure
from typer.testing import CliRunner

from taximeter import Agent, Case, ScriptedModel, UsageError, evaluate, expect_max_calls, expect_reply_contains
from taximeter.cli.app import build_app

USER_MODEL = "openai:gpt-4o-mini"
LEAVES = ["[DONE]", "DONE: It was refunded."]


def case(user_says, checks=None, **keys):
    user = {"goal": "Get a refund", "knows": {"email": "a@example.test"}, "model": ScriptedModel(user_says), **keys}
    return Case("refund", checks=checks or [expect_reply_contains("Refunded")], user=user)


def prompts(trial):
    return [turn.prompt for turn in trial.turns]


def test_it_talks_until_it_is_done_and_checks_never_see_its_calls(provider):
    provider.script("Your e-mail?", "Refunded.")
    checks = [expect_reply_contains("Refunded"), expect_max_calls(2)]
    [trial] = evaluate(Agent(), [case(["Refund me.", 'User: "a@example.test"', *LEAVES], checks)]).trials
    assert (trial.verdict, trial.ended_by, prompts(trial)) == ("pass", "user", ["Refund me.", "a@example.test"])
    assert trial.notes == ("the simulated user left: It was refunded.",)
    assert [call.role for call in trial.trace] == ["user", "agent", "user", "agent", "user", "user"]
    assert trial.trace.cost_by_agent()["main"].dollars == 2 * CALL_A
    assert ["a@example.test" in call.system for call in trial.trace if call.role == "user"] == [False, True, True, True]


def test_it_takes_a_second_look_before_it_leaves(provider):
    provider.script("Shall I go ahead?", "Refunded.")
    [trial] = evaluate(Agent(), [case(["Refund me.", "Yes. [DONE]", "WAITING: Yes, go ahead.", *LEAVES])]).trials
    assert (trial.verdict, prompts(trial)) == ("pass", ["Refund me.", "Yes, go ahead."])


def test_it_takes_a_second_look_before_it_repeats_itself(provider):
    provider.script("Refunded.")
    [trial] = evaluate(Agent(), [case(["Refund me.", "Refund me.", "DONE: It was refunded."])]).trials
    assert (trial.ended_by, prompts(trial)) == ("user", ["Refund me."])


def test_a_decision_after_a_preamble_is_not_sent_to_the_agent(provider):
    provider.script("Refunded.")
    leaving = "The conversation is over. DONE: It was refunded."
    [trial] = evaluate(Agent(), [case(["Refund me.", leaving, leaving])]).trials
    assert (prompts(trial), trial.notes) == (["Refund me."], ("the simulated user left: It was refunded.",))


def test_running_out_of_turns_is_said(provider):
    provider.respond = lambda seen: "Refunded, soon."
    run = evaluate(Agent(), [case(["Well?", "And now?", "Still?"], max_turns=2)])
    assert (run.trials[0].ended_by, len(run.trials[0].turns)) == ("max_turns", 2)
    assert "ran out of turns" in run.notes[0]


@pytest.mark.parametrize(
    "says", [["[DONE]"], ["Assistant: Hello"], [RuntimeError("down")], [{"stop_reason": "refusal"}]]
)
def test_its_faults_are_errors(provider, says):
    [trial] = evaluate(Agent(), [case(says)]).trials
    assert (trial.verdict, trial.traceback, provider.requests) == ("error", None, [])
    assert trial.complaints[0].startswith("the simulated user ")


def test_an_agent_with_no_memory_is_refused():
    with pytest.raises(UsageError, match="has a simulated user, but ask cannot remember"):
        evaluate(ask, [case([])])


def test_it_has_its_own_model_replays_and_is_saved_as_a_script(provider, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "refund_bot.py").write_text("from taximeter import Agent\nagent = Agent()\n")
    (tmp_path / "suite.yaml").write_text(
        f"agent: refund_bot.py:agent\nuser_model: {USER_MODEL}\ncases:\n"
        "  - name: refund\n    user: {goal: Get a refund}\n    checks: [{reply_number: {value: 1.50}}]\n"
    )

    def taximeter(line):
        return CliRunner().invoke(build_app(), shlex.split(line), catch_exceptions=False)

    provider.script("Refund me: now", Failure(529), "Which order?", "A-200", "Refunded $1.50.", *LEAVES)
    assert taximeter("eval suite.yaml --model anthropic:claude-sonnet-4-5 --record c").exit_code == 0
    bought = len(provider.requests)
    report = json.loads(taximeter("eval suite.yaml --model anthropic:claude-sonnet-4-5 --replay c --json -").stdout)
    [trial] = report["cases"][0]["trials"]
    assert (report["verdict"], len(provider.requests)) == ("pass", bought)
    assert {(call["role"], call["model"][:6]) for call in trial["trace"]} == {("user", "gpt-4o"), ("agent", "claude")}

    assert taximeter("save last refund --name scripted").exit_code == 0
    provider.script("Which order?", "Refunded $1.50.")
    report = json.loads(taximeter("eval suite.yaml -k scripted --json -").stdout)
    [trial] = report["cases"][0]["trials"]
    assert ([turn["prompt"] for turn in trial["turns"]], trial["verdict"]) == (["Refund me: now", "A-200"], "pass")
    assert [check["name"] for check in trial["checks"]] == ["reply_number: 1.50"]
