import asyncio
import functools
import threading
from decimal import Decimal
from typing import Literal

import pytest
from pydantic import BaseModel
from support.agents import CALL_A, HAIKU, assistant, calculator
from support.provider import GREETING, Failure, Reply

from taximeter import Agent, AgentError, ScriptedModel, ToolCall, UsageError, meter

MODELS = [f"anthropic:{HAIKU}", "openai:gpt-4o-mini"]


def result_of(tool, arguments, name=None, **options):
    agent = Agent(ScriptedModel([ToolCall(name or tool.__name__, arguments), "done"]), tools=[tool], **options)
    assert agent.send("go") == "done"
    return agent.history[2]


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("streamed", [False, True])
def test_tools_subagents_and_memory_through_the_real_sdks(provider, model, streamed):
    agent, pieces = assistant(model), []
    with meter() as trace:
        assert agent.send("What is 6 * 7?", on_text=pieces.append if streamed else None) == "42"
        assert "Okonkwo" in agent.send("Who founded Nimbus Labs?")
    assert pieces == (["42"] if streamed else [])
    assert [call.agent for call in trace] == ["main", "main", "main", "researcher", "researcher", "main"]
    assert trace[3].parent_id == trace[2].id
    assert trace.cost.dollars == provider.bill
    assert trace[-1].messages[0].text == "What is 6 * 7?"
    assert [message.text for message in trace[3].messages] == ["Who founded Nimbus Labs?"]


def test_ollama_needs_no_key_and_is_free(provider, monkeypatch):
    provider.keys = None
    monkeypatch.setenv("OLLAMA_HOST", provider.url.removeprefix("http://"))
    with meter() as trace:
        assert Agent("ollama:deepseek-r1:8b").send("hi") == GREETING
    assert (trace[0].cost, provider.requests[0].model) == (0, "deepseek-r1:8b")


def test_the_default_model_is_haiku_with_caching_on(provider):
    Agent(system="Be brief.", settings={"metadata": {"user_id": "u"}}).send("hi")
    body = provider.requests[0].body
    assert (body["model"], body["metadata"]) == (HAIKU, {"user_id": "u"})
    assert "cache_control" in body["system"][-1] and "cache_control" in body["messages"][-1]["content"][-1]


@pytest.mark.parametrize("model", MODELS)
def test_examples_are_context_and_not_events(provider, model):
    agent = assistant(model, examples=[("2*3?", [ToolCall("calculator", {"expression": "2*3"}, result="6")], "6")])
    with meter() as trace:
        agent.send("Hello")
    assert [message.role for message in trace[0].messages] == ["user", "assistant", "tool", "assistant", "user"]
    assert (trace.tool_calls, len(agent.history)) == ([], 2)


def test_parallel_calls_run_together_whether_blocking_or_async():
    barrier = threading.Barrier(3, timeout=20)

    def blocking() -> str:
        return str(barrier.wait())

    async def waiting() -> str:
        return str(await asyncio.to_thread(barrier.wait))

    calls = [ToolCall("blocking"), ToolCall("waiting"), ToolCall("blocking")]
    agent = Agent(ScriptedModel([calls, "done"]), tools=[blocking, waiting])
    agent.send("go")
    assert sorted(message.text for message in agent.history[2:5]) == ["0", "1", "2"]


def test_the_schema_comes_from_the_signature_and_docstring():
    class Place(BaseModel):
        title: str

    def book(place: Place, schema: Literal["a", "b"] = "a", nights: int = 1) -> dict:
        """Book a room.

        Args:
            nights: How long.
        """
        return {"at": place.title, "nights": nights}

    with meter() as trace:
        message = result_of(book, {"place": {"title": "Café"}, "nights": "2"})
    [spec] = trace[0].offered_tools
    assert (spec.description, spec.parameters["required"]) == ("Book a room.", ["place"])
    assert spec.parameters["properties"]["nights"] == {"default": 1, "description": "How long.", "type": "integer"}
    assert message.text == '{"at": "Café", "nights": 2}'


