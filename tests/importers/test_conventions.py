"""Calls, messages and trees in each convention."""

from dataclasses import replace
from decimal import Decimal

import pytest
from importers.samples import CHAT, calls_of, imported, otlp, span
from report import samples
from report.collector import Collector

from taximeter import NoVerdictError, expect_reply_lacks
from taximeter.evals.checks.trial_trace import TimedTrace
from taximeter.importers.messages import SpanMessages
from taximeter.records import Message, ToolCall, Trace, TurnLog
from taximeter.report.otel import export_run

ASKED = ToolCall("weather", {"city": "Oslo"}, "t1")
HISTORY = [Message("user", "Hi"), Message("assistant", tool_calls=(ASKED,)), Message("tool", "rain", tool_call_id="t1")]
FUNCTION = {"name": "weather", "arguments": '{"city": "Oslo"}'}
CITY = {"city": "Oslo"}
DIALECTS = {
    "genai": [
        {"role": "user", "parts": [{"type": "text", "content": "Hi"}]},
        {"role": "assistant", "parts": [{"type": "tool_call", "id": "t1", **FUNCTION}]},
        {"role": "tool", "parts": [{"type": "tool_call_response", "id": "t1", "response": "rain"}]},
    ],
    "chat": [
        {"role": "user", "content": "Hi"},
        {"role": "assistant", "content": None, "tool_calls": [{"id": "t1", "type": "function", "function": FUNCTION}]},
        {"role": "tool", "tool_call_id": "t1", "content": "rain"},
    ],
    "responses": {
        "input": [
            {"type": "message", "role": "user", "content": [{"type": "input_text", "text": "Hi"}]},
            {"type": "function_call", "id": "fc", "call_id": "t1", **FUNCTION},
            {"type": "function_call_output", "call_id": "t1", "output": "rain"},
        ]
    },
    "anthropic": [
        {"role": "user", "content": "Hi"},
        {"role": "assistant", "content": [{"type": "tool_use", "id": "t1", "name": "weather", "input": CITY}]},
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "t1", "content": [{"text": "rain"}]}]},
    ],
    "bedrock": [
        {"role": "user", "content": '[{"text": "Hi"}]'},
        {"role": "assistant", "content": [{"toolUse": {"toolUseId": "t1", "name": "weather", "input": CITY}}]},
        {"role": "tool", "content": [{"toolResult": {"toolUseId": "t1", "content": [{"text": "rain"}]}}]},
    ],
    "gemini": {
        "contents": [
            {"role": "user", "parts": [{"text": "Hi"}]},
            {"role": "model", "parts": [{"function_call": {"id": "t1", "name": "weather", "args": CITY}}]},
            {"role": "user", "parts": [{"function_response": {"id": "t1", "name": "weather", "response": "rain"}}]},
        ]
    },
    "vercel": [
        {"role": "user", "content": [{"type": "text", "text": "Hi"}]},
        {
            "role": "assistant",
            "content": [{"type": "tool-call", "toolCallId": "t1", "toolName": "weather", "input": CITY}],
        },
        {
            "role": "tool",
            "content": [{"type": "tool-result", "toolCallId": "t1", "output": {"type": "text", "value": "rain"}}],
        },
    ],
    "langchain": [
        {"lc": 1, "type": "constructor", "id": ["HumanMessage"], "kwargs": {"content": "Hi"}},
        {"type": "ai", "content": "", "tool_calls": [{"id": "t1", "name": "weather", "args": CITY}]},
        {"type": "tool", "content": "rain", "tool_call_id": "t1"},
    ],
}


@pytest.mark.parametrize("dialect", DIALECTS)
def test_every_dialect_gives_the_same_messages(dialect):
    conversation = SpanMessages()
    conversation.read(DIALECTS[dialect], "user")
    assert conversation.messages == HISTORY


