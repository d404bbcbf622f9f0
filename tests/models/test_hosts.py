"""The built-in agent on hosts that refuse the usual form of a request."""

import json

import anthropic
import pytest
from support.agents import calculator
from support.provider import ANTHROPIC_KEY, GREETING, Failure, Reply

from taximeter import (
    Agent,
    AgentError,
    Case,
    ToolCall,
    UsageError,
    evaluate,
    expect_judge,
    expect_no_tool_calls,
    expect_tool_call,
    meter,
)
from taximeter.agent.tools import Tool
from taximeter.concurrency import run_blocking
from taximeter.models import hosted
from taximeter.models.choose import resolve_model
from taximeter.models.openai import OpenAIModel
from taximeter.models.protocol import HistoryEntry, Request
from taximeter.records import Message, ToolSpec

SUM = Case("sum", "What is 6 * 7?", [expect_tool_call("calculator")])
CALCULATION = ("calculator", {"expression": "6 * 7"})
EXAMPLE = ("2*3?", [ToolCall("calculator", {"expression": "2*3"}, result="6")], "6")


def apis(provider):
    return [seen.api for seen in provider.requests]


def tool_named(name):
    async def run(arguments):
        return f"{name} ran"

    return Tool(ToolSpec(name, "", {"type": "object", "properties": {}}), run)


@pytest.mark.parametrize(
    ("model", "tools", "settings", "api"),
    [
        ("gpt-5.6", [calculator], {}, "responses"),
        ("gpt-6.2-sol", [calculator], {}, "responses"),
        ("gpt-5.4-mini", [calculator], {"reasoning_effort": "low"}, "responses"),
        ("gpt-5.5-pro", [], {}, "responses"),
        ("gpt-5.6", [], {}, "chat"),
        ("gpt-5.6", [calculator], {"reasoning_effort": "none"}, "chat"),
        ("gpt-5.4-mini", [calculator], {}, "chat"),
        ("openai/gpt-5.6", [calculator], {}, "chat"),
    ],
)
def test_responses_is_spoken_only_where_chat_would_be_refused(provider, model, tools, settings, api):
    assert Agent(f"openai:{model}", tools=tools, settings=settings).send("hi") == GREETING
    assert apis(provider) == [api]


@pytest.mark.parametrize("streamed", [False, True])
def test_a_tool_loop_on_responses_sends_its_reasoning_back(provider, streamed):
    provider.script(Reply(tools=[CALCULATION] * 2, thinking="A sum."))
    settings = {"reasoning_effort": "low", "response_format": {"type": "text"}, "verbosity": "low"}
    agent, pieces = Agent("openai:gpt-5.6-sol", tools=[calculator], examples=[EXAMPLE], settings=settings), []
    with meter() as trace:
        assert agent.send("Twice", on_text=pieces.append if streamed else None) == "42\n42"
        assert agent.send("Thanks") == GREETING
    body = provider.requests[-1].body
    assert [item.get("type") for item in body["input"]].count("reasoning") == 1
    assert (body["reasoning"], body["text"]) == ({"effort": "low"}, {"format": {"type": "text"}, "verbosity": "low"})
    assert (trace.cost.dollars, "".join(pieces)) == (provider.bill, "42\n42" if streamed else "")


def test_a_cassette_from_a_gateway_that_took_tools_on_chat_still_replays(provider, monkeypatch, tmp_path):
    agent = Agent("openai:gpt-5.6-sol", tools=[calculator])
    with monkeypatch.context() as as_released:
        as_released.setattr(OpenAIModel, "foreseen_fixes", lambda self, request: set())
        as_released.setattr(provider, "complaint", lambda seen: None)
        evaluate(agent, [SUM], record=tmp_path)
    assert evaluate(agent, [SUM], replay=tmp_path).verdict == "pass"
    assert apis(provider) == ["chat", "chat"]


