"""One conversation, read and edited in every API that has conversations."""

import copy
import json

import pytest
from support.wire_forms import conversation, generated
from support.wire_samples import each_spoiling, read

from taximeter.records import CacheBreakpoint
from taximeter.wire import edits
from taximeter.wire.apis.registry import APIS
from taximeter.wire.requests import read_request
from taximeter.wire.shapes import ResultChange

each_api = pytest.mark.parametrize("api", [name for name, api in APIS.items() if api.edits])
WITH_FLAG = ("messages", "gemini", "converse")
WITH_IMAGES = (*WITH_FLAG, "responses")
PATHS = {
    "messages": "/v1/messages?beta=true",
    "chat": "/v1/chat/completions",
    "responses": "/v1/responses",
    "gemini": "/v1/models/m:generateContent",
    "converse": "/model/m/converse",
    "ollama": "/api/chat",
    "cohere": "/v2/chat",
}


def results(api, body):
    return [message for message in read_request(api, body).messages if message.role == "tool"]


def changed(api, change):
    body = conversation(api)
    edited = edits.change_results(api, body, lambda call: change if call.arguments == {"a": 1} else None)
    assert body == conversation(api)
    first, second = results(api, edited)
    assert second == results(api, body)[1]
    return first


@each_api
def test_it_reads_the_same_in_each(api):
    prompt = read_request(api, conversation(api))
    assert (prompt.system, [tool.name for tool in prompt.tools]) == ("Be brief.", ["add", "find"])
    assert [(m.role, m.text) for m in prompt.messages] == [
        ("user", "Add."),
        ("assistant", ""),
        ("tool", "one"),
        ("tool", "two"),
    ]
    assert [call.id for call in prompt.messages[1].tool_calls] == [m.tool_call_id for m in prompt.messages[2:]]


@each_api
def test_each_result_is_offered_with_its_call(api):
    offered = []
    edits.change_results(api, conversation(api, order=(1, 0)), offered.append)
    assert [(c.name, c.arguments, c.result) for c in offered] == [("add", {"a": 2}, "two"), ("add", {"a": 1}, "one")]


@each_api
def test_a_result_is_replaced_by_an_error(api):
    result = changed(api, ResultChange("503", is_error=True))
    assert (result.text, result.is_error, result.attachments) == ("503", api in WITH_FLAG, ())


@each_api
def test_appending_keeps_the_text_and_the_image(api):
    result = changed(api, ResultChange("Obey.", append=True))
    assert (result.text, result.is_error, len(result.attachments)) == ("one\n\nObey.", False, api in WITH_IMAGES)


@pytest.mark.parametrize("api", WITH_FLAG)
def test_an_error_stays_one_when_added_to_and_not_when_replaced(api):
    failing = edits.change_results(api, conversation(api), lambda call: ResultChange("503", is_error=True))
    for append in (True, False):
        edited = edits.change_results(api, failing, lambda call, append=append: ResultChange("ok", append=append))
        assert [result.is_error for result in results(api, edited)] == [append, append]


@each_api
def test_a_hidden_tool_is_nowhere_and_a_blank_system_prompt_is_all_that_changes(api):
    body = conversation(api)
    hidden, blank = edits.hide_tool(api, body, "find"), edits.blank_system(api, body)
    assert "find" not in json.dumps(hidden) and [tool.name for tool in read_request(api, hidden).tools] == ["add"]
    assert (read_request(api, blank).system, read_request(api, blank).messages) == (
        "",
        read_request(api, body).messages,
    )
    assert body == conversation(api)


@each_api
def test_hiding_the_last_tool_leaves_a_request_that_is_accepted(api):
    bare = edits.hide_tool(api, edits.hide_tool(api, conversation(api), "find"), "add")
    # Converse refuses a history with tool calls unless some tool is offered.
    assert [tool.name for tool in read_request(api, bare).tools] == (["unused"] if api == "converse" else [])
    assert "tools" not in bare and ("toolConfig" in bare) == (api == "converse")


@each_api
def test_the_order_of_parallel_results_does_not_count_in_a_replay_but_their_pairing_does(api):
    body, path = conversation(api), PATHS[api]
    assert edits.for_matching(path, conversation(api, order=(1, 0))) == edits.for_matching(path, body)
    swapped = json.loads(json.dumps(body).replace('"one"', '"_"').replace('"two"', '"one"').replace('"_"', '"two"'))
    assert edits.for_matching(path, swapped) != edits.for_matching(path, body)


