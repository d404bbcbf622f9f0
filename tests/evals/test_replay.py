import contextlib
import json
import os
import threading
from decimal import Decimal

import openai
import pytest
from support.agents import ASSISTANT_CASES, CALL_A, ask, assistant, calculator, greetings, one_call, post, two_calls
from support.provider import ANTHROPIC_KEY, GREETING, Failure, Reply
from support.provider import assistant as by_rule

from taximeter import Agent, Case, UsageError, evaluate, expect_judge, expect_max_cost, expect_no_tool_calls


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "cassettes"


def contents(folder):
    return {path.name: path.read_text() for path in folder.rglob("*.json")}


def test_replay_needs_no_key_sends_nothing_and_spends_nothing(provider, folder, monkeypatch):
    recorded = evaluate(assistant(), ASSISTANT_CASES, record=folder)
    provider.requests.clear()
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    monkeypatch.setenv("ANTHROPIC_BASE_URL", provider.url.replace("127.0.0.1", "localhost"))
    run = evaluate(assistant(), ASSISTANT_CASES, replay=folder)
    assert (run.verdict, provider.requests) == ("pass", [])
    assert (run.cost.dollars, run.cost.spent) == (recorded.cost.spent, 0)


def test_checks_use_the_recorded_cost(provider, folder):
    evaluate(one_call, greetings(1), record=folder)
    assert evaluate(one_call, [Case("case 1", "hello 1", [expect_max_cost(0.0005)])], replay=folder).verdict == "fail"


def test_each_trial_has_its_own_recording(provider, folder):
    provider.script("a", "b", "c")
    evaluate(one_call, greetings(1), trials=3, concurrency=1, record=folder)
    run = evaluate(one_call, greetings(1), trials=4, replay=folder)
    assert [trial.reply for trial in run.trials] == ["a", "b", "c", None]
    assert "has no trial 4" in run.trials[3].complaints[0]


def test_a_changed_tool_description_is_a_miss_that_names_the_field(provider, folder):
    evaluate(Agent(tools=[calculator]), greetings(1), record=folder)

    def reworded(expression: str) -> str:
        """Multiply any numbers."""

    reworded.__name__ = "calculator"
    run = evaluate(Agent(tools=[reworded]), greetings(1), replay=folder)
    [complaint] = run.trials[0].complaints
    assert (run.exit_code, len(provider.requests)) == (3, 1)
    assert "at tools[0].description" in complaint and "two numbers" in complaint and "any numbers" in complaint


def test_an_agent_cannot_swallow_a_miss(provider, folder):
    def agent(prompt):
        with contextlib.suppress(Exception):
            ask("something else")
        return ask(prompt)

    evaluate(one_call, greetings(1), record=folder)
    assert evaluate(agent, greetings(1), replay=folder).trials[0].verdict == "error"


def test_ignored_patterns_may_be_named_after_recording(provider, folder):
    evaluate(lambda prompt: ask(f"Today is 2026-01-01. {prompt}"), greetings(1), record=folder)

    def later(prompt):
        return ask(f"Today is 2027-02-03. {prompt}")

    assert evaluate(later, greetings(1), replay=folder).verdict == "error"
    assert evaluate(later, greetings(1), replay=folder, replay_ignore=[r"\d{4}-\d\d-\d\d"]).verdict == "pass"


def test_recording_again_buys_only_what_changed_and_leaves_the_rest_untouched(provider, folder):
    evaluate(one_call, greetings(2), record=folder)
    before = contents(folder)
    run = evaluate(one_call, greetings(3), record=folder)
    assert (len(provider.requests), run.cost.spent) == (3, CALL_A)
    assert "saved $0.001094" in run.notes[0]
    assert before.items() < contents(folder).items()
    assert evaluate(one_call, greetings(3), record=folder, rerecord=True).cost.spent == 3 * CALL_A


def test_a_recording_that_is_cut_short_loses_nothing(provider, folder):
    evaluate(two_calls, greetings(1), record=folder)
    provider.respond = lambda seen: Failure(401)
    evaluate(lambda prompt: ask("new"), greetings(1), record=folder)
    assert evaluate(two_calls, greetings(1), replay=folder).verdict == "pass"