@pytest.mark.parametrize(("model", "refusals"), [("gpt-5-mini", 1), ("gpt-5.6-sol", 2)])
def test_a_deployment_says_once_what_it_needs_and_a_replay_follows(provider, tmp_path, model, refusals):
    provider.deployments = {"prod": model}
    agent = Agent("openai:prod", tools=[calculator])
    run = evaluate(agent, [SUM], record=tmp_path)
    assert (run.verdict, run.trials[0].cost.dollars) == ("pass", provider.bill)
    assert evaluate(agent, [SUM], replay=tmp_path).verdict == "pass"
    assert len(provider.requests) == refusals + 2


@pytest.mark.parametrize(("model", "refusals"), [("deepseek-v4-flash", 0), ("prod", 1)])
def test_deepseek_takes_examples(provider, model, refusals):
    provider.deployments = {"prod": "deepseek-v4-pro"}
    provider.script(Reply(tools=[CALCULATION], thinking="A sum."))
    assert Agent(f"openai:{model}", tools=[calculator], examples=[EXAMPLE]).send("hi") == "42"
    answers = [message for message in provider.requests[-1].body["messages"] if message["role"] == "assistant"]
    assert [answer["reasoning_content"] for answer in answers] == ["", "", "A sum."]
    assert len(provider.requests) == refusals + 2


@pytest.mark.parametrize(
    ("model", "has_items"),
    [("openai:gpt-4o-mini", True), ("openai:gpt-5.6", True), ("openai:prod", True), ("anthropic:claude-x", False)],
)
def test_a_tuple_gets_items_only_for_hosts_that_insist(provider, model, has_items):
    def route(stops: list[tuple[str, int]] | None) -> str:
        return repr(stops)

    provider.deployments = {"prod": "gpt-4o"}
    provider.script(Reply(tools=[("route", {"stops": [["Oslo", 2]]})]))
    assert Agent(model, tools=[route]).send("hi") == "[('Oslo', 2)]"
    pair = provider.requests[-1].schemas["route"]["properties"]["stops"]["anyOf"][0]["items"]
    assert pair.get("items") == ({"anyOf": pair["prefixItems"]} if has_items else None)


@pytest.mark.parametrize("model", ["anthropic:claude-haiku-4-5", "openai:gpt-4o-mini", "openai:gpt-5.6", "openai:x"])
def test_tools_with_names_that_hosts_refuse_stay_apart(provider, model):
    names = ["orders.find", "orders_find", "orders/find", "a" * 200]
    provider.respond = lambda seen: "\n".join(seen.results) or Reply(tools=[(name, {}) for name in seen.tools])
    example = ("Find it", [ToolCall("orders.find", {}, result="found")], "Found.")
    reply = Agent(model, tools=[*map(tool_named, names)], examples=[example]).send("hi")
    assert reply.splitlines() == [f"{name} ran" for name in names]
    assert "orders.find" not in json.dumps(provider.requests[-2].body)


@pytest.mark.parametrize(
    ("model", "kept", "refusals"), [("claude-fable-5-1", 1, 0), ("claude-sonnet-4-5", 2, 0), ("prod", 0, 1)]
)
def test_thinking_that_was_signed_before_a_compaction_is_dropped_where_it_would_be_refused(
    provider, model, kept, refusals
):
    provider.deployments = {"prod": "claude-opus-5-5"}
    step = {"tools": [CALCULATION], "thinking": "A sum."}
    provider.script(Reply(**step), Reply(**step, input_tokens=5000), "The summary.", Reply(**step), "Done.")
    assert Agent(f"anthropic:{model}", tools=[calculator], compact_at=2000).send("hi") == "Done."
    assert sum(block["type"] == "thinking" for _, block in provider.requests[-1].blocks) == kept
    assert len(provider.requests) == 5 + refusals


def test_a_blank_text_beside_a_tool_call_is_not_sent_back_to_a_host_that_refuses_it(provider):
    provider.script(Reply("\n\n", [CALCULATION]))
    assert Agent(tools=[calculator]).send("hi") == "42"


