import json
from copy import deepcopy
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.wire_samples import STREAMS, URLS, USAGE_CHUNK, chunk, sse

from taximeter.wire import edits, stream_usage
from taximeter.wire.faults import read_fault
from taximeter.wire.requests import read_request
from taximeter.wire.shapes import ResultChange

NAMES = ("add", "find")
BODIES = {
    "messages": {
        "system": "Rules",
        "tools": [{"name": name} for name in NAMES],
        "tool_choice": {"type": "tool", "name": "add"},
        "messages": [
            {"role": "assistant", "content": [{"type": "tool_use", "id": f"{n}1", "name": n} for n in NAMES]},
            {
                "role": "user",
                "content": [{"type": "tool_result", "tool_use_id": f"{n}1", "content": "ok"} for n in NAMES],
            },
        ],
    },
    "chat": {
        "tools": [{"type": "function", "function": {"name": name}} for name in NAMES],
        "tool_choice": {"type": "function", "function": {"name": "add"}},
        "parallel_tool_calls": True,
        "messages": [
            {"role": "system", "content": "Rules"},
            {"role": "assistant", "tool_calls": [{"id": f"{name}1", "function": {"name": name}} for name in NAMES]},
            *({"role": "tool", "tool_call_id": f"{name}1", "content": "ok"} for name in NAMES),
        ],
    },
    "responses": {
        "instructions": "Rules",
        "tools": [{"type": "function", "name": "add"}, {"type": "namespace", "name": "n", "tools": [{"name": "find"}]}],
        "tool_choice": {"type": "function", "name": "add"},
        "input": [
            {"role": "developer", "content": "More rules"},
            *({"type": "function_call", "call_id": f"{name}1", "name": name} for name in NAMES),
            *({"type": "function_call_output", "call_id": f"{name}1", "output": "ok"} for name in NAMES),
        ],
    },
}
each_api = pytest.mark.parametrize("api", BODIES)


def test_only_a_stream_that_does_not_ask_is_asked_for_usage():
    body = {"stream": True, "stream_options": {"include_obfuscation": False}}
    asked = stream_usage.ask_for_usage(body)
    assert asked["stream_options"] == {"include_obfuscation": False, "include_usage": True}
    assert body["stream_options"] == {"include_obfuscation": False}
    assert stream_usage.ask_for_usage(asked) is stream_usage.ask_for_usage({"stream": False}) is None


def test_a_host_that_refuses_the_option_is_known():
    assert not stream_usage.accepts_usage_option("https://api.mistral.ai/v1/chat/completions")
    assert stream_usage.accepts_usage_option(URLS["chat"])


def spoil_add(call):
    return ResultChange("junk") if call.id == "add1" else None


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@given(cuts=st.lists(st.integers(0, 1300), max_size=20) | st.just(list(range(1300))))
def test_the_filter_removes_the_usage_chunk_and_no_other_byte(newline, cuts):
    body, hider = sse(*STREAMS["chat"], newline=newline), stream_usage.UsageChunkFilter()
    passed = b"".join(hider.feed(body[start:end]) for start, end in pairwise([0, *sorted(cuts), 10**6]))
    assert passed + hider.finish() == sse(*(e for e in STREAMS["chat"] if e is not USAGE_CHUNK), newline=newline)


@pytest.mark.parametrize(
    "event", [{**chunk("stop"), "usage": USAGE_CHUNK["usage"]}, {**USAGE_CHUNK, "error": {"code": 1}}, {"choices": []}]
)
def test_a_chunk_with_anything_else_in_it_passes_at_once(event):
    assert stream_usage.UsageChunkFilter().feed(sse(event)) == sse(event)


def test_an_unfinished_event_is_passed_at_the_end():
    hider = stream_usage.UsageChunkFilter()
    assert hider.feed(b'data: {"cho') + hider.finish() == b'data: {"cho'


@pytest.mark.parametrize("api", [*BODIES, None])
def test_an_error_body_carries_its_message_in_the_apis_form(api):
    body = edits.error_body(api, "No \ud800")
    assert read_fault(400, body).message == "No \ud800"
    assert ("type" in json.loads(body)) == (api in ("messages", None))