def test_a_partials_bound_arguments_are_hidden_from_the_model():
    def lookup(database, key: str):
        return database[key]

    assert result_of(functools.partial(lookup, {"k": "v"}), {"key": "k"}, "lookup").text == "v"


@pytest.mark.parametrize("model", MODELS)
def test_a_tool_that_changes_its_arguments_leaves_the_trace_and_the_history_alone(provider, model):
    def take_last(items):
        return items.pop()

    provider.script(Reply(tools=[("take_last", {"items": ["a", "b"]})]))
    with meter() as trace:
        Agent(model, tools=[take_last]).send("hi")
    assert (trace.tool_calls[0].arguments, trace.tool_calls[0].result) == ({"items": ["a", "b"]}, "b")
    assert trace[1].messages[1].tool_calls[0].arguments == {"items": ["a", "b"]}


def repeat(times: int) -> str:
    raise SystemExit("bye") if times else ValueError("boom")


@pytest.mark.parametrize(
    ("name", "arguments", "expected"),
    [
        ("nope", {}, "there is no tool 'nope'; the tools are: repeat"),
        ("repeat", {"times": "many"}, "times: Input should be a valid integer"),
        ("repeat", {}, "times: Field required"),
        ("repeat", {"times": 0, "extra": 1}, "extra: Extra inputs"),
        ("repeat", {"times": 0}, "ValueError: boom"),
        ("repeat", {"times": 1}, "SystemExit: bye"),
    ],
)
def test_a_bad_call_becomes_an_error_result(name, arguments, expected):
    message = result_of(repeat, arguments, name)
    assert message.is_error
    assert expected in message.text


def test_arguments_that_are_not_json_become_an_error_result(provider):
    provider.script(Reply(tools=[("calculator", '{"expression": ')]))
    with meter() as trace:
        assert "must be a JSON object" in assistant(MODELS[1]).send("hi")
    assert trace.tool_calls[0].is_error
    assert provider.requests[1].body["messages"][2]["tool_calls"][0]["function"]["arguments"] == "{}"


def test_a_tool_that_hangs_times_out():
    release = threading.Event()

    def hang() -> str:
        return str(release.wait())

    assert "timed out after 0.05 s" in result_of(hang, {}, tool_timeout=0.05).text
    release.set()


def test_a_result_that_is_not_valid_unicode_is_still_sent(provider):
    def calculator(expression: str) -> str:
        return "caf\udce9"

    assert Agent(MODELS[1], tools=[calculator]).send("1 * 1") == "caf?"


@pytest.mark.parametrize("stop", ["max_tokens", "model_context_window_exceeded", "something_new"])
def test_an_answer_that_was_cut_off_runs_no_tool_and_leaves_a_valid_history(provider, stop):
    provider.script(Reply("Let me", tools=[("calculator", {"expression": "x"})], stop=stop))
    agent = assistant()
    assert agent.send("hi") == "Let me"
    assert agent.send("hi again") == GREETING
    assert len(provider.requests) == 2


def test_a_paused_turn_is_sent_back_and_goes_on(provider):
    provider.script(Reply("Searching", stop="pause_turn"), "Found")
    assert assistant().send("hi") == "Found"
    assert provider.requests[1].body["messages"][-1]["role"] == "assistant"


def test_a_refused_turn_is_forgotten_and_an_empty_answer_is_survived(provider):
    provider.script(Reply(stop="refusal"), Reply())
    agent = assistant()
    assert (agent.send("bad"), agent.history) == ("", [])
    assert (agent.send("hm"), agent.send("hi")) == ("", GREETING)


