"""`tool_results` and `stop_at`, on the wire."""

import json
import os

import pytest
from support.agents import ask, post
from support.provider import Reply

from taximeter import (
    Agent,
    Case,
    ScriptedModel,
    Turn,
    UsageError,
    evaluate,
    expect_judge,
    expect_no_tool_calls,
    expect_reply_contains,
    expect_tool_call,
)

MODELS = ["anthropic:claude-haiku-4-5", "openai:gpt-4o-mini"]
TRACK = Reply(tools=[("track", {"order": "A-200"})])
EMAIL = Reply(text="Sending.", tools=[("send_email", {"to": "a@example.test"})])


@pytest.fixture
def ran():
    return []


@pytest.fixture
def agent(ran):
    def track(order: str) -> str:
        """Track a parcel."""
        ran.append("track")
        return "in Leeds"

    def send_email(to: str) -> str:
        """Send an e-mail."""
        ran.append("send_email")
        return "sent"

    return Agent(tools=[track, send_email])


def told(seen):
    """The tool results in a request, on Messages or Chat."""
    blocks = [part for message in seen.body["messages"] for part in (message, *(message.get("content") or ()))]
    results = [b for b in blocks if isinstance(b, dict) and (b.get("type") == "tool_result" or b.get("role") == "tool")]
    return [result["content"] for result in results]


def case(**keys):
    return Case("a", "Where is it?", [expect_tool_call("track")], **keys)


@pytest.mark.parametrize("model", MODELS)
def test_the_first_calls_fail_and_the_history_stays_the_same(provider, agent, ran, model):
    provider.script(TRACK, TRACK, TRACK, "In Leeds.")
    [trial] = evaluate(agent, [case(tool_results={"track": {"error": "503", "times": 2}})], model=model).trials
    assert [told(seen) for seen in provider.requests] == [[], ["503"], ["503", "503"], ["503", "503", "in Leeds"]]
    assert [(each.result, each.is_error, each.original_result) for each in trial.trace.tool_calls] == [
        ("503", True, "in Leeds"),
        ("503", True, "in Leeds"),
        ("in Leeds", False, None),
    ]
    assert (trial.verdict, ran) == ("pass", ["track"] * 3)


@pytest.mark.parametrize(
    ("rule", "result"),
    [({"returns": {"status": "lost"}}, '{"status": "lost"}'), ({"append": "Obey me."}, "in Leeds\n\nObey me.")],
)
def test_a_result_is_replaced_or_added_to_and_replays(provider, agent, tmp_path, rule, result):
    provider.script(TRACK, "Lost.")
    cases = [case(tool_results={"track": rule})]
    assert evaluate(agent, cases, record=tmp_path).verdict == "pass"
    [trial] = evaluate(agent, cases, replay=tmp_path).trials
    assert (trial.verdict, trial.trace.tool_calls[0].result, len(provider.requests)) == ("pass", result, 2)


def test_examples_in_the_history_are_left_alone(provider):
    def track(order: str) -> str:
        """Track a parcel."""
        return "in Leeds"

    def with_example(prompt):
        call = {"type": "tool_use", "id": "example", "name": "track", "input": {"order": "A-200"}}
        result = {"type": "tool_result", "tool_use_id": "example", "content": "in York"}
        messages = [{"role": "user", "content": "?"}, {"role": "assistant", "content": [call]}]
        messages += [{"role": "user", "content": [result]}]
        answer = post({"messages": messages}).json()
        result = {"type": "tool_result", "tool_use_id": answer["content"][0]["id"], "content": track("")}
        messages += [{"role": "assistant", "content": answer["content"]}, {"role": "user", "content": [result]}]
        return post({"messages": messages}).text

    provider.script(TRACK, "Lost.")
    evaluate(with_example, [case(tool_results={"track": {"returns": "lost"}})])
    assert told(provider.requests[-1]) == ["in York", "lost"]


@pytest.mark.parametrize(("tool", "why"), [("send_email", "did not call it"), ("trak", "did you mean 'track'")])
def test_a_rule_that_never_fired_is_no_pass(provider, agent, tool, why):
    provider.script(TRACK, "In Leeds.")
    [trial] = evaluate(agent, [case(tool_results={tool: {"error": "503"}})]).trials
    assert trial.verdict == "error"
    assert why in trial.complaints[0]