ASKING = {
    "openllmetry": span(
        1,
        {
            "llm.request.type": "chat",
            "gen_ai.prompt.0.content": "Hi",
            "gen_ai.completion.0.role": "assistant",
            **{f"gen_ai.completion.0.tool_calls.0.{key}": item for key, item in (FUNCTION | {"id": "t1"}).items()},
            "llm.request.functions.0.name": "weather",
        },
    ),
    "openinference": span(
        1,
        {
            "openinference.span.kind": "LLM",
            "llm.input_messages.0.message.role": "user",
            "llm.input_messages.0.message.content": "Hi",
            "llm.output_messages.0.message.role": "assistant",
            "llm.output_messages.0.message.tool_calls.0.tool_call.id": "t1",
            **{f"llm.output_messages.0.message.tool_calls.0.tool_call.function.{k}": v for k, v in FUNCTION.items()},
            "llm.tools.0.tool.json_schema": {"type": "function", "function": {"name": "weather"}},
        },
    ),
    "vercel": span(
        1,
        {
            "ai.operationId": "ai.generateText.doGenerate",
            "ai.prompt.messages": DIALECTS["vercel"][:1],
            "ai.response.toolCalls": [{"toolCallId": "t1", "toolName": "weather", "input": FUNCTION["arguments"]}],
            "ai.prompt.tools": ['{"name": "weather"}'],
        },
    ),
    "vercel through langfuse": span(
        1,
        {
            "langfuse.observation.type": "generation",
            "langfuse.observation.input": DIALECTS["vercel"][:1],
            "langfuse.observation.output": [{"toolCallId": "t1", "toolName": "weather", "input": CITY}],
            "langfuse.observation.model.parameters": {"tools": [{"name": "weather"}]},
        },
    ),
    "events": span(
        1,
        CHAT | {"gen_ai.tool.definitions": [{"name": "weather"}]},
        events=[
            ("gen_ai.user.message", {"content": "Hi"}),
            ("gen_ai.choice", {"message": DIALECTS["bedrock"][1]["content"]}),
        ],
    ),
}


@pytest.mark.parametrize("convention", ASKING)
def test_a_tools_result_is_paired_with_the_call_that_asked(convention):
    [call] = calls_of(ASKING[convention], span(2, {"gen_ai.tool.name": "weather", "gen_ai.tool.call.result": "rain"}))
    assert (call.messages, call.tool_calls, call.gaps) == (tuple(HISTORY[:1]), (replace(ASKED, result="rain"),), ())
    assert [tool.name for tool in call.offered_tools] == ["weather"]