def test_streams_judges_and_free_endpoints_replay(provider, folder):
    def agent(prompt):
        messages = [{"role": "user", "content": prompt}]
        counted = post({"messages": messages}, "/v1/messages/count_tokens").json()["input_tokens"]
        with openai.OpenAI() as client:
            stream = client.chat.completions.create(model="gpt-4o-mini", messages=messages, stream=True)
            return "".join(chunk.choices[0].delta.content or "" for chunk in stream) + str(counted)

    provider.gzip = True
    provider.script(GREETING, '{"reason": "It greets.", "verdict": "pass"}')
    cases = [Case("polite", "hi", [expect_judge("It is polite.")])]
    evaluate(agent, cases, record=folder)
    run = evaluate(agent, cases, replay=folder)
    assert (run.verdict, run.trials[0].reply) == ("pass", f"{GREETING}312")
    assert [seen.api for seen in provider.requests] == ["count_tokens", "chat", "messages"]
    assert run.cost.dollars == provider.bill


def test_parallel_subagents_replay_whatever_their_order(provider, folder):
    def respond(seen):
        if "research" in seen.tools and not seen.results:
            return Reply(tools=[("research", {"question": f"topic {n}"}) for n in range(4)])
        reply = by_rule(seen)
        return Reply(reply.text, reply.tools, delay=0.03 if seen.prompt == "topic 0" else 0)

    provider.respond = respond
    cases = [Case("many", "go", [expect_max_cost(1)])]
    evaluate(assistant(), cases, record=folder)
    before = contents(folder)
    run = evaluate(assistant(), cases, record=folder)
    assert (run.cost.calls, run.cost.spent, contents(folder)) == (10, 0, before)


def test_cassettes_have_safe_names_a_version_and_no_secrets(provider, folder):
    provider.script(f"Your key is {ANTHROPIC_KEY}")
    cases = [
        Case(name, f"use {ANTHROPIC_KEY}", [expect_no_tool_calls()]) for name in ("../../Évil: a/b", "evil a b", "日本")
    ]
    evaluate(one_call, cases, record=folder)
    files = contents(folder)
    assert sorted(name[:-14] for name in files) == ["case", "evil-a-b", "evil-a-b"]
    assert all(json.loads(text)["format"] == 2 for text in files.values())
    assert not any(ANTHROPIC_KEY in text or "127.0.0.1" in text for text in files.values())
    assert evaluate(one_call, cases, replay=folder).verdict == "pass"


@pytest.mark.parametrize(
    ("text", "expected"),
    [("{\n<<<<<<< HEAD", r"\.json:2: not a cassette"), ('{"format": 3}', "upgrade"), ("[]", "not a cassette")],
)
def test_a_broken_or_newer_cassette_is_refused_before_any_call(provider, folder, text, expected):
    evaluate(one_call, greetings(1), record=folder)
    next(folder.iterdir()).write_text(text)
    with pytest.raises(UsageError, match=expected):
        evaluate(one_call, greetings(2), record=folder)
    assert provider.bill == Decimal(CALL_A)


def test_cassettes_are_no_evidence_for_a_baseline(folder):
    with pytest.raises(UsageError, match="fresh trials"):
        evaluate(one_call, greetings(1), replay=folder, baseline="baseline.json")


def test_a_stream_that_a_timeout_cut_is_not_recorded(provider, folder):
    async def agent(prompt):
        return await Agent().send_async(prompt, on_text=len)

    evaluate(agent, greetings(1))  # imports the SDK, which takes longer than the timeout
    provider.script(Reply("half of it", hold=threading.Event()))
    assert evaluate(agent, greetings(1, timeout=0.5), record=folder).verdict == "error"
    assert evaluate(agent, greetings(1), record=folder).trials[0].reply == GREETING


def test_a_thread_that_outlives_a_replay_still_sends_nothing(provider, folder):
    over, threads = threading.Event(), []

    def agent(prompt):
        late = {"messages": [{"role": "user", "content": "remember"}]}
        threads.append(threading.Thread(target=lambda: over.wait() and post(late)))
        threads[-1].start()
        return ask(prompt)

    evaluate(one_call, greetings(1), record=folder)
    evaluate(agent, greetings(1), replay=folder)
    over.set()
    threads[0].join()
    assert len(provider.requests) == 1


def test_an_agent_that_changes_folder_does_not_lose_its_cassette(provider, folder, monkeypatch):
    monkeypatch.chdir(folder.parent)
    evaluate(lambda prompt: os.chdir("/") or ask(prompt), greetings(1), record=folder.name)
    assert len(contents(folder)) == 1


def test_a_short_identifier_in_a_key_variable_is_not_redacted(provider, folder, monkeypatch):
    monkeypatch.setenv("PROJECT_KEY", "ACME2024")
    provider.script("ACME2024-17")
    evaluate(one_call, greetings(1), record=folder)
    assert evaluate(one_call, greetings(1), replay=folder).trials[0].reply == "ACME2024-17"