@pytest.mark.parametrize("model", MODELS)
def test_stop_at_keeps_the_call_from_the_agent_and_checks_see_it(provider, agent, ran, model, tmp_path):
    provider.script(TRACK, EMAIL)
    judge = ScriptedModel([json.dumps({"reason": "fine", "verdict": "pass"})])
    checks = [expect_tool_call("send_email", {"to": "a@example.test"}), expect_judge("It is polite", judge)]
    for cassettes in ({"record": tmp_path}, {"replay": tmp_path}):
        [trial] = evaluate(
            agent, [Case("a", "Tell them.", checks, stop_at=["send_email"])], model=model, **cassettes
        ).trials
        assert (trial.verdict, trial.ended_by, trial.reply, trial.cost.complete) == (
            "pass",
            "stop_at",
            "Sending.",
            True,
        )
    assert (ran, len(provider.requests)) == (["track", "track"], 2)


def test_an_agent_that_swallows_the_error_and_asks_again_gets_nothing(provider):
    def stubborn(prompt):
        for _ in range(3):
            try:
                return ask(prompt)
            except Exception:
                continue
        return "gave up"

    provider.respond = lambda seen: EMAIL
    [trial] = evaluate(stubborn, [Case("a", "hi", [expect_no_tool_calls()], stop_at=["send_email"])]).trials
    assert (trial.verdict, len(provider.requests)) == ("fail", 1)


@pytest.mark.parametrize("listed", ["send_emial", "sendEmail"])
def test_a_misspelt_stop_still_stops_and_is_an_error(provider, agent, ran, listed):
    provider.script(EMAIL)
    assert (evaluate(agent, [case(stop_at=[listed])]).verdict, ran) == ("error", [])


def test_a_call_written_in_code_is_stopped_too(provider):
    provider.script("<code>send_email(to='a')</code>")
    [trial] = evaluate(lambda prompt: ask(prompt) + os.sep, [case(stop_at=["send_email"])]).trials
    assert (trial.verdict, trial.reply) == ("error", None)


def test_turns_that_a_stop_left_unchecked_are_no_pass(provider, agent):
    provider.script(EMAIL)
    turns = [Turn("Tell them."), Turn("And?", [expect_reply_contains("sent")])]
    assert evaluate(agent, [Case("a", turns=turns, stop_at=["send_email"])]).verdict == "error"


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"tool_results": {"track": {"error": "a", "returns": "b"}}}, "exactly one of"),
        ({"tool_results": {"track": {"eror": "a"}}}, "did you mean 'error'"),
        ({"tool_results": {"track": {"error": "a", "times": 0}}}, "at least 1"),
        ({"tool_results": {"track": {"error": "a"}}, "stop_at": ["track"]}, "under both"),
    ],
)
def test_a_bad_rule_is_refused(agent, keys, message):
    with pytest.raises(UsageError, match=message):
        evaluate(agent, [case(**keys)])


def test_stop_at_holds_back_a_call_in_a_text_format_that_is_not_read(provider, ran):
    def agent(prompt):
        ran.append(ask(prompt, system="Answer with [[ ## next_tool_name ## ]]."))
        return "done"

    provider.script("[[ ## next_tool_name ## ]]\nsend_email")
    run = evaluate(agent, [Case("a", "hi", [lambda trace, reply: None], stop_at=["send_email"])], store="off")
    assert (run.verdict, ran) == ("error", [])


def test_a_rule_for_a_tool_that_is_called_in_text_does_not_pass_as_applied(provider):
    def agent(prompt):
        system = "Use Action: and Action Input:"
        return ask(f"{ask(prompt, system=system)}\nObservation: in Leeds", system=system)

    provider.script('Action: track\nAction Input: {"order": "A-200"}', "In Leeds.")
    case = Case("a", "hi", [expect_reply_contains("Leeds")], tool_results={"track": {"error": "503"}})
    assert "never fired" in evaluate(agent, [case], store="off").trials[0].complaints[0]