@each_api
def test_a_hidden_tool_is_neither_offered_nor_forced(api):
    edited = edits.hide_tool(api, BODIES[api], "add")
    assert [tool.name for tool in read_request(api, edited).tools] == ["find"]
    assert edited["tool_choice"] == ({"type": "auto"} if api == "messages" else "auto")
    assert edits.hide_tool(api, BODIES[api], "find")["tool_choice"] == BODIES[api]["tool_choice"]
    assert edits.hide_tool(api, BODIES[api], "absent") == BODIES[api]


@each_api
def test_hiding_the_last_tool_removes_every_setting_that_needs_one(api):
    edited = edits.hide_tool(api, edits.hide_tool(api, BODIES[api], "find"), "add")
    assert not [key for key in edited if "tool" in key]


def test_a_hidden_tool_leaves_the_list_of_allowed_tools():
    tools = BODIES["chat"]["tools"]
    body = {"tools": tools, "tool_choice": {"type": "allowed_tools", "allowed_tools": {"mode": "auto", "tools": tools}}}
    assert edits.hide_tool("chat", body, "add")["tool_choice"]["allowed_tools"] == {"mode": "auto", "tools": tools[1:]}


@each_api
def test_blanking_the_system_prompt_leaves_the_conversation(api):
    prompt = read_request(api, edits.blank_system(api, BODIES[api]))
    assert (prompt.system, prompt.messages) == ("", read_request(api, BODIES[api]).messages)


@each_api
def test_only_the_given_calls_results_are_spoiled(api):
    prompt = read_request(api, edits.change_results(api, BODIES[api], spoil_add))
    assert [message.text for message in prompt.messages if message.role == "tool"] == ["junk", "ok"]


def test_results_of_calls_that_the_server_remembers_are_spoiled_by_id():
    body = {"previous_response_id": "r", "input": BODIES["responses"]["input"][-2:]}
    edited = edits.change_results("responses", body, spoil_add)
    assert [item["output"] for item in edited["input"]] == ["junk", "ok"]


@each_api
def test_no_edit_changes_the_body_it_is_given(api):
    body = deepcopy(BODIES[api])
    edits.hide_tool(api, body, "find")
    edits.blank_system(api, body)
    edits.change_results(api, body, spoil_add)
    assert body == BODIES[api]


def exchange(api, tool):
    """A prompt, a call, its result and the reply."""
    function = {"name": tool, "arguments": "{}"}
    middle = {
        "messages": [
            {"role": "assistant", "content": [{"type": "tool_use", "id": tool, "name": tool, "input": {}}]},
            {"role": "user", "content": [{"type": "tool_result", "tool_use_id": tool, "content": "2"}]},
        ],
        "chat": [
            {"role": "assistant", "tool_calls": [{"id": tool, "type": "function", "function": function}]},
            {"role": "tool", "tool_call_id": tool, "content": "2"},
        ],
        "responses": [
            {"type": "reasoning", "id": f"rs_{tool}", "summary": []},
            {"type": "function_call", "call_id": tool, **function},
            {"type": "function_call_output", "call_id": tool, "output": "2"},
        ],
    }
    return [{"role": "user", "content": f"Use {tool}."}, *middle[api], {"role": "assistant", "content": "Done."}]


@each_api
def test_hiding_a_tool_drops_the_whole_examples_that_use_it_and_nothing_else(api):
    key = "input" if api == "responses" else "messages"

    def hidden(*history):
        return edits.hide_tool(api, {**BODIES[api], key: list(history)}, "add")[key]

    add, find = exchange(api, "add"), exchange(api, "find")
    system, prompt = {"role": "system", "content": "Be brief."}, {"role": "user", "content": "Now this."}
    assert hidden(system, *add, *find, *add, system, prompt) == [system, *find, system, prompt]
    assert hidden(prompt, *add, prompt) == [prompt, prompt]
    for unfinished in (add, [*add[:-1], prompt], [*add[1:], prompt]):
        assert hidden(*unfinished) == unfinished