def test_one_of_two_credentials_is_sent(provider, monkeypatch, tmp_path):
    agent = Agent(tools=[calculator])
    monkeypatch.setenv("ANTHROPIC_AUTH_TOKEN", "a-token-that-the-host-does-not-know")
    assert agent.send("hi") == GREETING
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    monkeypatch.setenv("ANTHROPIC_AUTH_TOKEN", ANTHROPIC_KEY)
    for mode in "record", "replay":
        assert evaluate(agent, [SUM], **{mode: tmp_path}).verdict == "pass"


@pytest.mark.parametrize("whose", ["agent", "subagent", "judge"])
def test_a_refusal_of_our_request_is_one_line_and_not_the_agents_fail(provider, whose):
    before = {"agent": [], "subagent": [Reply(tools=[("ask", {"question": "q"})])], "judge": [GREETING]}[whose]
    provider.script(*before, Failure(400, "temperature:\n  Extra inputs are not permitted"))
    checks = [expect_judge("It is polite") if whose == "judge" else expect_tool_call("calculator")]
    agent = Agent(tools=[Agent().as_tool("ask", "Ask.")])
    cases = [Case("a", "hi", checks), Case("b", "hi", [expect_no_tool_calls()])]
    refused, other = evaluate(agent, cases, concurrency=1).trials
    [line] = refused.complaints
    assert line.endswith("claude-haiku-4-5 refused the request (400): temperature: Extra inputs are not permitted")
    assert (refused.verdict, refused.traceback, other.verdict) == ("error", None, "pass")


def test_a_program_can_still_catch_the_sdks_error(provider):
    provider.script(Failure(400, "No."))
    with pytest.raises(anthropic.BadRequestError, match=r"^\S+ refused the request \(400\): No\.$") as caught:
        Agent().send("hi")
    assert isinstance(caught.value, AgentError) and caught.value.status_code == 400


@pytest.mark.parametrize(
    ("needed", "allowed", "limits", "answer"),
    [
        (100, 64_000, [4096], "Yes."),
        (5000, 64_000, [4096, 16_384], "Yes."),
        (20_000, 64_000, [4096, 16_384, 64_000], "Yes."),
        (5000, 4096, [4096, 16_384], ""),
    ],
)
def test_an_answer_that_must_finish_gets_more_room_to_think(provider, needed, allowed, limits, answer):
    def think(seen):
        if (limit := seen.body["max_tokens"]) > allowed:
            return Failure(400, "max_tokens is too large")
        return Reply("Yes.") if limit >= needed else Reply(thinking="Hm.", stop="max_tokens")

    provider.respond = think
    request = Request(history=[HistoryEntry(Message("user", "Well?"))], must_finish=True)
    assert run_blocking(resolve_model("anthropic:claude-haiku-4-5").complete(request)).message.text == answer
    assert [seen.body["max_tokens"] for seen in provider.requests] == limits


@pytest.mark.parametrize("asked_again", [True, False])
def test_a_cut_summary_replays_as_it_was_recorded(provider, monkeypatch, tmp_path, asked_again):
    summaries = [Reply("The sum", stop="max_tokens"), "The summary."][: 1 + asked_again]
    provider.script(Reply(tools=[CALCULATION]), Reply(tools=[CALCULATION], input_tokens=5000), *summaries, "Done.")
    agent = Agent(tools=[calculator], compact_at=2000)
    with monkeypatch.context() as as_released:
        if not asked_again:
            as_released.setattr(hosted, "_LARGER_LIMITS", ())
        evaluate(agent, [SUM], record=tmp_path)
    [trial] = evaluate(agent, [SUM], replay=tmp_path).trials
    assert (trial.verdict, trial.turns[0].reply, len(trial.trace)) == ("pass", "Done.", 4 + asked_again)


@pytest.mark.parametrize("host", ["localhost:port", "[::1", "ftp://localhost"])
def test_an_ollama_host_that_is_no_address_is_refused(monkeypatch, host):
    monkeypatch.setenv("OLLAMA_HOST", host)
    with pytest.raises(UsageError, match="OLLAMA_HOST must be"):
        Agent("ollama:qwen3")