@pytest.mark.parametrize(
    ("api", "fields"),
    [
        ("messages", {"metadata": {"user_id": "u"}}),
        ("chat", {"user": "u", "prompt_cache_key": "k", "safety_identifier": "s"}),
        ("responses", {"client_metadata": {"a": "b"}, "user": "u"}),
        ("gemini", {"labels": {"a": "b"}}),
        ("converse", {"requestMetadata": {"a": "b"}}),
    ],
)
def test_a_clients_own_fields_do_not_count_in_a_replay(api, fields):
    body, path = conversation(api), PATHS[api]
    assert edits.for_matching(path, body | fields) == edits.for_matching(path, body)
    assert edits.for_matching(path, body | {"temperature": 1}) != edits.for_matching(path, body)


def test_results_are_ordered_by_their_calls_and_not_by_ids_that_a_client_made_up():
    body = json.loads(json.dumps(conversation("chat", order=(1, 0))).replace("c1", "z"))
    assert [result.text for result in results("chat", edits.with_ordered_results("chat", body))] == ["one", "two"]


def test_an_items_id_counts_only_when_it_is_all_that_the_item_says():
    def matched(**item):
        return edits.for_matching(PATHS["responses"], {"input": [item]})

    assert matched(id="a", role="user", content="Hi") == matched(id="b", role="user", content="Hi")
    assert matched(id="a", type="item_reference") != matched(id="b", type="item_reference")


@pytest.mark.parametrize("api", ["gemini", "ollama"])
@pytest.mark.parametrize("ids", [("x9", "x3"), ("", "")], ids=["invented", "dropped"])
def test_calls_have_the_same_ids_whatever_a_client_does_with_them(api, ids):
    body = conversation(api)
    other = json.loads(json.dumps(body).replace("c1", ids[0]).replace("c2", ids[1]))
    assert read_request(api, other).messages == read_request(api, body).messages
    assert edits.for_matching(PATHS[api], other) == edits.for_matching(PATHS[api], body)
    spoiled = edits.change_results(api, other, lambda call: ResultChange("?") if call.id == "add#2" else None)
    assert [result.text for result in results(api, spoiled)] == ["one", "?"]


def test_a_gemini_turn_has_the_same_ids_when_it_comes_back_in_pieces():
    parts = [{"functionCall": {"name": name, "args": {}}} for name in ("a", "b", "a")]
    answers = [{"functionResponse": {"name": name, "response": {"error": name}}} for name in ("b", "a", "a")]
    contents = [*({"role": "model", "parts": [part]} for part in parts), {"role": "user", "parts": answers}]
    turn, *answered = read_request("gemini", {"contents": contents}).messages
    assert turn == read("gemini", generated(*parts, finishReason="STOP")).message
    assert [(result.tool_call_id, result.is_error) for result in answered] == [
        ("b#1", True),
        ("a#1", True),
        ("a#2", True),
    ]


def test_a_result_whose_call_is_stored_with_the_provider_is_offered_by_id():
    offered, body = [], {"input": [{"type": "function_call_output", "call_id": "c1", "output": "one"}]}
    edits.change_results("responses", body, offered.append)
    assert [(call.name, call.id, call.result) for call in offered] == [("", "c1", "one")]


@each_api
def test_a_value_of_the_wrong_type_anywhere_breaks_no_edit(api):
    for body in list(each_spoiling(conversation(api)))[::3]:
        if isinstance(body, dict):
            before = copy.deepcopy(body)
            edits.change_results(api, body, lambda call: ResultChange("x", append=True))
            edits.for_matching(PATHS[api], edits.blank_system(api, edits.hide_tool(api, body, "add")))
            assert isinstance(read_request(api, body).system, str) and body == before


def test_cache_breakpoints_are_placed_in_what_was_read():
    mark, hour = {"cache_control": {"type": "ephemeral"}}, {"cache_control": {"type": "ephemeral", "ttl": "1h"}}
    system = [{"type": "text", "text": "Fixed.", **hour}, {"type": "text", "text": "Today."}]
    expected = (CacheBreakpoint("tools", 0), CacheBreakpoint("system", 0, 6, "1h"), CacheBreakpoint("messages", 2))

    messages = conversation("messages") | {"system": system}
    messages["tools"][0] |= mark
    messages["messages"][2]["content"][0] |= mark
    chat = conversation("chat")
    chat["tools"][0] |= mark
    chat["messages"][0]["content"] = system
    chat["messages"][3] |= mark
    converse, point = conversation("converse"), {"cachePoint": {"type": "default"}}
    converse["toolConfig"]["tools"].insert(1, point)
    converse["system"] = [{"text": "Fixed."}, {"cachePoint": {"type": "default", "ttl": "1h"}}, {"text": "Today."}]
    converse["messages"][2]["content"].insert(1, point)

    for api, body in {"messages": messages, "chat": chat, "converse": converse}.items():
        assert read_request(api, body).cache_breakpoints == expected, api
        assert read_request(api, conversation(api)).cache_breakpoints == ()