def test_a_subagent_stands_under_its_tool_and_wrappers_count_for_nothing():
    asking, sub, last = calls_of(
        span(1, CHAT | {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": "boss"}, seconds=9),
        span(2, CHAT, 1, name="call_llm", seconds=4),
        span(3, CHAT, 2),
        span(4, {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "research"}, 2),
        span(5, CHAT, 4),
        span(7, CHAT, 1, name="ChatAnthropic"),
        span(8, CHAT, 1, name="anthropic.chat", at=7.1),
    )
    assert (asking.agent, asking.tools, last.agent, last.parent_id) == ("main", ["research"], "main", None)
    assert (sub.agent, sub.parent_id, sub.parent_tool_call_id) == ("research", asking.id, asking.tool_calls[0].id)


def test_parents_in_a_circle_lose_no_call():
    assert len(calls_of(span(1, {}, 2), span(2, {}, 1), span(3, CHAT, 2), span(4, CHAT, 4))) == 2


def test_what_was_not_exported_is_unknown():
    run = imported(otlp(span(1, CHAT | {"gen_ai.usage.input_tokens": 0, "gen_ai.usage.output_tokens": 0})))
    [call] = run.calls()
    assert (call.input_tokens, call.cost, call.gaps) == (None, None, ("request", "reply", "tools"))
    assert (run.cost.complete, run.trials[0].turns) == (False, ())


def test_a_total_counts_only_where_none_of_its_calls_was_exported():
    [trial] = imported(otlp(span(1, CHAT | {"gen_ai.operation.name": "invoke_agent"}))).trials
    assert trial.cost.dollars == Decimal("0.000547") and "only a total" in trial.notes[0]


def test_a_failed_call_is_free_only_when_the_provider_turned_it_down():
    bare = {"gen_ai.operation.name": "chat"}
    refused, lost = calls_of(
        span(1, bare, status={"code": 2, "message": "Error code: 429"}), span(2, bare, status={"code": 2})
    )
    assert (refused.rejected, refused.status, lost.rejected, lost.cost, lost.complete) == (
        True,
        429,
        False,
        None,
        False,
    )


def test_an_input_count_that_leaves_the_cache_out_is_made_whole():
    [call] = calls_of(span(1, CHAT | {"gen_ai.usage.cache_read_input_tokens": 10_000}))
    assert (call.input_tokens, call.cost) == (10_312, Decimal("0.001547"))


def test_a_call_is_priced_at_the_rates_of_its_day():
    o3 = CHAT | {"gen_ai.provider.name": "openai", "gen_ai.request.model": "o3"}
    before_the_cut, after = calls_of(span(1, o3, at=-24_000_000), span(2, o3))
    assert before_the_cut.cost == 5 * after.cost


def test_turns_are_told_and_keys_are_redacted():
    def said(*texts):
        roles = ("user", "assistant") * 2
        messages = [{"role": role, "content": text} for role, text in zip(roles, texts, strict=False)]
        return CHAT | {"gen_ai.input.messages": messages[:-1], "gen_ai.output.messages": messages[-1:]}

    [trial] = imported(otlp(span(1, said("a", "b")), span(2, said("a", "b", "sk-ant-api03-abcdefgh12345", "d")))).trials
    assert trial.turns == (TurnLog("a", "b"), TurnLog("[redacted]", "d"))
    assert [(call.turn, call.gaps) for call in trial.trace] == [(1, ()), (2, ("redacted",))]


@pytest.mark.parametrize("include_text", [False, True])
def test_our_own_export_comes_back_with_the_same_tree_and_bill(monkeypatch, include_text):
    search = ToolCall("web_search", {}, "s", by_provider=True)
    extra = [
        samples.call(started_at=samples.START + 7, provider_tool_calls=(search,), replayed=True, turn=2),
        samples.call(started_at=samples.START + 8, cost=None, role="user", agent="user"),
        samples.call(started_at=samples.START + 9, api="embeddings", cost=Decimal("0.00000000123456789")),
    ]
    trial = samples.trial(calls=[*samples.delegation(), *extra])
    run = samples.run(samples.case("asks", trial), other_calls=Trace([samples.call(attribution="none")]))
    with (collector := Collector()).over_http() as url:
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", url)
        export_run(run, include_text=include_text)
    back = imported(b"".join(request.SerializeToString() for request in collector.requests))

    def tree(some):
        keys = ("id", "parent_id", "parent_tool_call_id", "agent", "role", "turn", "model", "tools", "cost", "rejected")
        return [([call[key] for key in keys], call.provider_tool_calls) for call in some.calls()]

    assert (tree(back), back.cost, back.cost_by_agent()) == (tree(run), run.cost, run.cost_by_agent())
    assert [case.name for case in back.cases] == ["asks"]
    if include_text:
        assert (back.trials[0].turns, back.trials[0].trace.tool_calls) == (trial.turns, trial.trace.tool_calls)


def test_a_reply_that_our_export_cut_cannot_show_what_it_lacks(monkeypatch):
    reply = "word " * 4000 + "secret"
    trial = replace(samples.trial(calls=[samples.call(text=reply)]), turns=(TurnLog("Hi", reply),))
    with (collector := Collector()).over_http() as url:
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", url)
        export_run(samples.run(samples.case("asks", trial)), include_text=True)
    [back] = imported(b"".join(request.SerializeToString() for request in collector.requests)).trials
    with pytest.raises(NoVerdictError):
        expect_reply_lacks("secret")(TimedTrace(back.trace, None, back.turns, stored=True), back.turns[0].reply)


@pytest.mark.parametrize("cost", ["9" * 30, "1e-999999"])
@pytest.mark.parametrize("key", ["taximeter.call.cost", "llm.cost.total"])
def test_a_cost_that_no_call_can_have_is_unknown(key, cost):
    own = {"taximeter.call.id": "c1"} if key.startswith("taximeter") else {}
    [call] = calls_of(span(1, CHAT | own | {"gen_ai.request.model": "unlisted", key: cost}))
    assert call.cost is None