def test_the_step_limit_ends_a_loop_and_a_failed_turn_leaves_no_trace_in_the_history(provider):
    again = Reply(tools=[("calculator", {"expression": "1*1"})])
    provider.script(GREETING, again, again, again, again, Failure(400))
    agent = assistant(max_steps=3)
    agent.send("hi")
    with pytest.raises(AgentError, match="after 3 steps"):
        agent.send("loop")
    with pytest.raises(Exception, match="400"):
        agent.send("fail")
    assert (agent.send("hi"), len(agent.history)) == (GREETING, 4)


def test_a_grandchild_that_raises_is_still_billed(provider):
    def delegate(seen):
        return Reply(tools=[("down", {"question": "q"})]) if not seen.results else Failure(400)

    provider.respond = delegate
    grandchild = Agent(name="grandchild", max_steps=1)
    child = Agent(name="child", tools=[grandchild.as_tool("down", "Ask.")], max_steps=1)
    with meter() as trace, pytest.raises(AgentError):
        Agent(tools=[child.as_tool("down", "Ask.")], max_steps=1).send("go")
    assert {name: cost.dollars for name, cost in trace.cost_by_agent().items()} == dict.fromkeys(
        ("main", "child", "grandchild"), CALL_A
    )
    assert trace.cost.dollars == Decimal("0.001641")
    assert [call.parent_id for call in trace] == [None, trace[0].id, trace[1].id]


def test_send_works_where_a_loop_is_already_running():
    async def notebook():
        with meter() as trace:
            return Agent(ScriptedModel(["hi"])).send("hello"), len(trace)

    assert asyncio.run(notebook()) == ("hi", 1)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"model": "claude-haiku-4-5"}, "did you mean 'anthropic:claude-haiku-4-5'"),
        ({"tools": [calculator, calculator]}, "two tools are named"),
        ({"tools": [lambda: 1]}, "cannot name a tool"),
        ({"tools": [Agent()]}, "as_tool"),
        ({"examples": [("only a prompt",)]}, "example 1 must be"),
    ],
)
def test_a_misconfigured_agent_says_so_at_once(options, expected):
    with pytest.raises(UsageError, match=expected):
        Agent(**options)


def test_parallel_subagents_keep_their_parents_when_a_host_repeats_ids():
    def look() -> str:
        return "seen"

    def researcher():
        return Agent(ScriptedModel([[ToolCall("look", id="0"), ToolCall("look", id="1")], "done"]), tools=[look])

    asks = [ToolCall(name, {"question": "q"}, id=str(n)) for n, name in enumerate("ab")]
    tools = [researcher().as_tool(name, "Ask.") for name in "ab"]
    with meter() as trace:
        Agent(ScriptedModel([asks, "done"]), tools=tools).send("go")
    placed = {(call.agent, call.parent_id, call.parent_tool_call_id) for call in trace[1:-1]}
    assert placed == {("a", trace[0].id, "0"), ("b", trace[0].id, "1")}


def test_an_agent_that_runs_beside_anothers_tool_is_not_its_subagent():
    async def main():
        running = asyncio.Event()

        async def slow() -> str:
            running.set()
            return str(await poem)

        async def poet():
            await running.wait()
            return await Agent(ScriptedModel(["a poem"]), system="Rhyme.").send_async("write")

        poem = asyncio.create_task(poet())
        await Agent(ScriptedModel([ToolCall("slow"), "done"]), tools=[slow]).send_async("go")

    with meter() as trace:
        asyncio.run(main())
    assert [(call.agent, call.parent_id) for call in trace] == [("main", None)] * 3


@pytest.mark.parametrize("streamed", [False, True])
def test_thinking_in_the_text_is_not_the_reply(provider, streamed):
    provider.script('<think>Maybe 42? No.</think>\n{"sum": 41}')
    agent, pieces = Agent(MODELS[1]), []
    assert agent.send("Add", on_text=pieces.append if streamed else None) == '{"sum": 41}'
    assert ("".join(pieces), agent.history[-1].text) == ('{"sum": 41}' if streamed else "", '{"sum": 41}')
